"""How far apart readings lie, and where they pause."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

HOUR = pd.Timedelta(hours=1)
#: Hours without a reading, beyond which interpolation would miss the daily cycle.
SHORT_GAP = 6.0
#: Hours between readings, beyond which they are visits and miss the weather between them.
VISITS = 36.0
#: Days without a reading, beyond which a whole season may have passed.
SEASON = 60
_USUAL_STEPS = np.array([1, 2, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 360, 720, 1440]) / 60

Hours = Float[np.ndarray, " row"]


def hours_since(start: pd.Timestamp, times: pd.Series | pd.Index) -> Hours:
    """Return the hours from `start` to each of the `times`."""
    return ((times - start) / HOUR).to_numpy(float)


def typical_interval(hours: Hours) -> float:
    """Return the median hours between readings.

    If the clock jitters, this is rounded to the nearest of the usual logging intervals.
    """
    spacing = np.diff(hours)
    if not len(spacing):
        return 1.0
    typical = max(round(float(np.quantile(spacing, 0.5, method="lower")) * 3600), 1) / 3600
    multiples = spacing[np.abs(spacing - typical) > 1e-9] / typical
    if typical > VISITS or np.allclose(multiples, np.rint(multiples)):
        return typical
    return float(_USUAL_STEPS[np.abs(np.log(_USUAL_STEPS / typical)).argmin()])


def in_long_gap(grid: Hours, known: Hours, interval: float) -> Bool[np.ndarray, " step"]:
    """Mark the steps of a `grid` that lie in a long pause between the `known` readings.

    Each reading covers half an `interval` on either side of it.
    """
    ends = min(grid[0], known[0]) - interval, max(grid[-1], known[-1]) + interval
    pauses = np.diff(known, prepend=ends[0], append=ends[1])
    bounds = np.concatenate([[-np.inf], known, [np.inf]])
    longest = np.clip(2.5 * interval, SHORT_GAP, 24 * SEASON + interval)
    inside, reach = np.zeros(len(grid), bool), 0.501 * interval
    for gap in np.flatnonzero(pauses > longest + 1e-6):
        inside[slice(*np.searchsorted(grid, [bounds[gap] + reach, bounds[gap + 1] - reach]))] = True
    return inside


def runs(marked: Bool[np.ndarray, " step"]) -> Int[np.ndarray, "run 2"]:
    """Return the first step of each unbroken run of marked steps, and the step after its last."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
