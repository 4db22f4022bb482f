"""The rain of the last year, as a driver."""

import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes.data.gridding.seasons import seen_steps
from soilbayes.data.spacing import HOUR
from soilbayes.models.equilibrium import HOURS_PER_YEAR

#: A first year with a larger share of itself missing, or in gaps, does not tell a year's rain.
_MISSING = 0.1


def rain_drivers(
    drivers: pd.DataFrame, baseline: pd.DataFrame
) -> dict[str, Float[np.ndarray, " step"]]:
    """Return ``yearly_rain``, the mm in the year up to each step, if the record can tell it.

    ``rain`` is in mm an hour. The `baseline` year stands for the weather before the drivers, and
    its mean for the rain in their long gaps.
    """
    if "yearly_rain" in drivers or "rain" not in drivers or "rain" not in baseline:
        return {}
    step = (drivers.index[1] - drivers.index[0]) / HOUR
    read = _was_read(baseline)
    if read.sum() * step < (1 - _MISSING) * HOURS_PER_YEAR:
        return {}
    usual = baseline["rain"][read].mean()
    before, rain = (np.where(_was_read(part), part["rain"], usual) for part in (baseline, drivers))
    means = pd.Series(np.append(before, rain)).rolling(len(before)).mean().to_numpy()
    return {"yearly_rain": HOURS_PER_YEAR * means[len(before) :]}


def _was_read(drivers: pd.DataFrame) -> np.ndarray:
    filled = drivers["filled"].to_numpy() if "filled" in drivers else False
    return seen_steps(drivers) & ~np.asarray(filled)
