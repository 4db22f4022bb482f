"""Text files of the PP Systems EGM-5, in which a row tagged R5 holds a closure's result."""

from soilbayes.data.formats.instruments.common import choose_fit, has_efflux, matching
from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import Table
from soilbayes.data.notation.numbers import to_numbers
from soilbayes.data.notation.times import to_times
from soilbayes.exceptions import InputError

# The instrument heads the first 17 cells. The last five depend on the process that was run.
_HEADINGS = (
    *("Tag", "Date", "Time", "Plot_No", "Rec_No", "CO2", "Pressure", "Flow", "H2O", "Tsen", "O2"),
    *("Error", "Aux_V", "PAR", "Tsoil", "Tair", "Msoil", "Process", "DC", "DT"),
    *("Linear rate", "Quadratic rate"),
)
_FITS = ["Quadratic rate", "Linear rate"]
_SOIL_RESPIRATION = 25


def read(sheet: Sheet) -> Table | None:
    """Read the results of the soil respiration (SRC) process from an EGM-5 file."""
    header = sheet.find(r"Tag ?\(M\d\)", "Plot_No")
    written = [] if header is None else sheet.rows[header]
    if has_efflux(written) or not (written or _begins_with_readings(sheet)):
        return None
    # The 17th cell is the humidity of some chambers, so it is moisture only if headed so.
    headings = [h if h != "Msoil" or matching(written, h) else "RH or Msoil" for h in _HEADINGS]
    cells = sheet.cells(0 if header is None else header + 1, headings)
    results = cells[cells["Tag"].astype(str).str.strip() == "R5"]
    of_soil = to_numbers(results["Process"]) == _SOIL_RESPIRATION
    if not of_soil.any():
        raise InputError(
            f"{sheet.name} is an EGM-5 file without results of the SRC process (rows tagged R5, "
            "with 25 in their 18th cell); compute its fluxes, and give them as a table."
        )
    cells = results[of_soil].reset_index(drop=True)
    days = cells["Date"].astype(str).str.removesuffix(" 00:00:00")
    cells["Time"] = to_times((days + " " + cells["Time"].astype(str)).rename("Date"), True)
    # A probe that is not plugged in reads 0.
    probes = [h for h in ("Tsoil", "Tair", headings[16]) if to_numbers(cells[h]).fillna(0).any()]
    cells = cells[["Time", "Plot_No", *_FITS, *probes]]
    if "Msoil" in probes:
        cells["Msoil"] = to_numbers(cells["Msoil"]).replace(0, float("nan"))

    table = Table(sheet.name, cells, {"Tsoil": "°C", "Tair": "°C", "Msoil": "%"})
    roles = {"time": "Time", "collar": "Plot_No", "temperature": "Tsoil", "moisture": "Msoil"}
    table.roles = {role: heading for role, heading in roles.items() if heading in cells}
    choose_fit(sheet, table, _FITS, "g CO2 m-2 h-1")
    if others := (~of_soil).sum():
        table.notes.append(f"Left out {others:,} results that are not of a finished SRC process.")
    return table


def _begins_with_readings(sheet: Sheet) -> bool:
    """Whether the first row, but for marks such as Start, is one of the instrument's."""
    first = next((row for row in sheet.rows if len(row) > 1), [""])
    return first[0] in ("M5", "R5") and len(first) == len(_HEADINGS)
