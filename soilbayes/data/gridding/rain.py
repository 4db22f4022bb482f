"""Rain: which column holds it, in what unit and over which interval, and its rate at each step."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes.data.meaning.standardise import Standardised
from soilbayes.data.notation.names import simplified
from soilbayes.data.spacing import HOUR, hours_since, typical_interval

Steps = Float[np.ndarray, " step"]
Rows = Float[np.ndarray, " row"]

_MILLIMETRES = {"mm": 1.0, "in": 25.4, "inch": 25.4, "inches": 25.4, "cm": 10.0}
#: These are units of rain only in a row of units: a kg or a litre on each m2, and metres.
_ALSO_MILLIMETRES = {"kg": 1.0, "l": 1.0, "m": 1000.0, "millimeters": 1.0, "millimetres": 1.0}
_PER_HOURS = {"h": 1, "hr": 1, "hour": 1, "min": 1 / 60, "s": 1 / 3600}
_PER_HOURS |= dict.fromkeys(["d", "day", "daily"], 24)
_HEADING = re.compile(
    r"(csr_|daily_)?(rain(fall)?|precip(itation)?|ppt)(_tot(al)?|_sum|_daily|_\d)*"
    r"(_(mm|cm)\w*|_in(ch(es)?)?(_\w+)?)?|p(_pi)?_f|p(_pi)?(_f)?(_\d){3}"
)
#: No row holds this many mm of rain.
_DELUGE = 900


class Gauge(NamedTuple):
    """How to read a column of rain.

    Attributes:
        millimetres: The mm of rain in one unit of the column.
        per_hours: For a rate, the hours in its unit of time.
        delay: The hours by which a row's time follows the middle of its interval.
        declared: Whether the file's format says that the column is rain.
        fault: Why the column cannot be used, as the end of a sentence.
    """

    millimetres: float = 1.0
    per_hours: float | None = None
    delay: float = 0.0
    declared: bool = False
    fault: str | None = None


def find_gauges(parts: Sequence[Standardised], named: Mapping[str, str]) -> dict[str, Gauge]:
    """Return the `Gauge` of each column that may be the rain, before the tables are joined."""
    gauges: dict[str, Gauge] = {}
    first_columns: dict[str, set[str]] = {}
    for part in parts:
        spelled = [h for h in part.rows if h == named.get("rain") or _is_rain(h)]
        for heading in dict.fromkeys([*part.table.rain, *spelled]):
            if heading not in part.rows or part.rows[heading].dtype.kind != "f":
                continue
            gauge = _gauge(part, heading)
            gauges[f"{heading} in {part.table.name}"] = gauge._replace(declared=False)
            first = gauges.setdefault(heading, gauge)
            # Tables with the same columns are downloads that become one column.
            if first_columns.setdefault(heading, set(part.rows)) == set(part.rows):
                same_unit = gauge[:2] == first[:2]
                differs = None if same_unit else "has different units in different files"
                gauges[heading] = first._replace(fault=first.fault or gauge.fault or differs)
    return gauges


def rain_heading(headings: Iterable[str], gauges: Mapping[str, Gauge]) -> str | None:
    """Return the column that a format declares to be rain, or else the first headed as rain."""
    headings = list(headings)
    declared = [h for h, gauge in gauges.items() if gauge.declared and h in headings]
    return next(iter([*declared, *filter(_is_rain, headings)]), None)


def gauge_of(heading: str, gauges: Mapping[str, Gauge]) -> Gauge:
    """Return a column's gauge, from its table or else from the unit in its heading."""
    if heading in gauges:
        return gauges[heading]
    words = simplified(heading).split("_")
    words = words if words[0] == "daily" else words[1:]
    # In "rain in mm", the unit is not inches.
    depth = 1.0 if "mm" in words else _first(_MILLIMETRES, words[::-1]) or 1.0
    return Gauge(depth, _first(_PER_HOURS, words))


