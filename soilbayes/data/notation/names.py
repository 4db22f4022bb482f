"""What a column's heading says: its role, its unit and its depth."""

import re
from typing import NamedTuple

from soilbayes.data.notation.units import UNITS, conversion
from soilbayes.data.notation.zones import ZONE_NAME

_TAIL = r"(?:_?(?:avg|mean|iv|at|\d+|\d+_?[cm]?m))*"
_ZONE = r"(?:_(?:hr|utc|gmt|local|[a-z]{1,3}t|iv|\d+))*"
_LABEL = r"(_?(no|nr|num|number|id|name|label|code))?"

#: For each role, the headings that it goes by, in lower case with _ for anything else. Where a
#: table has several, an earlier pattern wins.
_PATTERNS = {
    "start": [
        rf"(csr_)?(timestamp|time|date_?time)_(start|begin){_ZONE}",
        r"(start|begin)(_time)?",
    ],
    "end": [rf"(csr_)?(timestamp|time|date_?time)_end{_ZONE}", r"end(_time)?"],
    "time": [
        rf"(date_?(and_)?time|time_?stamp){_ZONE}",
        rf"(local_|clock_)?time(_of_day)?{_ZONE}|clock",
        r"hour|hr|hh|hh_?mm|hour_?minute",
    ],
    "date": [rf"date{_ZONE}", r"day|dd"],
    "year": [r"year|yr|yyyy"],
    "month": [r"month|mon|mm"],
    "day_of_year": [r"doy|day_of_year|julian_?day|jday"],
    "minute": [r"min(ute)?"],
    "meridiem": [r"am_?pm"],
    "collar": [
        rf"(csr_)?port{_LABEL}",
        rf"(collar|chamber|ring){_LABEL}",
        rf"(sub_?plot|rep(licate)?|location|position|point){_LABEL}",
        rf"plot{_LABEL}",
        rf"(block|transect|site){_LABEL}",
    ],
    "component": [r"csr_msmt_var|component", r"(csr_)?treat(ment)?|trt|(is_)?trench(ed|ing)?"],
    "depth": [r"(soil_)?depth(_?[cm]?m)?"],
    "efflux": [
        rf"(soil_)?(co2_)?efflux(_co2)?{_TAIL}|csr_flux_co2",
        rf"((soil_?)?(co2_?)?(flux|resp(iration)?)(_co2)?|f_?co2|r_?soil){_TAIL}",
        r"exp_flux|fco2_dry",
        r"lin_flux",
        rf"(r_?[sha]|sr){_TAIL}",
    ],
    "temperature": [
        rf"(soil_?temp(erature)?|temp(erature)?_?soil|t_?soil?|soil_?t){_TAIL}|csr_t[\d_]+"
        rf"|ts(_f_mds|_pi_f|_pi|_f)?{_TAIL}|t(emp(erature)?)?(_at)?_?[\d_]+cm{_TAIL}",
        rf"temp(erature)?_?\d{_TAIL}\d*",
        rf"temp(erature)?{_TAIL}",
        rf"t{_TAIL}",
    ],
    "moisture": [
        rf"(soil_?)?moist(ure)?{_TAIL}|csr_sm[\d_]+"
        rf"|(swc(_f_mds|_pi_f|_pi|_f)?|vwc|vsm|sm|theta|(soil_|volumetric_)?water(_content)?){_TAIL}",
    ],
}
ROLES = tuple(_PATTERNS)
#: The rank of Rs, SR, Rh and Ra, which in a weather file are sunshine and humidity.
ABBREVIATED = len(_PATTERNS["efflux"]) - 1
_COMPILED = [
    (role, rank, re.compile(pattern))
    for role, patterns in _PATTERNS.items()
    for rank, pattern in enumerate(patterns)
]
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_NOT_A_UNIT = re.compile(rf"(?i)\s*([\d.,\-\s]+[cm]?m?|co[2₂]|soil|mean|avg|{ZONE_NAME})\s*")
# AmeriFlux and FLUXNET name moisture by position or by gap filling, and give it in percent.
_NETWORK_MOISTURE = re.compile(r"swc_(\d+_\d+_\d+|f_mds.*|pi.*)")
_ROW_NUMBER = re.compile(r"|unnamed_\d+|record|index|row(_?(no|number|id))?|no?|nr|obs|id|x")


class Heading(NamedTuple):
    """A recognised heading. Lower `rank` and `depth` come first among rivals for a role."""

    role: str
    rank: int = 0
    depth: float = 0.0
    unit: str | None = None


def recognise(heading: str) -> Heading | None:
    """Interpret a heading such as ``Soil temp 5 cm (°C)``, ``SWC_1_1_1`` or ``flux_gC_m2_d``."""
    if len(heading) > 100:
        return None
    words = simplified(_BRACKETS.sub(" ", heading).replace("%", " pct")).split("_")
    for cut in range(len(words), 0, -1):
        stem, suffix = "_".join(words[:cut]), " ".join(words[cut:])
        for role, rank, pattern in _COMPILED:
            if pattern.fullmatch(stem) and (
                not suffix or (role in UNITS and conversion(role, suffix))
            ):
                unit = stated_unit(heading) or suffix or None
                unit = unit or ("%" if _NETWORK_MOISTURE.fullmatch(stem) else None)
                return Heading(role, rank, 0.0 if role == "efflux" else _depth(heading, stem), unit)
    return None


def stated_unit(heading: str, role: str | None = None) -> str | None:
    """What a heading has in brackets, other than a depth; or an ending that is a unit of `role`."""
    bracketed = [t.strip() for t in _BRACKETS.findall(heading) if not _NOT_A_UNIT.fullmatch(t)]
    words = simplified(heading.replace("%", " pct")).split("_")
    endings = [" ".join(words[cut:]) for cut in range(1, len(words))] if role else []
    return next(iter(bracketed[::-1] + [e for e in endings if conversion(role or "", e)]), None)


def simplified(heading: str) -> str:
    """Lower case, with _ for each run of anything but letters and digits."""
    plain = heading.lower().translate(str.maketrans("µμ²³₂¹θ", "uu2321\0")).replace("\0", "theta")
    return re.sub(r"[^a-z0-9]+", "_", plain).strip("_")


def is_row_number(heading: str) -> bool:
    """Whether a heading is one that spreadsheets and loggers give to a count of rows."""
    return bool(_ROW_NUMBER.fullmatch(simplified(heading))) and heading.isascii()


def number_in(heading: str) -> str:
    """The digits that number a column of efflux, as in ``SR2``; empty if there are none."""
    return re.sub(r"(?i)co2|[(\[].*|m_?-?2.*|\D", "", heading)


def _depth(heading: str, stem: str) -> float:
    """In cm where the heading says so, or else the layer or number that it gives."""
    if length := re.search(r"(\d+(?:\.\d+)?)[ _]?([cm]?m)(?![a-z0-9³-])", heading.lower()):
        return float(length[1]) * {"mm": 0.1, "cm": 1, "m": 100}[length[2]]
    if position := re.search(r"_\d+_(\d+)_\d+$", stem):  # AmeriFlux's profile, layer, replicate.
        return float(position[1])
    number = re.search(r"\d+(\.\d+)?", _BRACKETS.sub("", heading)) if re.search(r"\d", stem) else ""
    return float(number[0]) if number else 0.0
