"""The units of a jar's respiration and of its carbon, as people write them."""

import re
from typing import Literal, NamedTuple, TypeAlias

from soilbayes.data.notation.units import GRAMS_PER_MOLE, PREFIXES, SECONDS, plain_unit
from soilbayes.exceptions import InputError

Basis: TypeAlias = Literal["soil", "carbon", "jar"]

_PREFIX = "|".join(PREFIXES) + "|milli"
_TIMES = {**SECONDS, "days": 86_400, "week": 604_800, "wk": 604_800, "month": 2_629_800}
_TIME = "|".join(_TIMES)
_SUBSTANCE = r"(?:soil|detritus)?(?:co2c|cco2|casco2|co2|s?o?c|toc)"
_OF_CARBON = r"(?:soil|total|org(?:anic)?)?(?:s?oc|toc|c|carbon|corg|c0)"
_OF_SOIL = r"soil|om|som|litter|sample|peat"
#: Words that change nothing, and "100 g", which is a hectogram.
_IDLE = re.compile(r"oven|dry|d\.?w\.?|weight|\bwt\b|\bdm\b|\bof\b|initial|respired|cumulative")
_UNIT = re.compile(
    rf"(?:(?P<percent>%|percent|pct)(?:{_OF_CARBON})?"
    rf"|(?P<before>{_SUBSTANCE})?(?P<prefix>{_PREFIX})(?P<amount>mol|g)(?P<after>{_SUBSTANCE})?"
    rf"(?:(?P<early>{_TIME})1?)?"
    rf"(?:(?P<hundred>100)?(?P<per>{_PREFIX})g1?(?:(?P<carbon>{_OF_CARBON})|{_OF_SOIL})?1?|jar1?)?)"
    rf"(?:(?P<time>{_TIME})1?)?(?:{_OF_SOIL})?"
)
_BRACKETS = re.compile(r"[(\[]((?:[^()\[\]]|\([^()]*\))*)[)\]]")
_NUMBER = re.compile(r"\s*(\d+[.,]?\d*(?:e[-+]?\d+)?|[.]\d+)\s*(.*)", re.IGNORECASE)


class Unit(NamedTuple):
    """An amount of carbon, perhaps in a time.

    Attributes:
        text: As it was written.
        grams: The grams of carbon in one such unit: for each gram of its `basis`, and each day.
        basis: What it is per: a gram of ``soil``, a gram of that soil's ``carbon``, or the ``jar``.
        is_rate: Whether it is per time.
    """

    text: str
    grams: float
    basis: Basis
    is_rate: bool


def respiration_unit(text: str, heading: str = "") -> Unit | None:
    """Interpret a unit such as ``µg C g-1 d-1``, ``mgCO2/gSoil`` or ``% of SOC``.

    If it does not say whether its grams are of C or of CO2, the `heading` above it must.
    """
    for candidate in (text, *_BRACKETS.findall(text)):
        if not (found := _match(candidate)):
            continue
        substance = found["after"] or found["before"] or _substance_in(f"{heading} {text}")
        if found["amount"] == "g" and not substance:
            raise InputError(
                f"The unit {candidate!r} does not say whether it is of carbon or of CO2; write it "
                "as in 'mg C g-1' or 'mg CO2 g-1'."
            )
        return _unit(candidate.strip(), found, substance == "co2", "carbon")
    return None


def unit_in(heading: str) -> Unit | None:
    """Find the unit of respiration that a heading has in its brackets, or at its end."""
    starts = [gap.end() for gap in re.finditer(r"[\s_,]+", heading)]
    for text in (*_BRACKETS.findall(heading), *(heading[start:] for start in starts)):
        if _match(text):
            return respiration_unit(text, heading)
    return None


def carbon_amount(given: object, unit: str = "") -> tuple[float, Unit]:
    """Interpret the carbon of a soil or a jar, such as ``25 mg C g-1``, ``2.5 %`` or ``1 g C``."""
    number = _NUMBER.fullmatch(str(given))
    text = (number[2] if number else "") or unit.strip()
    found = _match(text)
    if not (number and found) or found["time"] or found["early"] or found["carbon"]:
        raise InputError(
            f"The starting carbon {f'{given} {unit}'.strip()!r} is no amount with a unit; give it "
            "as in --carbon '25 mg C g-1' (carbon=), '2.5 %' or, for a whole jar, '0.5 g C'."
        )
    amount, known = float(number[1].replace(",", ".")), _unit(text.strip(), found, False, "soil")
    if not amount > 0 or (known.basis == "soil" and amount * known.grams > 1):
        raise InputError(f"No soil holds {amount:g} {text} of carbon; check it and its unit.")
    return amount, known


def days_in(word: str) -> float | None:
    """The days in a unit of time, such as ``h`` or ``weeks``."""
    plain = plain_unit(word)
    seconds = _TIMES.get(plain) or _TIMES.get(plain.removesuffix("s"))
    return seconds and seconds / _TIMES["d"]


def _match(text: str) -> re.Match[str] | None:
    return _UNIT.fullmatch(plain_unit(_IDLE.sub(" ", text.replace("DW", " ")))[:80])


def _unit(text: str, found: re.Match[str], of_co2: bool, of_percent: Basis) -> Unit:
    time = found["time"] or found["early"]
    per_day = _TIMES["d"] / _TIMES[time] if time else 1.0
    if found["percent"]:
        return Unit(text, 0.01 * per_day, of_percent, bool(time))
    grams = _multiple(found["prefix"]) * per_day
    if found["amount"] == "mol":
        grams *= GRAMS_PER_MOLE["c"]
    elif of_co2:
        grams *= GRAMS_PER_MOLE["c"] / GRAMS_PER_MOLE["co2"]
    if found["per"] is None:
        return Unit(text, grams, "jar", bool(time))
    grams /= _multiple(found["per"]) * (100 if found["hundred"] else 1)
    return Unit(text, grams, "carbon" if found["carbon"] else "soil", bool(time))


def _multiple(prefix: str) -> float:
    return PREFIXES["m" if prefix == "milli" else prefix]


def _substance_in(text: str) -> str | None:
    text = text.lower().replace("₂", "2")
    if re.search(r"carbon(?! ?dioxide)|(?<![a-z°])c(?![a-z])|cmin", text):
        return "c"
    return "co2" if re.search(r"co2|carbon ?dioxide", text) else None
