"""DREAM on the 200-d Gaussian, and simulation-based calibration of both samplers."""

import sys
from pathlib import Path

from common import stack
from scipy.stats import kstest

from soilbayes.fitting.dream_chains import DreamChains
from soilbayes.fitting.nuts_chains import NutsChains

sys.path.append(str(Path(__file__).parents[1]))  # The tests run the same in a short form.
from tests.samplers.calibration import shares_below_truth
from tests.samplers.targets import estimates, gaussian

REPLICATES = 100

if __name__ == "__main__":
    print(stack())
    for part in sys.argv[1:] or ("gaussian", "nuts", "dream"):
        if part == "gaussian":
            table = estimates(gaussian(200), chains=3, generations=400_000)
            print(table[["exact", "mean", "mcse_mean", "r_hat"]].round(3))
            continue
        kind = NutsChains if part == "nuts" else DreamChains
        shares = shares_below_truth(kind, REPLICATES, max_draws=250)
        for name, column in shares.items():
            half, most = (column.sub(0.5).abs().lt(level / 2).mean() for level in (0.5, 0.95))
            print(
                f"{part} {name}: 50 % intervals cover {half:.1%}, 95 % ones {most:.1%}; "
                f"uniform ranks p = {kstest(column, 'uniform').pvalue:.3f}"
            )
