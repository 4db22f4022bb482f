"""The speed figures: `speed.py [PART ...]`, by default all, which takes about an hour.

Stan's parts need conda-forge's cmdstan, activated.
"""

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


def whole_command(holdout):
    """The fit command from two seeds with an empty kernel cache, and once with a full one."""
    with tempfile.TemporaryDirectory() as kernels, tempfile.TemporaryDirectory() as folder:
        runs = {
            "cold": (0, {"cache": kernels}),
            "cached": (0, {"cache": kernels}),
            "other": (1, {}),
        }
        for name, (seed, how) in runs.items():
            out = Path(folder, name)
            s = timed_fit(fit_command(out, 3, seed, holdout=holdout), out, **how)
            print(
                f"seed {seed}, {name}: {s['wall']:.0f} s, {s['gigabytes']:.1f} GB, "
                f"converged {s['converged']}, ESS {s['min_ess_bulk']:.0f}, "
                f"{s['settings']['evaluations']:,} gradients for the last posterior",
                flush=True,
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        built = cache(lambda: Stan(folder))
        parts = {
            "gradient": lambda: gradient.against_peers(built()),
            "growth": gradient.growth,
            "peers": lambda: peers.race(built()),
            "fit": lambda: whole_command(None),
            "holdout": lambda: whole_command(1 / 3),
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
