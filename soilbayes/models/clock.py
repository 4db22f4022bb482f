"""The drivers that come from the clock: the time since the record began, and the day of year."""

from datetime import timedelta

import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes.data.spacing import HOUR

_DAY = np.timedelta64(1, "D")


def clock_drivers(
    times: pd.DatetimeIndex, record: pd.DatetimeIndex
) -> dict[str, Float[np.ndarray, " step"]]:
    """Return ``time``, in hours from the start of the `record`'s first step, and ``day_of_year``.

    The day is 1 at the start of 1 January, and 1.5 at its noon. Both follow the record's standard
    time, so neither jumps with daylight saving, nor changes with the zone that the `times` are in.

    Args:
        times: The middle of each step: of the record, a part of it, or a projection.
        record: The middles of the record's first steps.
    """
    offset = _standard_offset(times if record.tz is None else record)
    clock, (first, second) = _on_clock(times, offset), _on_clock(record[:2], offset)
    start = first - (second - first) / 2
    earliest, latest = clock[[0, -1]].astype("M8[Y]")
    years = np.arange(earliest, latest + np.timedelta64(1, "Y")).astype(clock.dtype)
    new_year = np.repeat(years, np.diff(np.searchsorted(clock, years), append=len(clock)))
    return {
        "time": (clock - start) / HOUR.to_timedelta64(),
        "day_of_year": 1 + (clock - new_year) / _DAY,
    }


def _standard_offset(times: pd.DatetimeIndex) -> timedelta:
    """The offset from UTC in winter, which is January or July."""
    days = (pd.Timestamp(times[0].year, month, 15, 12, tz=times.tz) for month in (1, 7))
    return min(day.utcoffset() or timedelta(0) for day in days)


def _on_clock(times: pd.DatetimeIndex, offset: timedelta) -> np.ndarray:
    """Read times on a clock so far ahead of UTC. Those without a zone are taken to be on it."""
    return (times if times.tz is None else times.tz_convert(None) + offset).to_numpy("M8[us]")
