"""When each row was measured, and for how long."""

import re
from collections.abc import Mapping

import pandas as pd

from soilbayes.data.columns import DRIVERS
from soilbayes.data.formats.table import Table
from soilbayes.data.meaning.options import Options
from soilbayes.data.meaning.roles import missing_column
from soilbayes.data.notation.names import simplified
from soilbayes.data.notation.numbers import to_numbers
from soilbayes.data.notation.stamps import is_clock_only, read_stamps
from soilbayes.data.notation.times import split_format
from soilbayes.data.notation.units import option
from soilbayes.data.notation.zones import in_zone, zone_in_cell
from soilbayes.data.spacing import HOUR, hours_since, typical_interval
from soilbayes.exceptions import InputError

_ZONE_HEADING = re.compile(r"(time_?zone|tz)(_?(name|id|offset))?|(utc|gmt)_?offset(_h(ours)?)?")
#: Readings that span so many hours of a usual day are a logger's, and not a survey's.
_ROUND_THE_CLOCK = 16


def reading_times(
    table: Table, columns: Mapping[str, list[str]], options: Options, notes: list[str]
) -> pd.DataFrame:
    """Return the ``time`` at the middle of each row, or NaT, and any ``duration`` in hours.

    `columns` holds the headings for each role, best first.
    """
    cells = table.cells
    first = {role: cells[found[0]] for role, found in columns.items() if found}
    leading = ("start", "time", "date", "end", "day_of_year")
    column = next((first[role] for role in leading if role in first), None)
    if column is None:
        raise missing_column(table, "time")
    start = read_stamps(column, first, options.dayfirst, options.time_format)
    if start.isna().any():
        clocks = [cells[heading] for heading in columns["time"] if heading != column.name]
        start = _from_other_columns(start, clocks, first, options, notes)
    if start.isna().all():
        raise InputError(
            f"The column {column.name!r} of {table.name} holds no dates; name the right "
            f"one with {option('time', 'NAME', 'column')}."
        )
    notes += _describe_undated(cells[start.isna()], columns["efflux"])

    length = None
    averaged = options.averaged or table.averaged
    measured = columns["efflux"] or [h for role in DRIVERS for h in columns[role]]
    if table.averaged_columns.intersection(measured):
        averaged = averaged or "end"
    if "start" in first and "end" in first and ("date" in first or not is_clock_only(first["end"])):
        length = read_stamps(first["end"], first, options.dayfirst, options.time_format) - start
        length = length.where(length >= pd.Timedelta(0), pd.Timedelta(0))
        start = start + length / 2
    elif averaged:
        hours = hours_since(start.min(), start.dropna().drop_duplicates().sort_values())
        length = typical_interval(hours) * HOUR
        start = start + length * {"start": 0.5, "middle": 0, "end": -0.5}[averaged]
    rows = pd.DataFrame({"time": _zoned(start, table, options.timezone, notes).dt.as_unit("us")})
    if length is not None:
        return rows.assign(duration=length / HOUR)
    if {"time", "efflux", "duration"} <= set(cells) and table.units.get("duration") == "h":
        return rows.assign(duration=to_numbers(cells["duration"]))
    return rows


