"""One stage of a fit: locate a posterior, and then sample or approximate it."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from soilbayes.fitting.chains import Chains, start_at_mode
from soilbayes.fitting.config import Config
from soilbayes.fitting.dream_chains import DreamChains
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.from_prior import start_from_prior
from soilbayes.fitting.job import Job
from soilbayes.fitting.laplace import approximate
from soilbayes.fitting.mode import find_mode, refine_step
from soilbayes.fitting.nuts_chains import NutsChains
from soilbayes.fitting.posterior import Posterior
from soilbayes.fitting.regions import Regions
from soilbayes.fitting.schedule import Budget, Kept, sample
from soilbayes.fitting.search import profile
from soilbayes.fitting.target import Target
from soilbayes.fitting.training import Training, train
from soilbayes.fitting.work import Work
from soilbayes.optimise.bfgs import Points
from soilbayes.optimise.modes import Optimum, distinct
from soilbayes.results.assembly import Sample
from soilbayes.samplers.transport import Transport, learn_transport

#: In prior sd, how far each parameter is pulled: to find better modes, and to find arms.
_FAR_PINS, _NEAR_PINS = 4.0, 2.5
_STARTS_FROM_DRAWS = 8
_SAMPLERS: dict[str, type[Chains]] = {"nuts": NutsChains, "dream": DreamChains}


class Located(NamedTuple):
    """A posterior that is ready to be sampled, its optima, and the training of any networks."""

    posterior: Posterior
    optima: list[Optimum]
    training: Training | None


class Sampled(NamedTuple):
    """A located posterior, the draws to keep, and what they took.

    Attributes:
        target: The one that was explored last.
        explored: Points around which all modes have been given their mass.
        transport: The map of the main region, if chains learnt one.
        draws_made: By each chain, warm-up included.
    """

    located: Located
    kept: Kept
    target: Target
    explored: Points
    seconds: float
    evaluations: int
    transport: Transport | None = None
    draws_made: int = 0
    failed_solves: int = 0

    def sample(self) -> Sample:
        """The draws, with the residuals of the best."""
        posterior, _, training = self.located
        residuals = posterior.residual_tables(self.kept.draws.best)
        learned = training.arrays if training else {}
        return Sample(posterior.problem, *self.kept.draws, residuals, learned)


def locate(
    job: Job,
    posterior: Posterior,
    prior_points: Points,
    driver: Driver,
    known: Sequence[Optimum] = (),
    sampled: bool = True,
) -> Located:
    """Train any networks, find the best mode with the help of `known` ones, and choose the step.

    If it is to be `sampled`, the sampler compiles meanwhile.
    """
    config, training = job.config, None
    if posterior.problem.model.networks:
        training = train(posterior, prior_points, config, driver)
        posterior = posterior.changed(model=training.soil)
    driver.stage("Resuming" if driver.checkpoint.resumed else "Compiling")
    posterior.target.batch_kernel  # noqa: B018
    if driver.cores > 1:  # While XLA compiles, Python does what it must anyway.
        for each in (posterior, *[posterior.finer] * (config.substeps is None)):
            each.kernel  # noqa: B018
        if sampled and (kind := _SAMPLERS.get(config.sampler)):
            kind.prepare(posterior.target)
    origins = posterior.starts(prior_points)[: config.most_starts]
    pins = None if config.starts else posterior.pins(prior_points, _FAR_PINS)
    posterior, optima = find_mode(posterior, origins, config.starts, driver, known, pins)
    if config.substeps is None:
        posterior, optima = refine_step(posterior, optima, driver)
    return Located(posterior, optima, training)


def run_stage(
    job: Job,
    posterior: Posterior,
    prior_points: Points,
    rng: np.random.Generator,
    driver: Driver,
    earlier: Sampled | None = None,
    rough: bool = False,
) -> Sampled:
    """Sample a posterior, with the optima and the map of an `earlier` one that is like it."""
    config, kind = job.config, _SAMPLERS.get(job.config.sampler)
    if kind:
        driver = replace(driver, work=Work.for_draws(config.max_draws * config.n_chains))
    given = job.start[earlier is not None] if job.start else np.zeros((0, 0))
    known = [Optimum(0.0, point) for point in given[:: len(given) // _STARTS_FROM_DRAWS + 1]]
    located = locate(
        job, posterior, prior_points, driver, earlier.located.optima if earlier else known
    )
    (posterior, optima, _), began = located, time.perf_counter()
    target = posterior.target
    if kind is None:
        kept, evaluations = approximate(target, optima[0].point, config.n_chains, rng, driver)
        seconds, explored = time.perf_counter() - began, np.concatenate(kept.draws.points)
        return Sampled(located, kept, target, explored, seconds, evaluations)

    if config.from_prior:
        start = start_from_prior(target, prior_points, posterior.lanes, rng, driver)
        lanes = Regions(kind(target, start, rng, driver))
    else:
        start = start_at_mode(target, optima, posterior.lanes, rng, driver)
        if earlier and earlier.transport:
            start = start.with_map(earlier.transport)
        elif len(given) > 10 * target.dim:
            gradients = driver.evaluator(target)(given)[1]
            start = start.with_map(learn_transport(given, gradients, target.bounds))
        leads = [optima[group[0]] for group in distinct(optima)[1:]]
        # A stage that only scores a forecast needs no arm that holds a few percent.
        if not rough and driver.affords() and (pins := posterior.pins(prior_points, _NEAR_PINS)):
            driver.stage("Looking for arms of the posterior", len(pins.values))
            leads += profile(target, optima[0], pins, driver)
        lanes = Regions(kind(target, start, rng, driver), optima[0], leads)
    budget = Budget(config.max_draws, 0 if rough else config.min_draws, rough)
    kept = sample(lanes, budget, config.n_chains)
    return Sampled(
        located,
        kept,
        lanes.target,
        lanes.explored,
        seconds=time.perf_counter() - began,
        evaluations=lanes.evaluations,
        transport=lanes.parts[0].transport,
        draws_made=lanes.n_draws * posterior.lanes // config.n_chains,
        failed_solves=lanes.failed_solves,
    )


def lanes_for(config: Config) -> int:
    """How many lanes a fit's chains run in."""
    return _SAMPLERS.get(config.sampler, Chains).lanes_for(config.n_chains)
