"""Put GPP, rain and any other named column on the grid of the drivers."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from soilbayes.data.columns import MARKS
from soilbayes.data.gridding.rain import (
    Gauge,
    Steps,
    gauge_of,
    rain_fault,
    rain_heading,
    rain_rates,
)
from soilbayes.data.meaning.standardise import Standardised
from soilbayes.data.notation.names import simplified
from soilbayes.data.spacing import hours_since, in_long_gap, typical_interval
from soilbayes.exceptions import InputError, unknown

_GPP = re.compile(r"gpp(_(nt|dt)_[vc]ut_ref|_pi|_f|_avg|_mean|_\d|_a)*(_(u?mol|g|mg)\w*)?")
#: A driver is interpolated over at most this many days.
_LONGEST_GAP = 30
_TAKEN = ("temperature", "moisture", "step", "time", *MARKS)


class _Unusable(Exception):
    """A column cannot be a driver. The message says why, as the end of a sentence."""


def extra_drivers(
    record: pd.DataFrame,
    grid: pd.DatetimeIndex,
    named: Mapping[str, str],
    notes: list[str],
    gauges: Mapping[str, Gauge],
) -> dict[str, str]:
    """Return the heading of each `named` driver, and of GPP and rain if found and usable."""
    headings = [h for h in record.select_dtypes("number") if record[h].notna().any()]
    middles = hours_since(grid[0], grid)
    usable = {}
    for name, heading in _chosen(headings, named, gauges).items():
        if name in _TAKEN or not name.isidentifier():
            raise InputError(
                f"An extra driver cannot be called {name!r}; choose a plain, new word."
            )
        if heading not in headings:
            raise unknown("column of numbers called", heading, headings[:40])
        gauge = gauge_of(heading, gauges)
        hours, values = _readings(record, heading, grid, gauge.delay)
        try:
            if name == "rain":
                if fault := rain_fault(hours, values, gauge):
                    raise _Unusable(fault)
                if (values == 0).any():  # A log of showers alone is silent between them.
                    _check_gaps(middles, hours)
                total = rain_rates(middles, hours, values, gauge).sum() * middles[1]
                detail = f", {total:,.1f} mm in all"
            else:
                _check_gaps(middles, hours)
                if np.ptp(values) == 0:
                    raise _Unusable("never changes")
                detail = ", with its sign turned" * bool(name == "gpp" and values.mean() < 0)
                if f"{heading}_filled" in record:
                    share = record[f"{heading}_filled"][record[heading].notna()].mean()
                    detail += f", of which a learner filled {share:.0%}"
        except _Unusable as unusable:
            if name in named:
                remedy = "" if ";" in str(unusable) else "; mend it, or choose another"
                raise InputError(f"{heading!r} {unusable}{remedy}.") from None
            notes.append(f"Left out {heading!r} as the {name}, since it {unusable}.")
        else:
            usable[name] = heading
            how = f"Choose another with --extra {name}=NAME (extra=)."
            notes.append(f"The {name} is {heading!r}{detail}. {how}")
    return usable


def extras_on_grid(
    record: pd.DataFrame,
    grid: pd.DatetimeIndex,
    headings: Mapping[str, str],
    gauges: Mapping[str, Gauge],
) -> pd.DataFrame:
    """Return the extra drivers at each step, with NaN in long gaps. Rain is in mm h-1."""
    middles = hours_since(grid[0], grid)
    drivers = {}
    for name, heading in headings.items():
        gauge = gauge_of(heading, gauges)
        hours, values = _readings(record, heading, grid, gauge.delay)
        gaps = in_long_gap(middles, hours, max(typical_interval(hours), middles[1]))
        if name == "rain":
            steps = rain_rates(middles, hours, values, gauge)
            # A log of showers alone is silent between them.
            gaps &= (values == 0).any() & (steps == 0)
        else:
            sign = -1 if name == "gpp" and values.mean() < 0 else 1
            steps = np.interp(middles, hours, sign * values)
        drivers[name] = np.where(gaps, np.nan, steps)
    return pd.DataFrame(drivers, grid)


def rain_amounts(
    headings: Iterable[str], named: Mapping[str, str], gauges: Mapping[str, Gauge]
) -> list[str]:
    """Return the heading of the rain in a list if its rows are amounts, or none for a rate."""
    headings = list(headings)
    heading = _chosen(headings, named, gauges).get("rain", "")
    return [heading] if heading in headings and not gauge_of(heading, gauges).per_hours else []


def describe_idle(
    parts: Sequence[Standardised], named: Collection[str], gauges: Mapping[str, Gauge]
) -> list[str]:
    """Name each file of drivers in which no driver was found, with its first columns."""
    return [
        f"No column of {part.table.name} is known as a driver, among "
        f"{', '.join(map(repr, part.rows.columns[1:9]))}. Name one with --column "
        "drivers_temperature=NAME or drivers_moisture=NAME (columns=), or with --extra (extra=)."
        for part in parts
        if not any(part.probes.values())
        and not part.rows.columns.isin(named).any()
        and not _chosen(list(part.rows), {}, gauges)
    ]


def _readings(
    record: pd.DataFrame, heading: str, grid: pd.DatetimeIndex, delay: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the hours from the first step to the middle of each reading, and the values."""
    rows = record.dropna(subset=heading)
    hours = hours_since(grid[0], rows["time"])
    if delay:
        hours = hours - delay
    elif typical_interval(hours) >= 24 and (rows["time"] == rows["time"].dt.normalize()).all():
        hours = hours + 12  # A date stands for its whole day.
    return hours, rows[heading].to_numpy()


def _chosen(
    headings: list[str], named: Mapping[str, str], gauges: Mapping[str, Gauge]
) -> dict[str, str]:
    """Return the heading of each extra driver that is `named` or recognised."""
    found = {
        "gpp": next((h for h in headings if _GPP.fullmatch(simplified(h))), None),
        "rain": rain_heading(headings, gauges),
    }
    return {**{name: heading for name, heading in found.items() if heading}, **named}


def _check_gaps(middles: Steps, hours: np.ndarray) -> None:
    longest = max(_LONGEST_GAP, 1.5 * min(typical_interval(hours) / 24, 31))  # Monthly inputs.
    if (days := np.diff(hours, prepend=0, append=middles[-1]).max() / 24) > longest:
        raise _Unusable(f"has a gap of {days:.0f} days")
