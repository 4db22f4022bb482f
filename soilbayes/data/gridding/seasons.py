"""The seasonal cycle that a record supports, and the weather to expect in its gaps."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from soilbayes.data.columns import DRIVERS
from soilbayes.data.spacing import HOUR, SHORT_GAP, hours_since, runs

Steps = Float[np.ndarray, " step"]
Mask = Bool[np.ndarray, " step"]

DAYS_IN_YEAR = 365
#: Hours in which a spell of weather fades to 1/e.
SPELL = 10 * 24.0
#: No budget bridges more days of the calendar than these, or reaches further past a record's end.
_BRIDGED, _OVERHANG = 45, 14
_HARMONICS, _STIFFNESS = 4, 0.02
_WEEK = 168.0


def day_of_year(times: pd.DatetimeIndex) -> Int[np.ndarray, " step"]:
    """The day of each time's year, from 0 to 364."""
    return np.minimum(times.day_of_year.to_numpy() - 1, DAYS_IN_YEAR - 1)


def unseen_steps(known: pd.DataFrame) -> Mask:
    """Mark the steps of any season in which the temperature or moisture was read in no year.

    A season is a stretch of the calendar of over 45 days. `known` has NaN in its gaps.
    """
    unseen = np.zeros(len(known), bool)
    days = day_of_year(pd.DatetimeIndex(known.index))
    probes = known.filter(DRIVERS)
    for name in probes:
        missing = known[name].isna().to_numpy()
        never = np.bincount(days[~missing], minlength=DAYS_IN_YEAR) == 0
        for first, stop in runs(np.tile(never, 2)):  # Twice, for a stretch across New Year.
            if stop - first > _BRIDGED:
                unseen |= np.isin(days, np.arange(first, stop) % DAYS_IN_YEAR)
    # A gap at either end lies next to the unseen rest of the year, but may itself be short.
    per_day = 24 * HOUR / (known.index[1] - known.index[0])
    for first, stop in runs(probes.isna().any(axis=1).to_numpy()):
        at_an_end = first == 0 or stop == len(known)
        if stop - first <= per_day * (_OVERHANG if at_an_end else _BRIDGED):
            unseen[first:stop] = False
    return unseen


def seen_steps(drivers: pd.DataFrame) -> Mask:
    """Mark the steps of a site's drivers that lie outside every unseen season."""
    return ~drivers["unseen"].to_numpy() if "unseen" in drivers else np.ones(len(drivers), bool)


def followed_steps(drivers: pd.DataFrame) -> Mask:
    """Mark the steps at which the pools are known: not from an unseen season until they restart."""
    seen, steps = seen_steps(drivers), np.arange(len(drivers))
    restarts = drivers["restart"].to_numpy() if "restart" in drivers else ~seen
    last_unseen, last_restart = (
        np.maximum.accumulate(np.where(m, steps, -1)) for m in (~seen, restarts)
    )
    return seen & (last_restart >= last_unseen)


def expected_weather(known: pd.DataFrame) -> pd.DataFrame:
    """Fill the gaps in the drivers, and add the columns that mark those gaps.

    In a gap, temperature and moisture follow the record's seasonal cycle, plus the anomalies at
    both ends, which fade. Temperature keeps its daily cycle. No rain falls, and other
    drivers run straight.

    ``filled`` marks the gaps in temperature or moisture. If some are of a season that was never
    seen, ``unseen`` marks those, and ``restart`` the step after each.
    """
    gaps = known.isna()
    drivers = known.fillna({"rain": 0.0}).interpolate(limit_direction="both")
    hours = hours_since(known.index[0], known.index)
    for name in known.columns.intersection(list(DRIVERS)):
        if (missing := gaps[name].to_numpy()).any():
            if name == "temperature" and hours[1] < SHORT_GAP:
                drivers[name] = _with_daily_cycle(hours, drivers[name].to_numpy(), missing)
            bend = _seasonal_bend(drivers[name], missing)
            low, high = known[name].min(), known[name].max()
            drivers[name] = (drivers[name] + bend).clip(low, high)
    drivers["filled"] = gaps.filter(DRIVERS).any(axis=1)
    if drivers["filled"].any() and (unseen := unseen_steps(known)).any():
        drivers["unseen"] = unseen
        drivers["restart"] = _after_gaps_with(unseen, drivers["filled"].to_numpy())
    return drivers


