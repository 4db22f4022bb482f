"""Units as people write them, and their conversion to the standard ones."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

UNITS = {"efflux": "µmol CO2 m-2 s-1", "temperature": "°C", "moisture": "m3 m-3"}
#: The g C m-2 that an efflux of 1 carries in an hour.
GRAMS_PER_HOUR = 12.011e-6 * 3600
#: g C m-2 in each unit of carbon; for the first, in each metre of depth.
STOCK_UNITS = {"mg C cm-3": 1e3, "g C m-2": 1.0, "kg C m-2": 1e3, "t C ha-1": 1e2}

PREFIXES = {"mega": 1e6, "k": 1e3, "m": 1e-3, "u": 1e-6, "micro": 1e-6, "n": 1e-9, "": 1.0}
GRAMS_PER_MOLE = {"co2c": 12.011, "cco2": 12.011, "co2": 44.009, "c": 12.011}
_SQUARE_METRES = {
    "m2": 1.0,
    "sqm": 1.0,
    "cm2": 1e-4,
    "dm2": 1e-2,
    "ha": 1e4,
    "ha1": 1e4,
    "hm2": 1e4,
}
SECONDS = {
    **dict.fromkeys(["s", "sec", "second"], 1),
    **dict.fromkeys(["min", "minute"], 60),
    **dict.fromkeys(["h", "hr", "hour"], 3600),
    **dict.fromkeys(["d", "day"], 86_400),
    **dict.fromkeys(["y", "yr", "year", "a"], 31_557_600),
}
_OF, _AREA, _TIME = ("|".join(names) for names in (GRAMS_PER_MOLE, _SQUARE_METRES, SECONDS))
_AMOUNT = (
    rf"(?P<of>{_OF})?(?P<prefix>{'|'.join(PREFIXES)})(?P<amount>mol|g)(?:es?)?1?(?P<of2>{_OF})?"
)
_EFFLUX = re.compile(
    rf"{_AMOUNT}(?:(?P<area>{_AREA})(?P<time>{_TIME})1?|(?P<time2>{_TIME})1?(?P<area2>{_AREA}))"
    rf"(?P<of3>{_OF})?"
)
_STOCK = re.compile(rf"{_AMOUNT}(?P<area>{_AREA}|cm3|m3)")
_SHARE = r"(vol(ume)?|vwc|vv|wfps|ww|wt|d?w|gew|sat|weight|mass|grav(imetric)?)?"
_SCALES: dict[str, dict[str, tuple[float, float]]] = {
    "temperature": {
        r"o?c|celsius": (1, 0),
        r"k|kelvin": (1, -273.15),
        r"o?f|fahrenheit": (5 / 9, -160 / 9),
    },
    "moisture": {
        r"frac(tion)?|(c?m3(h2o|water)?){2}(soil)?|vv|volvol|vwc|0?1": (1, 0),
        r"(k?g(h2o|water)?){2}1?(dry)?(soil)?1?|ww|wfps|grav(imetric)?": (1, 0),
        rf"{_SHARE}(%|pct|percent)(by)?{_SHARE}": (0.01, 0),
    },
}
#: What a moisture may be a share of, and the words that say so.
_BASES = {
    "pore space": r"wfps|water filled|pore|sat(uration)?",
    "holding capacity": r"whc|capacity",
    "dry mass": r"grav\w*|gwc|gsm|gmc|mass|weight|wt|dw|gew|gg|theta g|w w"
    r"|k?g (h2o |water )?(per )?k?g",
    "volume": r"vol(ume(tric)?)?|vwc|v v|c?m ?3",
}


class Conversion(NamedTuple):
    """A linear change of unit: ``standard = value x factor + offset``."""

    factor: float = 1.0
    offset: float = 0.0


@lru_cache(maxsize=4096)
def conversion(role: str, unit: str) -> Conversion | None:
    """Return the conversion from a unit to the standard one, or None if `role` has no such unit.

    A moisture becomes a fraction of whatever `moisture_basis` finds.
    """
    plain = plain_unit(unit)
    if role != "efflux":
        scales = _SCALES.get(role, {}).items()
        return next((Conversion(*to) for name, to in scales if re.fullmatch(name, plain)), None)
    if not (found := _EFFLUX.fullmatch(plain)):
        return None
    substance = found["of"] or found["of2"] or found["of3"]
    if found["amount"] == "g" and not substance:
        return None
    per_mole = GRAMS_PER_MOLE[substance] if found["amount"] == "g" else 1
    moles = PREFIXES[found["prefix"]] / per_mole
    area = _SQUARE_METRES[found["area"] or found["area2"]]
    return Conversion(moles * 1e6 / area / SECONDS[found["time"] or found["time2"]])


def stock_conversion(unit: str) -> tuple[str, float] | None:
    """Return the matching one of `STOCK_UNITS` and the factor to it, or None if there is none."""
    found = _STOCK.fullmatch(plain_unit(unit))
    if not found or found["amount"] != "g" or (found["of"] or found["of2"]) == "co2":
        return None
    grams = PREFIXES[found["prefix"]]
    if found["area"] in _SQUARE_METRES:
        per_square_metre = grams / _SQUARE_METRES[found["area"]]
        same = {1e3: "kg C m-2", 1e2: "t C ha-1"}.get(per_square_metre)
        return (same, 1.0) if same else ("g C m-2", per_square_metre)
    return "mg C cm-3", grams * (1e3 if found["area"] == "cm3" else 1e-3)


def is_unit(text: str) -> bool:
    """Whether text is a unit of efflux, temperature or moisture."""
    return len(text) < 60 and any(conversion(role, text) for role in UNITS)


def is_amount(text: str) -> bool:
    """Whether text is a mass or a number of moles, alone or per any area or time."""
    return bool(re.fullmatch(rf"{_AMOUNT}(({_AREA}|{_TIME})1?){{0,2}}({_OF})?", plain_unit(text)))


def lacks_substance(unit: str) -> bool:
    """Whether a unit of efflux is whole, but for saying if its grams are of C or of CO2."""
    return bool(_EFFLUX.fullmatch(plain_unit(unit))) and conversion("efflux", unit) is None


def moisture_basis(text: str) -> str | None:
    """Return what a unit or a heading says the water is a share of: a key of `_BASES`."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", text))
    words = " ".join(re.findall(r"[a-z0-9]+", text.lower()))
    return next(
        (basis for basis, said in _BASES.items() if re.search(rf"\b({said})\b", words)), None
    )


def option(role: str, value: str, flag: str = "unit") -> str:
    """Return the text that shows how to set an option for a role, in the shell and in Python."""
    pair = f"{role}={value}" if role.isidentifier() else f'"{role}={value}"'
    return f"--{flag} {pair} ({flag}s={{'{role}': ...}})"


def plain_unit(unit: str) -> str:
    """Return a unit in lower case without punctuation, keeping Mg apart from mg."""
    text = unicodedata.normalize("NFKC", unit.replace("º", "")).replace("μ", "u")
    text = re.sub(r"^\W*(Mg|(t|ton(ne)?s?)(?=[\W_C]))", "megag", text)
    return re.sub(r"per(?!cent)|deg(rees?)?|[^a-z0-9%]", "", text.lower())
