"""NUTS against DREAM on Santa Rita: do they agree, and what does an effective draw cost?"""

import sys

from common import santa_rita, stack

import soilbayes as sb
from soilbayes.choices import HOLDOUT


def cross_check(site, model, errors, **options):
    nuts, dream = (
        sb.fit(site, model, errors, sampler, holdout=HOLDOUT, progress=False, **options)
        for sampler in ("nuts", "dream")
    )
    comparison = sb.compare(nuts, dream)
    largest = comparison.table["mean, z"].abs().max()
    print(f"\n{model}: {comparison.verdict} Means: {largest:.1f}.")
    print(comparison.cost.round(3).to_string(), flush=True)
    for fit in (nuts, dream):
        if not fit.converged:
            print(fit.verdict)


if __name__ == "__main__":
    print(stack())
    for name in sys.argv[1:] or ("4C", "5C", "6C"):
        cross_check(santa_rita(), name, "WSEP", starts=16)
