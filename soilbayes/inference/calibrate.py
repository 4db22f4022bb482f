"""From a site to a fit."""

import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version

import jax
import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from soilbayes import models
from soilbayes.data.site import Site
from soilbayes.inference.errors import ErrorModel, error_model
from soilbayes.inference.likelihood import Likelihood
from soilbayes.inference.options import SEARCH_FACTOR, calibration_end, check_options
from soilbayes.inference.posterior import Posterior
from soilbayes.inference.prediction import Predictor
from soilbayes.inference.priors import resolve_priors
from soilbayes.inference.result import Fit
from soilbayes.inference.review import check_model, judge
from soilbayes.inference.settings import Settings
from soilbayes.inference.verdict import MAX_STEP_ERROR, Finding, check_forecast
from soilbayes.models.parameter import Prior
from soilbayes.progress import Progress
from soilbayes.samplers.chains import start_at_mode
from soilbayes.samplers.descent import End, descend
from soilbayes.samplers.dream.chains import DreamChains
from soilbayes.samplers.dream.explore import start_from_prior
from soilbayes.samplers.modes import search
from soilbayes.samplers.nuts import NutsChains
from soilbayes.samplers.schedule import sample
from soilbayes.samplers.target import available_cores

_MAX_SUBSTEPS = 32
_PRIOR_DRAWS = 4000
_LIBRARIES = ("soilbayes", "jax", "numpyro", "diffrax", "arviz", "llvmlite", "numpy")


def fit(
    site: Site,
    model: str | models.Model = "6C",
    errors: str | ErrorModel = "WSEP",
    sampler: str = "nuts",
    *,
    priors: str | Mapping[str, Prior] | None = None,
    holdout: float = 1 / 3,
    seed: int = 0,
    chains: int = 4,
    max_draws: int = 3000,
    starts: int = 128,
    from_prior: bool = False,
    substeps: int | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> Fit:
    """Calibrate a soil model and an error model to a site.

    Optimisers look for the best mode, and chains sample around it until they converge or
    reach `max_draws`. Always read the verdict: an unconverged fit is returned too, and says so.

    Args:
        site: The record, from `soilbayes.read`.
        model: A soil model or its name.
        errors: An error model or its name.
        sampler: ``"nuts"``, or ``"dream"`` for MT-DREAM(ZS). Both sample the same posterior.
        priors: By parameter name, a numpyro distribution to estimate it or a number to fix it.
            Or the name of a preset: ``"elshall2019"`` is the paper's.
        holdout: The share of the period, at its end, that is kept for validation.
        seed: The same seed gives the same draws, on any number of cores.
        chains: How many chains to run.
        max_draws: The budget of draws per chain, after the first warm-up.
        starts: Optimiser starts. Up to four times as many run until four agree on the best mode.
        from_prior: Start DREAM from the prior, not at that mode, as a check on it.
        substeps: Solver steps to each step of the drivers. By default, as many as the fit needs.
        cores: How many cores to use. By default, all.
        progress: Whether to show progress.
    """
    began = time.perf_counter()
    check_options(sampler, from_prior, seed=seed, chains=chains, max_draws=max_draws)
    check_options(starts=starts, substeps=substeps, cores=cores)
    cores = cores or available_cores()
    soil = model if isinstance(model, models.Model) else models.model(model)
    errors = errors if isinstance(errors, ErrorModel) else error_model(errors)
    split = calibration_end(site, holdout)
    assumed, notes = resolve_priors(site, soil, errors, priors)
    rng = np.random.default_rng(seed)
    prior_points = assumed.sample(rng, max(_PRIOR_DRAWS, SEARCH_FACTOR * starts))

    # The linear algebra here is tiny, and BLAS threads would only spin on the chains' cores.
    with closing(Progress(progress)) as shown, threadpool_limits(1, "blas"):
        shown.stage("Searching for the best mode", starts)
        posterior = Posterior(assumed, Likelihood(site.until(split), soil, errors, substeps or 1))
        origins = posterior.starts(prior_points)[: SEARCH_FACTOR * starts]
        ends = search(posterior.target, origins, starts, cores, shown.advance)
        findings = check_model(posterior, ends, origins)
        failed = sum(end.failed_solves for end in ends)
        if substeps is None:
            posterior, ends = _refine(posterior, ends, cores, shown)

        target, searched = posterior.target, time.perf_counter()
        if from_prior:
            start = start_from_prior(target, prior_points, chains, rng, cores, shown)
        else:
            start = start_at_mode(target, ends, chains, rng)
        kind = DreamChains if sampler == "dream" else NutsChains
        group = kind(target, start, rng, cores, shown)
        kept = sample(group, max_draws)
        sampling_seconds = time.perf_counter() - searched

        whole = replace(posterior.likelihood, site=site)
        flat = assumed.values(np.concatenate(kept.points))
        predictor = Predictor(whole, flat, assumed.fixed, seed, cores)
        shown.stage("Predicting", len(predictor.members))
        prediction = predictor.forecast(split, advance=shown.advance)
        findings += check_forecast(prediction)

        shown.stage("Checking the fit")
        verdict = judge(
            posterior,
            kept,
            ends=ends,
            prior_points=prior_points,
            failed_solves=failed + group.failed_solves,
            max_draws=max_draws,
            earlier=[*findings, *(Finding("note", "porosity", note) for note in notes)],
        )

    settings = Settings(
        model=soil.name,
        recipe=dict(soil.recipe or {}),
        errors=errors.name,
        sampler=sampler,
        priors=assumed.describe(),
        fixed=assumed.fixed,
        holdout=float(holdout),
        split=split.isoformat(),
        seed=int(seed),
        max_draws=int(max_draws),
        starts=len(ends),
        from_prior=bool(from_prior),
        substeps=int(whole.substeps),
        path=posterior.path,
        device=jax.default_backend(),
        cores=int(cores),
        warm_up=group.n_draws - kept.points.shape[1],
        evaluations=group.evaluations,
        sampling_seconds=sampling_seconds,
        seconds=time.perf_counter() - began,
        versions={name: version(name) for name in _LIBRARIES},
    )
    draws = assumed.values(kept.points)
    return Fit(
        site=site,
        settings=settings,
        verdict=verdict,
        posterior=_dataset({**draws, **errors.derived({**assumed.fixed, **draws})}),
        prior=_dataset(assumed.values(prior_points[None])),
        sample_stats=_dataset(kept.stats),
        prediction=prediction,
        best_residuals=posterior.residual_table(kept.best),
        soil_model=soil,
    )


def _refine(
    posterior: Posterior, ends: list[End], cores: int, progress: Progress
) -> tuple[Posterior, list[End]]:
    """Halve the solver's step until it no longer matters at the best mode."""
    while True:
        coarse = posterior
        progress.stage("Checking the step size")
        while (
            posterior.likelihood.substeps < _MAX_SUBSTEPS
            and posterior.step_error(ends[0].point) > MAX_STEP_ERROR
        ):
            posterior = posterior.finer
        if posterior is coarse:
            return posterior, ends
        progress.stage(f"Searching again, with {posterior.likelihood.substeps} substeps", len(ends))
        ends = descend(posterior.target, np.array([e.point for e in ends]), cores, progress.advance)


def _dataset(draws: Mapping[str, np.ndarray]) -> xr.Dataset:
    n_chains, n_draws = next(iter(draws.values())).shape
    return xr.Dataset(
        {name: (("chain", "draw"), values) for name, values in draws.items()},
        coords={"chain": np.arange(n_chains), "draw": np.arange(n_draws)},
    )
