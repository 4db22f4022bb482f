"""The speed figures: `speed.py [PART ...]`, by default all, which takes about an hour.

Stan's parts need conda-forge's cmdstan, activated.
"""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import gradient
import interruption
import peers
import scaling
from common import fit_command, stack, timed_fit
from stan import Stan

#: The last commit before the whole fit was tuned.
UNTUNED = "35ce68a"


def default_fit():
    """Today's command, with an empty and with a full kernel cache, in turns with that commit's."""
    with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as kernels:
        root = Path(__file__).absolute().parents[1]
        archive = subprocess.check_output(["git", "archive", UNTUNED, "soilbayes"], cwd=root)
        subprocess.run(["tar", "x"], input=archive, cwd=old, check=True)
        for seed in range(2):
            with tempfile.TemporaryDirectory() as out:
                ways = {"untuned": {"cwd": old}, "today": {} if seed else {"cache": kernels}}
                for name, how in (ways | ({} if seed else {"cached": {"cache": kernels}})).items():
                    s = timed_fit(fit_command(Path(out, name), 3, seed), Path(out, name), **how)
                    print(
                        f"seed {seed}, {name}: {s['wall']:.0f} s, {s['gigabytes']:.1f} GB, "
                        f"converged {s['converged']}, ESS {s['min_ess_bulk']:.0f}, "
                        f"{s['settings']['evaluations']:,} gradients",
                        flush=True,
                    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        built = cache(lambda: Stan(folder))
        parts = {
            "gradient": lambda: gradient.against_peers(built()),
            "growth": gradient.growth,
            "peers": lambda: peers.race(built()),
            "fit": default_fit,
            "parallel": scaling.parallel,
            "scale": scaling.scale,
            "checkpoints": interruption.checkpoints,
        }
        if set(sys.argv[1:]) - set(parts):
            raise SystemExit(f"The parts are {', '.join(parts)}.")
        print(stack())
        for part in sys.argv[1:] or parts:
            print(f"\n== {part}", flush=True)
            parts[part]()
