"""Split a record into the period to fit and the period to forecast."""

from numbers import Real

import pandas as pd

from soilbayes.choices import HOLDOUT
from soilbayes.data.site import Site
from soilbayes.exceptions import InputError

MIN_OBSERVATIONS, _MIN_CALIBRATED = 30, 18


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