def _from_other_columns(
    times: pd.Series,
    clocks: list[pd.Series],
    first: Mapping[str, pd.Series],
    options: Options,
    notes: list[str],
) -> pd.Series:
    """Fill blank times from the date and any of the `clocks`, or else from the date alone.

    `first` holds the best column for each role.
    """
    days = first.get("date", first.get("day_of_year"))
    if days is None or not days[times.isna()].astype(str).str.contains(r"\d").any():
        return times
    zone, times = times.dt.tz, times.dt.tz_localize(None)
    for clock in filter(is_clock_only, clocks):
        joined = read_stamps(clock, first, options.dayfirst, options.time_format)
        joined = joined.dt.tz_localize(None)
        if not ((joined - times).abs().median() > HOUR / 4):  # Or they are on another clock.
            times = times.fillna(joined)

    date_format = options.time_format and split_format(options.time_format)[0]
    dates = read_stamps(days, first, options.dayfirst, date_format).dt.tz_localize(None)
    untimed = times.isna() & dates.notna()
    timed = times.dropna()
    of_day = timed - timed.dt.normalize()
    by_day = of_day.groupby(timed.dt.normalize())
    # A logger's row could be of any hour, but a survey keeps to its usual ones.
    if untimed.any() and not (by_day.max() - by_day.min()).median() >= _ROUND_THE_CLOCK * HOUR:
        usual = of_day.median().round("h") if len(timed) else 0 * HOUR
        times = times.fillna(dates + usual)
        notes.append(
            f"{untimed.sum():,} rows have a date but no time of day, and were put at "
            f"{usual // HOUR:02}:00, the usual hour of the others."
        )
    return in_zone(times, zone) if zone else times


def _describe_undated(undated: pd.DataFrame, fluxes: list[str]) -> list[str]:
    """Return notes that count the rows without a time, with a flux and without one."""
    has_flux = pd.Series(False, undated.index)
    for heading in fluxes if len(undated) else []:
        has_flux |= undated[heading].astype(str).str.fullmatch(r"\s*-?[\d.,]+\s*")
    notes = []
    if has_flux.any():
        notes.append(
            f"Left out {has_flux.sum():,} rows with a flux but without a date or time; to use "
            "them, fill those in."
        )
    if others := undated[~has_flux].notna().any(axis=1).sum():
        notes.append(f"Skipped rows without a time, such as repeated headers: {others:,}.")
    return notes


def _zoned(times: pd.Series, table: Table, zone: str | None, notes: list[str]) -> pd.Series:
    """Put times in the `zone` that the user gave, or else in any that a column gives."""
    heading = next((h for h in table.cells if _ZONE_HEADING.fullmatch(simplified(str(h)))), None)
    if zone:
        zoned = in_zone(times, zone)
    elif heading is not None and times.dt.tz is None and table.zone is None:
        zoned = _in_zones_of(table.cells[heading], times, notes)
    else:
        return times
    if repeated := zoned.isna().sum() - times.isna().sum():
        notes.append(f"Skipped {repeated} rows in the hour that repeats each autumn.")
    return zoned


def _in_zones_of(column: pd.Series, times: pd.Series, notes: list[str]) -> pd.Series:
    """Put each time in the zone that its row names, then all in the most westerly of them."""
    names = column.where(times.notna()).ffill().bfill()
    zones = {name: zone_in_cell(name) for name in names.dropna().unique()}
    known = {name: zone for name, zone in zones.items() if zone is not None}
    if len(zones) > max(len(known), 1):
        raise InputError(
            f"{column.name!r} holds {next(n for n in zones if n not in known)!r}, which does not "
            "name one time zone; write offsets such as UTC-06:00 there, or give the clock's zone "
            "with --timezone (timezone=)."
        )
    if not known:
        return times
    notes.append(f"Took the time zone from {column.name!r}.")
    parts = [in_zone(times[names == name], zone) for name, zone in known.items()]
    standard = min(known.values(), key=lambda zone: zone.utcoffset(times.min()) or 0 * HOUR)
    return pd.concat([part.dt.tz_convert(standard) for part in parts]).reindex(times.index)


def describe_unread_clock(cells: pd.DataFrame, times: pd.Series) -> list[str]:
    """Name a column that looks like the time of day, where the rows have only dates."""
    if times.iloc[:200].dt.hour.any():
        return []
    for heading, column in cells.iloc[:200].select_dtypes(exclude="number").items():
        texts = column.dropna().astype(str)
        if texts.nunique() > 1 and texts.str.fullmatch(r"\d\d?:\d\d(:\d\d)?").all():
            if texts.str.match("0?0:").all():  # A duration, or the first hour of a record.
                continue
            return [
                f"The rows are read without a time of day. If {heading!r} holds it, name it as the "
                "time, and the dates with --column date=NAME (columns=)."
            ]
    return []
