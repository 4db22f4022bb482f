"""From a site to a fit."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version

import jax
import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from soilbayes import models
from soilbayes.data.site import Site
from soilbayes.errors import DEFAULT_ERRORS, ErrorModel, error_model
from soilbayes.inference.likelihood import Likelihood
from soilbayes.inference.locate import locate, refine
from soilbayes.inference.options import SEARCH_FACTOR, Options, calibration_end
from soilbayes.inference.posterior import Posterior
from soilbayes.inference.prediction import Predictor
from soilbayes.inference.priors import Priors, of_record, resolve_priors
from soilbayes.inference.result import Fit
from soilbayes.inference.review import judge
from soilbayes.inference.settings import Settings
from soilbayes.inference.verdict import Finding, check_forecast
from soilbayes.models.parameter import Prior
from soilbayes.progress import Progress
from soilbayes.samplers.chains import start_at_mode
from soilbayes.samplers.dream.chains import DreamChains
from soilbayes.samplers.dream.explore import start_from_prior
from soilbayes.samplers.nuts import NutsChains
from soilbayes.samplers.schedule import sample
from soilbayes.samplers.target import available_cores

_PRIOR_DRAWS = 4000
_LIBRARIES = ("soilbayes", "jax", "numpyro", "diffrax", "arviz", "llvmlite", "numpy")


def fit(
    site: Site,
    model: str | models.Model = models.DEFAULT_MODEL,
    errors: str | ErrorModel = DEFAULT_ERRORS,
    sampler: str = Options.sampler,
    *,
    priors: str | Mapping[str, Prior] | None = None,
    holdout: float = Options.holdout,
    seed: int = Options.seed,
    chains: int = Options.chains,
    max_draws: int = Options.max_draws,
    starts: int = Options.starts,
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
    options = Options(
        sampler, holdout, seed, chains, max_draws, starts, from_prior, substeps, cores, progress
    )
    soil, errors = models.model(model), error_model(errors)
    calibration_end(site, holdout)
    assumed, notes = resolve_priors([site], soil, errors, priors)
    return calibrate({"": site}, soil, errors, assumed, notes, options)[0][""]


def calibrate(
    sites: Mapping[str, Site],
    soil: models.Model,
    errors: ErrorModel,
    assumed: Priors,
    notes: Sequence[Finding],
    options: Options,
) -> tuple[dict[str, Fit], xr.Dataset]:
    """Sample one posterior for some labelled records. Returns each one's fit, and all the draws."""
    began, cores = time.perf_counter(), options.cores or available_cores()
    splits = {label: calibration_end(site, options.holdout) for label, site in sites.items()}
    rng, most_starts = np.random.default_rng(options.seed), SEARCH_FACTOR * options.starts
    prior_points = assumed.sample(rng, max(_PRIOR_DRAWS, most_starts))

    # The linear algebra here is tiny, and BLAS threads would only spin on the chains' cores.
    with closing(Progress(options.progress)) as shown, threadpool_limits(1, "blas"):
        likelihoods = {
            label: Likelihood(site.until(splits[label]), soil, errors, options.substeps or 1)
            for label, site in sites.items()
        }
        posterior = Posterior(assumed, likelihoods)
        origins = posterior.starts(prior_points)[:most_starts]
        posterior, ends = locate(posterior, origins, options.starts, cores, shown)
        if options.substeps is None:
            posterior, ends = refine(posterior, ends, cores, shown)

        target, fixed, searched = posterior.target, posterior.priors.fixed, time.perf_counter()
        if options.from_prior:
            start = start_from_prior(target, prior_points, options.chains, rng, cores, shown)
        else:
            start = start_at_mode(target, ends, options.chains, rng)
        kind = DreamChains if options.sampler == "dream" else NutsChains
        group = kind(target, start, rng, cores, shown)
        kept = sample(group, options.max_draws)
        sampling_seconds = time.perf_counter() - searched

        flat, predictions, findings = assumed.values(np.concatenate(kept.points)), {}, list(notes)
        for label, site in sites.items():
            whole = replace(posterior.likelihoods[label], site=site)
            own = assumed.drawn_for(flat, label), of_record(fixed, label)
            predictor = Predictor(whole, *own, options.seed, cores)
            shown.stage("Predicting", len(predictor.members))
            predictions[label] = predictor.forecast(splits[label], advance=shown.advance)
            findings += check_forecast(predictions[label], label)

        shown.stage("Checking the fit")
        verdict = judge(
            posterior,
            kept,
            ends=ends,
            prior_points=prior_points,
            failed_solves=sum(end.failed_solves for end in ends) + group.failed_solves,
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
            device=jax.default_backend(),
            cores=int(cores),
            warm_up=group.n_draws - kept.points.shape[1],
            evaluations=group.evaluations,
            sampling_seconds=sampling_seconds,
            seconds=time.perf_counter() - began,
            versions={name: version(name) for name in _LIBRARIES},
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
        )
    return fits, _dataset(draws)


def _dataset(draws: Mapping[str, np.ndarray]) -> xr.Dataset:
    n_chains, n_draws = next(iter(draws.values())).shape
    return xr.Dataset(
        {name: (("chain", "draw"), values) for name, values in draws.items()},
        coords={"chain": np.arange(n_chains), "draw": np.arange(n_draws)},
    )
