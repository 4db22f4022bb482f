"""NUTS against DREAM on Santa Rita: do they agree, and what does an effective draw cost?"""

import sys

from common import santa_rita, stack

import soilbayes as sb

if __name__ == "__main__":
    print(stack())
    site = santa_rita()
    for model in sys.argv[1:] or ("4C", "5C", "6C"):
        nuts = sb.fit(site, model, "WSEP", holdout=1 / 3, starts=16, progress=False)
        dream = sb.fit(site, model, "WSEP", "dream", holdout=1 / 3, starts=16, progress=False)
        comparison = sb.compare(nuts, dream)
        largest = comparison.table["mean, z"].abs().max()
        print(f"\n{model}: {comparison.verdict} Means: {largest:.1f}.")
        print(comparison.cost.round(3).to_string(), flush=True)
        for fit in (nuts, dream):
            if not fit.converged:
                print(fit.verdict)
