"""The steps from a job to its fit."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from threadpoolctl import threadpool_limits

from soilbayes.bayes.density import JointDensity
from soilbayes.bayes.problem import Problem
from soilbayes.diagnostics.arviz_adapter import arviz
from soilbayes.diagnostics.verdict import check_scoring
from soilbayes.fitting.chains import Chains, Draws, start_at_mode
from soilbayes.fitting.checkpoint import Arrays, Checkpoint
from soilbayes.fitting.checkpoint_file import checkpoint_request, with_checkpoint
from soilbayes.fitting.checks import diagnose_fit
from soilbayes.fitting.devices import choose_device
from soilbayes.fitting.dream_chains import DreamChains
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.from_prior import start_from_prior
from soilbayes.fitting.job import Job, fingerprint
from soilbayes.fitting.mode import find_mode, refine_step
from soilbayes.fitting.nuts_chains import NutsChains
from soilbayes.fitting.posterior import Posterior
from soilbayes.fitting.schedule import diagnose_draws, sample
from soilbayes.fitting.training import Training, train
from soilbayes.optimise.bfgs import Points
from soilbayes.optimise.modes import Optimum
from soilbayes.progress import Progress
from soilbayes.results.assembly import Sample, assemble
from soilbayes.results.fit import Fit
from soilbayes.runtime.devices import CPU, named_device
from soilbayes.runtime.threads import available_cores

_PRIOR_DRAWS = 4000
_SAMPLERS: dict[str, type[Chains]] = {"nuts": NutsChains, "dream": DreamChains}


class _Located(NamedTuple):
    """A posterior that is ready to be sampled, its optima, and the training of any networks."""

    posterior: Posterior
    optima: list[Optimum]
    training: Training | None


class _Sampled(NamedTuple):
    """A located posterior, the chains that ran on it, the draws to keep, and their seconds."""

    located: _Located
    chains: Chains
    kept: Draws
    seconds: float

    def sample(self) -> Sample:
        posterior, _, training = self.located
        residuals = posterior.residual_tables(self.kept.best)
        learned = training.arrays if training else {}
        return Sample(posterior.problem, self.kept.points, self.kept.stats, residuals, learned)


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
    first = Posterior(job.calibration, driver.device, whole if goes_on else job.longer)
    first = first.changed(compiled=not driver.device.batched)
    notes = list(job.notes)
    with driver.device.active():
        scoring = final = _sample(job, first, prior_points, rng, driver, rough=goes_on)
        if goes_on:
            notes += check_scoring(diagnose_draws(scoring.chains, scoring.kept), config.max_draws)
            # A larger budget may lengthen the first part, and all that follows then differs.
            driver.checkpoint.begin_section(f"after {scoring.chains.n_draws} draws")
            driver.progress.prefix = "Whole record: "
            found = scoring.located.posterior.problem
            second = Posterior(replace(found, sites=whole.sites, model=whole.model), driver.device)
            final = _sample(job, second, prior_points, rng, driver, earlier=scoring)
            driver.progress.prefix = ""
        driver.checkpoint.save()

        driver.stage("Checking the fit")
        posterior, optima, training = final.located
        notes += training.findings if training else []
        failed = sum(optimum.failed_solves for optimum in optima) + final.chains.failed_solves
        verdict = diagnose_fit(
            posterior, final.kept, optima, prior_points, failed, config.max_draws, notes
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
            warm_up=final.chains.n_draws - final.kept.points.shape[1],
            evaluations=final.chains.evaluations,
            sampling_seconds=final.seconds,
            seconds=time.perf_counter() - began,
            fingerprint=request,
        )


def _locate(
    job: Job,
    posterior: Posterior,
    prior_points: Points,
    driver: Driver,
    earlier: _Sampled | None = None,
    kind: type[Chains] | None = None,
) -> _Located:
    """Train any networks, find the best mode, and choose the solver's step."""
    config, training = job.config, None
    if posterior.problem.model.networks:
        training = train(posterior, prior_points, config, driver)
        # Trained weights are constants of a kernel, so no other posterior can share it.
        posterior = Posterior(replace(posterior.problem, model=training.soil), driver.device)
    driver.stage("Resuming" if driver.checkpoint.resumed else "Compiling")
    posterior.target.batch_kernel  # noqa: B018
    if kind and driver.cores > 1:  # While XLA compiles, Python does what it must anyway.
        kind.kernel(posterior.target, config.n_chains, driver.device)
        arviz()
    origins = posterior.starts(prior_points)[: config.most_starts]
    known = earlier.located.optima if earlier else ()
    posterior, optima = find_mode(posterior, origins, config.starts, driver, known)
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
    config, kind = job.config, _SAMPLERS[job.config.sampler]
    located = _locate(job, posterior, prior_points, driver, earlier, kind)
    target, began = located.posterior.target, time.perf_counter()
    if config.from_prior:
        start = start_from_prior(target, prior_points, config.n_chains, rng, driver)
    else:
        start = start_at_mode(target, located.optima, config.n_chains, rng, driver)
        start = start.with_map(earlier.chains.transport) if earlier else start
    chains = kind(target, start, rng, driver)
    kept = sample(chains, config.max_draws, 0 if rough else config.min_draws, rough)
    return _Sampled(located, chains, kept, time.perf_counter() - began)
