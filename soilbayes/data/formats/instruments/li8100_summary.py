"""Summaries of LI-8100 files from SoilFluxPro 4 and its forerunner: one row of headings."""

import re

import pandas as pd

from soilbayes.data.formats.header import header_at
from soilbayes.data.formats.instruments.common import choose_fit, matching, set_aside
from soilbayes.data.formats.instruments.li8100 import CO2
from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import MICROMOLES, Table
from soilbayes.data.notation.numbers import to_numbers
from soilbayes.exceptions import InputError

_FLUX = r"(Exp|Lin)_Flux(\[\d\])?"
_DATE = r"Date_IV|IV[ _]Date"


def read(sheet: Sheet) -> Table | None:
    """Read an LI-8100 summary. A heading such as ``Exp_Flux[2]`` is a second gas."""
    row = sheet.find(_FLUX, rf"{_DATE}|(Exp|Lin)_Flux\[\d\]")
    if row is None:
        return None
    table = sheet.table(header_at(sheet.rows, row))
    gas = _co2_suffix(table.cells)
    fits = [] if gas is None else matching(table.cells, f"Exp_Flux{gas}", f"Lin_Flux{gas}")
    if not fits:
        if any(heading.lower() in sheet.named for heading in matching(table.cells, _FLUX)):
            return table
        raise InputError(
            f"{sheet.name} has only the fluxes of a gas that is not known to be CO2; export "
            "Exp_Flux for CO2 from SoilFluxPro, or name its column with --column efflux=NAME "
            "(columns=)."
        )
    choose_fit(sheet, table, fits, MICROMOLES)
    # The usual stamp holds the time of day too, unless a spreadsheet has split that off.
    if (dates := matching(table.cells, _DATE)) and not matching(table.cells, "time"):
        table.roles["time"] = dates[0]
    for heading in matching(table.cells, "Msgs"):  # The count of the closure's warning records.
        counts = to_numbers(table.cells[heading].mask(table.cells[heading].eq("#Msgs")))
        set_aside(sheet, table, fits, pd.Series("#Msgs", counts.index).where(counts > 0))
    return table


def _co2_suffix(cells: pd.DataFrame) -> str | None:
    """Return a pattern for how CO2's headings end. CO2 is the first gas, unless stated."""
    identities = matching(cells, r"GasColumnID(\[\d\])?")
    for heading in identities:
        if cells[heading].dropna().astype(str).str.fullmatch(CO2).mean() > 0.5:
            return re.escape(heading[len("GasColumnID") :])
    return None if matching(identities, r"GasColumnID(\[1\])?") else r"(\[1\])?"
