"""Put drivers, read at uneven times and with gaps, on a regular grid."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from soilbayes.exceptions import InputError

HOUR = pd.Timedelta(hours=1)
DRIVERS = ("temperature", "moisture")
MAX_STEPS = 1_000_000

#: Hours without a reading, beyond which interpolation would miss the daily cycle.
_SHORT_GAP = 6.0
_USUAL_STEPS = np.array([1, 2, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 360, 720, 1440]) / 60


def drivers_on_grid(record: pd.DataFrame) -> pd.DataFrame:
    """Interpolate the drivers to evenly spaced times that lie close to the record's own."""
    start = record["time"].iloc[0]
    hours = ((record["time"] - start) / HOUR).to_numpy(float)
    step = typical_interval(hours[record[list(DRIVERS)].notna().any(axis=1)])
    phase = np.angle(np.exp(2j * np.pi * hours / step).mean()) / (2 * np.pi)
    origin = round(phase * step * 3600) / 3600
    n_steps = round((hours[-1] - origin) / step) + 1
    if n_steps > MAX_STEPS:
        raise InputError(
            f"The record runs from {start} to {record['time'].iloc[-1]}, which is over "
            f"{MAX_STEPS:,} steps of {step:g} h; correct a mistyped date or choose start and end."
        )
    grid = origin + step * np.arange(max(n_steps, 2))

    columns, filled = {}, np.zeros(len(grid), bool)
    for name in DRIVERS:
        known = record[name].notna().to_numpy()
        columns[name] = np.interp(grid, hours[known], record[name].to_numpy()[known])
        filled |= _in_long_gap(grid, hours[known], step)
    index = start + pd.to_timedelta(np.rint(grid * 3600).astype(int), unit="s")
    return pd.DataFrame({**columns, "filled": filled}, index=index.rename("time"))


def typical_interval(hours: Float[np.ndarray, " row"]) -> float:
    """The typical spacing, or the usual logging interval that a jittering clock is near."""
    spacing = np.diff(hours)
    typical = float(np.quantile(spacing, 0.5, method="lower"))
    if np.allclose(spacing / typical, np.rint(spacing / typical)) and typical <= 24:
        return max(round(typical * 3600), 1) / 3600
    return float(_USUAL_STEPS[np.abs(np.log(_USUAL_STEPS / typical)).argmin()])


def _in_long_gap(
    grid: Float[np.ndarray, " step"], known: Float[np.ndarray, " row"], step: float
) -> Bool[np.ndarray, " step"]:
    bounds = np.concatenate([[min(grid[0], known[0]) - step], known, [grid[-1] + step]])
    after = np.searchsorted(bounds, grid)
    before, following = bounds[after - 1], bounds[after]
    inside = np.minimum(grid - before, following - grid) > 0.501 * step
    return inside & (following - before > max(_SHORT_GAP, 2.5 * step))
