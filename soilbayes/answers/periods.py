"""Divide a grid into the periods that a budget sums over."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from soilbayes.choices import PERIODS
from soilbayes.data.gridding.grid import widened
from soilbayes.data.period import Moment, Period
from soilbayes.exceptions import InputError, unknown

_SEASONS = {1: "DJF", 2: "MAM", 3: "JJA", 4: "SON"}
_FREQUENCIES = {"year": "Y", "water year": "Y-SEP", "season": "Q-NOV", "month": "M", "day": "D"}
_YEAR = pd.Timedelta(days=366)


class Periods(NamedTuple):
    """The steps to be summed, which may lie beyond either end of the grid, and each one's label."""

    steps: Int[np.ndarray, " chosen"]
    labels: pd.Categorical


def divide(grid: pd.DatetimeIndex, by: str, start: Moment = None, end: Moment = None) -> Periods:
    """Choose the steps from `start` to `end`, and label each by its period.

    The limits are dates, or a month and a day such as ``"05-01"`` for that part of every year.
    """
    if by not in PERIODS:
        raise unknown("period", by, PERIODS)
    times = reaching(grid, start, end)
    steps = np.arange(len(times)) - times.get_loc(grid[0])
    clock = times.tz_localize(None)
    if yearly := _is_yearly(start, end):
        chosen, first_years, over_new_year = _each_year(clock, start, end)
    else:
        chosen = Period(start, end).holds(times.to_series()).to_numpy()
    if not chosen.any():
        raise InputError(
            f"No step lies between {start or 'the start'} and {end or 'the end'}; the drivers run "
            f"from {grid[0]:%Y-%m-%d} to {grid[-1]:%Y-%m-%d}."
        )
    if by == "total":
        codes, names = np.zeros(chosen.sum(), int), ["total"]
    elif yearly and by == "year":
        codes, years = pd.factorize(first_years[chosen])
        names = [f"{year}" + f"/{(year + 1) % 100:02}" * over_new_year for year in years]
    else:
        codes, periods = pd.factorize(clock[chosen].to_period(_FREQUENCIES[by]))
        names = [f"{p.qyear} {_SEASONS[p.quarter]}" if by == "season" else str(p) for p in periods]
    return Periods(steps[chosen], pd.Categorical.from_codes(codes, pd.Index(names)))


def reaching(grid: pd.DatetimeIndex, start: Moment, end: Moment) -> pd.DatetimeIndex:
    """Extend a grid by any steps that the period from `start` to `end` needs to be whole."""
    if _is_yearly(start, end):
        times = widened(grid, grid[0] - _YEAR, grid[-1] + _YEAR)
        chosen, first_years, _ = _each_year(times.tz_localize(None), start, end)
        on_grid = (times >= grid[0]) & (times <= grid[-1])
        begun = chosen & np.isin(first_years, first_years[on_grid & chosen])
        needed = np.flatnonzero(on_grid | begun)
        return times[needed[0] : needed[-1] + 1]
    first, last = Period(start, end).limits(grid.tz)
    first, last = first or grid[0], last or grid[-1]
    if start is not None and end is not None and last < first:
        raise InputError(f"The period ends ({end}) before it starts ({start}); exchange the two.")
    if first < grid[0] - _YEAR or last > grid[-1] + _YEAR:
        raise InputError(
            f"That period reaches over a year beyond the drivers, which run from "
            f"{grid[0]:%Y-%m-%d} to {grid[-1]:%Y-%m-%d}; correct its dates, or give its drivers to "
            "fit.project."
        )
    half = (grid[1] - grid[0]) / 2.001  # So that each new step has its middle in the period.
    return widened(grid, first + half, last - half)


def _each_year(
    clock: pd.DatetimeIndex, start: Moment, end: Moment
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Select the same part of every year, from one month and day to another.

    Returns whether each time lies in that part, the year in which its part began, and whether the
    part spans New Year.
    """
    days = (100 * clock.month + clock.day).to_numpy()
    first = _month_and_day(start or "01-01")
    last = _month_and_day(end) if end else first - 1 if first > 101 else 1231
    if first <= last:
        return (days >= first) & (days <= last), clock.year.to_numpy(), False
    return (days >= first) | (days <= last), clock.year.to_numpy() - (days < first), True


def _is_yearly(start: Moment, end: Moment) -> bool:
    """Whether a period's limits are a month and a day, which recur every year."""
    limits = [str(limit) for limit in (start, end) if limit is not None]
    kinds = {bool(re.fullmatch(r"\d\d?-\d\d?", limit)) for limit in limits}
    if len(kinds) > 1:
        raise InputError(
            f"Only one of {start} and {end} has a year; give both as dates, such as 2021-05-01, or "
            "both as a month and a day, such as 05-01."
        )
    return True in kinds


def _month_and_day(text: Moment) -> int:
    """Encode a month and a day as one number, such as 501 for ``"05-01"``."""
    month, day = map(int, str(text).split("-"))
    try:
        pd.Timestamp(2000, month, day)
    except ValueError:
        raise InputError(
            f"{text!r} is no day of the year; put the month first, as in 09-30."
        ) from None
    return 100 * month + day
