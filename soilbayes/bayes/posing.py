"""Pose a problem from what a user gives, and refuse what cannot be fitted."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import pandas as pd

from soilbayes import models
from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.default_priors import resolve_priors
from soilbayes.bayes.hierarchy import with_axes
from soilbayes.bayes.problem import Problem
from soilbayes.bayes.streams import MEASUREMENTS, Stream
from soilbayes.data.site import Site
from soilbayes.diagnostics.verdict import Finding
from soilbayes.errors import ErrorModel, error_model
from soilbayes.exceptions import InputError, check_distinct
from soilbayes.models.parameter import Prior
from soilbayes.models.without_moisture import model_for

#: The share of a record's period, at its end, on which a forecast is scored.
HOLDOUT = 1 / 3
MIN_OBSERVATIONS, _MIN_CALIBRATED = 30, 18

Sites = Site | Iterable[Site] | Mapping[Any, Site]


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
    named = _by_label(sites, holdout)
    if not isinstance(streams, Sequence) or not all(isinstance(s, Stream) for s in streams):
        raise InputError("streams must be a list, such as [sb.Stream('rh', readings, operator)].")
    names = [EFFLUX, *(stream.name for stream in streams)]
    soil = model_for(soil, list(named.values()))
    check_distinct("stream", [*names, MEASUREMENTS, *soil.defaults.keys() & names[1:]])
    if not all(str(name).isidentifier() for name in names):
        raise InputError("A stream needs a plain name, such as 'rh'.")
    further = [parameter for stream in streams for parameter in stream.parameters]
    shared, notes = resolve_priors(list(named.values()), soil, errors, priors, further)
    assumed = with_axes(shared, named, names, soil, errors, vary)
    return Problem(named, soil, errors, assumed, tuple(streams)), notes


def _by_label(sites: Any, holdout: float) -> dict[str, Site]:
    if isinstance(sites, Mapping):
        given = list(sites.values())
    else:
        several = isinstance(sites, Iterable) and not isinstance(sites, str | pd.DataFrame)
        given = list(sites) if several else [sites]
    for site in given:
        calibration_end(site, holdout)
    if not given:
        raise InputError("There is no record to fit; give a site from sb.read.")
    if len(given) == 1:
        return {"": given[0]}
    labels = [*map(str, sites)] if isinstance(sites, Mapping) else [site.name for site in given]
    check_distinct("record", labels)
    if not all(labels):
        raise InputError("A record has an empty name; give each its own.")
    return dict(zip(labels, given, strict=True))


def calibration_end(site: Site, holdout: float = HOLDOUT) -> pd.Timestamp:
    """The time that leaves `holdout` of the period after it. Refuses a record unfit to fit."""
    if not isinstance(site, Site):
        raise InputError(
            f"A fit needs a Site, not a {type(site).__name__}; pass it to sb.read first."
        )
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
    if len(efflux) < MIN_OBSERVATIONS:
        raise InputError(
            f"Only {len(efflux)} observations have drivers, and a fit needs {MIN_OBSERVATIONS}; "
            "use a longer record."
        )
    if len(calibration) < _MIN_CALIBRATED:
        raise InputError(
            f"Only {len(calibration)} observations fall in the calibration period, and a fit needs "
            f"{_MIN_CALIBRATED} there; use a longer record or a smaller holdout."
        )
    if calibration.min() == calibration.max() or calibration.mean() <= 0:
        raise InputError(
            "The efflux is constant or on average negative, which no soil model can follow; "
            "check that the column is the efflux, counted positive towards the air."
        )
    return pd.Timestamp(end).as_unit("us")
