"""The steps from a job to its fits."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from soilbayes.bayes.prediction import Predictor
from soilbayes.bayes.priors import of_record
from soilbayes.diagnostics.arviz_adapter import arviz
from soilbayes.diagnostics.verdict import check_forecast
from soilbayes.fitting.chains import Chains, Draws, start_at_mode
from soilbayes.fitting.checkpoint import Arrays, Journal
from soilbayes.fitting.checkpoint_file import checkpoint_request, journalled
from soilbayes.fitting.checks import judge
from soilbayes.fitting.config import calibration_end
from soilbayes.fitting.devices import choose_device, posterior_on
from soilbayes.fitting.dream_chains import DreamChains
from soilbayes.fitting.driver import Workspace
from soilbayes.fitting.from_prior import start_from_prior
from soilbayes.fitting.mode import locate, refine
from soilbayes.fitting.posterior import Posterior
from soilbayes.fitting.request import Job, fingerprint
from soilbayes.fitting.schedule import sample
from soilbayes.fitting.target import Points
from soilbayes.fitting.training import train
from soilbayes.models.signature import signature
from soilbayes.optimise.bfgs import End
from soilbayes.progress import Progress
from soilbayes.results.fit import Fit
from soilbayes.results.settings import Settings
from soilbayes.runtime.devices import CPU, named_device
from soilbayes.runtime.threads import available_cores
from soilbayes.samplers.nuts import NutsChains

_PRIOR_DRAWS = 4000
_LIBRARIES = ("soilbayes", "jax", "numpyro", "diffrax", "arviz", "llvmlite", "numpy")


class Outcome(NamedTuple):
    """Each record's fit, all the draws, and the same again with at least so many draws a chain."""

    fits: dict[str, Fit]
    posterior: xr.Dataset
    longer: Callable[[int], "Outcome"]

    @property
    def fit(self) -> Fit:
        """That of a record fitted alone."""
        return replace(self.fits[""], longer=lambda draws: self.longer(draws).fit)


class _Sampled(NamedTuple):
    posterior: Posterior
    prior_points: Points
    ends: list[End]
    chains: Chains
    kept: Draws
    seconds: float


def calibrate(job: Job, earlier: Arrays | None = None) -> Outcome:
    """Sample one posterior for the job's records, going on from an `earlier` journal."""
    named_device(job.options.device)
    request, began = checkpoint_request(job), time.perf_counter()

    def run(journal: Journal) -> Outcome:
        options, rng = job.options, job.rng()
        splits = {label: calibration_end(one, options.holdout) for label, one in job.sites.items()}
        with CPU.active():
            prior_points = job.priors.sample(rng, max(_PRIOR_DRAWS, options.most_starts))
        work = Workspace(options.cores or available_cores(), progress=shown, journal=journal)
        work = replace(work, device=choose_device(job, splits, prior_points, work))
        with work.device.active():
            ready, learned = job, {}
            if job.soil.networks:
                training = train(job, splits, prior_points, work)
                ready = job._replace(soil=training.soil, notes=[*job.notes, *training.findings])
                learned = training.arrays
            posterior = posterior_on(work.device, ready, splits)
            sampled = _sample(ready, posterior, prior_points, rng, work)
            journal.save()
            fits = _fits(ready, sampled, splits, fingerprint(request), began, work)
        fits = {label: replace(one, learned=learned) for label, one in fits.items()}
        draws = _dataset(job.priors.values(sampled.kept.points))
        return Outcome(fits, draws, partial(_longer, job, journal.arrays()))

    # The linear algebra here is tiny, and BLAS threads would only spin on the chains' cores.
    with closing(Progress(job.options.progress)) as shown, threadpool_limits(1, "blas"):
        return journalled(run, job, request, earlier)


def _longer(job: Job, earlier: Arrays, min_draws: int) -> Outcome:
    options = replace(job.options, min_draws=min_draws, overwrite=False)
    return calibrate(job._replace(options=options), earlier)


