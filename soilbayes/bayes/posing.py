"""Pose a problem from what a user gives, and refuse what cannot be fitted."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from soilbayes import models
from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.default_priors import preset, resolve_priors
from soilbayes.bayes.hierarchy import with_axes
from soilbayes.bayes.kinds import strategy_of
from soilbayes.bayes.problem import Problem
from soilbayes.bayes.shared_misfit import share_parameter
from soilbayes.bayes.streams import MEASUREMENTS, Stream
from soilbayes.data.columns import MARKS
from soilbayes.data.holdout import calibration_ends, form_an_experiment
from soilbayes.data.site import Site
from soilbayes.diagnostics.verdict import Finding
from soilbayes.errors import ErrorModel, error_model
from soilbayes.exceptions import InputError, check_distinct
from soilbayes.models.parameter import Parameter, Prior

Sites = Site | Iterable[Site] | Mapping[Any, Site]


def pose(
    sites: Sites,
    model: str | models.Model | None = None,
    errors: str | ErrorModel | None = None,
    priors: str | Mapping[str, Prior] | None = None,
    vary: str | Sequence[str] | None = None,
    streams: Sequence[Stream] = (),
    holdout: float = 0,
) -> tuple[Problem, list[Finding]]:
    """Pose the problem of the whole records, and say what was adapted to them.

    The arguments are those of `soilbayes.fit`. The `holdout` is only checked.
    """
    named = by_label(sites, holdout)
    records = list(named.values())
    strategy = strategy_of(*records)
    soil = models.model(strategy.model if model is None else model)
    errors = error_model(strategy.errors if errors is None else errors)
    if not isinstance(streams, Sequence) or not all(isinstance(s, Stream) for s in streams):
        raise InputError("streams must be a list, such as [sb.Stream('rh', readings, operator)].")
    names = [EFFLUX, *(stream.name for stream in streams)]
    strategy.check(errors, records, bool(streams))
    soil = strategy.adapt(soil, records)
    check_distinct("stream", [*names, MEASUREMENTS, *soil.defaults.keys() & names[1:]])
    if not all(str(name).isidentifier() for name in names):
        raise InputError("A stream needs a plain name, such as 'rh'.")
    further = [parameter for stream in streams for parameter in stream.parameters]
    if len(named) > 1 and form_an_experiment(named.values()):
        further.append(share_parameter())
    chosen = preset(priors, [soil]) if isinstance(priors, str) else dict(priors or {})
    constants = {
        label: {k: v for k, v in strategy.constants(site, soil).items() if k not in chosen}
        for label, site in named.items()
    }

    def redeclare(parameters: Sequence[Parameter]) -> list[Parameter]:
        return [_as_known(p, constants) for p in strategy.declared(parameters, soil, records)]

    shared, notes = resolve_priors(records, soil, errors, chosen, further, redeclare)
    assumed = with_axes(
        shared,
        named,
        names,
        soil,
        errors,
        vary,
        lambda estimated: strategy.sharing(soil, estimated, records),
        constants,
    )
    notes += strategy.notes(named, soil, errors, assumed)
    return Problem(named, soil, errors, assumed, tuple(streams)), strategy.findings(notes)


def _as_known(parameter: Parameter, constants: Mapping[str, Mapping[str, float]]) -> Parameter:
    """Fix a parameter of which every record knows its own value."""
    if not all(parameter.name in known for known in constants.values()):
        return parameter
    values = [known[parameter.name] for known in constants.values()]
    for value in values:
        parameter.check(value)
    return replace(parameter, default=values[0], estimated=False)


def by_label(sites: Any, holdout: float) -> dict[str, Site]:
    """Name each record, and refuse any that cannot be fitted. A single one has the name ""."""
    if isinstance(sites, Mapping):
        given = list(sites.values())
    else:
        several = isinstance(sites, Iterable) and not isinstance(sites, str | pd.DataFrame)
        given = list(sites) if several else [sites]
    if not given:
        raise InputError("There is no record to fit; give a site from sb.read.")
    calibration_ends({str(number): site for number, site in enumerate(given)}, holdout)
    if len(given) == 1:
        return {"": given[0]}
    labels = [*map(str, sites)] if isinstance(sites, Mapping) else [site.name for site in given]
    if form_an_experiment(given):
        _check_one_grid(given)
        labels = labels if isinstance(sites, Mapping) else [site.treatment for site in given]
    check_distinct("record", labels)
    if not all(labels):
        raise InputError("A record has an empty name; give each its own.")
    return dict(zip(labels, given, strict=True))


def _check_one_grid(treatments: Sequence[Site]) -> None:
    first, *others = (site.drivers.filter(MARKS) for site in treatments)
    if not all(map(first.equals, others)):
        raise InputError(
            "These treatments are of different experiments, whose rounds cannot be paired; read "
            "their files in one call of sb.read, with port='all'."
        )
