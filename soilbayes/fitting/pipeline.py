"""The steps from a job to its fit."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from soilbayes.bayes.density import JointDensity
from soilbayes.bayes.problem import Problem
from soilbayes.diagnostics.verdict import check_scoring
from soilbayes.fitting.chains import Chains, start_at_mode
from soilbayes.fitting.checkpoint import Arrays, Checkpoint
from soilbayes.fitting.checkpoint_file import checkpoint_request, with_checkpoint
from soilbayes.fitting.checks import check_rivals, diagnose_fit
from soilbayes.fitting.devices import choose_device
from soilbayes.fitting.dream_chains import DreamChains
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.from_prior import start_from_prior
from soilbayes.fitting.job import Job, fingerprint
from soilbayes.fitting.laplace import approximate
from soilbayes.fitting.mode import find_mode, refine_step
from soilbayes.fitting.nuts_chains import NutsChains
from soilbayes.fitting.posterior import Posterior
from soilbayes.fitting.regions import Regions
from soilbayes.fitting.schedule import Budget, Kept, sample
from soilbayes.fitting.search import profile
from soilbayes.fitting.target import Target
from soilbayes.fitting.training import Training, train
from soilbayes.models import OdeModel
from soilbayes.optimise.bfgs import Points
from soilbayes.optimise.modes import Optimum, distinct
from soilbayes.progress import Progress
from soilbayes.results.assembly import Sample, assemble
from soilbayes.results.fit import Fit
from soilbayes.runtime.devices import CPU, named_device
from soilbayes.runtime.threads import available_cores
from soilbayes.samplers.transport import Transport, learn_transport

_PRIOR_DRAWS = 4000
#: In prior sd, how far each parameter is pulled: to find better modes, and to find arms.
_FAR_PINS, _NEAR_PINS = 4.0, 2.5
_STARTS_FROM_DRAWS = 8
_SAMPLERS: dict[str, type[Chains]] = {"nuts": NutsChains, "dream": DreamChains}


class _Located(NamedTuple):
    """A posterior that is ready to be sampled, its optima, and the training of any networks."""

    posterior: Posterior
    optima: list[Optimum]
    training: Training | None


class _Sampled(NamedTuple):
    """A located posterior, the draws to keep, and what they took.

    Attributes:
        target: The one that was explored last.
        explored: Points around which all modes have been given their mass.
        transport: The map of the main region, if chains learnt one.
        draws_made: By each chain, warm-up included.
    """

    located: _Located
    kept: Kept
    target: Target
    explored: Points
    transport: Transport | None
    draws_made: int
    evaluations: int
    failed_solves: int
    seconds: float

    def sample(self) -> Sample:
        posterior, _, training = self.located
        residuals = posterior.residual_tables(self.kept.draws.best)
        learned = training.arrays if training else {}
        return Sample(posterior.problem, *self.kept.draws, residuals, learned)


def run(job: Job, earlier: Arrays | None = None) -> Fit:
    """Fit a job, going on from the arrays of an `earlier` checkpoint."""
    named_device(job.config.device)
    request, began = checkpoint_request(job), time.perf_counter()

    def work(checkpoint: Checkpoint) -> Fit:
        with _driver(job, checkpoint) as driver:
            fit = _fit(job, driver, fingerprint(request), began)
        return replace(fit, longer=partial(_longer, job, checkpoint.arrays()))

    return with_checkpoint(work, job, request, earlier)


def prepare(job: Job) -> Problem:
    """Return the job's problem, with whatever it must take from the best mode."""
    problem = job.calibration
    posterior = Posterior(problem)
    if not (problem.model.networks or posterior.dense_streams[0].estimates):
        if isinstance(model := problem.model, OdeModel) and job.config.substeps is None:
            fixed = {k: v for k, v in problem.priors.fixed.items() if k in model.defaults}
            needed = [model.substeps_for(site, fixed) for site in problem.sites.values()]
            problem = replace(problem, substeps=max(needed))
        # Tracing refuses now what could never be solved.
        jax.eval_shape(JointDensity.__call__, problem.density, np.zeros(len(problem.priors.free)))
        return problem
    with _driver(job, Checkpoint()) as driver:
        return _locate(job, posterior, _prior_points(job, job.rng()), driver).posterior.problem


@contextmanager
def _driver(job: Job, checkpoint: Checkpoint) -> Iterator[Driver]:
    # The linear algebra here is tiny, and BLAS threads would only spin on the chains' cores.
    with closing(Progress(job.config.progress)) as progress, threadpool_limits(1, "blas"):
        yield Driver(
            job.config.cores or available_cores(), progress=progress, checkpoint=checkpoint
        )


def _prior_points(job: Job, rng: np.random.Generator) -> Points:
    with CPU.active():
        return job.problem.priors.sample(rng, max(_PRIOR_DRAWS, job.config.most_starts))


def _longer(job: Job, earlier: Arrays, min_draws: int) -> Fit:
    return run(job.with_options(min_draws=min_draws, overwrite=False), earlier)


