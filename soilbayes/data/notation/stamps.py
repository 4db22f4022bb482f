"""When each row of a table was measured, from whichever columns say so."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from soilbayes.data.notation.numbers import to_numbers
from soilbayes.data.notation.times import assemble, split_format, to_times
from soilbayes.data.notation.zones import in_zone, zone_in_heading
from soilbayes.exceptions import InputError

#: What spreadsheets put before a time that has no date.
_DUMMY_DATE = r"(?:1899-12-3[01]|190[04]-01-01|1970-01-01|0 days)[ T]"


def read_stamps(
    column: pd.Series,
    beside: Mapping[str, pd.Series],
    dayfirst: bool | None,
    time_format: str | None,
) -> pd.Series:
    """Parse a column as times. If it has only the time of day, columns `beside` it date it."""
    zone = zone_in_heading(str(column.name))
    counted = _counted_dates(beside)
    if column is beside.get("date") or column is beside.get("day_of_year"):
        if counted is not None:
            fractions = _numbers(column) % 1  # Any fraction is the time of day.
            times = counted + pd.to_timedelta(fractions, "D").dt.round("min")
            _check_year(times, beside, has_clock=bool(fractions.any()))
        else:
            times = to_times(column, dayfirst, time_format)
    elif (counted is not None or "date" in beside) and _is_clock(column, time_format):
        if counted is not None:
            times = _at_clock(counted, column, beside, None, time_format)
            _check_year(times, beside, has_clock=True)
        else:
            days = beside["date"]
            zone = zone or zone_in_heading(str(days.name))
            # Field sheets often give the date only on each day's first row.
            days = days.ffill() if days.isna().mean() >= 0.5 else days
            times = _at_clock(days, column, beside, dayfirst, time_format)
    else:
        times = to_times(column, dayfirst, time_format)
    return in_zone(times, zone) if zone and times.dt.tz is None else times


def is_clock_only(column: pd.Series) -> bool:
    """Whether a column holds times of day without dates."""
    if pd.api.types.is_numeric_dtype(column):
        return bool(column.max() <= 2400) or _is_hhmmss(to_numbers(column).dropna())
    sample = column.dropna().iloc[:50].astype(str).str.strip()
    clock = rf"({_DUMMY_DATE})?\d{{1,2}}([:h]\d\d|h$| ?[AaPp][Mm]$|[.,]\d+$|\d{{0,4}}$)"
    return bool(sample.str.match(clock).mean() > 0.5)


def _is_clock(column: pd.Series, time_format: str | None) -> bool:
    """Whether a column holds times of day, perhaps in a spelling that only the format explains."""
    return is_clock_only(column) or _by_clock_format(column.dropna()[:50], time_format) is not None


def _by_clock_format(clocks: pd.Series, time_format: str | None) -> pd.Series | None:
    """Parse times of day by that part of the format, or return None if any does not fit."""
    clock_format = split_format(time_format or "")[1]
    if not re.search("%[HI][^%.]", clock_format) or "%z" in clock_format:
        return None
    texts = clocks.astype(str).str.strip()
    try:
        return to_times(texts, time_format=clock_format) if len(texts) else None
    except InputError:
        return None


def _at_clock(
    days: pd.Series,
    clocks: pd.Series,
    beside: Mapping[str, pd.Series],
    dayfirst: bool | None,
    time_format: str | None,
) -> pd.Series:
    """Join a column of dates and one of times of day. The format may be for both, or the date."""
    date_format, clock_format = split_format(time_format or "")
    if days.dtype.kind in "ifM":
        days = to_times(days, dayfirst, date_format).rename(days.name)
        date_format = ""
    parsed = _by_clock_format(clocks, time_format)
    texts = _clock_texts(clocks if parsed is None else parsed, beside, clock_format)
    dates = days.astype(str).str.replace(r"[ T]00:00:00$", "", regex=True)
    joined = (dates + " " + texts).rename(f"{days.name} and {clocks.name}")
    return to_times(joined, dayfirst, date_format)


def _counted_dates(beside: Mapping[str, pd.Series]) -> pd.Series | None:
    """Build dates from columns of year, month and day, or year and day of year, if there are."""
    days = beside.get("date")
    if "year" not in beside or (days is not None and not _counts_days(days)):
        return None
    by_month = days is not None and "month" in beside
    days = days if by_month else beside.get("day_of_year", days)
    if days is None:
        return None
    year, day = _numbers(beside["year"]) // 1, _numbers(days) // 1
    if by_month:
        month = _months(beside["month"])
        dates, given = assemble(year, month, day), year + month + day
    else:
        dates = assemble(year, 1, 1) + pd.to_timedelta(day.where(day.between(1, 366)) - 1, "D")
        given = year + day
    if (wrong := dates.isna() & given.notna()).any():
        row = wrong.idxmax()
        of_month = f" of month {beside['month'][row]}" if by_month else ""
        raise InputError(
            f"{days.name!r} has day {day[row]:g}{of_month} in {year[row]:g}, which does not "
            "exist; correct it."
        )
    return dates.rename(days.name)


def _months(column: pd.Series) -> pd.Series:
    """The number of each month, which may be given by its English name."""
    numbers = _numbers(column)
    if column.dtype.kind in "if":
        return numbers
    named = pd.to_datetime(column.astype(str).str.strip().str[:3], format="%b", errors="coerce")
    return numbers.fillna(named.dt.month)


def _check_year(times: pd.Series, beside: Mapping[str, pd.Series], has_clock: bool) -> None:
    """Refuse day 366 of a common year, unless it is the midnight that closes the year."""
    year = _numbers(beside["year"]) // 1
    beyond = times.notna() & (times.dt.year % 100 != year % 100)
    if has_clock:
        beyond &= times != times.dt.normalize()
    if beyond.any():
        raise InputError(
            f"A row is dated day 366 of {year[beyond].iloc[0]:g}, which has 365 days; correct its "
            "day or its year."
        )


def _counts_days(column: pd.Series) -> bool:
    return column.dtype.kind != "M" and bool(_numbers(column.dropna().iloc[:50]).max() < 367)


def _numbers(column: pd.Series) -> pd.Series:
    """Convert a column to numbers, with NaN for text, which a repeated header puts anywhere."""
    if column.dtype.kind in "if":
        return to_numbers(column)
    return pd.to_numeric(column.astype(str).str.replace(",", "."), errors="coerce")


def _clock_texts(
    clocks: pd.Series, beside: Mapping[str, pd.Series], clock_format: str
) -> pd.Series:
    """Write times of day as hours, minutes and seconds between colons, however typed."""
    values = _numbers(clocks) if clocks.dtype.kind not in "mM" else pd.Series([np.nan])
    if values.count() > clocks.count() / 2:
        if clocks.dtype.kind not in "if" and clocks[values.notna()].astype(str).str.isdigit().all():
            width = clocks[values.notna()].astype(str).str.len().min()
            clock_format = clock_format or {4: "%H%M", 6: "%H%M%S"}.get(width, "")
        hours = _hours(values, clock_format)
        if "minute" in beside and values.max() <= 24 and (hours.dropna() % 1 == 0).all():
            hours = hours + _numbers(beside["minute"]) / 60
        seconds = (hours * 3600).round().dropna().astype(int)
        texts = seconds.map(lambda s: f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}")
        texts = texts.astype(str).reindex(clocks.index)
    else:
        texts = clocks.dt.strftime("%T") if clocks.dtype.kind == "M" else clocks.astype(str)
        texts = texts.str.strip().str.replace(re.compile(f"^{_DUMMY_DATE}"), "", regex=True)
        texts = texts.where(texts.str.contains(r"\d"))
    return texts + " " + beside["meridiem"].astype(str) if "meridiem" in beside else texts


def _hours(values: pd.Series, clock_format: str) -> pd.Series:
    """Convert times of day that are typed as numbers to hours.

    Half past one may be 133000, 1330, 13.30 or 13.5, or a spreadsheet's 0.5625 of a day.
    """
    if clock_format == "%H%M%S" or values.max() > 2400:
        return values // 10_000 + values // 100 % 100 / 60 + values % 100 / 3600
    if clock_format == "%H%M" or values.max() > 24:
        return values // 100 + values % 100 / 60
    hundredths = (values % 1 * 100).round(6)
    if clock_format == "%H.%M":
        return values // 1 + hundredths / 60
    if values.max() < 1:
        return values * 24
    typed = hundredths.dropna()
    if typed.isin(range(60)).all() and not typed.isin([0, 25, 50]).all():
        return values // 1 + hundredths / 60
    return values


def _is_hhmmss(values: pd.Series) -> bool:
    """Whether numbers are times such as 133000, which lose their leading zeros when read."""
    if not values.between(0, 240_000).all():
        return False
    return bool(((values % 1 == 0) & (values % 100 < 60) & (values // 100 % 100 < 60)).all())
