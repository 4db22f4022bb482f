"""Time zones as people write them."""

import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import pandas as pd

from soilbayes.exceptions import InputError

#: Hours from UTC. CST, IST and BST each name several zones, and are left out.
_ABBREVIATIONS = {
    **{"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"JST": 9, "KST": 9, "AEST": 10, "NZST": 12, "HST": -10, "AKST": -9},
    **{"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5, "EDT": -4},
}
ZONE_NAME = rf"(?:(?:UTC|GMT)? ?[+-]\d\d?(?::?\d\d)?|{'|'.join(_ABBREVIATIONS)})"


def fixed_zone(name: str) -> tzinfo | None:
    """The zone of a name such as ``EST``, ``UTC-7`` or ``+05:30``."""
    name = name.strip().upper().replace("\u2212", "-")
    if name in _ABBREVIATIONS:
        return timezone(timedelta(hours=_ABBREVIATIONS[name]))
    if offset := re.fullmatch(r"(?:UTC|GMT)? ?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", name):
        sign = int(offset[1] + "1")
        return timezone(sign * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    return None


def zone_in_heading(heading: str) -> tzinfo | None:
    """The zone that ends a heading such as ``time_UTC`` or ``Time (UTC-7)``."""
    found = re.search(rf"(?i)[\s_(\[]({ZONE_NAME})[)\]]?$", heading)
    return fixed_zone(found[1]) if found else None


def in_zone(times: pd.Series, zone: str | tzinfo) -> pd.Series:
    """Attach a zone to naive times, or convert zoned ones to it."""
    chosen = (isinstance(zone, str) and fixed_zone(zone)) or zone
    try:
        if times.dt.tz is not None:
            return times.dt.tz_convert(chosen)
        # In the hour that repeats each autumn a clock is ambiguous; such readings are left out.
        zoned = times.dt.tz_localize(chosen, ambiguous="NaT", nonexistent="NaT")
        existing = times.dt.tz_localize(chosen, ambiguous=False, nonexistent="NaT")
        skipped = existing.isna() & times.notna()
    except (KeyError, ValueError, OSError, TypeError) as error:
        raise InputError(
            f"There is no time zone {zone!r}; give a name such as 'America/Phoenix' or an offset "
            "such as 'UTC-07:00'."
        ) from error
    if skipped.any():
        raise InputError(
            f"{times[skipped].iloc[0]} does not exist in {zone}, so this clock ignores daylight "
            "saving; give its fixed offset, such as 'UTC+01:00', with --timezone (timezone=)."
        )
    return zoned


def zone_in_cell(cell: object) -> tzinfo | None:
    """The zone that a cell such as ``EST``, ``Europe/Berlin`` or ``-7`` (hours) names, if any."""
    text = str(cell).strip()
    if re.fullmatch(r"[+-]?(\d|1[0-4])(\.(0|5|75))?", text):
        return timezone(timedelta(hours=float(text)))
    if "/" not in text:
        return fixed_zone(text)
    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        return None


def noon_of(times: pd.Series) -> pd.Series:
    """Return noon of each time's day, which unlike midnight exists when the clocks change."""
    noon = times.dt.tz_localize(None).dt.normalize() + pd.Timedelta(hours=12)
    return noon.dt.tz_localize(times.dt.tz)
