"""Put drivers, read at uneven times and with gaps, on a regular grid."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.integrate import cumulative_trapezoid

from soilbayes.data.limits import MAX_STEPS, MAX_YEARS
from soilbayes.exceptions import InputError

HOUR = pd.Timedelta(hours=1)
DRIVERS = ("temperature", "moisture")
#: The columns beside a site's drivers that mark steps, and that no rate law reads.
MARKS = ("filled", "unseen", "restart")

#: Hours without a reading, beyond which interpolation would miss the daily cycle.
SHORT_GAP = 6.0
#: Hours between readings, beyond which they are visits and miss the weather between them.
VISITS = 36.0
#: Days without a reading, beyond which a whole season may have passed.
SEASON = 60
_USUAL_STEPS = np.array([1, 2, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 360, 720, 1440]) / 60
_YEAR = 8766.0

Hours = Float[np.ndarray, " row"]


def lay_grid(record: pd.DataFrame) -> pd.DatetimeIndex:
    """Evenly spaced times that span a record, and lie close to the readings of its drivers."""
    start = record["time"].iloc[0]
    hours = ((record["time"] - start) / HOUR).to_numpy(float)
    known = {name: record[name].notna().to_numpy() for name in (*DRIVERS, "efflux")}
    intervals = {name: typical_interval(hours[rows]) for name, rows in known.items()}
    finest = min(DRIVERS, key=intervals.__getitem__)
    # Steps finer than half an hour cost time, and only matter if the efflux resolves them.
    step = min(max(intervals[finest], min(intervals["efflux"], 0.5)), 24)
    anchors = hours[known[finest if step == intervals[finest] else "efflux"]]
    phases = 2 * np.pi / step * anchors[:: len(anchors) // 100_000 | 1]
    origin = round(np.angle(np.exp(1j * phases).sum()) / (2 * np.pi) * step * 3600) / 3600
    n_steps = max(round((hours[-1] - origin) / step) + 1, 2)
    if n_steps > MAX_STEPS:
        raise InputError(
            f"The record needs {n_steps:,} steps of {step * 60:.3g} min, over the limit of "
            f"{MAX_STEPS:,}; average it to half hours, or choose a period with start and end."
        )
    seconds = np.rint((origin + step * np.arange(n_steps)) * 3600).astype(int)
    return (start + pd.to_timedelta(seconds, unit="s")).as_unit("us").rename("time")


def widened(grid: pd.DatetimeIndex, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
    """The grid with as many more steps as it needs to reach from `first` to `last`."""
    step, room = grid[1] - grid[0], max(MAX_STEPS - len(grid), 0) // 2
    before = int(np.clip(round((grid[0] - first) / step), 0, room))
    after = int(np.clip(round((last - grid[-1]) / step), 0, room))
    steps = pd.Index(np.arange(-before, len(grid) + after))
    return pd.DatetimeIndex(grid[0] + steps * step, name="time").as_unit("us")


def probes_on_grid(record: pd.DataFrame, grid: pd.DatetimeIndex) -> pd.DataFrame:
    """The temperature and the moisture at each step, with NaN in the long gaps of each."""
    hours = ((record["time"] - grid[0]) / HOUR).to_numpy(float)
    middles = ((grid - grid[0]) / HOUR).to_numpy(float)
    step, columns = middles[1], {}
    for name in DRIVERS:
        known = record[name].notna().to_numpy()
        times, values = hours[known], record[name].to_numpy()[known]
        interval = typical_interval(times)
        if interval < step / 1.5:
            columns[name] = _means_over_steps(middles, step, times, values)
        else:
            columns[name] = np.interp(middles, times, values)
        columns[name][in_long_gap(middles, times, max(step, interval))] = np.nan
    return pd.DataFrame(columns, grid)


def typical_interval(hours: Hours) -> float:
    """The typical spacing, or the usual logging interval that a jittering clock is near."""
    spacing = np.diff(hours)
    if not len(spacing):
        return 1.0
    typical = max(round(float(np.quantile(spacing, 0.5, method="lower")) * 3600), 1) / 3600
    multiples = spacing[np.abs(spacing - typical) > 1e-9] / typical
    if typical > VISITS or np.allclose(multiples, np.rint(multiples)):
        return typical
    return float(_USUAL_STEPS[np.abs(np.log(_USUAL_STEPS / typical)).argmin()])


def check_span(times: pd.Series) -> None:
    """Refuse sorted times that span too long, or of which a few lie years from the others."""
    hours = ((times - times.iloc[0]) / HOUR).to_numpy(float)
    spacing = np.diff(hours, prepend=0)
    widest = int(spacing.argmax())
    stray = spacing[widest] > 0.6 * _YEAR and min(widest, len(hours) - widest) <= max(
        1, len(hours) / 500
    )
    if stray or hours[-1] > MAX_YEARS * _YEAR:
        problem = (
            "with almost no readings on one side" if stray else f"and spans over {MAX_YEARS} years"
        )
        raise InputError(
            f"The record jumps from {times.iloc[widest - 1]} to {times.iloc[widest]}, {problem}; "
            "correct a mistyped year, or choose a period with --start and --end (start=, end=)."
        )


def in_long_gap(grid: Hours, known: Hours, interval: float) -> Bool[np.ndarray, " step"]:
    """Steps in a long pause between readings, but for the half interval that each stands for."""
    ends = min(grid[0], known[0]) - interval, max(grid[-1], known[-1]) + interval
    pauses = np.diff(known, prepend=ends[0], append=ends[1])
    bounds = np.concatenate([[-np.inf], known, [np.inf]])
    longest = np.clip(2.5 * interval, SHORT_GAP, 24 * SEASON + interval)
    inside, reach = np.zeros(len(grid), bool), 0.501 * interval
    for gap in np.flatnonzero(pauses > longest + 1e-6):
        inside[slice(*np.searchsorted(grid, [bounds[gap] + reach, bounds[gap + 1] - reach]))] = True
    return inside


def runs(marked: Bool[np.ndarray, " step"]) -> Int[np.ndarray, "run 2"]:
    """The first step of each unbroken run of marked steps, and the step after its last."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)


def _means_over_steps(grid: Hours, step: float, times: Hours, values: Hours) -> Hours:
    edges = np.append(grid - step / 2, grid[-1] + step / 2)
    knots = np.union1d(edges, times)
    integral = cumulative_trapezoid(np.interp(knots, times, values), knots, initial=0)
    means = np.diff(integral[np.searchsorted(knots, edges)]) / step
    return means.clip(values.min(), values.max())
