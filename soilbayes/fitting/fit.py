"""The functions that users pose and fit a problem with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from soilbayes.bayes.posing import Sites, pose
from soilbayes.bayes.problem import Problem
from soilbayes.bayes.streams import Stream
from soilbayes.errors import DEFAULT_ERRORS, ErrorModel
from soilbayes.exceptions import InputError, unknown
from soilbayes.fitting.config import Config, takes_options
from soilbayes.fitting.job import Job
from soilbayes.fitting.pipeline import prepare, run
from soilbayes.models import DEFAULT_MODEL, Model
from soilbayes.models.parameter import Prior
from soilbayes.results.fit import Fit

_OF_SEARCH = ("substeps", "starts", "seed", "cores", "progress")


@takes_options
def fit(  # noqa: D417
    site: Sites,
    model: str | Model = DEFAULT_MODEL,
    errors: str | ErrorModel = DEFAULT_ERRORS,
    sampler: str = Config.sampler,
    *,
    priors: str | Mapping[str, Prior] | None = None,
    vary: str | Sequence[str] | None = None,
    streams: Sequence[Stream] = (),
    **options: Any,
) -> Fit:
    """Calibrate a soil model and an error model to a record, or to several together.

    Optimisers look for the best mode, and chains sample around it until they converge or
    reach `max_draws`. Always read the verdict: an unconverged fit is returned too, and says so.

    Args:
        site: The record, from `soilbayes.read`. Several, in a list or by name, are pooled as in
            `fit_together`.
        model: A soil model or its name. If the record has no moisture, a model of the catalogue
            is fitted without its moisture terms, and the verdict says so.
        errors: An error model or its name.
        sampler: ``"nuts"``, or ``"dream"`` for MT-DREAM(ZS). Both sample the same posterior.
        priors: By parameter name, a numpyro distribution to estimate it or a number to fix it.
            Or the name of a preset: ``"elshall2019"`` is the paper's.
        vary: The parameters that differ between several records, or ``"all"``. By default, the
            model's `local` ones. The prior of such a parameter is that of its centre.
        streams: Further series of readings of the same soil; see `Stream`.
    """
    return run(
        job_of(site, model, errors, sampler, priors=priors, vary=vary, streams=streams, **options)
    )


def job_of(
    site: Sites,
    model: str | Model = DEFAULT_MODEL,
    errors: str | ErrorModel = DEFAULT_ERRORS,
    sampler: str = Config.sampler,
    **keywords: Any,
) -> Job:
    """Check the arguments of `fit`, and return the fit that is yet to run."""
    posing = {
        name: keywords.pop(name) for name in ("priors", "vary", "streams") if name in keywords
    }
    config = Config.of(sampler=sampler, **keywords)
    posed, notes = pose(site, model, errors, **posing, holdout=config.scored_share)
    return Job(replace(posed, substeps=int(config.substeps or 1)), notes, config)


def fit_together(
    sites: Sites,
    model: str | Model = DEFAULT_MODEL,
    errors: str | ErrorModel = DEFAULT_ERRORS,
    **options: Any,
) -> Fit:
    """Calibrate one model to several collars or sites, which borrow strength from each other.

    A parameter in ``vary`` is normal across records, on the scale of its logarithm or logit,
    with a centre and a spread that are estimated too. The others are shared. Each record has its
    own error scale. Beside Rs collars, a trenched (Rh) collar's roots are switched off.

    Args:
        sites: The records, or the records by name.
        model: A soil model or its name.
        errors: An error model or its name.
        options: ``vary``, ``priors`` and any other option of `soilbayes.fit`.
    """
    given = (
        sites if isinstance(sites, Mapping) else [*sites] if hasattr(sites, "__iter__") else [sites]
    )
    if len(given) < 2:
        raise InputError("Pooling needs two records or more; for one, use sb.fit.")
    return fit(given, model, errors, **options)


def problem(
    site: Sites,
    model: str | Model = DEFAULT_MODEL,
    errors: str | ErrorModel = DEFAULT_ERRORS,
    *,
    priors: str | Mapping[str, Prior] | None = None,
    vary: str | Sequence[str] | None = None,
    streams: Sequence[Stream] = (),
    holdout: float = 0,
    **options: Any,
) -> Problem:
    """Pose the Bayesian problem that `fit` would sample, for numpyro or any other library.

    Nothing is sampled. Two-step errors, such as the default, need a weight and a drift from the
    residuals, and a hybrid needs its networks. For those the best mode is searched for, which takes
    some seconds and also sets the solver's step; otherwise `substeps` is 1 unless you give it. A
    finished fit's own is ``fit.problem``.

    The arguments are those of `fit`. Of its options, ``substeps``, ``starts``, ``seed``, ``cores``
    and ``progress`` apply. The last `holdout` of the period is left out of the problem.
    """
    for name in options.keys() - set(_OF_SEARCH):
        raise unknown("option of sb.problem called", name, _OF_SEARCH)
    options |= {"priors": priors, "vary": vary, "streams": streams, "holdout": holdout or 0}
    return prepare(job_of(site, model, errors, **options))