def rain_fault(hours: Rows, values: Rows, gauge: Gauge) -> str | None:
    """Return why a column cannot be each row's rain, as the end of a sentence, or None."""
    changes = np.diff(values)
    if gauge.fault:
        return gauge.fault
    if (values > 0).mean() > 0.5 and (changes > 0).sum() > 5 * (changes < 0).sum():
        return "looks like a running total, and not the rain of each row"
    most = _amounts(hours, values, gauge).max()
    return f"holds {most:g} mm in one row" if most > _DELUGE else None


def rain_rates(middles: Steps, hours: Rows, values: Rows, gauge: Gauge) -> Steps:
    """Return the rain in mm h-1 at each step, spreading each amount over its own interval."""
    amounts, interval = _amounts(hours, values, gauge), min(typical_interval(hours), 24)
    amounts[amounts > _DELUGE] = 0  # A logger's code, beyond the period that was checked.
    half = np.minimum(np.diff(hours, prepend=-np.inf, append=np.inf), interval) / 2
    knots = np.column_stack([hours - half[:-1], hours + half[1:]]).ravel()
    fallen = np.column_stack([amounts.cumsum() - amounts, amounts.cumsum()]).ravel()
    edges = np.append(middles, middles[-1] + middles[1]) - middles[1] / 2
    return np.diff(np.interp(edges, knots, fallen)).clip(0) / middles[1]


def _is_rain(heading: str) -> bool:
    return bool(_HEADING.fullmatch(simplified(heading)))


def _first(meanings: Mapping[str, float], words: Sequence[str]) -> float | None:
    return next((meanings[word] for word in words if word in meanings), None)


def _gauge(part: Standardised, heading: str) -> Gauge:
    gauge = gauge_of(heading, {})._replace(declared=heading in part.table.rain)
    if unit := part.table.units.get(heading):
        words = re.findall("[a-z]+", unit.lower())
        depth = _first(_MILLIMETRES | _ALSO_MILLIMETRES, words[:1])
        if depth is None:
            return gauge._replace(fault=f"is in {unit!r}, which is not mm, cm or inches")
        per_hours = _first(_PER_HOURS, words) or gauge.per_hours
        gauge = gauge._replace(millimetres=depth, per_hours=per_hours)

    rows = part.rows[["time", heading]].dropna().drop_duplicates("time").sort_values("time")
    # Rows with a duration have already been moved to the middle of their interval.
    if heading in part.table.totals and "duration" not in part.rows and len(rows):
        hours = hours_since(rows["time"].iloc[0], rows["time"])
        gauge = gauge._replace(delay=min(typical_interval(hours), 24) / 2)
    if gauge.per_hours is None and _repeats_daily(rows["time"], rows[heading]):
        fault = (
            "repeats one value all through each wet day; if that is the day's total, end its "
            "heading with (mm/day), and if it is each hour's, with (mm/h)"
        )
        return gauge._replace(fault=fault)
    return gauge


def _repeats_daily(times: pd.Series, values: pd.Series) -> bool:
    """Whether the wet rows mostly lie in runs of one value that fill a day, as no shower does."""
    wet = values > 0
    if wet.all() or not wet.any():  # A log of a bucket's tips holds nothing but one value.
        return False
    runs = times.groupby(values.ne(values.shift()).cumsum())
    days = values.groupby(times.dt.tz_localize(None).dt.normalize())
    # The gauge's day may not be the calendar's, and a chamber may run only in daylight.
    span = runs.transform("max") - runs.transform("min")
    long_run = (span >= 18 * HOUR) & (span / runs.transform("size") < 8 * HOUR)
    whole_day = (days.transform("size") > 2) & (days.transform("min") == days.transform("max"))
    return bool((long_run | whole_day)[wet].mean() > 0.8)


def _amounts(hours: Rows, values: Rows, gauge: Gauge) -> Rows:
    """The mm of rain in each row."""
    share = min(typical_interval(hours), 24) / gauge.per_hours if gauge.per_hours else 1
    return values.clip(0) * gauge.millimetres * share
