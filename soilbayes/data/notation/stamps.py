"""When each row of a table was measured, from whichever columns say so."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from soilbayes.data.notation.numbers import to_numbers
from soilbayes.data.notation.times import to_times
from soilbayes.data.notation.zones import in_zone, zone_in_heading

#: What spreadsheets put before a time that has no date.
_DUMMY_DATE = r"(?:1899-12-3[01]|190[04]-01-01|1970-01-01|0 days)[ T]"


def read_stamps(
    column: pd.Series,
    beside: Mapping[str, pd.Series],
    dayfirst: bool | None,
    time_format: str | None,
) -> pd.Series:
    """A column as times. Where it holds only the time of day, those `beside` it give the rest."""
    zone = zone_in_heading(str(column.name))
    if column is beside.get("date") or column is beside.get("day_of_year"):
        dates = _dates(beside)
        if dates is not None and dates.dtype.kind == "M" and _counts_days(column):
            # Any fraction is the time of day.
            column = dates + pd.to_timedelta(_numbers(column) % 1, "D").dt.round("min")
    elif is_clock_only(column) and (dates := _dates(beside)) is not None:
        zone = zone or zone_in_heading(str(dates.name))
        joined = _without_midnight(dates) + " " + _clock_texts(column, beside)
        column = joined.rename(f"{dates.name} and {column.name}")
    times = to_times(column, dayfirst, time_format)
    return in_zone(times, zone) if zone and times.dt.tz is None else times


def is_clock_only(column: pd.Series) -> bool:
    """Whether a column holds times of day without dates."""
    if pd.api.types.is_numeric_dtype(column):
        return bool(column.max() <= 2400)
    sample = column.dropna().iloc[:50].astype(str).str.strip()
    clock = rf"({_DUMMY_DATE})?\d{{1,2}}([:h]\d\d|h$| ?[AaPp][Mm]$|[.,]\d+$|\d?\d?$)"
    return bool(sample.str.match(clock).mean() > 0.5)


def _dates(beside: Mapping[str, pd.Series]) -> pd.Series | None:
    """The date column, or dates made from a year with a month and day, or with a day of year."""
    days = beside.get("date")
    if days is not None and not _counts_days(days):
        # Field sheets often give the date only on each day's first row.
        days = days.ffill() if days.isna().mean() >= 0.5 else days
        return to_times(days).rename(days.name) if days.dtype.kind in "if" else days
    days = beside.get("day_of_year", days) if "month" not in beside or days is None else days
    if days is None or "year" not in beside:
        return beside.get("date")
    by_month = days is beside.get("date") and "month" in beside
    parts = [beside["year"], beside["month"]] if by_month else [beside["year"]]
    texts = [(_numbers(part) // 1).astype("Int64").astype(str) for part in (*parts, days)]
    joined = texts[0].str.cat(texts[1:], sep="-").rename(days.name)
    return to_times(joined, time_format="%Y-%m-%d" if by_month else "%Y-%j")


def _counts_days(column: pd.Series) -> bool:
    return column.dtype.kind != "M" and bool(_numbers(column.dropna().iloc[:50]).max() < 367)


def _numbers(column: pd.Series) -> pd.Series:
    """Without complaint at text, which a repeated header puts in any column."""
    if column.dtype.kind in "if":
        return to_numbers(column)
    return pd.to_numeric(column.astype(str).str.replace(",", "."), errors="coerce")


def _without_midnight(dates: pd.Series) -> pd.Series:
    return dates.astype(str).str.replace(r"[ T]00:00:00$", "", regex=True)


def _clock_texts(clocks: pd.Series, beside: Mapping[str, pd.Series]) -> pd.Series:
    values = _numbers(clocks) if clocks.dtype.kind not in "mM" else pd.Series([np.nan])
    if values.count() > clocks.count() / 2:
        minutes = _numbers(beside["minute"]) if "minute" in beside else 0
        whole_hours = values.max() <= 24 and (values.dropna() % 1 == 0).all()
        hours = values + minutes / 60 if whole_hours else _hours(values)
        seconds = (hours * 3600).round().dropna().astype(int)
        texts = seconds.map(lambda s: f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}")
        texts = texts.astype(str).reindex(clocks.index)
    else:
        texts = clocks.dt.strftime("%T") if clocks.dtype.kind == "M" else clocks.astype(str)
        texts = texts.str.strip().str.replace(re.compile(f"^{_DUMMY_DATE}"), "", regex=True)
    return texts + " " + beside["meridiem"].astype(str) if "meridiem" in beside else texts


def _hours(values: pd.Series) -> pd.Series:
    """Half past one may be typed as 1330, 13.30 or 13.5, or be a spreadsheet's 0.5625 of a day."""
    if values.max() > 24:
        return values // 100 + values % 100 / 60
    if values.max() < 1:
        return values * 24
    hundredths = (values.dropna() % 1 * 100).round(6)
    if hundredths.isin(range(60)).all() and not hundredths.isin([0, 25, 50]).all():
        return values // 1 + hundredths / 60
    return values
