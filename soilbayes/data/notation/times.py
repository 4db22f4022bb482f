"""Dates and times as people and loggers write them."""

import re
import warnings
from collections.abc import Callable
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
#: What else ten digits may be, apart from seconds since 1970.
_TEN_DIGITS = ("%y%m%d%H%M", "%d%m%y%H%M", "%m%d%y%H%M", "%d%m%Y%H", "%m%d%Y%H")
_FORMAT_OPTION = "--time-format (time_format=)"


class OptionMismatch(InputError):
    """A column's dates are plainly not written as ``time_format`` or ``dayfirst`` says."""


def to_times(
    column: pd.Series, dayfirst: bool | None = None, time_format: str | None = None
) -> pd.Series:
    """Parse a column as times, zoned if it names offsets. Cells without a digit become NaT."""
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
                f"{_FORMAT_OPTION}, such as '%d/%m/%Y %H:%M'."
            ) from error


def describe_span(times: pd.Series) -> str:
    """Return the first and last day of some times as a phrase, such as ``from ... to ...``."""
    first, last = f"{times.min():%Y-%m-%d}", f"{times.max():%Y-%m-%d}"
    return f"on {first}" if first == last else f"from {first} to {last}"


def split_format(time_format: str) -> tuple[str, str]:
    """Split a ``strftime`` format into its part for the date and any part for the time of day."""
    clock = re.search(r"[ T_,]*(%[HIT].*)", time_format)
    if clock is None or re.search("%[dmbBjyY]", clock[1]):
        return time_format, ""
    return time_format[: clock.start()], clock[1]


def assemble(year: pd.Series, month: pd.Series | int, day: pd.Series | int) -> pd.Series:
    """Build dates from their parts, with NaT if none exists. Short years are 1970 to 2069."""
    year = year.where(year >= 100, year + np.where(year < 70, 2000, 1900))
    parts = pd.DataFrame({"year": year, "month": month, "day": day})
    return pd.to_datetime(parts, errors="coerce").dt.as_unit("us")


def _convert(column: pd.Series, dayfirst: bool | None, time_format: str | None) -> pd.Series:
    if pd.api.types.is_datetime64_any_dtype(column):
        return _swap_day_and_month(column, time_format) if time_format else column
    if time_format == "%s":
        return pd.to_datetime(to_numbers(column), unit="s", utc=True)
    if pd.api.types.is_numeric_dtype(column) and not time_format:
        return _from_numbers(to_numbers(column))
    codes, uniques = pd.factorize(column)
    texts = pd.Series(uniques.astype(str), name=column.name, dtype=str)
    times = _by_format(texts, time_format) if time_format else _from_texts(texts, dayfirst)
    return pd.Series(times.array.take(codes, allow_fill=True), column.index, name=column.name)


def _swap_day_and_month(times: pd.Series, time_format: str) -> pd.Series:
    """Swap the day and month of parsed times, if the format puts the day after the year."""
    if not re.match(r"%Y\W*%d\W*%m", time_format):
        return times
    if times.dt.day.max() > 12:
        raise _mismatch(times.astype(str)[times.dt.day > 12], time_format)
    naive = times.dt.tz_localize(None)
    dates = assemble(naive.dt.year, naive.dt.day, naive.dt.month)
    return (dates + (naive - naive.dt.normalize())).dt.tz_localize(times.dt.tz)


def _by_format(texts: pd.Series, time_format: str) -> pd.Series:
    """Parse by a format. If it is for the date alone, any time of day may follow that."""
    dated = texts.str.strip().str.removesuffix(".0")[texts.str.contains(r"\d")]
    if re.fullmatch("(%[YymdjHMS])+", time_format):  # As numbers, they have lost leading zeros.
        width = len(pd.Timestamp("2000-01-01").strftime(time_format))
        dated = dated.mask(dated.str.len() == width - 1, "0" + dated)
    zoned = "%z" in time_format
    times = pd.to_datetime(dated, format=time_format, utc=zoned, errors="coerce")
    if times.isna().any() and not split_format(time_format)[1]:
        times = _with_clocks(dated, lambda days: _by_date_format(days, time_format))
    if times.isna().all() and len(times):
        raise _mismatch(dated, time_format)
    if times.isna().any():
        raise ValueError(f"{dated[times.isna()].iloc[0]!r} does not fit {time_format!r}")
    return times.reindex(texts.index)


def _by_date_format(days: pd.Series, date_format: str) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(pd.to_datetime(days, format=date_format, errors="coerce"))


def _mismatch(texts: pd.Series, time_format: str) -> OptionMismatch:
    return OptionMismatch(
        f"In {texts.name!r}, {texts.iloc[0]!r} does not fit the format {time_format!r}; correct "
        f"{_FORMAT_OPTION}, or leave it out."
    )


def _from_numbers(values: pd.Series) -> pd.Series:
    if values.isna().all():
        return pd.Series(pd.NaT, values.index, "datetime64[us]")
    typical = values.quantile(0.5, "lower")
    digits = len(f"{typical:.0f}")
    starts_with_year = digits in _COMPACT and 19.5 < typical / 10 ** (digits - 2) < 21
    if digits in (9, 10):
        starts_with_year = _settle_ten_digits(values.dropna(), starts_with_year)
    if starts_with_year:
        return pd.to_datetime(
            values.round().clip(0, 1e15).astype("Int64").astype(str), format=_COMPACT[digits]
        )
    if 25_000 < typical < 75_000:  # A spreadsheet's count of days.
        return pd.to_datetime(values, unit="D", origin="1899-12-30").dt.round("s")
    if digits in (10, 13):
        return pd.to_datetime(values, unit="s" if digits == 10 else "ms", utc=True)
    raise InputError(
        f"The column {values.name!r} holds numbers such as {typical:.12g}, not dates; give each "
        f"row a date and time, such as 2021-06-01 14:30, or if they are dates give "
        f"{_FORMAT_OPTION}, such as '%y%m%d'. For an incubation give --kind incubation "
        "(sb.read_incubation), and for long-term plots --kind stocks (sb.read_stocks)."
    )


