"""The functions that users pose and fit a problem with."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from soilbayes.bayes.axes import scalars
from soilbayes.bayes.kinds import strategy_of
from soilbayes.bayes.posing import Sites, by_label, pose
from soilbayes.bayes.problem import Problem
from soilbayes.bayes.streams import Stream
from soilbayes.errors import ErrorModel
from soilbayes.exceptions import InputError, unknown
from soilbayes.fitting.config import Config, takes_options
from soilbayes.fitting.job import Job
from soilbayes.fitting.pipeline import prepare, run
from soilbayes.models import Model
from soilbayes.models.parameter import Prior
from soilbayes.optimise.bfgs import Points
from soilbayes.results.fit import Fit

_OF_SEARCH = ("substeps", "starts", "seed", "cores", "progress")


@takes_options
def fit(  # noqa: D417
    site: Sites,
    model: str | Model | None = None,
    errors: str | ErrorModel | None = None,
    sampler: str = Config.sampler,
    *,
    priors: str | Mapping[str, Prior] | None = None,
    vary: str | Sequence[str] | None = None,
    streams: Sequence[Stream] = (),
    start: Fit | None = None,
    **options: Any,
) -> Fit:
    """Calibrate a soil model and an error model to a record, or to several together.

    Optimisers look for the best mode, and chains sample around it until they converge or
    reach `max_draws`. Always read the verdict: an unconverged fit is returned too, and says so.

    Args:
        site: The record, from `soilbayes.read`. Several, in a list or by name, are pooled as in
            `fit_together`. Or an experiment, an incubation or a long-term trial.
        model: A soil model or its name; for a chamber, by default ``"biome"``. If the record has no
            moisture, a model of the catalogue is fitted without its moisture terms.
        errors: An error model or its name; for a chamber, by default ``"WSEP-EFF"``.
        sampler: ``"nuts"``, or ``"dream"`` for MT-DREAM(ZS). Both sample the same posterior.
            ``"laplace"`` approximates it in seconds, and its verdict says how well.
        priors: By parameter name, a numpyro distribution to estimate it or a number to fix it.
            Or the name of a preset: ``"elshall2019"`` is the paper's.
        vary: The parameters that differ between several records, or ``"all"``. By default, the
            model's `local` ones. The prior of such a parameter is that of its centre.
        streams: Further series of readings of the same soil; see `Stream`.
        start: An earlier fit of the same parameters, such as a quick one. Its draws shorten the
            search and the warm-up, and do not change the posterior.
    """
    posing = {"priors": priors, "vary": vary, "streams": streams}
    return run(job_of(site, model, errors, sampler, **posing, start=start, **options))


def job_of(
    site: Sites,
    model: str | Model | None = None,
    errors: str | ErrorModel | None = None,
    sampler: str = Config.sampler,
    **keywords: Any,
) -> Job:
    """Check the arguments of `fit`, and return the fit that is yet to run."""
    posing = {
        name: keywords.pop(name) for name in ("priors", "vary", "streams") if name in keywords
    }
    start = keywords.pop("start", None)
    config = Config.of(sampler=sampler, **keywords)
    sites = by_label(site, 0)
    if config.holdout is None:
        config = replace(config, holdout=strategy_of(*sites.values()).holdout)
    posed, notes = pose(sites, model, errors, **posing, holdout=config.scored_share)
    posed = replace(posed, substeps=int(config.substeps or 1))
    return Job(posed, notes, config, () if start is None else _draws_of(start, posed, config))


def _draws_of(start: Fit, posed: Problem, config: Config) -> list[Points]:
    """An earlier fit's draws on a problem's coordinates, for each stage of a new one."""
    if not isinstance(start, Fit):
        raise InputError(
            f"start is a {type(start).__name__}; give an earlier fit, or leave it out."
        )
    if config.from_prior:
        raise InputError("Chains cannot start both from the prior and from a fit; leave one out.")
    if missing := [name for name in posed.priors.names if name not in start.posterior]:
        raise InputError(
            f"The fit given as start did not estimate {', '.join(missing)}; give it the same "
            "model, errors and priors, or leave start out."
        )
    both = [scalars(start.scoring_draws or start.draws), start.sampled]
    stages = both if config.holdout is None else [both[config.holdout == 0]]
    tables = [np.column_stack([np.ravel(s[name]) for name in posed.priors.names]) for s in stages]
    points = map(posed.priors.unconstrained, tables)
    return [np.unique(each[np.isfinite(each).all(axis=1)], axis=0) for each in points]


def fit_together(
    sites: Sites,
    model: str | Model | None = None,
    errors: str | ErrorModel | None = None,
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
    model: str | Model | None = None,
    errors: str | ErrorModel | None = None,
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
    some seconds and also sets the solver's step; otherwise `substeps` is 1, or for an `OdeModel`
    what its default values need. A finished fit's own is ``fit.problem``.

    The arguments are those of `fit`. Of its options, ``substeps``, ``starts``, ``seed``, ``cores``
    and ``progress`` apply. The last `holdout` of the period is left out of the problem.
    """
    for name in options.keys() - set(_OF_SEARCH):
        raise unknown("option of sb.problem called", name, _OF_SEARCH)
    options |= {"priors": priors, "vary": vary, "streams": streams, "holdout": holdout or 0}
    return prepare(job_of(site, model, errors, **options))
