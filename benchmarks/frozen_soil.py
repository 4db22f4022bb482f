"""Does the Q10 under warming hold its truth? On simulated records of frozen, mild and hot soil.

python benchmarks/frozen_soil.py results.jsonl
"""

import sys

import numpy as np
import pandas as pd
from common import run_jobs, stack
from scipy.signal import lfilter

import soilbayes as sb

Q10 = 2.2
#: The mean temperature, and the amplitude of its daily cycle.
SOILS = {"frozen": (-5.0, 0.7), "mild": (12.0, 2.0), "hot": (30.0, 6.0)}


def simulated(soil, seed, days=45):
    """Two-hourly readings, whose errors of 15 % persist for about a day."""
    rng, hours = np.random.default_rng(seed), 2 * np.arange(12 * days)

    def drift(scale):
        kept = np.exp(-2 / scale)
        return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal(2 * len(hours)))[
            len(hours) :
        ]

    mean, swing = SOILS[soil]
    temperature = mean + 1.5 * drift(120) + swing * np.cos(2 * np.pi * (hours - 15) / 24)
    efflux = 2 * Q10 ** ((temperature - 15) / 10) * (1 + 0.15 * drift(24))
    time = pd.Timestamp("2021-01-01") + pd.to_timedelta(hours, "h")
    table = {"time": time, "efflux": efflux, "temperature": temperature}
    return sb.read(pd.DataFrame(table).assign(moisture=0.2 + 0.002 * drift(200)))


def work(soil, seed):
    fit = sb.fit(simulated(soil, seed), chains=2, max_draws=300, starts=8, cores=1, progress=False)
    with sb.exceptions.labelled_elsewhere():
        return fit.apparent_q10().loc["under warming", ["mean", "lower", "upper"]].to_dict()


if __name__ == "__main__":
    jobs = [{"soil": soil, "seed": seed} for soil in SOILS for seed in range(20)]
    table = run_jobs(work, jobs, sys.argv[1])
    table["held"] = table["lower"].le(Q10) & table["upper"].ge(Q10)
    summary = table.groupby("soil").agg(held=("held", "mean"), se=("held", "sem"))
    print(
        stack(), summary.join(table.groupby("soil")[["mean", "lower", "upper"]].median()), sep="\n"
    )
