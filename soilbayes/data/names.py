"""What a column's heading says: its role, its unit and its depth."""

import re
from typing import NamedTuple

from soilbayes.data.units import UNITS, conversion

_TAIL = r"(?:_?(?:avg|mean|iv|at|\d+|\d+_?cm))*"
_ZONE = r"(?:_(?:hr|utc|gmt|local|lst|[a-z]{1,2}[sd]t|iv))*"

#: For each role, the headings that it goes by, in lower case with _ for anything else. Where a
#: table has several, an earlier pattern wins.
_PATTERNS = {
    "start": [r"(csr_)?(timestamp|time|date_?time)_(start|begin)", r"(start|begin)(_time)?"],
    "end": [r"(csr_)?(timestamp|time|date_?time)_end", r"end(_time)?"],
    "time": [rf"(date_?(and_)?time|time_?stamp){_ZONE}", rf"time{_ZONE}", r"hour|hh_?mm"],
    "date": [rf"date{_ZONE}", r"day"],
    "collar": [r"(csr_)?port(_(no|id|number))?", r"(collar|chamber)(_?(no|id|number))?", r"plot"],
    "component": [r"csr_msmt_var|component", r"(csr_)?treatment"],
    "efflux": [
        rf"(soil_)?(co2_)?efflux(_co2)?{_TAIL}|csr_flux_co2",
        rf"(soil_?)?(co2_?)?(flux|resp(iration)?)(_co2)?{_TAIL}|(f_?co2|r_?soil|r_?[sha]|sr){_TAIL}",
        r"exp_flux|fco2_dry",
        r"lin_flux",
    ],
    "temperature": [
        rf"(soil_?)?temp(erature)?(_?soil)?{_TAIL}|csr_t[\d_]+",
        rf"(t_?soil?|soil_?t|ts(_f_mds|_pi_f|_pi|_f)?){_TAIL}",
        rf"t{_TAIL}",
    ],
    "moisture": [
        rf"(soil_?)?moist(ure)?{_TAIL}|csr_sm[\d_]+",
        rf"(swc(_f_mds|_pi_f|_pi|_f)?|vwc|vsm|sm|theta|(soil_|volumetric_)?water(_content)?){_TAIL}",
    ],
}
ROLES = tuple(_PATTERNS)
_COMPILED = [
    (role, rank, re.compile(pattern))
    for role, patterns in _PATTERNS.items()
    for rank, pattern in enumerate(patterns)
]
_HUMIDITY = re.compile(r"RH|rh(?!\w)|[Rr]h.*%")  # Heterotrophic respiration is written Rh.
_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_DEPTH = re.compile(r"\s*[\d.,\-\s]+(cm|m)?\s*")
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
    if len(heading) > 100 or _HUMIDITY.match(heading):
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
                depth = re.search(r"\d+(\.\d+)?", heading) if role != "efflux" else None
                return Heading(role, rank, float(depth[0]) if depth else 0.0, unit)
    return None


def stated_unit(heading: str, role: str | None = None) -> str | None:
    """What a heading has in brackets, other than a depth; or an ending that is a unit of `role`."""
    bracketed = [text.strip() for text in _BRACKETS.findall(heading) if not _DEPTH.fullmatch(text)]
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


def component_of(label: object) -> str:
    """Rs, Rh or Ra, from a collar's name or treatment. Efflux is Rs unless it says otherwise."""
    plain = simplified(str(label))
    if re.search(r"(^|_)(r_?h\d*|trench(ed)?|heterotrophic|root_?(free|exclusion))(_|$)", plain):
        return "Rs" if re.search(r"(^|_)(no|not|non|un)_", plain) else "Rh"
    if re.fullmatch(r"r_?a(_?\d+)?(_.*)?|autotrophic", plain):
        return "Ra"
    return {"reco": "Reco", "nee": "NEE"}.get(plain, "Rs")
