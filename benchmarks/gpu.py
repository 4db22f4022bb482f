"""Verify a GPU against the CPU, and time both: `gpu.py [DEVICE] [TRAJECTORIES]`.

It ends with an error if they disagree. With the device cpu-batched it tries itself out.
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
from common import stack
from gradient import STEPS, half_hourly
from threadpoolctl import threadpool_limits

import soilbayes as sb
from soilbayes.fitting.devices import time_gradients
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.fit import job_of
from soilbayes.fitting.posterior import Posterior
from soilbayes.runtime.devices import CPU, named_device


def gradients(device, count):
    weather = half_hourly(STEPS).to_dataframe()
    site = sb.read(weather.assign(efflux=np.random.default_rng(0).lognormal(0, 0.3, STEPS)))
    job = job_of(site, "6C", "WSEP", holdout=0)
    problem, points = job.calibration, job.problem.priors.sample(job.rng(), count)
    found = []
    for each in (CPU, device):
        with each.active():
            target = Posterior(replace(problem, compiled=not each.batched), each).target
            found.append(np.column_stack(Driver(device=each).evaluator(target)(points[:8])))
    error = (np.abs(found[0] - found[1]).max(axis=1) / np.abs(found[0]).max(axis=1)).max()
    seconds = time_gradients([CPU, device], problem, points, cores=1)
    print(
        f"6C on {STEPS:,} simulated steps: gradients differ by {error:.0e}. At {count} "
        f"trajectories {device.name} gives {count / seconds[device]:.0f} a second, "
        f"{seconds[CPU] / seconds[device]:.2f} x one core's",
        flush=True,
    )
    return error < 1e-8


def fits(device, sampler, chains):
    site = sb.read(sb.simulated_site().to_dataframe()[:960:4])
    fit = partial(sb.fit, site, "pulse" if device.name == "gpu" else "Q10", holdout=1 / 3)
    usual, batched = fit(sampler=sampler), fit(sampler=sampler, device=device.name, chains=chains)
    comparison = sb.compare(usual, batched)
    totals = [replace(batched, device=d).scenario(2).budget("total") for d in (CPU, device)]
    print(
        f"{sampler}: {comparison.verdict} {usual.settings.seconds:.0f} s on the CPU, and "
        f"{batched.settings.seconds:.0f} s with {chains} chains on {device.name}",
        flush=True,
    )
    return comparison.agree and np.allclose(*totals, rtol=1e-5)


if __name__ == "__main__":
    device = named_device(sys.argv[1] if sys.argv[1:] else "gpu")
    count = int(sys.argv[2]) if sys.argv[2:] else 1024
    print(stack())
    with threadpool_limits(1, "blas"):
        passed = [gradients(device, count), *(fits(device, s, count) for s in ("nuts", "dream"))]
    sys.exit(0 if all(passed) else "The two devices DISAGREE.")
