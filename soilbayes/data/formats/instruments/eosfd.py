"""Files of the Eosense eosFD forced-diffusion chamber, as eosLink-FD saves them."""

import pandas as pd

from soilbayes.data.formats.instruments.common import choose_fit, matching
from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import MICROMOLES, Table
from soilbayes.data.notation.times import to_times

_DATE = ("Year", "Month", "Day")


def read(sheet: Sheet) -> Table | None:
    """Read an eosFD file. Its temperature is the instrument's, and is renamed to say so."""
    row = sheet.find("Flux", "CO2 Soil.*", "CO2 ATM.*")
    if row is None:
        return None
    written = sheet.rows[row]
    internal = matching(written, r"Temperature( .C.)?")
    names = {written.index(heading): "Chamber temperature (C)" for heading in internal}
    table = sheet.export(row + 1, sheet.renamed(written, names))
    cells = table.cells
    choose_fit(sheet, table, matching(cells, "Flux"), MICROMOLES)
    if len(parts := matching(cells, *_DATE, "Time")) == len(_DATE) + 1:
        *date, clock = parts
        year, month, day = (pd.to_numeric(cells.pop(part), errors="coerce") for part in date)
        digits = year.where(year > 99, year + 2000) * 10_000 + month * 100 + day
        texts = digits.map("{:.0f}".format, na_action="ignore").astype(str)
        days = texts.str.replace(r"(....)(..)(..)", r"\1-\2-\3 ", regex=True)
        cells[clock] = to_times((days + cells[clock].astype(str)).rename(clock))
        table.roles["time"] = clock
    return table
