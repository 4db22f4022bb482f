"""Put sources on one clock, and find clocks that are wrong."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from soilbayes.data.cleaning.daily import hour_of_day
from soilbayes.data.limits import MAX_YEARS
from soilbayes.data.meaning.standardise import Standardised
from soilbayes.data.notation.times import describe_span
from soilbayes.data.notation.zones import in_zone, noon_of
from soilbayes.data.spacing import HOUR, SHORT_GAP, VISITS, hours_since, typical_interval
from soilbayes.exceptions import InputError

_YEAR = 8766.0
#: Hours between the daily peaks of efflux and topsoil temperature that a soil seldom sustains.
_LONGEST_LAG = 4.5
#: The least daily amplitude in °C that gives the efflux a cycle of its own.
_AMPLITUDE = 1.5
#: A probe with this daily amplitude is too shallow to lag the sun by much.
_SHALLOW = 4.0
#: Peaks between these hours show that both clocks keep the sun's time.
_DAYTIME = (8.5, 18.5)
#: Topsoil is warmest between these hours of the sun's time.
_WARMEST = (11.0, 20.5)
#: An efflux that swings by more than this Q10 implies follows a shallower layer than the probe's.
_HIGHEST_Q10 = 3.5


def align_clocks(parts: list[Standardised]) -> None:
    """Convert every source's times to the first source's time zone, in place."""
    zones = [part.rows["time"].dt.tz or part.table.zone for part in parts]
    zoned = [part for part in parts if part.rows["time"].dt.tz]
    if not zoned:
        return
    for part, zone in zip(parts, zones, strict=True):
        if zone is None:
            raise InputError(
                f"The times of {zoned[0].table.name} have a time zone and those of "
                f"{part.table.name} have none; give it with --timezone or --drivers-timezone "
                "(timezone=, drivers_timezone=)."
            )
        part.rows["time"] = in_zone(part.rows["time"], zone)
    for part in parts[1:]:
        part.rows["time"] = part.rows["time"].dt.tz_convert(zones[0])


def spread_over_days(
    main: list[Standardised], others: list[Standardised], notes: list[str]
) -> None:
    """Beside sources with times of day, let a row that has only a date stand for that whole day."""
    if all(map(_dates_only, main + others)) or not others:
        return
    for part in filter(_dates_only, main):
        part.rows = part.rows.assign(time=noon_of(part.rows["time"]), duration=24.0)
        notes.append("The fluxes have no time of day, so each is set against its day's mean.")
    for part in filter(_dates_only, others):
        if any(part.probes.values()) and not part.table.from_logger:  # Its midnights are real.
            part.rows = part.rows.assign(time=noon_of(part.rows["time"]))


def are_dated_visits(main: Sequence[Standardised]) -> bool:
    """Whether the fluxes have only dates, and are too scattered to be a logger's daily means."""
    if not all("efflux" in part.rows and _dates_only(part) for part in main):
        return False
    times = pd.concat([part.rows["time"][part.rows["efflux"].notna()] for part in main])
    days = times.dt.tz_localize(None).drop_duplicates().sort_values()
    spells = (days.diff() > VISITS * HOUR).cumsum()
    return bool(spells.groupby(spells).transform("size").median() < 7)


def check_span(times: pd.Series) -> None:
    """Refuse sorted times of which a few have a mistyped year, or that span too long."""
    hours = hours_since(times.iloc[0], times)
    spacing = np.diff(hours, prepend=0)
    widest = int(spacing.argmax())
    few, others = sorted([times.iloc[widest:], times.iloc[:widest]], key=len)
    remedy = "choose a period with --start and --end (start=, end=)"
    apart = spacing[widest] > max(0.6 * _YEAR, 3 * np.median(spacing))
    stray = apart and len(few) <= max(1, len(times) / 500)
    if stray and (spacing[widest] > 2 * _YEAR or _belong_among(few, others)):
        raise InputError(
            f"The record jumps from {times.iloc[widest - 1]} to {times.iloc[widest]}, with "
            f"almost no readings on one side; correct a mistyped year, or {remedy}."
        )
    if hours[-1] > MAX_YEARS * _YEAR:
        raise InputError(
            f"The record runs {describe_span(times)}, which is over {MAX_YEARS} years, the "
            f"limit; {remedy}."
        )


