"""More cores, longer records and more collars. Each case runs in a process of its own."""

import json
import os
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from common import gigabytes, santa_rita, side_by_side, timed
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

import soilbayes as sb
from soilbayes.bayes.axes import EFFLUX
from soilbayes.demo import TRUTH, dryland_weather
from soilbayes.fitting.chains import start_at_mode
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.fit import job_of
from soilbayes.fitting.nuts_chains import NutsChains
from soilbayes.fitting.posterior import Posterior
from soilbayes.fitting.search import search
from soilbayes.runtime.kernels import compile_kernel
from soilbayes.runtime.threads import available_cores

SHORT = {"holdout": 1 / 3, "starts": 8, "max_draws": 10, "substeps": 1, "progress": False}


def simulated(days, seed=0, step="30min"):
    """A record whose errors persist for about a day, as those of real chambers do."""
    rng = np.random.default_rng(seed)
    weather = dryland_weather(days, rng, step)
    soil = sb.model()
    truth = {name: TRUTH[name] for name in soil.defaults if name in TRUTH}
    efflux = soil.simulate(sb.read(weather.assign(efflux=1.0)), truth).efflux
    kept = np.exp(-pd.Timedelta(step) / pd.Timedelta(days=1))
    errors = lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.standard_normal(len(efflux)))
    return sb.read(weather.assign(efflux=efflux + (0.05 + 0.15 * efflux) * errors), name=str(seed))


def cost(fit):
    """A fit's seconds and peak memory, and then the time of one gradient of its exact density."""
    peak = gigabytes(resource.getrusage(resource.RUSAGE_SELF))
    priors, density = fit.problem.priors, fit.problem.density
    point = priors.unconstrained(np.array([fit.posterior[name][0, 0] for name in priors.names]))
    gradient = partial(compile_kernel(jax.grad(lambda u: density(u)), point), point)
    [each] = side_by_side({"gradient": gradient}, 40).values()
    return {"seconds": fit.settings.seconds, "GB": peak, "ms a gradient": 1e3 * each}


def years(count):
    fit = sb.fit(simulated(365 * count), progress=False)
    print(fit.verdict.headline, file=sys.stderr)
    return cost(fit)


def collars(count):
    sites = [simulated(90, seed, "2h") for seed in range(count)]
    return cost(sb.fit_together(sites, **SHORT))


def chains(_):
    job = job_of(santa_rita(), errors="WSEP-EFF", holdout=1 / 3)
    posterior = Posterior(job.calibration).changed(estimates={("", EFFLUX): {"weight": 0.03}})
    rng, driver, target = job.rng(), Driver(available_cores()), posterior.exact
    with threadpool_limits(1):
        optima = search(target, posterior.starts(job.problem.priors.sample(rng, 99)), 4, driver)
        start = start_at_mode(target, optima, NutsChains.lanes_for(4), rng, driver)
        group = NutsChains(target, start, rng, driver)
        group.warm_up()
        began = time.perf_counter()
        group.run(100)
    return {"seconds": time.perf_counter() - began}


def study(_):
    began = time.perf_counter()
    sb.study(santa_rita(), "Q10", "SLS,WLS,SEP,WSEP", starts=8, max_draws=250, progress=False)
    return {"seconds": time.perf_counter() - began}


def apart(case, size=0, cores=None):
    """A case's result, on so many cores."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    with tempfile.NamedTemporaryFile() as result:
        command = [sys.executable, __file__, case.__name__, str(size), result.name]
        timed(command, preexec_fn=partial(os.sched_setaffinity, 0, allowed))
        return json.load(result)


def parallel():
    for case in (chains, study):
        one, two = (apart(case, cores=count)["seconds"] for count in (1, 2))
        print(f"{case.__name__}: {one:.1f} s on one core, {one / two:.2f} x on two", flush=True)


def scale(case, *sizes):
    rows = {}
    for size in sizes:
        row = rows[size] = pd.Series(apart(case, size))
        print(f"{size} {case.__name__}: {row.round(2).to_dict()}", flush=True)
    print(f"Ratios: {(rows[sizes[-1]] / rows[sizes[0]]).round(1).to_dict()}")


if __name__ == "__main__":
    name, size, path = sys.argv[1:]
    Path(path).write_text(json.dumps(globals()[name](int(size))))
