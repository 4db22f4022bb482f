"""From a site to a fit."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from numbers import Integral, Real

import jax
import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits

from soilbayes import models
from soilbayes.data.site import Site
from soilbayes.evaluate.convergence import diagnose
from soilbayes.evaluate.scores import neighbour_correlation
from soilbayes.exceptions import InputError, unknown
from soilbayes.inference import verdict as checks
from soilbayes.inference.errors import ErrorModel, error_model
from soilbayes.inference.likelihood import Likelihood
from soilbayes.inference.posterior import Posterior
from soilbayes.inference.prediction import ensemble_size, predict
from soilbayes.inference.priors import resolve_priors
from soilbayes.inference.result import BAND, Fit
from soilbayes.inference.settings import Settings
from soilbayes.inference.verdict import MAX_STEP_ERROR, Finding, Verdict
from soilbayes.models.parameter import Prior
from soilbayes.progress import Progress
from soilbayes.samplers import Points
from soilbayes.samplers.modes import End, descend, hits, search
from soilbayes.samplers.rivals import find_rivals
from soilbayes.samplers.schedule import Sampled, sample_nuts
from soilbayes.samplers.target import available_cores

SAMPLERS = ("nuts",)
MIN_OBSERVATIONS = 30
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
    starts: int = 16,
    substeps: int | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> Fit:
    """Calibrate a soil model and an error model to a site.

    Optimisers look for the best mode, and NUTS chains sample around it until they converge or
    reach `max_draws`. Always read the verdict: an unconverged fit is returned too, and says so.

    Args:
        site: The record, from `soilbayes.read`.
        model: A soil model or its name.
        errors: An error model or its name.
        sampler: ``"nuts"``.
        priors: By parameter name, a numpyro distribution to estimate it or a number to fix it.
            Or the name of a preset: ``"elshall2019"`` is the paper's.
        holdout: The share of the period, at its end, that is kept for validation.
        seed: The same seed gives the same draws, on any number of cores.
        chains: How many chains to run.
        max_draws: The budget of draws per chain, after the first warm-up.
        starts: Optimiser starts. Up to four times as many run until four agree on the best mode.
        substeps: Solver steps to each step of the drivers. By default, as many as the fit needs.
        cores: How many cores to use. By default, all.
        progress: Whether to show progress.
    """
    began = time.perf_counter()
    if not isinstance(site, Site):
        raise InputError(
            f"fit needs a Site, not a {type(site).__name__}; pass it to sb.read first."
        )
    if sampler not in SAMPLERS:
        raise unknown("sampler", sampler, SAMPLERS)
    cores = available_cores() if cores is None else cores
    _check_counts(seed=(seed, 0), chains=(chains, 2), max_draws=(max_draws, 10), starts=(starts, 1))
    _check_counts(cores=(cores, 1), substeps=(1 if substeps is None else substeps, 1))
    soil = model if isinstance(model, models.Model) else models.model(model)
    errors = errors if isinstance(errors, ErrorModel) else error_model(errors)
    split = calibration_end(site, holdout)
    assumed, notes = resolve_priors(site, soil, errors, priors)
    rng = np.random.default_rng(seed)
    prior_points = assumed.sample(rng, max(_PRIOR_DRAWS, 4 * starts))

    # The linear algebra here is tiny, and BLAS threads would only spin on the chains' cores.
    with closing(Progress(progress)) as shown, threadpool_limits(1, "blas"):
        shown.stage("Searching for the best mode", starts)
        posterior = Posterior(assumed, Likelihood(site.until(split), soil, errors, substeps or 1))
        origins = posterior.starts(prior_points)[: 4 * starts]
        ends = search(posterior.target, origins, starts, cores, shown.advance)
        findings = [*_check_model(posterior, ends, origins)]
        failed = sum(end.failed_solves for end in ends)
        if substeps is None:
            posterior, ends = _refine(posterior, ends, cores, shown)
        sampled = sample_nuts(
            posterior.target,
            ends,
            rng,
            chains=chains,
            max_draws=max_draws,
            cores=cores,
            progress=shown,
        )

        shown.stage("Checking the fit")
        findings += [Finding("note", "porosity", note) for note in notes]
        verdict = _judge(posterior, ends, sampled, prior_points, failed, findings, max_draws)
        draws = assumed.values(sampled.draws.points)
        flat = {name: values.ravel() for name, values in draws.items()}
        shown.stage("Predicting", ensemble_size(len(site.observations), sampled.draws.lp.size))
        whole = replace(posterior.likelihood, site=site)
        prediction = predict(whole, flat, assumed.fixed, split, BAND, seed, cores, shown.advance)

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
        substeps=int(whole.substeps),
        path=posterior.path,
        device=jax.default_backend(),
        threads=int(min(cores, chains)),
        warm_up=sampled.warm_up,
        gradients=sampled.gradients,
        seconds=time.perf_counter() - began,
        versions={name: version(name) for name in _LIBRARIES},
    )
    stats = {name: value for name, value in sampled.draws._asdict().items() if name != "points"}
    return Fit(
        site=site,
        settings=settings,
        verdict=verdict,
        posterior=_dataset({**draws, **errors.derived({**assumed.fixed, **draws})}),
        prior=_dataset(assumed.values(prior_points[None])),
        sample_stats=_dataset(stats),
        prediction=prediction,
        soil_model=soil,
    )


def calibration_end(site: Site, holdout: float = 1 / 3) -> pd.Timestamp:
    """The time that leaves `holdout` of the period after it. Refuses a record unfit to fit."""
    if not isinstance(holdout, Real) or not 0 <= holdout < 1:
        raise InputError(f"holdout is {holdout!r}; give a share from 0 to below 1, such as 0.33.")
    if site.record["efflux"].isna().all():
        raise InputError(
            f"{site.name} holds no efflux to fit; name it with --column efflux=NAME, or pass "
            "this file as --drivers (drivers=) beside the chamber record."
        )
    times, efflux = site.observations["time"], site.observations["efflux"]
    end = times.max() - holdout * (times.max() - times.min()) if len(times) else pd.NaT
    calibration = efflux[times <= end]
    if len(calibration) < MIN_OBSERVATIONS:
        raise InputError(
            f"Only {len(calibration)} observations fall in the calibration period, and a fit needs "
            f"{MIN_OBSERVATIONS}; use a longer record or a smaller holdout."
        )
    if calibration.min() == calibration.max() or calibration.mean() <= 0:
        raise InputError(
            "The efflux is constant or on average negative, which no soil model can follow; "
            "check that the column is the efflux, counted positive towards the air."
        )
    return pd.Timestamp(end).as_unit("us")


def _check_counts(**counts: tuple[object, int]) -> None:
    for name, (value, least) in counts.items():
        if not isinstance(value, Integral) or not least <= int(value) < 2**63:
            raise InputError(f"{name} is {value!r}; give a whole number from {least} up.")


def _check_model(posterior: Posterior, ends: Sequence[End], origins: Points) -> list[Finding]:
    """Refuse a model that is never solved, and name the parameters that it ignores."""
    if not np.isfinite(ends[0].potential):
        raise InputError(posterior.explain_failure(origins[0]))
    return [
        Finding(
            "caution",
            "no gradient",
            f"The efflux has no gradient in {name}, so NUTS cannot feel it. If it sets a "
            "threshold, make the switch smooth; if it is unused, fix it.",
        )
        for name in posterior.without_gradient(ends[0].point)
    ]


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


def _judge(
    posterior: Posterior,
    ends: list[End],
    sampled: Sampled,
    prior_points: Points,
    failed_in_search: int,
    earlier: list[Finding],
    max_draws: int,
) -> Verdict:
    priors, likelihood, draws = posterior.priors, posterior.likelihood, sampled.draws
    points = np.concatenate(draws.points)
    values = priors.values(draws.points)
    state = diagnose(posterior.target.parameters(draws.points), draws.diverging)
    rivals = find_rivals(posterior.target, ends, points, priors.names)
    correlation = neighbour_correlation(
        posterior.residuals(points[draws.lp.argmax()]), likelihood.lags
    )
    step_error = float(np.median([posterior.step_error(u) for u in points[:: len(points) // 16]]))
    failed = failed_in_search + sampled.failed_solves
    fell_back = posterior.path == "portable" and jax.default_backend() == "cpu"
    findings = [
        *checks.check_mixing(state, max_draws),
        *checks.check_residuals(correlation, likelihood.errors),
        *checks.check_priors(priors.free, values, priors.values(prior_points)),
        *checks.check_modes(rivals, hits(ends), len(ends)),
        *checks.check_solver(step_error, likelihood.substeps, failed, fell_back),
        *earlier,
    ]
    findings.sort(key=lambda finding: ("failure", "caution", "note").index(finding.level))
    return Verdict(
        state, int(draws.diverging.sum()), failed, correlation, step_error, tuple(findings)
    )


def _dataset(draws: Mapping[str, np.ndarray]) -> xr.Dataset:
    n_chains, n_draws = next(iter(draws.values())).shape
    return xr.Dataset(
        {name: (("chain", "draw"), values) for name, values in draws.items()},
        coords={"chain": np.arange(n_chains), "draw": np.arange(n_draws)},
    )