def seasonal_cycle(driver: pd.Series, missing: Mask) -> Steps:
    """Fit a smooth yearly cycle to a driver outside its gaps, and return it at every step.

    It is a sum of four harmonics, fitted to the mean of each day of the year with a penalty on
    its curvature: a periodic smoothing spline.
    """
    days = day_of_year(pd.DatetimeIndex(driver.index))
    counts = np.bincount(days[~missing], minlength=DAYS_IN_YEAR)
    means = np.bincount(days[~missing], driver[~missing], DAYS_IN_YEAR) / np.maximum(counts, 1)
    orders = np.arange(1, _HARMONICS + 1)
    angles = np.outer(2 * np.pi * np.arange(DAYS_IN_YEAR) / DAYS_IN_YEAR, orders)
    design = np.column_stack([np.ones(DAYS_IN_YEAR), np.cos(angles), np.sin(angles)])
    # A day that was read for a few hours only would show those hours, and not its season.
    weighted = design.T * np.minimum(counts / np.median(counts[counts > 0]), 1)
    penalty = _STIFFNESS * np.diag([0, *orders**4, *orders**4])
    return (design @ np.linalg.solve(weighted @ design + penalty, weighted @ means))[days]


def bridge(
    values: Float[np.ndarray, "*series step"], missing: Mask, fading: float
) -> Float[np.ndarray, "*series step"]:
    """Fill gaps with the mean of an Ornstein-Uhlenbeck process, given the other `values`.

    `fading` is the step over the process's time scale. Outside the gaps the values are kept.
    """
    steps = np.arange(len(missing))
    left = np.maximum.accumulate(np.where(missing, -1, steps))[missing]
    right = np.minimum.accumulate(np.where(missing, len(steps), steps)[::-1])[::-1][missing]
    from_left = np.exp(-fading * (steps[missing] - left)) * (left >= 0)
    from_right = np.exp(-fading * (right - steps[missing])) * (right < len(steps))
    shared = 1 - (from_left * from_right) ** 2
    bridged = np.where(missing, 0.0, values)
    bridged[..., missing] = (
        bridged[..., left] * from_left * (1 - from_right**2)
        + bridged[..., right % len(steps)] * from_right * (1 - from_left**2)
    ) / shared
    return bridged


def _after_gaps_with(unseen: Mask, filled: Mask) -> Mask:
    """Mark the step after each gap that holds an unseen step."""
    after = np.zeros(len(filled) + 1, bool)
    after[[stop for first, stop in runs(filled) if unseen[first:stop].any()]] = True
    return after[:-1]


def _seasonal_bend(straight: pd.Series, missing: Mask) -> Steps:
    """Return what to add to a line across each gap to get the season with fading anomalies."""
    step = (straight.index[1] - straight.index[0]) / HOUR
    level = straight.rolling(max(round(24 / step), 1), center=True).mean().bfill().ffill()
    level = level.fillna(straight.mean())  # For a record of less than a day.
    cycle = seasonal_cycle(level, missing)
    bent = cycle + bridge(level.to_numpy() - cycle, missing, step / SPELL)
    return np.asarray(bent - level.mask(missing).interpolate(limit_direction="both"))


def _with_daily_cycle(hours: Steps, values: Steps, gaps: Mask) -> Steps:
    """Fill each long gap by fading the week before it into the week after it."""
    result, per_week = values.copy(), round(_WEEK / hours[1])
    angle = 2 * np.pi * hours / 24
    waves = np.column_stack([f(k * angle) for k in (1, 2) for f in (np.cos, np.sin)])
    for first, stop in runs(gaps):
        sides = []
        for near in (
            np.arange(first - 1, max(first - per_week, 0) - 1, -1),
            np.arange(stop, min(stop + per_week, len(hours))),
        ):
            near = near[~gaps[near]]
            if len(np.unique(hours[near] % 24 // 4)) == 6:  # Every part of the day was seen.
                design = np.column_stack([waves[near], np.ones(len(near))])
                cycle = np.linalg.lstsq(design, values[near])[0][:-1]
                level = (values[near] - waves[near] @ cycle)[: per_week // 7].mean()
                sides.append(level + waves[first:stop] @ cycle)
        if sides:
            share = np.arange(1, stop - first + 1) / (stop - first + 1)
            result[first:stop] = (1 - share) * sides[0] + share * sides[-1]
    return result
