"""6C, last third held out, on each Santa Rita port from three seeds, as the command runs it."""

import itertools
import sys
import tempfile

import numpy as np
from common import fit_command, stack, timed_fit


def disagreement(a, b):
    """The largest difference between two fits' means, in Monte Carlo standard errors."""
    pairs = zip(a["parameters"].values(), b["parameters"].values(), strict=True)
    return max(
        abs(x["mean"] - y["mean"]) / np.hypot(x["mcse_mean"], y["mcse_mean"]) for x, y in pairs
    )


if __name__ == "__main__":
    print(stack())
    for port in sys.argv[1:] or (1, 2, 3):
        fits = []
        for seed in range(3):
            with tempfile.TemporaryDirectory() as out:
                fits.append(s := timed_fit(fit_command(out, port, seed, "--model=6C"), out))
            share = s["divergences"] / s["chains"] / s["draws"]
            fitted, held = s["scores"]["calibration"], s["scores"]["validation"]
            print(
                f"port {port} seed {seed}: converged {s['converged']}, R-hat {s['max_rhat']:.3f}, "
                f"ESS {s['min_ess_bulk']:.0f}, {share:.1%} divergent, NSME {fitted['nsme']:.3f}; "
                f"held out NSME {held['nsme']:.2f}, coverage {held['coverage']:.2f}; "
                f"{s['wall']:.0f} s, {s['gigabytes']:.2f} GB",
                flush=True,
            )
        worst = max(disagreement(*pair) for pair in itertools.combinations(fits, 2))
        print(f"port {port}: means differ between seeds by at most {worst:.1f} standard errors")
