"""A stretch of time, as a user names it."""

import re
from datetime import date, tzinfo
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from soilbayes.exceptions import InputError

Moment: TypeAlias = str | date | np.datetime64 | None


class Period(NamedTuple):
    """A period from a first day or time to a last. A last day, month or year counts whole."""

    start: Moment = None
    end: Moment = None

    def __str__(self) -> str:
        return f"from {self.start or 'the start'} to {self.end or 'the end'}"

    def limits(self, zone: tzinfo | None) -> tuple[pd.Timestamp | None, pd.Timestamp | None]:
        """Return the first and last moment in a time zone, or None where the period is open."""
        return _limit(self.start, False, zone), _limit(self.end, True, zone)

    def holds(self, times: pd.Series) -> pd.Series:
        """Return whether each time lies in the period."""
        first, last = self.limits(times.dt.tz)
        inside = pd.Series(True, times.index)
        if first is not None:
            inside &= times >= first
        if last is not None:
            inside &= times <= last
        return inside


WHOLE = Period()


def _limit(moment: Moment, is_end: bool, zone: tzinfo | None) -> pd.Timestamp | None:
    if moment is None:
        return None
    try:
        if not re.match(r"\d{4}(-|$)", text := str(moment)):
            raise ValueError(text)
        limit = pd.Timestamp(text)
        if is_end and len(text) <= 10:
            limit = pd.Period(text).end_time.floor("us")
        return limit if limit.tz and zone else limit.tz_localize(zone)
    except ValueError as error:
        raise InputError(f"{moment!r} is not a date; write it as 2021-06-01.") from error
