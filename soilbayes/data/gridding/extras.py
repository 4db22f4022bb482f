"""Put GPP, rain and any other named column on the grid of the drivers."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes.data.columns import MARKS
from soilbayes.data.notation.names import simplified
from soilbayes.data.spacing import HOUR, in_long_gap, typical_interval
from soilbayes.exceptions import InputError, unknown

Steps = Float[np.ndarray, " step"]

_UNIT = r"(_(u?mol|g|mg|mm|cm|in)\w*)?"
_KNOWN = {
    "gpp": rf"gpp(_(nt|dt)_vut_ref|_pi|_f|_avg|_mean|_\d)*{_UNIT}",
    "rain": rf"(csr_)?(rain(fall)?|precip(itation)?|ppt)(_tot(al)?|_sum|_\d)*{_UNIT}"
    r"|p_f|p(_\d){3}",
}
_MILLIMETRES = {"in": 25.4, "inch": 25.4, "inches": 25.4, "cm": 10.0}
_PER_HOURS = {"h": 1, "hr": 1, "hour": 1, "d": 24, "day": 24, "min": 1 / 60, "s": 1 / 3600}
#: A driver is interpolated over at most this many days, and no row holds this many mm of rain.
_LONGEST_GAP, _DELUGE = 30, 900
_TAKEN = ("temperature", "moisture", "step", "time", *MARKS)


class _Unusable(Exception):
    """What is wrong with a column, as the end of a sentence."""


def extra_drivers(
    record: pd.DataFrame, grid: pd.DatetimeIndex, named: Mapping[str, str], notes: list[str]
) -> dict[str, str]:
    """The heading of each `named` driver, and of GPP and rain where they are found and usable."""
    headings = [h for h in record.select_dtypes("number") if record[h].notna().any()]
    middles, usable = ((grid - grid[0]) / HOUR).to_numpy(float), {}
    for name, heading in _chosen(headings, named).items():
        if name in _TAKEN or not name.isidentifier():
            raise InputError(
                f"An extra driver cannot be called {name!r}; choose a plain, new word."
            )
        if heading not in headings:
            raise unknown("column of numbers called", heading, headings[:40])
        hours, values = _readings(record, heading, grid)
        try:
            if name == "rain":
                _check_rain(middles, hours, values, heading)
                total = _rain(middles, hours, values, heading).sum() * middles[1]
                detail = f", {total:,.1f} mm in all"
            else:
                _check_gaps(middles, hours)
                if np.ptp(values) == 0:
                    raise _Unusable("never changes")
                detail = ", with its sign turned" * bool(name == "gpp" and values.mean() < 0)
                if f"{heading}_filled" in record:
                    share = record[f"{heading}_filled"][record[heading].notna()].mean()
                    detail += f", of which a learner filled {share:.0%}"
        except _Unusable as fault:
            if name in named:
                raise InputError(f"{heading!r} {fault}; mend it, or choose another.") from None
            notes.append(f"Left out {heading!r} as the {name}, since it {fault}.")
        else:
            usable[name] = heading
            how = f"Choose another with --extra {name}=NAME (extra=)."
            notes.append(f"The {name} is {heading!r}{detail}. {how}")
    return usable


def extras_on_grid(
    record: pd.DataFrame, grid: pd.DatetimeIndex, headings: Mapping[str, str]
) -> pd.DataFrame:
    """The extra drivers at each step, with NaN in the long gaps of each. Rain is in mm h-1."""
    middles, drivers = ((grid - grid[0]) / HOUR).to_numpy(float), {}
    for name, heading in headings.items():
        hours, values = _readings(record, heading, grid)
        gaps = in_long_gap(middles, hours, max(typical_interval(hours), middles[1]))
        if name == "rain":
            steps = _rain(middles, hours, values, heading)
            # A log of showers alone is silent between them.
            gaps &= (values == 0).any() & (steps == 0)
        else:
            sign = -1 if name == "gpp" and values.mean() < 0 else 1
            steps = np.interp(middles, hours, sign * values)
        drivers[name] = np.where(gaps, np.nan, steps)
    return pd.DataFrame(drivers, grid)


def rain_amounts(headings: Iterable[str], named: Mapping[str, str]) -> list[str]:
    """The column of rain, if its rows add up and are not rates."""
    headings = list(headings)
    heading = _chosen(headings, named).get("rain", "")
    return [heading] if heading in headings and not _unit(heading)[1] else []


def _readings(
    record: pd.DataFrame, heading: str, grid: pd.DatetimeIndex
) -> tuple[np.ndarray, np.ndarray]:
    """A column's values, and their hours from the first step."""
    rows = record.dropna(subset=heading)
    hours = ((rows["time"] - grid[0]) / HOUR).to_numpy(float)
    if typical_interval(hours) >= 24 and (rows["time"] == rows["time"].dt.normalize()).all():
        hours = hours + 12  # A date stands for its whole day.
    return hours, rows[heading].to_numpy()


def _chosen(headings: list[str], named: Mapping[str, str]) -> dict[str, str]:
    found = {
        name: heading
        for name, pattern in _KNOWN.items()
        for heading in reversed(headings)
        if re.fullmatch(pattern, simplified(heading))
    }
    return {**found, **named}


def _unit(heading: str) -> tuple[float, float | None]:
    """The mm in a heading's unit, and the hours that it is per, if it is a rate."""
    words = simplified(heading).split("_")[1:]
    depth = 1.0 if "mm" in words else next((_MILLIMETRES[w] for w in words if w in _MILLIMETRES), 1)
    return depth, next((_PER_HOURS[word] for word in words if word in _PER_HOURS), None)


def _check_gaps(middles: Steps, hours: np.ndarray) -> None:
    if (days := np.diff(hours, prepend=0, append=middles[-1]).max() / 24) > _LONGEST_GAP:
        raise _Unusable(f"has a gap of {days:.0f} days")


def _amounts(hours: np.ndarray, values: np.ndarray, heading: str) -> np.ndarray:
    """The mm of rain in each row."""
    depth, per = _unit(heading)
    return values.clip(0) * depth * (min(typical_interval(hours), 24) / per if per else 1)


def _check_rain(middles: Steps, hours: np.ndarray, values: np.ndarray, heading: str) -> None:
    changes = np.diff(values)
    if (values > 0).mean() > 0.5 and (changes > 0).sum() > 5 * (changes < 0).sum():
        raise _Unusable("looks like a running total, and not the rain of each row")
    if (most := _amounts(hours, values, heading).max()) > _DELUGE:
        raise _Unusable(f"holds {most:g} mm in one row")
    if (values == 0).any():  # A log of showers alone is silent between them.
        _check_gaps(middles, hours)


def _rain(middles: Steps, hours: np.ndarray, values: np.ndarray, heading: str) -> Steps:
    """Spread each amount over its own interval, so that the total is kept."""
    amounts, interval = _amounts(hours, values, heading), min(typical_interval(hours), 24)
    amounts[amounts > _DELUGE] = 0  # A logger's code, beyond the period that was checked.
    half = np.minimum(np.diff(hours, prepend=-np.inf, append=np.inf), interval) / 2
    knots = np.column_stack([hours - half[:-1], hours + half[1:]]).ravel()
    fallen = np.column_stack([amounts.cumsum() - amounts, amounts.cumsum()]).ravel()
    edges = np.append(middles, middles[-1] + middles[1]) - middles[1] / 2
    return np.diff(np.interp(edges, knots, fallen)).clip(0) / middles[1]
