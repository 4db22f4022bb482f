"""Units as people write them, and their conversion to the standard ones."""

import re
import unicodedata
from typing import NamedTuple

import pandas as pd

from soilbayes.exceptions import InputError

UNITS = {"efflux": "µmol CO2 m-2 s-1", "temperature": "°C", "moisture": "m3 m-3"}
#: The g C m-2 that an efflux of 1 carries in an hour.
GRAMS_PER_HOUR = 12.011e-6 * 3600
#: g C m-2 in each unit of carbon; for the first, in each metre of depth.
STOCK_UNITS = {"mg C cm-3": 1e3, "g C m-2": 1.0, "kg C m-2": 1e3, "t C ha-1": 1e2}

_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e-3, "u": 1e-6, "micro": 1e-6, "n": 1e-9}
_GRAMS_PER_MOLE = {"c": 12.011, "co2c": 12.011, "cco2": 12.011, "co2": 44.009}
_SECONDS = {
    "s": 1,
    "sec": 1,
    "min": 60,
    "h": 3600,
    "hr": 3600,
    "hour": 3600,
    "d": 86400,
    "day": 86400,
}
_SECONDS |= dict.fromkeys(["y", "yr", "year", "a"], 31_557_600)
_EFFLUX = re.compile(
    rf"(?:({'|'.join(_GRAMS_PER_MOLE)})(?=\D))?({'|'.join(_PREFIXES)})(mol|g)({'|'.join(_GRAMS_PER_MOLE)})?"
    rf"(?:m2({'|'.join(_SECONDS)})1?|({'|'.join(_SECONDS)})1?m2)"
)
#: A unit is judged on about this many values, spread over the column.
_SAMPLE = 100_000
_EXAMPLES = {
    "efflux": "'umol m-2 s-1', 'g C m-2 d-1' or 'mg CO2 m-2 h-1'",
    "temperature": "'C', 'K' or 'F'",
    "moisture": "'fraction' or '%'",
}


class Conversion(NamedTuple):
    """``standard = value x factor + offset``."""

    factor: float = 1.0
    offset: float = 0.0


def conversion(role: str, unit: str) -> Conversion | None:
    """How to convert from a unit, or None if it is not one of this quantity."""
    plain = unicodedata.normalize("NFKC", unit.replace("º", "")).lower().replace("μ", "u")
    plain = re.sub(r"per(?!cent)|deg(rees?)?|[^a-z0-9%]", "", plain)
    if role == "temperature":
        scales = {
            r"o?c|celsius": Conversion(),
            r"k|kelvin": Conversion(1, -273.15),
            r"o?f|fahrenheit": Conversion(5 / 9, -160 / 9),
        }
    elif role == "moisture":
        scales = {
            r"frac(tion)?|(c?m3(h2o|water)?){2}(soil)?|vv|volvol|vwc|0?1": Conversion(),
            r"(vol|vwc|vv)?(%|pct|percent)(vol|vwc|vv)?": Conversion(0.01),
        }
    elif match := _EFFLUX.fullmatch(plain):
        before, prefix, amount, after, *period = match.groups()
        grams = 1.0 if amount == "mol" else _GRAMS_PER_MOLE.get(before or after)
        seconds = _SECONDS[period[0] or period[1]]
        return Conversion(_PREFIXES[prefix] * 1e6 / grams / seconds) if grams else None
    else:
        return None
    return next((scale for pattern, scale in scales.items() if re.fullmatch(pattern, plain)), None)


def is_unit(text: str) -> bool:
    """Whether text is a unit of any of our quantities."""
    return len(text) < 60 and any(conversion(role, text) for role in UNITS)


def to_standard(values: pd.Series, role: str, unit: str | None, key: str) -> pd.Series:
    """Convert a column, or refuse it, naming the `key` under which to state its unit."""
    unit = unit or UNITS[role]
    remedy = f"state its unit with {option(key, 'UNIT')}, such as {_EXAMPLES[role]}."
    if (scale := conversion(role, unit)) is None:
        raise InputError(
            f"{unit!r} is not a known unit for the {role} in {values.name!r}; {remedy}"
        )
    standard = values * scale.factor + scale.offset
    known = standard.dropna()
    if problem := _impossible(known.iloc[:: len(known) // _SAMPLE | 1], role, scale):
        raise InputError(
            f"The {role} in {values.name!r} has a median of {values.median():.4g}, which is "
            f"not {unit} but {problem}; {remedy}"
        )
    return standard


def option(role: str, value: str, flag: str = "unit") -> str:
    """How to set an option for one role, on the command line and in Python."""
    return f"--{flag} {role}={value} ({flag}s={{'{role}': ...}})"


def _impossible(standard: pd.Series, role: str, scale: Conversion) -> str | None:
    """What the values look like instead. A few wild ones are a broken probe, not a wrong unit."""
    median = standard.median()
    if role == "efflux":
        return "probably a mass per hour or day" if abs(median) > 60 else None
    if role == "moisture":
        if scale.factor < 1:
            return (
                "probably a fraction"
                if 0 < standard.max() <= 0.01
                else ("a raw sensor signal" if median > 1 else None)
            )
        if median > 100:
            return "a raw sensor signal"
        return "probably a percentage" if (standard > 1).mean() > 0.25 else None
    # Open circuits read about 150, which is no soil's temperature on any scale.
    working = standard[~standard.between(120, 200)]
    if working.median() > 200:
        return "probably kelvin"
    if working.median() > 45 or (working > 65).mean() > 0.25:
        return "probably Fahrenheit, or a broken probe"
    return "another scale" if working.median() < -60 else None