def _sample(
    job: Job, posterior: Posterior, prior_points: Points, rng: np.random.Generator, work: Workspace
) -> _Sampled:
    options, n_chains = job.options, job.options.n_chains
    kind = DreamChains if options.sampler == "dream" else NutsChains
    work.progress.stage("Resuming" if work.journal.resumed else "Compiling")
    posterior.target.batch_kernel  # noqa: B018
    if work.cores > 1:  # While XLA compiles on the other cores, Python does what it must anyway.
        kind.kernel(posterior.target, n_chains, work.device)
        arviz()

    origins = posterior.starts(prior_points)[: options.most_starts]
    posterior, ends = locate(posterior, origins, options.starts, work)
    if options.substeps is None:
        posterior, ends = refine(posterior, ends, work)

    searched = time.perf_counter()
    if options.from_prior:
        start = start_from_prior(posterior.target, prior_points, n_chains, rng, work)
    else:
        start = start_at_mode(posterior.target, ends, n_chains, rng)
    chains = kind(posterior.target, start, rng, work)
    kept = sample(chains, options.max_draws, options.min_draws)
    return _Sampled(posterior, prior_points, ends, chains, kept, time.perf_counter() - searched)


def _fits(
    job: Job,
    sampled: _Sampled,
    splits: Mapping[str, pd.Timestamp],
    request: str,
    began: float,
    work: Workspace,
) -> dict[str, Fit]:
    """Predict each record, judge the whole, and give each record its share."""
    (sites, soil, errors, assumed, notes, options), shown = job, work.progress
    posterior, prior_points, ends, chains, kept, sampling_seconds = sampled
    flat, fixed = assumed.values(np.concatenate(kept.points)), posterior.priors.fixed
    predictions, findings = {}, list(notes)
    for label, site in sites.items():
        whole = replace(posterior.likelihoods[label], site=site)
        own = assumed.drawn_for(flat, label), of_record(fixed, label)
        predictor = Predictor(whole, *own, options.seed, work.cores, work.device)
        shown.stage("Predicting", len(predictor.members))
        predictions[label] = predictor.forecast(splits[label], advance=shown.advance)
        findings += check_forecast(predictions[label], label)

    shown.stage("Checking the fit")
    verdict = judge(
        posterior,
        kept,
        ends=ends,
        prior_points=prior_points,
        failed_solves=sum(end.failed_solves for end in ends) + chains.failed_solves,
        max_draws=options.max_draws,
        earlier=findings,
    )

    draws, before, fits = assumed.values(kept.points), assumed.values(prior_points[None]), {}
    for label, site in sites.items():
        own_draws, own_fixed = assumed.drawn_for(draws, label), of_record(fixed, label)
        settings = Settings(
            model=soil.name,
            recipe=dict(soil.recipe or {}),
            errors=errors.name,
            sampler=options.sampler,
            priors=assumed.drawn_for(assumed.describe(), label),
            fixed=own_fixed,
            holdout=float(options.holdout),
            split=splits[label].isoformat(),
            seed=int(options.seed),
            max_draws=int(options.max_draws),
            starts=len(ends),
            from_prior=bool(options.from_prior),
            substeps=int(posterior.likelihood.substeps),
            path=posterior.path,
            device=work.device.name,
            cores=int(work.cores),
            warm_up=chains.n_draws - kept.points.shape[1],
            evaluations=chains.evaluations,
            sampling_seconds=sampling_seconds,
            seconds=time.perf_counter() - began,
            versions={name: version(name) for name in _LIBRARIES},
            fingerprint=request,
            signature={} if soil.recipe else signature(soil, site, own_draws, own_fixed),
        )
        fits[label] = Fit(
            site=site,
            settings=settings,
            verdict=verdict,
            posterior=_dataset(own_draws | errors.memory.derived(own_fixed | own_draws)),
            prior=_dataset(assumed.drawn_for(before, label)),
            sample_stats=_dataset(kept.stats),
            prediction=predictions[label],
            best_residuals=posterior.residual_table(kept.best, label),
            soil_model=soil,
            device=work.device,
            cores=options.cores,
        )
    return fits


def _dataset(draws: Mapping[str, np.ndarray]) -> xr.Dataset:
    n_chains, n_draws = next(iter(draws.values())).shape
    return xr.Dataset(
        {name: (("chain", "draw"), values) for name, values in draws.items()},
        coords={"chain": np.arange(n_chains), "draw": np.arange(n_draws)},
    )
