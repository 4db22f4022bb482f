"""One record in a posterior of its own."""

import os
from collections.abc import Mapping

from soilbayes import models
from soilbayes.bayes.priors import resolve_priors
from soilbayes.data.site import Site
from soilbayes.errors import DEFAULT_ERRORS, ErrorModel, error_model
from soilbayes.fitting.config import Options, calibration_end
from soilbayes.fitting.pipeline import calibrate
from soilbayes.fitting.request import Job
from soilbayes.models.parameter import Prior
from soilbayes.models.without_moisture import model_for
from soilbayes.results.fit import Fit


def fit(
    site: Site,
    model: str | models.Model = models.DEFAULT_MODEL,
    errors: str | ErrorModel = DEFAULT_ERRORS,
    sampler: str = Options.sampler,
    *,
    priors: str | Mapping[str, Prior] | None = None,
    holdout: float = Options.holdout,
    seed: int = Options.seed,
    chains: int | None = None,
    max_draws: int = Options.max_draws,
    min_draws: int = Options.min_draws,
    starts: int | None = None,
    from_prior: bool = False,
    substeps: int | None = None,
    device: str = Options.device,
    checkpoint: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    cores: int | None = None,
    progress: bool = True,
) -> Fit:
    """Calibrate a soil model and an error model to a site.

    Optimisers look for the best mode, and chains sample around it until they converge or
    reach `max_draws`. Always read the verdict: an unconverged fit is returned too, and says so.

    Args:
        site: The record, from `soilbayes.read`.
        model: A soil model or its name. If the record has no moisture, a model of the catalogue
            is fitted without its moisture terms, and the verdict says so.
        errors: An error model or its name.
        sampler: ``"nuts"``, or ``"dream"`` for MT-DREAM(ZS). Both sample the same posterior.
        priors: By parameter name, a numpyro distribution to estimate it or a number to fix it.
            Or the name of a preset: ``"elshall2019"`` is the paper's.
        holdout: The share of the period, at its end, that is kept for validation.
        seed: The same seed gives the same draws, on any number of cores.
        chains: How many chains to run: by default 4, or 256 on a GPU. From 32 up, a multiple of 8.
        max_draws: The budget of draws per chain, after the first warm-up.
        min_draws: Keep at least so many draws per chain, even once they have converged.
        starts: Optimiser starts: by default 128, or 48 if nearly all of those agree. Up to four
            times as many run until four agree on the best mode.
        from_prior: Start DREAM from the prior, not at that mode, as a check on it.
        substeps: Solver steps to each step of the drivers. By default, as many as the fit needs.
        device: ``"cpu"``, ``"gpu"``, or ``"auto"``: the CPU for under 32 chains, and for more
            whichever is faster at this job. ``"cpu-batched"`` runs the GPU's code on the CPU.
        checkpoint: A file that is kept up to date as the fit runs. The same call goes on from it,
            to the same draws; with a larger `min_draws` or `max_draws` it adds to a finished fit.
        overwrite: Start afresh if the checkpoint is another fit's. By default that is refused.
        cores: How many cores to use. By default, all.
        progress: Whether to show progress.
    """
    options = Options(
        sampler=sampler,
        holdout=holdout,
        seed=seed,
        chains=chains,
        max_draws=max_draws,
        min_draws=min_draws,
        starts=starts,
        from_prior=from_prior,
        substeps=substeps,
        device=device,
        checkpoint=checkpoint,
        overwrite=overwrite,
        cores=cores,
        progress=progress,
    )
    return calibrate(job_for(site, models.model(model), error_model(errors), priors, options)).fit


def job_for(
    site: Site,
    soil: models.Model,
    errors: ErrorModel,
    priors: str | Mapping[str, Prior] | None,
    options: Options,
) -> Job:
    """The job of fitting one record, checked."""
    calibration_end(site, options.holdout)
    soil = model_for(soil, [site])
    return Job({"": site}, soil, errors, *resolve_priors([site], soil, errors, priors), options)
