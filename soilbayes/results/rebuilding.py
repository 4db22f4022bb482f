"""Rebuild a stored fit's soil model, error model and problem from its settings."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpyro import distributions as dist

from soilbayes import models
from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.kinds import strategy_of
from soilbayes.bayes.posing import pose
from soilbayes.bayes.problem import Problem
from soilbayes.bayes.shared_misfit import SHARE
from soilbayes.data.site import Site
from soilbayes.errors import ErrorModel, error_model
from soilbayes.errors.distribution import error_signature
from soilbayes.exceptions import InputError
from soilbayes.models.catalogue import model_as_fitted, split_name
from soilbayes.results.settings import Settings


def check_given(settings: Settings, soil: models.Model | None, errors: ErrorModel | None) -> None:
    """Refuse a soil model or an error model that was given for a fit of another one."""
    if errors is not None and error_model(errors).name != settings.errors:
        raise InputError(
            f"This fit was made with {settings.errors} errors, not with "
            f"{error_model(errors).name}; give those, or leave errors= out."
        )
    if soil is None or not settings.recipe:
        return
    soil = models.model(soil)
    # The user names the model that they asked for, and the fit may have left out its moisture.
    names = (settings.model, settings.model.replace("+no_moisture", ""))
    if not soil.recipe or soil.name not in names:
        whose = "" if soil.recipe else "your own "
        raise InputError(
            f"This fit was made with the catalogue's {settings.model}, not with {whose}"
            f"{soil.name}; leave the model out (--model, model=), or fit again with that one."
        )


def model_of(
    settings: Settings, given: models.Model | None, learned: Mapping[str, np.ndarray]
) -> models.Model:
    """The catalogue's model, or the `given` one with any options that the fit added to it."""
    if settings.recipe:
        soil = model_as_fitted(settings.model, settings.recipe, settings.model_options)
    elif given is None:
        raise InputError(
            f"{settings.model} is not in the catalogue, and a saved fit holds no code; "
            "pass the model to sb.load as model=, or to the command as --model."
        )
    else:
        soil = models.model(given)
        if settings.model.startswith(f"{soil.name}+"):
            soil = models.model(soil, **split_name(settings.model.removeprefix(soil.name))[1])
        if isinstance(soil, models.OdeModel):
            soil = soil.as_fitted(settings.signature)
    return with_weights(soil, learned)


def with_weights(soil: models.Model, learned: Mapping[str, np.ndarray]) -> models.Model:
    """The model with the stored weights in its networks, if it has any."""
    weights = [network.restored(learned) for network in soil.networks]
    return soil.with_weights(weights) if weights else soil


def errors_of(settings: Settings, given: ErrorModel | None) -> ErrorModel:
    """The catalogue's error model, or the `given` one if it is the one that was fitted."""
    if not settings.error_signature:
        return error_model(settings.errors)
    if given is None:
        raise InputError(
            f"The errors {settings.errors} are your own, and a saved fit holds no code; pass them "
            "to sb.load as errors=, in Python."
        )
    stored = settings.error_signature
    if not np.isclose(error_signature(given, stored["values"])["density"], stored["density"], 1e-6):
        raise InputError(
            f"These {given.name} errors have another density than the fit's; pass the error model "
            "that the fit was made with, or fit again."
        )
    return given


def problem_of(
    records: Mapping[str, tuple[Site, Settings]],
    soil: models.Model,
    errors: ErrorModel,
    varying: Iterable[Any],
) -> Problem:
    """Pose the problem of some whole records again, or say why a file cannot.

    The variables named in `varying` differ between the records.
    """
    sites = {label: site for label, (site, _) in records.items()}
    every = [settings for _, settings in records.values()]
    if every[0].n_records > len(records):
        raise InputError("This is one record's share of a joint fit; take the joint fit's problem.")
    remedy = "pose the problem again with sb.problem, and the arguments of the fit"
    if every[0].streams:
        raise InputError(f"A stream's operator is code, which no saved fit holds; {remedy}.")
    described = {name: about["prior"] for s in every for name, about in s.priors.items()}
    arguments = {name: given for s in every for name, given in s.prior_arguments.items()}
    idle = set.intersection(*(soil.idle(site) for site in sites.values()))
    declared = {p.name for p in (*soil.parameters, *errors.parameters)} - idle - described.keys()
    declared |= {SHARE} - described.keys()
    # Of several values, that of a collar with roots is the one that the records share.
    rooted_last = sorted(records.values(), key=lambda record: record[0].component == "Rs")
    chosen = {k: v for _, s in rooted_last for k, v in s.fixed.items() if k in declared}
    chosen |= {name: _from_arguments(given) for name, given in arguments.items() if given}
    strategy = strategy_of(*sites.values())
    pairs = [(strategy.constants(site, soil), s.fixed) for site, s in records.values()]
    for name in {name for known, _ in pairs for name in known}:  # Unless the user set another.
        if all(name in known and known[name] == fixed.get(name) for known, fixed in pairs):
            chosen.pop(name, None)
    vary = [name for name in varying if name in soil.defaults]
    problem, _ = pose(sites, soil, errors, chosen, vary if len(sites) > 1 else None)
    rebuilt = problem.priors.describe()
    if lost := [k for k, text in described.items() if rebuilt.get(k, {}).get("prior") != text]:
        raise InputError(
            f"The file does not hold the prior of {', '.join(lost)} in full; {remedy}."
        )
    estimates = {(label, EFFLUX): s.fixed for label, s in zip(records, every, strict=True)}
    return replace(problem, substeps=every[0].substeps, estimates=estimates)


def prior_arguments(prior: Any) -> Any:
    """Write a prior as its numpyro class and the numbers that it takes; None if it cannot be."""
    if not isinstance(prior, dist.Distribution):
        return (
            float(prior)
            if np.isrealobj(prior) and np.ndim(prior) == 0 and prior is not None
            else None
        )
    kind = type(prior)
    names = list(inspect.signature(kind.__init__).parameters)[1:]
    given = {n: prior_arguments(getattr(prior, n, None)) for n in names if n != "validate_args"}
    is_numpyros = getattr(dist, kind.__name__, None) is kind
    return {kind.__name__: given} if is_numpyros and None not in given.values() else None


def _from_arguments(given: Any) -> Any:
    """Undo `prior_arguments`. A file can name nothing but one of numpyro's distributions."""
    if not isinstance(given, dict):
        return float(given)
    [(name, arguments)] = given.items()
    kind = getattr(dist, name, None)
    if not (isinstance(kind, type) and issubclass(kind, dist.Distribution)):
        raise InputError(
            f"The file names the prior {name!r}, which numpyro lacks; upgrade numpyro."
        )
    return kind(**{key: _from_arguments(value) for key, value in arguments.items()})
