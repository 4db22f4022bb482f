"""Dates and times as people and loggers write them."""

import re
import warnings
from datetime import tzinfo

import numpy as np
import pandas as pd

from soilbayes.data.numbers import to_numbers
from soilbayes.exceptions import InputError

_CLOCK = re.compile(r"(?:[\sT,_]+|(?<=\d{4}):|^)(?:at )?(\d{1,2}[:h]\d\d.*|\d{1,2} ?[AaPp][Mm])$")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([-/. ]) ?(\d{1,2})\2 ?(\d{4}|\d\d)")
_HAS_YEAR = re.compile(
    r"\d{4}|\d+\D+\d+\D+\d\d|\d+\W*[A-Za-z]{3,}\W*\d\d|[A-Za-z]{3,}\W*\d+\W+\d\d"
)
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_FORMAT_OPTION = "--time-format (time_format=), such as '%d/%m/%Y %H:%M'"


def to_times(
    column: pd.Series, dayfirst: bool | None = None, time_format: str | None = None
) -> pd.Series:
    """A column as times, zoned if it names offsets. Cells without a digit become NaT."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # That a format is inferred value by value.
        try:
            return _convert(column, dayfirst, time_format).dt.as_unit("us")
        except InputError:
            raise
        except (ValueError, OverflowError, NotImplementedError, re.error) as error:
            cause = re.split(r"\. You might|, at position|\n", str(error))[0][:120]
            raise InputError(
                f"The times in {column.name!r} cannot be read ({cause}); correct them or give "
                f"{_FORMAT_OPTION}."
            ) from error


def join_date_and_clock(dates: pd.Series, clocks: pd.Series) -> pd.Series:
    """One column of text from separate dates and times of day."""
    if pd.api.types.is_numeric_dtype(clocks):
        values = clocks.astype(float)
        hours = values // 100 + values % 100 / 60 if values.max() > 24 else values
        hours = values * 24 if 0 < values.max() < 1 else hours  # A spreadsheet's share of a day.
        seconds = (hours * 3600).round().dropna().astype(int)
        clocks = seconds.map(lambda s: f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}").reindex(
            dates.index
        )
    if pd.api.types.is_numeric_dtype(dates):
        dates = to_times(dates)
    days = dates.astype(str).str.replace(r"[ T]00:00:00$", "", regex=True)
    return (days + " " + clocks.astype(str).str.strip()).rename(f"{dates.name} and {clocks.name}")


def is_clock_only(column: pd.Series) -> bool:
    """Whether a column holds times of day without dates."""
    if pd.api.types.is_numeric_dtype(column):
        return bool(column.max() <= 2400)
    sample = column.dropna().iloc[:50].astype(str).str.strip()
    return bool(sample.str.match(r"\d{1,2}(:\d\d| ?[AaPp][Mm]$)").mean() > 0.5)


def in_zone(times: pd.Series, zone: str | tzinfo) -> pd.Series:
    """Attach a zone to naive times, or convert zoned ones to it."""
    try:
        if times.dt.tz is not None:
            return times.dt.tz_convert(zone)
        # In the hour that repeats each autumn a clock is ambiguous; such readings are left out.
        zoned = times.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
        skipped = (
            times.dt.tz_localize(zone, ambiguous=False, nonexistent="NaT").isna() & times.notna()
        )
    except (KeyError, ValueError, OSError) as error:
        raise InputError(
            f"There is no time zone {zone!r}; give a name such as 'America/Phoenix' or an offset "
            "such as 'UTC-07:00'."
        ) from error
    if skipped.any():
        raise InputError(
            f"{times[skipped].iloc[0]} does not exist in {zone}, so this clock ignores daylight "
            "saving; give its fixed offset, such as 'UTC+01:00'."
        )
    return zoned


def describe_span(times: pd.Series) -> str:
    """The first and the last day, for a message."""
    return f"from {times.min():%Y-%m-%d} to {times.max():%Y-%m-%d}"


def _convert(column: pd.Series, dayfirst: bool | None, time_format: str | None) -> pd.Series:
    if pd.api.types.is_datetime64_any_dtype(column):
        return column
    if pd.api.types.is_numeric_dtype(column) and not time_format:
        return _from_numbers(to_numbers(column))
    codes, uniques = pd.factorize(column)
    texts = pd.Series(uniques.astype(str), name=column.name, dtype=str)
    if time_format:
        dated = texts.str.strip().str.removesuffix(".0").where(texts.str.contains(r"\d"))
        times = pd.to_datetime(dated, format=time_format, utc="%z" in time_format)
    else:
        times = _from_texts(texts, dayfirst)
    return pd.Series(times.array.take(codes, allow_fill=True), column.index, name=column.name)


def _from_numbers(values: pd.Series) -> pd.Series:
    typical = values.median()
    digits = len(f"{typical:.0f}")
    if values.isna().all():
        return pd.Series(pd.NaT, values.index, "datetime64[us]")
    if (
        digits in _COMPACT
        and 19.5 < typical / 10 ** (digits - 2) < 21
        and values.nunique() > (values // 1e4).nunique() / 2
    ):
        return pd.to_datetime(values.round().astype("Int64").astype(str), format=_COMPACT[digits])
    if 25_000 < typical < 75_000:  # A spreadsheet's count of days.
        return pd.to_datetime(values, unit="D", origin="1899-12-30").dt.round("s")
    if digits in (10, 13):
        return pd.to_datetime(values, unit="s" if digits == 10 else "ms", utc=True)
    raise InputError(
        f"The column {values.name!r} holds numbers such as {typical:g}, not dates; give each row "
        "a date and time, such as 2021-06-01 14:30."
    )


def _from_texts(texts: pd.Series, dayfirst: bool | None) -> pd.Series:
    if len(texts) and _ISO_DATE.match(str(texts.iloc[0])) and texts.str.len().min() >= 10:
        try:
            return pd.to_datetime(texts, format="ISO8601")
        except ValueError:
            pass  # Some row is spelled otherwise, so take them one spelling at a time.
    texts = texts.str.strip().str.lstrip("'")
    dated = texts[
        texts.str.contains(r"^\W*\d|^[A-Za-z]{3,9}\W+(?:[A-Za-z]{3,9}\W+)?\d+\W+\d")
        & (texts != "-9999")
    ]
    if dated.str.fullmatch(r"\d+([.,]\d*)?").all():
        return _from_numbers(to_numbers(dated)).reindex(texts.index)

    # Dates and clock times each repeat, so each spelling is parsed once.
    parts = [_CLOCK.split(text, maxsplit=1) for text in dated]
    day_codes, days = pd.factorize(pd.Series([part[0] for part in parts]))
    clock_codes, clocks = pd.factorize(
        pd.Series([part[1] if part[1:] else "0:00" for part in parts])
    )
    elapsed, offsets = (pd.TimedeltaIndex(x) for x in zip(*map(_clock, clocks), strict=True))
    times = _dates(pd.Series(days, name=texts.name), dayfirst).take(day_codes) + elapsed.take(
        clock_codes
    )
    if offsets.notna().any():
        if offsets.isna().any():
            raise InputError(
                f"The column {texts.name!r} mixes times with and without a time zone; "
                "write them all one way."
            )
        times = (times - offsets.take(clock_codes)).tz_localize("UTC")
        times = times.tz_convert(f"UTC{_signed(offsets.min())}")  # Standard time.
    return pd.Series(times, dated.index).reindex(texts.index)


def _clock(text: str) -> tuple[pd.Timedelta, pd.Timedelta]:
    """The time since midnight, and the offset from UTC or NaT."""
    # dateutil reads "UTC+2" as two hours behind, where people mean ahead.
    text = re.sub(r"(?:UTC|GMT)([+-])(\d)(?!\d)", r"\g<1>0\2", text)
    text = re.sub(r"(?:UTC|GMT)(?=[+-])", "", text).replace("\u202f", " ")
    next_day = text.startswith("24:00")
    moment = pd.Timestamp("2000-01-01 " + ("00" + text[2:] if next_day else text))
    elapsed = (
        moment.tz_localize(None) - pd.Timestamp("2000-01-01") + pd.Timedelta(days=int(next_day))
    )
    return elapsed, pd.Timedelta(moment.utcoffset())


def _dates(days: pd.Series, dayfirst: bool | None) -> pd.DatetimeIndex:
    matches = [_NUMERIC_DATE.fullmatch(day) for day in days]
    numeric = np.array([match is not None for match in matches])
    for day in days[~numeric]:
        if not _HAS_YEAR.search(day):
            raise ValueError(f"{day!r} is not a date with a year")
    dates = pd.to_datetime(days.mask(numeric), format="mixed").dt.as_unit("us")
    if numeric.any():
        first, marks, second, years = zip(
            *(match.groups() for match in matches if match), strict=True
        )
        if "-" in marks and min(map(len, years)) == 2:
            raise ValueError(f"either end of {days[numeric].iloc[0]!r} may be the year")
        a, b, year = (np.array(part, int) for part in (first, second, years))
        if (
            dayfirst is None
            and max(a.max(), b.max()) <= 12
            and (a != b).any()
            and set(marks) != {"."}
        ):
            raise InputError(
                f"In {days.name!r}, {days[numeric][a != b].iloc[0]!r} may have the day or the "
                "month first; say which with --day-first or --month-first (dayfirst=)."
            )
        day, month = (a, b) if (b.max() <= 12 if dayfirst is None else dayfirst) else (b, a)
        year = np.where(year >= 100, year, year + np.where(year < 70, 2000, 1900))
        found = pd.to_datetime(
            pd.DataFrame({"year": year, "month": month, "day": day}), errors="coerce"
        )
        if found.isna().any():
            raise ValueError(
                f"{days[numeric][found.isna().to_numpy()].iloc[0]!r} does not fit the other dates"
            )
        dates[numeric] = found.to_numpy()
    return pd.DatetimeIndex(dates)


def _signed(offset: pd.Timedelta) -> str:
    minutes = round(offset / pd.Timedelta(minutes=1))
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
