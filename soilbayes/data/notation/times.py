"""Dates and times as people and loggers write them."""

import re
import warnings
from datetime import timezone

import numpy as np
import pandas as pd

from soilbayes.data.notation.numbers import to_numbers
from soilbayes.data.notation.zones import ZONE_NAME, fixed_zone
from soilbayes.exceptions import InputError

_CLOCK = re.compile(
    r"(?:[\sT,_]+|(?<=\d{4}):|^)(?:at )?(\d{1,2}[:h]\d\d.*|\d{1,2} ?(?:[AaPp][Mm]|h))$"
    # Without a colon, it is a time only if a whole date comes before it.
    r"|(?:(?<=[-/.]\d{4})|(?<=[-/.]\d\d)|(?<=[-/.]\d))[\sT_]+(\d{1,2}(?:\.?\d\d){0,2})$"
)
_WEEKDAY = re.compile(r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NUMERIC_DATE = re.compile(r"(\d{1,2})([-/. ]) ?(\d{1,2})\2 ?(\d{4}|\d\d)")
_HAS_YEAR = re.compile(
    r"\d{4}|\d+\D+\d+\D+\d\d|\d+\W*[A-Za-z]{3,}\W*\d\d|[A-Za-z]{3,}\W*\d+\W+\d\d"
)
_DATED = re.compile(
    r"^(?!\d+ [A-Za-z ]+$)\W*\d"
    r"|^[A-Za-z]{3,9}\W+(?:[A-Za-z]{3,9}\W+)?\d+\W+(?:\d|[A-Za-z]{3,9}\W+\d)"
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


def describe_span(times: pd.Series) -> str:
    """The first and the last day, for a message."""
    first, last = f"{times.min():%Y-%m-%d}", f"{times.max():%Y-%m-%d}"
    return f"on {first}" if first == last else f"from {first} to {last}"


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
    # A footer such as "480 records" is no date.
    dated = texts[texts.str.contains(_DATED) & (texts != "-9999")]
    if dated.str.fullmatch(r"\d+([.,]\d*)?").all():
        return _from_numbers(to_numbers(dated)).reindex(texts.index)

    # Dates and clock times each repeat, so each spelling is parsed once.
    parts = [_CLOCK.split(text, maxsplit=1) for text in dated]
    day_codes, days = pd.factorize(pd.Series([part[0] for part in parts]))
    clock_codes, clocks = pd.factorize(
        pd.Series([part[1] or part[2] if part[1:] else "0:00" for part in parts])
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
        times = times.tz_convert(timezone(offsets.min()))  # Standard time.
    return pd.Series(times, dated.index).reindex(texts.index)


def _clock(text: str) -> tuple[pd.Timedelta, pd.Timedelta]:
    """The time since midnight, and the offset from UTC or NaT."""
    text, offset = text.replace("\u202f", " "), None
    if zone := re.search(rf" ?({ZONE_NAME}|[A-Z]{{2,4}}T)$", text):
        if (fixed := fixed_zone(zone[1])) is None:
            raise ValueError(f"{zone[1]} does not name one zone; write its offset, as in -06:00")
        text, offset = text[: zone.start()], fixed.utcoffset(None)
    if bare := re.fullmatch(r"(\d{1,2}?)(?: ?h|\.?(\d\d)(?:\.?(\d\d))?)?", text):
        text = ":".join(bare.groups("00"))
    next_day = text.startswith("24:00")
    moment = pd.Timestamp("2000-01-01 " + ("00" + text[2:] if next_day else text))
    elapsed = moment.tz_localize(None) - pd.Timestamp("2000-01-01")
    return elapsed + pd.Timedelta(days=int(next_day)), pd.Timedelta(offset)


def _dates(days: pd.Series, dayfirst: bool | None) -> pd.DatetimeIndex:
    days = days.str.replace(_WEEKDAY, "", regex=True)
    numeric = days.str.fullmatch(_NUMERIC_DATE)
    for day in days[~numeric]:
        # pandas would take the month first in any other date of digits alone.
        if not _HAS_YEAR.search(day) or not re.search(r"^\d{4}|[A-Za-z]{3}", day):
            raise ValueError(f"{day!r} is not a date with a year")
    dates = pd.to_datetime(days.mask(numeric), format="mixed").dt.as_unit("us")
    if numeric.any():
        dates[numeric] = _numeric_dates(days[numeric], dayfirst)
        converted, typed = dates[~numeric], dates[numeric]
        if len(converted) > 1 and converted.dt.day.max() <= 12 < typed.dt.day.min():
            raise InputError(
                f"In {days.name!r} a spreadsheet has converted only the dates up to the 12th, so "
                "it has probably swapped their day and month; import the file again as text."
            )
    return pd.DatetimeIndex(dates)


def _numeric_dates(days: pd.Series, dayfirst: bool | None) -> pd.Series:
    """Dates such as 01/06/2021, whose order must follow from the option or from the dates."""
    fields = days.str.extract(_NUMERIC_DATE)
    a, b, c = (fields[position].astype(int) for position in (0, 2, 3))
    day, month = (a, b) if (b.max() <= 12 if dayfirst is None else dayfirst) else (b, a)
    found, year_first = _assemble(c, month, day), _assemble(a, b, c)
    if c.max() < 100 and year_first.notna().all() and not year_first.equals(found):
        # Read the wrong way round, the days of one month would be scattered over decades.
        spans = [dates.max() - dates.min() for dates in (year_first, found)]
        if spans[0] < spans[1] or (spans[0] == spans[1] and dayfirst is None):
            raise ValueError(f"either end of {days.iloc[0]!r} may be the year")
    either = max(a.max(), b.max()) <= 12 and (a != b).any() and set(fields[1]) != {"."}
    if either and dayfirst is None:
        raise InputError(
            f"In {days.name!r}, {days[a != b].iloc[0]!r} may have the day or the "
            "month first; say which with --day-first or --month-first (dayfirst=)."
        )
    if found.isna().any():
        raise ValueError(f"{days[found.isna()].iloc[0]!r} does not fit the other dates")
    return found


def _assemble(year: pd.Series, month: pd.Series, day: pd.Series) -> pd.Series:
    year = year.where(year >= 100, year + np.where(year < 70, 2000, 1900))
    parts = pd.DataFrame({"year": year, "month": month, "day": day})
    return pd.to_datetime(parts, errors="coerce")