def _fit(job: Job, driver: Driver, request: str, began: float) -> Fit:
    """Fit the calibration period and, unless the rest is held out, go on to the whole record."""
    config, rng = job.config, job.rng()
    prior_points = _prior_points(job, rng)
    driver = replace(driver, device=choose_device(job.problem, config, prior_points, driver))
    goes_on = config.holdout is None
    whole = job.problem.until(job.splits(0))
    lanes = _SAMPLERS.get(config.sampler, Chains).lanes_for(config.n_chains)
    first = Posterior(job.calibration, driver.device, lanes)
    first = first.changed(compiled=not driver.device.batched)
    notes = list(job.notes)
    with driver.device.active():
        scoring = final = _sample(job, first, prior_points, rng, driver, rough=goes_on)
        if goes_on:
            notes += check_scoring(scoring.kept.diagnostics, config.max_draws)
            # A larger budget may lengthen the first part, and all that follows then differs.
            driver.checkpoint.begin_section(f"after {scoring.draws_made} draws")
            driver.progress.prefix = "Whole record: "
            second = scoring.located.posterior.changed(sites=whole.sites, model=whole.model)
            final = _sample(job, second, prior_points, rng, driver, earlier=scoring)
            driver.progress.prefix = ""
        driver.checkpoint.save()

        driver.stage("Checking the fit")
        posterior, optima, training = final.located
        notes += training.findings if training else []
        failed = sum(optimum.failed_solves for optimum in optima) + final.failed_solves
        notes += check_rivals(final.target, optima, final.kept, final.explored, posterior, driver)
        verdict = diagnose_fit(
            posterior, final.kept, prior_points, failed, config.max_draws, notes, driver
        )
        fit = assemble(
            job.problem,
            final.sample(),
            verdict,
            scoring=scoring.sample() if goes_on else None,
            splits=job.splits(config.scored_share),
            prior_points=prior_points,
            options=config.stored(),
            device=driver.device,
            progress=driver.progress,
        )
        return fit.with_settings(
            starts=len(optima),
            path=posterior.path,
            cores=int(driver.cores),
            warm_up=max(final.draws_made - final.kept.draws.points.shape[1], 0),
            evaluations=final.evaluations,
            sampling_seconds=final.seconds,
            seconds=time.perf_counter() - began,
            fingerprint=request,
        )


def _locate(
    job: Job,
    posterior: Posterior,
    prior_points: Points,
    driver: Driver,
    known: Sequence[Optimum] = (),
    kind: type[Chains] | None = None,
) -> _Located:
    """Train any networks, find the best mode with the help of `known` ones, and choose the step."""
    config, training = job.config, None
    if posterior.problem.model.networks:
        training = train(posterior, prior_points, config, driver)
        posterior = posterior.changed(model=training.soil)
    driver.stage("Resuming" if driver.checkpoint.resumed else "Compiling")
    posterior.target.batch_kernel  # noqa: B018
    if driver.cores > 1:  # While XLA compiles, Python does what it must anyway.
        posterior.kernel, config.substeps or posterior.finer.kernel  # noqa: B018
        if kind:
            kind.prepare(posterior.target)
    origins = posterior.starts(prior_points)[: config.most_starts]
    pins = None if config.starts else posterior.pins(prior_points, _FAR_PINS)
    posterior, optima = find_mode(posterior, origins, config.starts, driver, known, pins)
    if config.substeps is None:
        posterior, optima = refine_step(posterior, optima, driver)
    return _Located(posterior, optima, training)


def _sample(
    job: Job,
    posterior: Posterior,
    prior_points: Points,
    rng: np.random.Generator,
    driver: Driver,
    earlier: _Sampled | None = None,
    rough: bool = False,
) -> _Sampled:
    """Sample a posterior, with the optima and the map of an `earlier` one that is like it."""
    config, kind = job.config, _SAMPLERS.get(job.config.sampler)
    given = job.start[earlier is not None] if job.start else np.zeros((0, 0))
    known = [Optimum(0.0, point) for point in given[:: len(given) // _STARTS_FROM_DRAWS + 1]]
    known = earlier.located.optima if earlier else known
    located = _locate(job, posterior, prior_points, driver, known, kind)
    (posterior, optima, _), began = located, time.perf_counter()
    target = posterior.target
    if kind is None:
        kept, evaluations = approximate(target, optima[0].point, config.n_chains, rng, driver)
        explored, seconds = np.concatenate(kept.draws.points), time.perf_counter() - began
        return _Sampled(located, kept, target, explored, None, 0, evaluations, 0, seconds)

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
        candidates = [optima[group[0]] for group in distinct(optima)[1:]]
        # Where an arm is missed, the forecast's score changes by less than its Monte Carlo error.
        if not rough and (pins := posterior.pins(prior_points, _NEAR_PINS)):
            driver.stage("Looking for arms of the posterior", len(pins.values))
            candidates += profile(target, optima[0], pins, driver)
        lanes = Regions(kind(target, start, rng, driver), optima[0], candidates)
    budget = Budget(config.max_draws, 0 if rough else config.min_draws, rough)
    kept = sample(lanes, budget, config.n_chains)
    counts = lanes.n_draws * posterior.lanes // config.n_chains, lanes.evaluations
    found = located, kept, lanes.target, lanes.explored, lanes.parts[0].transport
    return _Sampled(*found, *counts, lanes.failed_solves, time.perf_counter() - began)