def _settle_ten_digits(values: pd.Series, may_start_with_year: bool) -> bool:
    """Whether stamps are year to hour, and not seconds since 1970. Any others are refused."""
    sample = values.iloc[:: len(values) // 500 + 1]
    texts = sample.map("{:010.0f}".format)

    def fits(time_format: str) -> bool:
        times = pd.to_datetime(texts, format=time_format, errors="coerce")
        return bool(times.dt.year.between(1950, 2099).mean() > 0.8)

    rivals = list(filter(fits, _TEN_DIGITS))
    if may_start_with_year and fits(_COMPACT[10]):
        if not rivals or (sample % 5 != 0).any():  # Minutes would be round, unlike these hours.
            return True
        rivals.insert(0, _COMPACT[10])
    if rivals:
        raise InputError(
            f"In {values.name!r}, {texts.iloc[0]} may be {' or '.join(map(repr, rivals))}, or "
            f"'%s' for seconds since 1970; say which with {_FORMAT_OPTION}."
        )
    return False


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
    return _with_clocks(dated, lambda days: _dates(days, dayfirst)).reindex(texts.index)


def _with_clocks(
    texts: pd.Series, read_dates: Callable[[pd.Series], pd.DatetimeIndex]
) -> pd.Series:
    """Parse the date and the time of day apart. Each repeats, so each spelling is parsed once."""
    parts = [_CLOCK.split(text, maxsplit=1) for text in texts]
    day_codes, days = pd.factorize(pd.Series([part[0] for part in parts]))
    clock_codes, clocks = pd.factorize(
        pd.Series([part[1] or part[2] if part[1:] else "0:00" for part in parts])
    )
    elapsed, offsets = (pd.TimedeltaIndex(x) for x in zip(*map(_clock, clocks), strict=True))
    dates = read_dates(pd.Series(days, name=texts.name))
    times = dates.take(day_codes) + elapsed.take(clock_codes)
    if offsets.notna().any():
        if offsets.isna().any():
            raise InputError(
                f"The column {texts.name!r} mixes times with and without a time zone; "
                "write them all one way."
            )
        times = (times - offsets.take(clock_codes)).tz_localize("UTC")
        times = times.tz_convert(timezone(offsets.min()))  # Standard time.
    return pd.Series(times, texts.index)


def _clock(text: str) -> tuple[pd.Timedelta, pd.Timedelta]:
    """Parse a time of day into the time since midnight, and the offset from UTC or NaT."""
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
    """Parse dates such as 01/06/2021, whose order follows from `dayfirst` or from the dates."""
    fields = days.str.extract(_NUMERIC_DATE)
    first, second, last = (fields[position].astype(int) for position in (0, 2, 3))
    day_leads = second.max() <= 12 if dayfirst is None else dayfirst
    day, month = (first, second) if day_leads else (second, first)
    found, year_first = assemble(last, month, day), assemble(first, second, last)
    two_digits_each = (fields[0].str.len() == 2).all() and last.max() < 100
    if two_digits_each and _may_be_year_first(year_first, found, dayfirst is not None):
        orders = ("%y %m %d", "%d %m %y", "%m %d %y")
        formats = [repr(order.replace(" ", fields[1].iloc[0])) for order in orders]
        raise InputError(
            f"In {days.name!r}, either end of {days.iloc[0]!r} may be the year; say which with "
            f"{_FORMAT_OPTION}, such as {' or '.join(formats)}."
        )
    ambiguous = max(first.max(), second.max()) <= 12 and (first != second).any()
    if ambiguous and dayfirst is None and set(fields[1]) != {"."}:
        raise InputError(
            f"In {days.name!r}, {days[first != second].iloc[0]!r} may have the day or the "
            "month first; say which with --day-first or --month-first (dayfirst=)."
        )
    if found.isna().any():
        unfit = days[found.isna()]
        # One such date among others may be a slip. Several show the other order.
        if dayfirst is not None and day.max() <= 12 and len(unfit) >= min(len(days), 2):
            raise OptionMismatch(
                f"In {days.name!r}, {unfit.iloc[0]!r} cannot have the "
                f"{'day' if dayfirst else 'month'} first; leave out that option (dayfirst=)."
            )
        raise ValueError(f"{unfit.iloc[0]!r} does not fit the other dates")
    return found


def _may_be_year_first(year_first: pd.Series, year_last: pd.Series, told_order: bool) -> bool:
    """Whether dates such as 12/01/05 make as likely a record with the year first as with it last.

    Read the wrong way round, a record falls out of order, or a month is scattered over decades.
    If the user has `told_order` of day and month, a tie goes to the year last.
    """
    if year_first.isna().any() or year_first.equals(year_last):
        return False
    if year_last.isna().any():
        return True
    if _is_sorted(year_first) != _is_sorted(year_last):
        return _is_sorted(year_first)
    span, usual_span = (dates.max() - dates.min() for dates in (year_first, year_last))
    if told_order:
        return bool(span < 0.9 * usual_span)
    monthly = year_first.sort_values().diff().max() < pd.Timedelta(days=62)
    return bool(span <= 2 * usual_span or (monthly and span < pd.Timedelta(days=20 * 365)))


def _is_sorted(dates: pd.Series) -> bool:
    return dates.is_monotonic_increasing or dates.is_monotonic_decreasing
