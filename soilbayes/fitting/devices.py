"""Choose between the CPU and a GPU, and refuse what a GPU cannot hold."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from soilbayes.bayes.problem import Problem
from soilbayes.choices import SUPERCHAINS
from soilbayes.exceptions import InputError
from soilbayes.fitting.config import Config
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.posterior import Posterior
from soilbayes.optimise.bfgs import Points
from soilbayes.runtime.devices import CPU, Device, has_gpu, named_device
from soilbayes.runtime.threads import batches

GPU = Device("gpu")

#: A sampler stays in a small part of the prior, and a GPU's solve takes longer at its far ends.
_SPREAD = 0.1
_ROUNDS = 5


class Tick(NamedTuple):
    """One step of all chains: the `seconds` that it takes, and each chain's potential."""

    seconds: float
    potentials: Float[np.ndarray, " chain"]


def choose_device(problem: Problem, config: Config, points: Points, driver: Driver) -> Device:
    """Return the device asked for or, for ``auto``, the faster at this sampler's steps.

    Args:
        problem: The problem on its whole records, which need the most memory.
        config: The options of the fit.
        points: Draws from the prior.
        driver: It notes the choice, so that a resumed fit keeps to it.
    """

    def race() -> str:
        if not has_gpu():
            return CPU.name
        driver.stage("Timing the CPU and the GPU")
        if objection := _against_gpu(problem, config, points, driver.cores):
            driver.stage("Staying on the CPU", detail=objection)
            return CPU.name
        return GPU.name

    name = str(driver.once("device", race, like="")) if config.device == "auto" else config.device
    device = named_device(name)
    if device == GPU:
        _check_memory(problem, config.n_chains)
    return device


def time_tick(device: Device, problem: Problem, sampler: str, points: Points, cores: int) -> Tick:
    """Time a step of one chain at each of the `points`: a gradient for NUTS, a value for DREAM."""
    with device.active():
        target = Posterior(
            replace(problem, compiled=not device.batched), device, len(points)
        ).target
        groups = points[batches(len(points), target.width)]
        kernel = target.compile(_values, groups[0]) if sampler == "dream" else target.batch_kernel
        driver, seconds = Driver(cores, device), []
        for _ in range(_ROUNDS):  # The first waits for the compiler.
            began = time.perf_counter()
            results = driver.map(lambda group: jax.device_get(kernel(group)[0]), groups)
            seconds.append(time.perf_counter() - began)
    return Tick(min(seconds), np.concatenate(results)[: len(points)])


def typical_points(prior_points: Points, count: int) -> Points:
    """So many points near the middle of the prior, which stand in for the chains."""
    middle = np.median(prior_points, axis=0)
    return middle + _SPREAD * (np.resize(prior_points, (count, len(middle))) - middle)


def _against_gpu(problem: Problem, config: Config, prior_points: Points, cores: int) -> str | None:
    """Say why the CPU should run this fit, if it should."""
    points = typical_points(prior_points, config.n_chains)
    cpu = time_tick(CPU, problem, config.sampler, points, cores)
    try:
        _check_memory(problem, config.n_chains)
        gpu = time_tick(GPU, problem, config.sampler, points, cores)
    except InputError:
        return "the GPU has too little memory"
    except jax.errors.JaxRuntimeError as error:
        return f"the GPU failed: {str(error).splitlines()[0]}"
    finite = np.isfinite(cpu.potentials)
    if not np.allclose(gpu.potentials[finite], cpu.potentials[finite], rtol=1e-6, atol=1e-4):
        return "the GPU gives other results"
    return "it is the faster" if cpu.seconds <= gpu.seconds else None


def _check_memory(problem: Problem, chains: int) -> None:
    steps = sum(likelihood.n_steps for likelihood in problem.likelihoods.values())
    most = GPU.capacity(steps)
    if chains > most:
        allowed = most - most % SUPERCHAINS or most
        fewer = f"run at most {allowed} chains, " if allowed else ""
        raise InputError(
            f"{chains} chains over {steps:,} solver steps do not fit in the GPU's "
            f"{GPU.memory / 1e9:.3g} GB; {fewer}fit a shorter record, or choose the device cpu."
        )


def _values(potential: Any, points: Array) -> tuple[Array]:
    return (jax.vmap(potential)(points),)
