"""Put drivers, read at uneven times and with gaps, on a regular grid."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy.integrate import cumulative_trapezoid

from soilbayes.data.limits import MAX_STEPS, MAX_YEARS
from soilbayes.exceptions import InputError

HOUR = pd.Timedelta(hours=1)
DRIVERS = ("temperature", "moisture")

#: Hours without a reading, beyond which interpolation would miss the daily cycle.
SHORT_GAP = 6.0
_USUAL_STEPS = np.array([1, 2, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 240, 360, 720, 1440]) / 60
_WEEK, _YEAR = 168.0, 8766.0

Hours = Float[np.ndarray, " row"]


def drivers_on_grid(record: pd.DataFrame) -> pd.DataFrame:
    """The drivers at evenly spaced times that lie close to their own readings."""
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
    grid = origin + step * np.arange(n_steps)

    columns, filled = {}, np.zeros(n_steps, bool)
    for name in DRIVERS:
        times, values = hours[known[name]], record[name].to_numpy()[known[name]]
        columns[name] = np.interp(grid, times, values)
        if intervals[name] < step / 1.5:
            columns[name] = _means_over_steps(grid, step, times, values)
        gaps = _in_long_gap(grid, times, max(step, intervals[name]))
        if name == "temperature" and step < SHORT_GAP and gaps.any():
            columns[name] = _with_daily_cycle(grid, columns[name], gaps)
        filled |= gaps
    index = start + pd.to_timedelta(np.rint(grid * 3600).astype(int), unit="s")
    return pd.DataFrame({**columns, "filled": filled}, index=index.as_unit("us").rename("time"))


def typical_interval(hours: Hours) -> float:
    """The typical spacing, or the usual logging interval that a jittering clock is near."""
    spacing = np.diff(hours)
    if not len(spacing):
        return 1.0
    typical = max(round(float(np.quantile(spacing, 0.5, method="lower")) * 3600), 1) / 3600
    multiples = spacing[np.abs(spacing - typical) > 1e-9] / typical
    if typical > 36 or np.allclose(multiples, np.rint(multiples)):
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


def _means_over_steps(grid: Hours, step: float, times: Hours, values: Hours) -> Hours:
    edges = np.append(grid - step / 2, grid[-1] + step / 2)
    knots = np.union1d(edges, times)
    integral = cumulative_trapezoid(np.interp(knots, times, values), knots, initial=0)
    means = np.diff(integral[np.searchsorted(knots, edges)]) / step
    return means.clip(values.min(), values.max())


def _in_long_gap(grid: Hours, known: Hours, interval: float) -> Bool[np.ndarray, " step"]:
    """Steps in a long pause between readings, but for the half interval that each stands for."""
    ends = min(grid[0], known[0]) - interval, max(grid[-1], known[-1]) + interval
    pauses = np.diff(known, prepend=ends[0], append=ends[1])
    bounds = np.concatenate([[-np.inf], known, [np.inf]])
    inside, reach = np.zeros(len(grid), bool), 0.501 * interval
    for gap in np.flatnonzero(pauses > max(SHORT_GAP, 2.5 * interval) + 1e-6):
        inside[slice(*np.searchsorted(grid, [bounds[gap] + reach, bounds[gap + 1] - reach]))] = True
    return inside


def _with_daily_cycle(grid: Hours, values: Hours, gaps: Bool[np.ndarray, " step"]) -> Hours:
    """Fill each long gap by fading the week before it into the week after it."""
    result, per_week = values.copy(), round(_WEEK / (grid[1] - grid[0]))
    angle = 2 * np.pi * grid / 24
    waves = np.column_stack([f(k * angle) for k in (1, 2) for f in (np.cos, np.sin)])
    for first, stop in np.flatnonzero(np.diff(gaps, prepend=False, append=False)).reshape(-1, 2):
        sides = []
        for near in (
            np.arange(first - 1, max(first - per_week, 0) - 1, -1),
            np.arange(stop, min(stop + per_week, len(grid))),
        ):
            near = near[~gaps[near]]
            if len(np.unique(grid[near] % 24 // 4)) == 6:  # Every part of the day was seen.
                design = np.column_stack([waves[near], np.ones(len(near))])
                cycle = np.linalg.lstsq(design, values[near])[0][:-1]
                level = (values[near] - waves[near] @ cycle)[: per_week // 7].mean()
                sides.append(level + waves[first:stop] @ cycle)
        if sides:
            share = np.arange(1, stop - first + 1) / (stop - first + 1)
            result[first:stop] = (1 - share) * sides[0] + share * sides[-1]
    return result
