"""More cores, longer records and more collars. Each case runs in a process of its own."""

import json
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import santa_rita, timed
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
from soilbayes.runtime.threads import available_cores

SHORT = {"holdout": 1 / 3, "starts": 8, "max_draws": 10, "substeps": 1, "progress": False}


def simulated(days, seed=0, step="30min"):
    rng = np.random.default_rng(seed)
    weather = dryland_weather(days, rng, step)
    soil = sb.model()
    truth = {name: TRUTH[name] for name in soil.defaults if name in TRUTH}
    efflux = soil.simulate(sb.read(weather.assign(efflux=1.0)), truth).efflux
    return sb.read(weather.assign(efflux=rng.normal(efflux, 0.05 + 0.15 * efflux)), name=str(seed))


def cost(fit):
    """Of a gradient inside the sampler, on one of the cores in use."""
    settings = fit.settings
    return {"ms": 1e3 * settings.sampling_seconds * settings.cores / settings.evaluations}


def years(count):
    return cost(sb.fit(simulated(365 * count), **SHORT))


def collars(count):
    sites = [simulated(90, seed, "2h") for seed in range(count)]
    return cost(sb.fit_together(sites, **SHORT)["0"])


def chains(_):
    job = job_of(santa_rita(), errors="WSEP-EFF", holdout=1 / 3)
    posterior = Posterior(job.calibration).changed(estimates={("", EFFLUX): {"weight": 0.03}})
    rng, driver, target = job.rng(), Driver(available_cores()), posterior.target
    with threadpool_limits(1):
        optima = search(target, posterior.starts(job.problem.priors.sample(rng, 99)), 4, driver)
        group = NutsChains(target, start_at_mode(target, optima, 4, rng, driver), rng, driver)
        group.warm_up()
        began = time.perf_counter()
        group.run(250)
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
        whole = timed(command, preexec_fn=partial(os.sched_setaffinity, 0, allowed))
        return json.load(result) | whole


def parallel():
    for case in (chains, study):
        one, two = (apart(case, cores=count)["seconds"] for count in (1, 2))
        print(f"{case.__name__}: {one:.1f} s on one core, {one / two:.2f} x on two", flush=True)


def scale():
    for case, sizes in ((years, (1, 10)), (collars, (2, 20))):
        small, large = (apart(case, size) for size in sizes)
        print(
            f"{sizes[0]} and {sizes[1]} {case.__name__}: {small['ms']:.2f} and {large['ms']:.2f} "
            f"ms a gradient, {large['ms'] / small['ms']:.1f} x; {small['gigabytes']:.1f} and "
            f"{large['gigabytes']:.1f} GB; {small['wall']:.0f} and {large['wall']:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    name, size, path = sys.argv[1:]
    Path(path).write_text(json.dumps(globals()[name](int(size))))
