"""The integral ``∫ R(lag) S(t - lag) dlag`` on even steps, and the series that it takes."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes.exceptions import InputError

#: The rise of the air's CO2 for one GtC, and its level before industry.
PPM_PER_GTC, PREINDUSTRIAL = 1 / 2.124, 280.0


def kernel(
    response: Float[np.ndarray, "*member lag"], count: int
) -> Float[np.ndarray, "*member step"]:
    """Return `count` trapezoid weights of a response, which keeps its last value past its end."""
    lags = np.arange(count)
    return response[..., lags.clip(max=response.shape[-1] - 1)] * np.where(lags, 1, 0.5)


def as_sources(source: Any, step: float) -> pd.DataFrame:
    """Return a Series, a table or a dict as a table, checked to have a value at every step."""
    table = pd.DataFrame(source if isinstance(source, pd.DataFrame) else _series(source, "source"))
    numeric = all(map(pd.api.types.is_numeric_dtype, [table.index, *table.dtypes]))
    if table.empty or not numeric or not np.allclose(np.diff(table.index), step):
        raise InputError(
            f"The source must hold numbers, indexed by times that rise in steps of {step:g}; "
            "for a file, use read_emissions."
        )
    if not np.isfinite(table).all(axis=None):
        raise InputError("Some of the source's values are missing; fill them, with 0 if need be.")
    return table.astype(float)


def as_readings(observed: Any, sd: Any) -> tuple[pd.Series, Float[np.ndarray, " reading"]]:
    """Return observations sorted by time and without missing values, and the sd of each."""
    values = _series(observed, "observations")
    named = isinstance(sd, dict | pd.Series)
    if not named and np.asarray(sd).dtype.kind not in "iuf":
        raise InputError(f"sd is a {type(sd).__name__}; give one number, or one for each time.")
    if not named and np.size(sd) not in (1, len(values)):
        raise InputError(f"There are {np.size(sd)} sds; give one, or one for each observation.")
    errors = _series(sd, "sd").reindex(values.index) if named else values * 0 + sd
    values = values.dropna().sort_index()
    if values.empty or values.index.has_duplicates or not np.isfinite(values).all():
        raise InputError("Give at least one observation, and one finite value for each time.")
    if not (errors[values.index] > 0).all():
        raise InputError("Each observation needs an sd above zero; give one.")
    return values, errors[values.index].to_numpy()


def _series(values: Any, what: str) -> pd.Series:
    try:
        series = pd.Series(values, dtype=float)
    except (TypeError, ValueError):
        series = None
    if series is None or not pd.api.types.is_numeric_dtype(series.index):
        raise InputError(f"The {what} must be numbers by time; give a Series or a dict by year.")
    return series
