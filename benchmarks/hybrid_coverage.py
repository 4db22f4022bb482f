"""Do a hybrid's 95 % bands hold the truth? Simulated records: hybrid_coverage.py RESULTS.jsonl."""

import sys
from dataclasses import replace

import numpy as np
from common import run_jobs, stack
from scipy.signal import lfilter

import soilbayes as sb
from soilbayes.demo import dryland_weather
from soilbayes.models import CO2, Flux, Neural, Parameter, Pool, PoolModel, responses

RECORDS = 12


def one_pool(wetness):
    def rate(c, d, p):
        return p.k * responses.q10(d.temperature, p.q10) * wetness(d)

    parameters = [Parameter("k", 2e-5, "h-1"), Parameter("q10", 2.0)]
    pools, fluxes = [Pool("soc", initial=5000.0)], [Flux("soc", CO2, rate)]
    return PoolModel(name="one pool", pools=pools, fluxes=fluxes, parameters=parameters)


def covered(seed):
    rng = np.random.default_rng(seed)
    weather = dryland_weather(150, rng, "3h")
    weather["moisture"] = 0.14 + 0.1 * np.sin(np.cumsum(rng.uniform(0, 0.15, len(weather))))
    best, width = rng.uniform(0.1, 0.2), rng.uniform(0.06, 0.12)

    def humped(moisture):
        return 0.2 + np.e ** -(((moisture - best) / width) ** 2)

    efflux = (
        one_pool(lambda d: humped(d.moisture)).simulate(sb.read(weather.assign(efflux=1.0))).efflux
    )
    errors = lfilter([np.sqrt(1 - 0.7**2)], [1, -0.7], rng.normal(size=len(efflux)))
    site = sb.read(weather.assign(efflux=efflux + (0.05 + 0.15 * efflux) * errors))
    hybrid = replace(one_pool(lambda d: d.wetness), networks=[Neural("wetness", "moisture")])
    fit = sb.fit(site, hybrid, holdout=1 / 3, starts=4, substeps=1, cores=1, progress=False)
    table, rows = fit.learned_response(), fit.predict().query("period == 'validation'")
    usual = site.until(fit.split).drivers["temperature"].median()
    truth = 2e-5 * 2 ** ((usual - 20) / 10) * humped(table.index.to_numpy())
    return {
        "converged": fit.converged,
        "response": np.mean((table["lower"] <= truth) & (truth <= table["upper"])),
        "error": np.abs(table["mean"] / truth - 1).mean(),
        "forecast": rows["observed"].between(rows["lower"], rows["upper"]).mean(),
    }


if __name__ == "__main__":
    results = run_jobs(covered, [{"seed": seed} for seed in range(RECORDS)], sys.argv[1])
    print(stack(), results.drop(columns="seed").agg(["mean", "sem", "min"]).round(3), sep="\n")
