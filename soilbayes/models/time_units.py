"""Units of time, and the part that they play in a parameter's unit."""

import re
import unicodedata
from typing import NamedTuple

from soilbayes.models.equilibrium import HOURS_PER_YEAR

#: The length of each unit, in hours.
HOURS = {
    "s": 1 / 3600,
    "min": 1 / 60,
    "h": 1.0,
    "d": 24.0,
    "week": 168.0,
    "month": HOURS_PER_YEAR / 12,
    "yr": HOURS_PER_YEAR,
}
_SPELLINGS = {
    "s": "s|secs?|seconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "d": "d|days?",
    "week": "wks?|weeks?",
    "month": "mo|mon|mth|months?",
    "yr": "a|y|yrs?|years?|annum",
}
_TOKEN = re.compile(
    r"""([()/])                                    # a bracket or a division sign,
    | ([^\W\d_]+) (?:\s*(?:\^|\*\*))?              # or a word,
      (?: [{(]\s*(-?\d+)\s*[})] | (\s?-\d+|\d+) )?  # with any exponent, in brackets or bare
    """,
    re.VERBOSE,
)


class TimeDimension(NamedTuple):
    """How time enters a unit.

    Attributes:
        power: The exponent of time: -1 for a rate, 1 for a duration, and 0 if there is none.
        to_hours: The factor that converts a value to the same unit with its time in hours.
    """

    power: int = 0
    to_hours: float = 1.0


def time_unit_named(word: str) -> str | None:
    """Find the key of `HOURS` that a word spells, if any. A lone capital, such as H, is none."""
    word = word.lower() if len(word) > 1 else word
    return next((unit for unit, forms in _SPELLINGS.items() if re.fullmatch(forms, word)), None)


def time_dimension(unit: str) -> TimeDimension:
    """Read the time in a unit such as ``d-1``, ``1/day``, ``gC/(m2 yr)`` or ``per year``."""
    text = unicodedata.normalize("NFKC", str(unit)).replace("\N{MINUS SIGN}", "-")
    power, to_hours = 0, 1.0
    signs = [1]  # For each open bracket, -1 if it lies in a denominator.
    sign = 1
    for symbol, word, bracketed, bare in _TOKEN.findall(text):
        if symbol == "/" or word.lower() == "per":
            sign = -signs[-1]
        elif symbol == "(":
            signs.append(sign)
        elif symbol == ")" and len(signs) > 1:
            sign = signs.pop()
        elif name := time_unit_named(word):
            exponent = int(bracketed or bare or 1)
            if exponent > 0:  # "per d-1" means no more than "d-1".
                exponent *= sign
            if word == "a" and exponent > 0:  # The article, and not the year.
                continue
            power += exponent
            to_hours *= HOURS[name] ** exponent
    return TimeDimension(power, to_hours)
