"""The hybrid against the default tree learner, on the held-out thirds of the panel's records.

Usage: hybrid.py RESULTS.jsonl. One process runs them all, since like records share kernels.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from common import least_squares_rmse, panel_record, records, run_jobs, stack

import soilbayes as sb

#: ``learn.train``'s default learner, and the same with the temporal features.
SCHEMES = {"tree": "II", "tree_with_calendar": "I"}
QUICK = {"sampler": "laplace", "starts": 8, "substeps": 1}


def forecast(record):
    warnings.simplefilter("ignore", sb.ConvergenceWarning)  # The row says so.
    site, began = sb.read(panel_record(record)), time.process_time()
    fit = sb.fit(site, "hybrid", holdout=1 / 3, cores=1, progress=False, **QUICK)
    scores = fit.scores().loc["validation"]
    row = {
        "hybrid": scores["rmse"],
        "coverage": scores["coverage"],
        "converged": fit.converged,
        "helped": bool(fit.learned["losses"].argmin()),
        "cpu_seconds": time.process_time() - began,
        "regression": least_squares_rmse(site, fit.split),
    }
    data, late = sb.learn.samples(site), (site.observations["time"] > fit.split).to_numpy()
    assert late.sum() == scores["n"]
    for name, scheme in SCHEMES.items():  # As the leaderboard trains and scores them.
        trees = sb.learn.train(data.take(~late), scheme=scheme, cores=1)
        errors = trees.mean(data.take(late)) - site.observations["efflux"][late]
        row[name] = np.sqrt(np.mean(errors**2))
    return row


def summary(ratios):
    """The geometric mean of each column, with its standard error in logs, and the losses."""
    logs = np.log(ratios)
    columns = {"ratio": np.exp(logs.mean()), "se of log": logs.sem(), "worst": ratios.max()}
    return pd.DataFrame(columns | {"losses": (ratios > 1).sum()})


if __name__ == "__main__":
    jobs = [{"record": name} for name in pd.read_csv(records() / "panel/index.csv")["dataset"]]
    results = run_jobs(forecast, jobs, sys.argv[1], processes=1).set_index("record")
    ratios = results[[*SCHEMES, "regression"]].rdiv(results["hybrid"], axis=0)
    print(stack(), results.join(ratios.add_prefix("over_")).round(2).to_string(), sep="\n")
    print(summary(ratios).round(3))
    print(results[["coverage", "converged", "helped", "cpu_seconds"]].mean().round(3).to_string())
