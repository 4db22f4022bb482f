"""How often the demo's 95 % intervals miss the truth, over fresh simulated records."""

import sys
import warnings

import pandas as pd
from common import stack

import soilbayes as sb
from soilbayes.demo import TRUTH

if __name__ == "__main__":
    print(stack())
    warnings.simplefilter("ignore", sb.ConvergenceWarning)
    seeds, misses = range(int(sys.argv[1]) if sys.argv[1:] else 8), 0
    for seed in seeds:
        fit = sb.fit(sb.simulated_site(seed=seed), seed=seed, progress=False)
        table = fit.summary().assign(true=pd.Series(TRUTH))
        missed = table.index[~table["true"].between(table["2.5%"], table["97.5%"])].tolist()
        misses += len(missed)
        print(
            f"{seed}: converged {fit.converged}, {fit.settings.seconds:.0f} s, missed {missed}",
            flush=True,
        )
    print(f"{misses} of {len(seeds) * len(TRUTH)} intervals missed; chance allows 5 %.")
