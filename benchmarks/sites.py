"""The default fit of collars at each COSORE site with a usable clock, last third held out.

Beside it stands exp(a + bT + cW + dW^2): fitted by least squares for the RMSE, and as the model
EXP with the default errors for the CRPS. Usage: sites.py RESULTS.jsonl
"""

import sys
import warnings

import pandas as pd
from common import FIVE_COLLARS, collar, least_squares_rmse, run_jobs, stack

import soilbayes as sb

#: Beside the collars that the defaults were chosen on, the first other one of each site.
COLLARS = [
    (name, port) for name, chosen in FIVE_COLLARS.items() for port in (chosen, 1 + (chosen == 1))
]


def held_out(name, port, model):
    site = collar(name, port)
    fit = sb.fit(site, model, holdout=1 / 3, cores=1, progress=False)
    with warnings.catch_warnings(action="ignore"):
        scores = fit.scores()
    return {
        "converged": fit.converged,
        "seconds": fit.settings.seconds,
        "nsme": scores.at["calibration", "nsme"],
        **scores.loc["validation", ["rmse", "crps", "coverage"]],
        "least_squares": least_squares_rmse(site, pd.Timestamp(fit.settings.split)),
        "verdict": repr(fit.verdict),
    }


if __name__ == "__main__":
    jobs = [{"name": n, "port": p, "model": m} for m in ("pulse", "EXP") for n, p in COLLARS]
    results = run_jobs(held_out, jobs, sys.argv[1]).set_index(["model", "name", "port"])
    ours, regression = results.loc["pulse"], results.loc["EXP"]
    table = ours[["converged", "seconds", "nsme", "rmse", "coverage"]].assign(
        rmse_over_least_squares=ours["rmse"] / ours["least_squares"],
        rmse_over_exp=ours["rmse"] / regression["rmse"],
        crps_over_exp=ours["crps"] / regression["crps"],
        exp_converged=regression["converged"],
    )
    print(stack(), table.round(3).to_string(), "Medians:", table.median().round(3), sep="\n")
