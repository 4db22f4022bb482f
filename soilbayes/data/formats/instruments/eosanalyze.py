"""Tables of fluxes that Eosense's eosAnalyze exports for its eosAC chambers."""

import re

import pandas as pd

from soilbayes.data.formats.instruments.common import choose_fit, matching, set_aside
from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import MICROMOLES, Table
from soilbayes.data.notation.names import role_of
from soilbayes.data.notation.numbers import to_numbers
from soilbayes.exceptions import InputError

_FITS = (r"Flux CO2 \(E\).*", r"Flux CO2 \(L\).*")
#: Clearer headings. The export's water content is that of the air in the analyser.
_CLEARER = {
    "water content (fraction)": "Air water vapour (fraction)",
    "chmbr. temperature (k)": "Chamber temperature (K)",
    "multiplexer port": "Port",
}


def read(sheet: Sheet) -> Table | None:
    """Read an eosAnalyze export, a row per closure. The efflux is the exponential fit, if any."""
    row = sheet.find("|".join(_FITS))
    if row is None:
        return None
    written = sheet.rows[row]
    names = {i: _CLEARER[h.lower()] for i, h in enumerate(written) if h.lower() in _CLEARER}
    table = sheet.export(row + 1, sheet.renamed(written, names))
    cells = table.cells
    fits = matching(cells, *_FITS)
    for fit in fits:
        if unit := re.search(r"\) *\((.+)\)$", fit):
            table.units[fit] = unit[1].lower().replace("/m^2/s", " m-2 s-1")
    choose_fit(sheet, table, fits, MICROMOLES)

    faults = pd.Series(None, cells.index, object)
    for heading in matching(cells, "(Chamber|Analyzer) Error Status"):
        faults = faults.mask(to_numbers(cells.pop(heading)).fillna(0) != 0, heading)
    set_aside(sheet, table, fits, faults)

    if epochs := matching(cells, "Epoch.*"):
        table.roles["time"] = epochs[0]
    elif not sheet.named and not {"time", "date", "year", "start"} & set(map(role_of, cells)):
        raise InputError(
            f"{sheet.name} is an eosAnalyze export, whose Julian Day has no year; add a column "
            "headed Year."
        )
    return table
