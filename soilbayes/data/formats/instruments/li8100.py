"""Raw files (.81x) of the LI-COR LI-8100: keys and values around each closure's readings."""

import re
from collections.abc import Collection

import pandas as pd

from soilbayes.data.formats.instruments.common import choose_fit, set_aside
from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import MICROMOLES, Table
from soilbayes.exceptions import InputError

#: How the footer's GasColumnID names CO2.
CO2 = re.compile(r"(?i)cdry|co2(_?(dry|wet))?")

_FIRST_LINE = re.compile(r"^LI-8100A?:", re.MULTILINE)
# Records of type 1, the readings, are most of the file and are not needed.
_OTHER_LINES = re.compile(r"^(?!1\t).+", re.MULTILINE)
_WARNING, _INITIAL_VALUES = "-1", "2"
_FITS = ("Exp_Flux", "Lin_Flux")
_KEPT = re.compile(
    r"Date|Port#|Label|Serial Number|(Exp|Lin)_(Flux|R2)|Tcham|Tsoil|soilp_[mt]|[VT][1-4]"
)
_PROBES = {"temperature": "THERM", "moisture": "SM"}


def read(sheet: Sheet) -> Table | None:
    """Read an LI-8100 file as a row per closure: its fitted fluxes and initial values."""
    if not _FIRST_LINE.search(sheet.text[:4000]):
        return None
    blocks = _FIRST_LINE.split(sheet.text)[1:]
    cells = pd.DataFrame([_closure(block, sheet.named) for block in blocks])
    if "Date" not in cells:
        raise InputError(
            f"{sheet.name} holds no finished LI-8100 observation; give the whole file."
        )
    fits = [fit for fit in _FITS if fit in cells]
    if not fits:
        raise InputError(
            f"{sheet.name} is an LI-8100 file without fluxes of CO2; recompute it in SoilFluxPro, "
            "and give the file or the summary that it saves."
        )
    faults = cells.pop("warning")
    table = Table(sheet.name, cells, roles={"time": "Date"})
    choose_fit(sheet, table, fits, MICROMOLES)
    set_aside(sheet, table, fits, faults)
    _name_probes(table)
    # Without a multiplexer the port is 0, and the operator types the collar as the label.
    if {"Port#", "Label"} <= set(cells) and cells["Port#"].eq("0").all():
        table.roles["collar"] = "Label"
    return table


def _closure(block: str, named: Collection[str]) -> dict[str, str | None]:
    """Parse one observation into its values, its warning, and its channel for each role."""
    rows = [[cell.strip() for cell in line.split("\t")] for line in _OTHER_LINES.findall(block)]
    keys = {row[0].removesuffix(":"): row[1:] for row in rows if row[0].endswith(":")}
    headings = next((row for row in rows if row[0] == "Type"), [])
    initial = next((row for row in rows if row[0] == _INITIAL_VALUES), [])
    # The footer has a column for each gas.
    gases = keys.get("GasColumnID") or ["Cdry"]
    co2 = next((position for position, gas in enumerate(gases) if CO2.fullmatch(gas)), None)
    values = {}
    for key, cells in keys.items():
        position = co2 if key.startswith(("Exp_", "Lin_")) else 0
        if position is not None and position < len(cells):
            values[key] = cells[position]
    values |= dict(zip(headings, initial, strict=False))

    closure: dict[str, str | None] = {
        key: value
        for key, value in values.items()
        if value and (_KEPT.fullmatch(key) or key.lower() in named)
    }
    warnings = ([*filter(None, row)][-1] for row in rows if row[0] == _WARNING)
    closure["warning"] = next(warnings, None)
    for role, probe in _PROBES.items():
        channels = (k[:2] for k, cells in keys.items() if k.endswith("Info") and probe in cells)
        closure[role] = next((channel for channel in channels if channel in closure), None)
    return closure


def _name_probes(table: Table) -> None:
    """Give each role its declared channel, or a column of its own where ports differ in that."""
    for role in _PROBES:
        channels = table.cells.pop(role)
        declared = list(channels.dropna().unique())
        if len(declared) == 1 and channels[table.cells["Date"].notna()].notna().all():
            table.roles[role] = declared[0]
        elif declared:
            parts = [table.cells[channel][channels == channel] for channel in declared]
            table.roles[role] = f"Soil {role}"
            table.cells[f"Soil {role}"] = pd.concat(parts)
