"""Formats that hold no fluxes or no text, and the export to make of each."""

import re

from soilbayes.data.formats.instruments.common import has_efflux
from soilbayes.data.formats.sheet import Sheet
from soilbayes.exceptions import InputError

_CONCENTRATIONS = "which has concentrations and no fluxes; compute those with"
#: A pattern in the first lines of the file, and what the file then is.
_FORMATS = {
    r"(?m)^Model:\W+LI-78\d\d|^DATAH\W+SECONDS": (
        f"a raw file of an LI-78xx analyser, {_CONCENTRATIONS} SoilFluxPro, and export a summary"
    ),
    r"FRAC_DAYS_SINCE_JAN1": (
        f"a raw file of a Picarro analyser, {_CONCENTRATIONS} eosAnalyze or SoilFluxPro, and "
        "export them"
    ),
    r"\[CO2\]d?_ppm": (
        f"a raw file of an LGR analyser, {_CONCENTRATIONS} eosAnalyze or SoilFluxPro, and export "
        "them"
    ),
    r"System_Time_\(h:m:s\)": (
        f"a log of an LI-830 or LI-850 analyser, {_CONCENTRATIONS} a package such as goFlux, and "
        "give them as a table"
    ),
    r'\A"TOB[123]"': "a Campbell logger's binary table; convert it to TOA5 with CardConvert",
    r"\AHOBO[^\n]{0,40}[\x00-\x08]": "a HOBO logger's binary file; export it as CSV from HOBOware",
}


def read(sheet: Sheet) -> None:
    """Refuse a raw file by its name. One to which a user has added an efflux is let through."""
    for pattern, description in _FORMATS.items():
        if re.search(pattern, sheet.text[:4000]) and not (
            sheet.named or any(map(has_efflux, sheet.rows[:10]))
        ):
            raise InputError(f"{sheet.name} is {description}.")
