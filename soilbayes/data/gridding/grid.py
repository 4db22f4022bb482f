"""Put drivers, read at uneven times and with gaps, on a regular grid."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid

from soilbayes.data.columns import DRIVERS
from soilbayes.data.limits import MAX_STEPS
from soilbayes.data.spacing import Hours, hours_since, in_long_gap, typical_interval
from soilbayes.exceptions import InputError


def lay_grid(record: pd.DataFrame, shortest: float = 0.5) -> pd.DatetimeIndex:
    """Return evenly spaced times that span a record and lie close to its drivers' readings.

    Steps under `shortest` hours cost time, and are taken only if the efflux resolves them.
    """
    start = record["time"].iloc[0]
    hours = hours_since(start, record["time"])
    probes = list(record.columns.intersection(DRIVERS))
    known = {name: record[name].notna().to_numpy() for name in (*probes, "efflux")}
    intervals = {name: typical_interval(hours[rows]) for name, rows in known.items()}
    finest = min(probes, key=intervals.__getitem__)
    step = min(max(intervals[finest], min(intervals["efflux"], shortest)), 24)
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


def lay_shared_grid(records: Sequence[pd.DataFrame]) -> pd.DatetimeIndex:
    """Return one grid for the treatments of an experiment, each of which costs a model run.

    It follows the probe with the most readings, down to steps of an hour.
    """
    fullest = max(records, key=lambda record: record["efflux"].count())
    probe = fullest.filter(DRIVERS).count().idxmax()
    ends = pd.concat([record[["time"]].iloc[[0, -1]] for record in records])
    rows = pd.concat([fullest[["time", "efflux", probe]], ends])
    return lay_grid(rows.sort_values("time", kind="stable"), shortest=1.0)


def widened(grid: pd.DatetimeIndex, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
    """Extend a grid by as many steps as it needs to reach from `first` to `last`."""
    step, room = grid[1] - grid[0], max(MAX_STEPS - len(grid), 0) // 2
    before = int(np.clip(round((grid[0] - first) / step), 0, room))
    after = int(np.clip(round((last - grid[-1]) / step), 0, room))
    steps = pd.Index(np.arange(-before, len(grid) + after))
    return pd.DatetimeIndex(grid[0] + steps * step, name="time").as_unit("us")


def probes_on_grid(record: pd.DataFrame, grid: pd.DatetimeIndex) -> pd.DataFrame:
    """Return the temperature and any moisture at each step, with NaN in their long gaps."""
    hours = hours_since(grid[0], record["time"])
    middles = hours_since(grid[0], grid)
    step, columns = middles[1], {}
    for name in record.filter(DRIVERS):
        known = record[name].notna().to_numpy()
        times, values = hours[known], record[name].to_numpy()[known]
        interval = typical_interval(times)
        if interval < step / 1.5:
            columns[name] = _means_over_steps(middles, step, times, values)
        else:
            columns[name] = np.interp(middles, times, values)
        columns[name][in_long_gap(middles, times, max(step, interval))] = np.nan
    return pd.DataFrame(columns, grid)


def _means_over_steps(grid: Hours, step: float, times: Hours, values: Hours) -> Hours:
    edges = np.append(grid - step / 2, grid[-1] + step / 2)
    knots = np.union1d(edges, times)
    integral = cumulative_trapezoid(np.interp(knots, times, values), knots, initial=0)
    means = np.diff(integral[np.searchsorted(knots, edges)]) / step
    return means.clip(values.min(), values.max())
