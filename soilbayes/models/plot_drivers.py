"""What rate laws may read in each month of a long-term plot."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes.data.stocks.plots import USUAL_DEPTH, USUAL_TEMPERATURE, Plots
from soilbayes.models.equilibrium import HOURS_PER_YEAR

Monthly = Float[np.ndarray, "plot month"]

HOURS_PER_MONTH = HOURS_PER_YEAR / 12
#: RothC's own, in %, for the water deficit of a plot whose clay is not known.
_USUAL_CLAY = 23.4
#: The moisture without a deficit and at the greatest, in m3 m-3.
_FIELD_CAPACITY, _WILTING_POINT = 0.3, 0.1
#: A year is repeated so often for its water deficit to settle.
_YEARS_OF_WEATHER = 10


def water_deficit(balance: Monthly, cover: Monthly, clay: np.ndarray, depth: np.ndarray) -> Monthly:
    """RothC's accumulated moisture deficit at the end of each month, as a share of its greatest.

    It starts at none, and follows the `balance` of rain less evaporation in mm. Under plants it
    reaches ``(20 + 1.3 clay - 0.01 clay²) depth / 23`` mm, with clay in % and depth in cm. Bare
    soil dries to only 0.556 of that, but keeps any greater deficit (Coleman and Jenkinson 1996).
    """
    greatest = (20 + 1.3 * clay - 0.01 * clay**2) * depth / 23
    deficit, found = np.zeros(len(balance)), []
    for gain, covered in zip(balance.T / greatest, cover.T >= 0.5, strict=True):
        deficit = np.clip(deficit - gain, 0, np.where(covered, 1, np.maximum(deficit, 0.556)))
        found.append(deficit)
    return np.stack(found, axis=1)


def monthly_drivers(plots: Plots, count: int) -> tuple[dict[str, Monthly], dict[str, Monthly]]:
    """The drivers of each plot's first `count` months, and of the year that leads up to them.

    Input and manure are in t C ha-1 yr-1. An input that is to be estimated is 1.
    """
    calendar = (plots.first_months[:, None] + np.arange(12)) % 12
    lead = 12 * _YEARS_OF_WEATHER

    def joined(quantity: str, usual: float) -> Monthly:
        year = plots.spin_up.get(quantity, pd.Series(np.nan, plots.spin_up.index))
        rolled = np.take_along_axis(year.to_numpy(float).reshape(-1, 12), calendar, axis=1)
        rolled = np.where(np.isnan(rolled), usual, rolled)
        return np.hstack(
            [np.tile(rolled, _YEARS_OF_WEATHER), plots.by_month(quantity, count, usual)]
        )

    hours = HOURS_PER_MONTH * np.tile(np.arange(-lead, count) + 0.5, (len(plots.table), 1))
    drivers = {
        "temperature": joined("temperature", USUAL_TEMPERATURE),
        "cover": joined("cover", 1.0),
        "input": 12 * joined("input", 1 / 12),
        "manure": 12 * joined("manure", 0.0),
        "step": np.full_like(hours, HOURS_PER_MONTH),
        "time": hours,
        "day_of_year": 1 + (plots.first_months[:, None] / 12 + hours / HOURS_PER_YEAR) % 1 * 365,
    }
    if "dpm_rpm" in plots.drivers:
        drivers["dpm_rpm"] = joined("dpm_rpm", 1.44)
    drivers |= _water(plots, joined, drivers["cover"])
    return (
        {name: series[:, lead:] for name, series in drivers.items()},
        {name: series[:, lead - 12 : lead] for name, series in drivers.items()},
    )


def _water(plots: Plots, joined: Callable[..., Monthly], cover: Monthly) -> dict[str, Monthly]:
    rain, drivers = joined("rain", 0.0), {"deficit": 0 * cover}
    if "rain" in plots.drivers:
        drivers["rain"] = rain / HOURS_PER_MONTH
        drivers["yearly_rain"] = pd.DataFrame(rain.T).rolling(12, 1).sum().to_numpy().T
    if plots.has_water_balance:
        soil = plots.table.reindex(columns=["clay", "depth"])
        clay, depth = soil.fillna({"clay": _USUAL_CLAY, "depth": USUAL_DEPTH}).to_numpy(float).T
        drivers["deficit"] = water_deficit(rain - joined("evaporation", 0.0), cover, clay, depth)
    drivers["moisture"] = _FIELD_CAPACITY - (_FIELD_CAPACITY - _WILTING_POINT) * drivers["deficit"]
    if "moisture" in plots.drivers:
        drivers["moisture"] = joined("moisture", _FIELD_CAPACITY)
    return drivers
