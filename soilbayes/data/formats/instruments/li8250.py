"""LI-8250 daily summaries and SoilFluxPro 5 exports: rows of devices, variables and units."""

import re
from collections import Counter

import pandas as pd

from soilbayes.data.formats.instruments.common import choose_fit, has_efflux, matching
from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import MICROMOLES, Table
from soilbayes.data.notation.numbers import to_numbers
from soilbayes.data.notation.times import to_times
from soilbayes.exceptions import InputError

# SoilFluxPro puts the statistic after the variable.
_INITIAL = r"( initial_value)?"
_DATE = rf"DATE(_TIME)?{_INITIAL}"
_FITS = ("FCO2_DRY", "FCO2", "FCO2_DRY LIN", "FCO2 LIN")
_FACTOR = r"([^\W\d]+)([+-]\d)"


def read(sheet: Sheet) -> Table | None:
    """Read an LI-8250 summary. The efflux is the exponential fit to dry CO2, if there is one."""
    row = sheet.find(_DATE)
    if row is None:
        return None
    variables = sheet.rows[row]
    devices, units = (sheet.row(row + step, len(variables)) for step in (-1, 1))
    has_units = bool(matching(units, r"\[YYYY.*\]"))
    of_licor = matching(devices, r"(FLUX_)?LI-\d+\w*|8200-\w+") or matching(variables, *_FITS)
    if not (has_units and of_licor) and not matching(variables, r"\w+ initial_value"):
        return None
    headings = _headings(sheet, devices, variables)
    table = sheet.export(row + 1 + has_units, headings, [*map(_plain, units)] * has_units)
    _join_times(table)
    fits = [h for fit in _FITS for h in matching(table.cells, rf"{fit}( from .*)?")]
    fits = [fit for fit in fits if to_numbers(table.cells[fit]).notna().any()]
    if fits:
        choose_fit(sheet, table, fits, MICROMOLES)
        _join_analysers(sheet, table, fits)
    elif matching(table.cells, "CO2(_DRY)?") and not (sheet.named or has_efflux(table.cells)):
        raise InputError(
            f"{sheet.name} holds LI-8250 readings of concentration, and no fluxes; give the daily "
            "summary files, or export FCO2_DRY from SoilFluxPro."
        )
    return table


def _headings(sheet: Sheet, devices: list[str], variables: list[str]) -> list[str]:
    """Return the variables as headings, with the device after any that is reported twice."""
    names, seen = {}, Counter[str]()
    for position, (device, variable) in enumerate(zip(devices, variables, strict=True)):
        seen[variable] += 1
        stem = variable.removesuffix(" initial_value")
        if seen[variable] > 1 and variable.upper() in _FITS:
            names[position] = f"{variable} from {device.removeprefix('FLUX_')}"
        elif re.fullmatch(r"DATE|TIME|PORT|(TS|SWC)(_\d+)?", stem) and stem not in variables:
            names[position] = stem
    return sheet.renamed(variables, names)


def _plain(unit: str) -> str:
    """Rewrite LI-COR's ``[umol+1m-2s-1]`` as ``umol m-2 s-1``. A count, ``[#]``, has no unit."""
    unit = unit.strip("[]# ")
    if re.fullmatch(rf"({_FACTOR})+", unit):
        powers = re.findall(_FACTOR, unit)
        return " ".join(base + power.replace("+1", "").lstrip("+") for base, power in powers)
    return unit


def _join_times(table: Table) -> None:
    """Name the column of times, and make one where the date and the time are bare digits."""
    cells = table.cells
    if stamps := matching(cells, f"DATE_TIME{_INITIAL}"):
        table.roles["time"] = stamps[0]
    elif {"DATE", "TIME"} <= set(cells):
        dates, clocks = (pd.to_numeric(cells[h], errors="coerce") for h in ("DATE", "TIME"))
        if dates.notna().any() and clocks.notna().any():
            digits = (dates * 1e6 + clocks).map("{:.0f}".format, na_action="ignore")
            cells["TIME"] = to_times(digits.rename("DATE and TIME"), time_format="%Y%m%d%H%M%S")
            table.roles["time"] = "TIME"
        elif clocks.notna().any():  # A spreadsheet has rewritten the dates alone.
            digits = clocks.map("{:06.0f}".format, na_action="ignore").astype(str)
            cells["TIME"] = digits.str.replace(r"(..)(..)(..)", r"\1:\2:\3", regex=True)


def _join_analysers(sheet: Sheet, table: Table, fits: list[str]) -> None:
    """Fill the efflux from a second analyser, where each closure has the flux of just one."""
    if fits[0].lower() in sheet.named:
        return
    for other in matching(fits, rf"{re.escape(fits[0])} from .*"):
        efflux, spare = to_numbers(table.cells[fits[0]]), to_numbers(table.cells[other])
        lacking = efflux.isna() & spare.notna()
        if lacking.any() and table.units[other] == table.units[fits[0]]:
            table.cells[fits[0]] = efflux.fillna(spare)
            table.notes.append(f"Took {lacking.sum():,} fluxes that it lacks from {other!r}.")