def check_daily_cycles(record: pd.DataFrame) -> None:
    """Refuse a record whose efflux and temperature keep such different hours that clocks differ."""
    temperature = _daily_waves(record, "temperature")
    temperature = temperature[temperature["wave"].abs() > _AMPLITUDE / 3]
    if len(temperature) < 3:
        return
    warmest = _mean_hour(temperature["wave"])[0] % 24
    at_night = not _WARMEST[0] < warmest < _WARMEST[1]
    by_hand = record["time"][record["efflux"].notna()].dt.hour.between(6, 19).mean() > 0.98
    if by_hand and at_night and temperature["wave"].abs().median() > _SHALLOW:
        sign = f"at about {warmest:.0f}:00, though the efflux was read by day"
    elif delay := _false_lag(_daily_waves(record, "efflux"), temperature, at_night):
        sign = f"about {abs(delay):.0f} hours {'after' if delay > 0 else 'before'} the efflux"
    else:
        return
    raise InputError(
        f"Each day the drivers' temperature peaks {sign}, as when two files keep different "
        "clocks; give each one's zone with --timezone and --drivers-timezone (timezone=, "
        "drivers_timezone=), or the same zone for both if the lag is real."
    )


def _false_lag(efflux: pd.DataFrame, temperature: pd.DataFrame, at_night: bool) -> float | None:
    """Return the hours by which the temperature's daily wave lags the efflux's, if no soil could.

    Real lags are of a few hours, or vary from day to day, or come with a deep probe's small swing.
    Less evidence is needed where the temperature peaks `at_night`.
    """
    efflux, temperature = efflux[efflux["wave"].abs() > 0].align(temperature, join="inner")
    amplitude = temperature["wave"].abs()
    if len(amplitude) < 3 or amplitude.median() < _AMPLITUDE / (2 if at_night else 1):
        return None
    delay, steadiness = _mean_hour(temperature["wave"] / efflux["wave"])
    # The fewer the days, the likelier that they agree by chance.
    steady = steadiness > min((0.4 if at_night else 0.55) + 0.9 / np.sqrt(len(amplitude)), 0.97)
    swing = (efflux["wave"].abs() / efflux["mean"].abs() / amplitude).median()
    peak = _mean_hour(efflux["wave"])[0] % 24
    by_day = _DAYTIME[0] < peak and peak + delay < _DAYTIME[1]
    deep = delay > 0 and (by_day or swing > np.log(_HIGHEST_Q10) / 10)
    return delay if steady and abs(delay) > _LONGEST_LAG and not deep else None


def _mean_hour(waves: pd.Series) -> tuple[float, float]:
    """Return the waves' mean hour of peak, from -12 to 12, and their agreement from 0 to 1."""
    mean = (waves / waves.abs()).to_numpy().mean()
    return float(np.angle(mean) * 12 / np.pi), float(abs(mean))


def _daily_waves(record: pd.DataFrame, name: str) -> pd.DataFrame:
    """Return a column's ``mean`` and 24-hour ``wave`` on each day that was read round the clock.

    The wave is a complex number: its size is the amplitude, and its angle the time of the peak.
    """
    rows = record[["time", name]].dropna()
    times = pd.DatetimeIndex(rows["time"])
    hours, day = hour_of_day(times), times.normalize()
    values = pd.Series(rows[name].to_numpy(), day)
    means = values.groupby(level=0).mean()
    turned = (values - means.reindex(day)) * np.exp(2j * np.pi * hours / 24)
    days = pd.DataFrame({"mean": means, "wave": 2 * turned.groupby(level=0).mean()})
    return days[pd.Series(hours // 4, day).groupby(level=0).nunique() == 6]


def _belong_among(few: pd.Series, others: pd.Series) -> bool:
    """Whether a `few` times, moved to another year, just fill a gap among the `others`."""
    start = others.iloc[0].tz_localize(None)
    hours = hours_since(start, others.dt.tz_localize(None))
    interval = typical_interval(hours)
    # A survey's next season may well begin just outside the dates of its last.
    overhang = (len(few) + 0.5) * interval if interval <= SHORT_GAP else 0
    for years in (-2, -1, 1, 2):
        moved = few.dt.tz_localize(None) + pd.DateOffset(years=years)
        places = hours_since(start, moved)
        after = np.searchsorted(hours, places).clip(1, max(len(hours) - 1, 1))
        beside = hours.take([after - 1, after], mode="clip")
        room = np.abs(beside - places).min(axis=0) / interval
        inside = (places > -overhang) & (places < hours[-1] + overhang)
        if (inside & (room > 0.7) & (room < len(few) + 1)).all():
            return True
    return False


def _dates_only(part: Standardised) -> bool:
    times = part.rows["time"]
    return "duration" not in part.rows and bool((times.dt.hour + times.dt.minute == 0).all())
