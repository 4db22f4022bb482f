"""Choose between the CPU and a GPU."""

import time
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from soilbayes.bayes.problem import Problem
from soilbayes.fitting.config import Config
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.posterior import Posterior
from soilbayes.optimise.bfgs import Points
from soilbayes.runtime.devices import CPU, Device, has_gpu, named_device


def choose_device(problem: Problem, config: Config, points: Points, driver: Driver) -> Device:
    """Return the device asked for or, for ``auto``, the faster at this problem's gradients."""
    if config.device != "auto":
        return named_device(config.device)

    def race() -> str:
        if not has_gpu():
            return CPU.name
        driver.stage("Timing the CPU and the GPU")
        each = np.resize(points, (config.n_chains, points.shape[1]))
        seconds = time_gradients([CPU, Device("gpu")], problem, each, driver.cores)
        return min(seconds, key=seconds.__getitem__).name

    return named_device(str(driver.once("device", race, like="")))


def time_gradients(
    devices: Iterable[Device], problem: Problem, points: Points, cores: int
) -> dict[Device, float]:
    """The seconds that each device takes for the gradient at all `points`, once compiled."""
    seconds = {}
    for device in devices:
        with device.active():
            posterior = Posterior(replace(problem, compiled=not device.batched), device)
            evaluate = Driver(cores, device).evaluator(posterior.target)
            evaluate(points[:1])
            began = time.perf_counter()
            evaluate(points)
            seconds[device] = time.perf_counter() - began
    return seconds
