"""Pose a problem from what a user gives, and refuse what cannot be fitted."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from soilbayes import models
from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.default_priors import resolve_priors
from soilbayes.bayes.hierarchy import describe_trenched, with_axes
from soilbayes.bayes.problem import Problem
from soilbayes.bayes.shared_misfit import share_parameter
from soilbayes.bayes.streams import MEASUREMENTS, Stream
from soilbayes.data.cleaning.daily import hour_of_day
from soilbayes.data.columns import MARKS
from soilbayes.data.holdout import calibration_ends, form_an_experiment
from soilbayes.data.site import Site
from soilbayes.diagnostics.verdict import Finding
from soilbayes.errors import ErrorModel, error_model
from soilbayes.exceptions import InputError, check_distinct
from soilbayes.models.parameter import Prior
from soilbayes.models.without_moisture import model_for

Sites = Site | Iterable[Site] | Mapping[Any, Site]

_NOTABLE_MINUTES = 20


def pose(
    sites: Sites,
    model: str | models.Model,
    errors: str | ErrorModel,
    priors: str | Mapping[str, Prior] | None = None,
    vary: str | Sequence[str] | None = None,
    streams: Sequence[Stream] = (),
    holdout: float = 0,
) -> tuple[Problem, list[Finding]]:
    """Pose the problem of the whole records, and say what was adapted to them.

    The arguments are those of `soilbayes.fit`. The `holdout` is only checked.
    """
    soil, errors = models.model(model), error_model(errors)
    named = by_label(sites, holdout)
    if not isinstance(streams, Sequence) or not all(isinstance(s, Stream) for s in streams):
        raise InputError("streams must be a list, such as [sb.Stream('rh', readings, operator)].")
    names = [EFFLUX, *(stream.name for stream in streams)]
    soil = model_for(soil, list(named.values()))
    check_distinct("stream", [*names, MEASUREMENTS, *soil.defaults.keys() & names[1:]])
    if not all(str(name).isidentifier() for name in names):
        raise InputError("A stream needs a plain name, such as 'rh'.")
    further = [parameter for stream in streams for parameter in stream.parameters]
    if len(named) > 1 and form_an_experiment(named.values()):
        further.append(share_parameter())
    shared, notes = resolve_priors(list(named.values()), soil, errors, priors, further)
    assumed = with_axes(shared, named, names, soil, errors, vary)
    notes += describe_trenched(named, soil, assumed)
    if len(named) > 1 and form_an_experiment(named.values()):
        notes += _check_hours(named)
    return Problem(named, soil, errors, assumed, tuple(streams)), notes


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


def _check_hours(treatments: Mapping[str, Site]) -> Iterator[Finding]:
    """Say if one treatment was usually read later in the day than another."""
    waves = {
        name: np.exp(2j * np.pi * hour_of_day(pd.DatetimeIndex(s.observations["time"])) / 24).mean()
        for name, s in treatments.items()
    }
    if min(map(abs, waves.values())) < 0.5:  # They were read round the clock.
        return
    minutes = (
        pd.Series({k: np.angle(w / sum(waves.values())) for k, w in waves.items()}) * 720 / np.pi
    )
    if (apart := minutes.max() - minutes.min()) > _NOTABLE_MINUTES:
        yield Finding(
            "note",
            "hours",
            f"{minutes.idxmax()} was read {apart:.0f} minutes later in the day than "
            f"{minutes.idxmin()}, on average. Contrasts allow for the daily cycle, so are wider "
            "than if the plots had been read in a changing order.",
        )
