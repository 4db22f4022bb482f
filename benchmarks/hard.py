"""Posteriors that are hard to sample: the paper's 5C and 6C on records that they suit badly.

`hard.py RESULTS.jsonl` fits the grid, one core to a fit. A rerun adds what the file lacks.
`hard.py` alone checks NUTS against DREAM on Lucky Hills, with 5C and WLS.
"""

import argparse
import itertools
import time
import warnings

import pandas as pd
from common import panel_record, records, run_jobs, stack
from samplers import cross_check

import soilbayes as sb
from soilbayes.choices import HOLDOUT

#: A temperate forest, a grassland, a tropical peat swamp and a Mediterranean shrubland.
PANEL = {
    "harvard": "d20190504_SAVAGE_hf006-05",
    "yanqing": "d20191214_PANG",
    "palangkaraya": "d20200109_HIRANO_PDF",
    "llano": "d20200423_SANCHEZ-CANETE",
}
RECORDS = ["lucky-hills", *PANEL]
HALF_YEAR = pd.Timedelta(days=182)


def read(record):
    """Lucky Hills, or a panel record's half-year from its first reading with moisture."""
    if record not in PANEL:
        return sb.read(records().absolute().parent / "cases/tables/lucky_hills.csv")
    rows = panel_record(PANEL[record])
    start = rows.dropna()["time"].min()
    return sb.read(rows[rows["time"].between(start, start + HALF_YEAR)], name=record)


def work(record, model, errors, seed):
    site, began = read(record), time.process_time()
    with warnings.catch_warnings(action="ignore", category=sb.ConvergenceWarning):
        fit = sb.fit(site, model, errors, holdout=HOLDOUT, seed=seed, cores=1, progress=False)
    return {
        "converged": fit.converged,
        "cpu_seconds": round(time.process_time() - began),
        "substeps": fit.settings.substeps,
        "rhat": round(fit.verdict.diagnostics.max_rhat, 3),
        "ess": round(fit.verdict.diagnostics.min_ess_bulk, 0),
        "failures": " ".join(finding.topic for finding in fit.verdict.at("failure")),
        "cautions": " ".join(finding.topic for finding in fit.verdict.at("caution")),
    }


def grid(chosen):
    cells = itertools.product(chosen.records, chosen.models, chosen.errors, chosen.seeds)
    jobs = [{"record": r, "model": m, "errors": e, "seed": s} for r, m, e, s in cells]
    table = run_jobs(work, jobs, chosen.results, show=True)
    seconds = table["cpu_seconds"]
    print(table.to_string(index=False))
    print(
        f"{table['converged'].sum()} of {len(table)} converged; CPU seconds: median "
        f"{seconds.median():.0f}, most {seconds.max():.0f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?")
    parser.add_argument("--records", nargs="+", choices=RECORDS, default=RECORDS)
    parser.add_argument("--models", nargs="+", default=["5C", "6C"])
    parser.add_argument("--errors", nargs="+", default=["WLS", "WSEP", "WSEP-AC"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments = parser.parse_args()
    print(stack(), flush=True)
    if arguments.results:
        grid(arguments)
    else:
        for seed in arguments.seeds:
            cross_check(read("lucky-hills"), "5C", "WLS", seed=seed)
