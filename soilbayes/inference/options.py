"""Refuse what cannot be fitted, before any work is done."""

from numbers import Integral, Real

import pandas as pd

from soilbayes.data.site import Site
from soilbayes.exceptions import InputError, unknown

SAMPLERS = ("nuts", "dream")
MIN_OBSERVATIONS = 30
#: Up to this many times `starts` run, until enough of them agree on the best mode.
SEARCH_FACTOR = 4
_OTHERS = ("models", "errors", "sampler", "from_prior", "priors", "holdout")
_LEAST = {"seed": 0, "chains": 2, "max_draws": 10, "starts": 1, "substeps": 1, "cores": 1}


def check_options(sampler: str = "nuts", from_prior: bool = False, **counts: int | None) -> None:
    """Check the options of `soilbayes.fit` that do not depend on the site or the model."""
    if sampler not in SAMPLERS:
        raise unknown("sampler", sampler, SAMPLERS)
    if from_prior and sampler != "dream":
        raise InputError("Only DREAM can start from the prior; choose the sampler dream.")
    for name, value in counts.items():
        if name not in _LEAST:
            raise unknown("option", name, [*_OTHERS, *_LEAST])
        if value is None and name in ("substeps", "cores"):
            continue
        if not isinstance(value, Integral) or not _LEAST[name] <= int(value) < 2**63:
            raise InputError(f"{name} is {value!r}; give a whole number from {_LEAST[name]} up.")


def calibration_end(site: Site, holdout: float = 1 / 3) -> pd.Timestamp:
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
