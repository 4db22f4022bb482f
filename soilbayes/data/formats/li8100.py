"""Raw files of the LI-COR LI-8100: a block of keys and values around each closure's readings."""

import re

import pandas as pd

from soilbayes.data.formats.table import Table
from soilbayes.exceptions import InputError

SIGNATURE = "LI-8100:"

_PROBES = {"temperature": "THERM", "moisture": "SM"}
_SUMMARY_OF_INITIAL_VALUES = "2"


def read_li8100(name: str, text: str) -> Table:
    """A row per closure, with the instrument's fitted fluxes and the channels' initial values."""
    closures = []
    roles: dict[str, str] = {}
    for block in text.split(SIGNATURE)[1:]:
        rows = [[cell.strip() for cell in line.split("\t")] for line in block.splitlines()]
        keys = {row[0].removesuffix(":"): row[1:] for row in rows if row[0].endswith(":")}
        headings = next((row for row in rows if row[0] == "Type"), [])
        initial = next((row for row in rows if row[0] == _SUMMARY_OF_INITIAL_VALUES), [])
        values = {key: cells[0] for key, cells in keys.items() if cells}
        values |= dict(zip(headings, initial, strict=False))
        kept = re.compile(r"Date|Port#|(Exp|Lin)_(Flux|R2)|Tcham|[VT][1-4]")
        closures.append({key: value for key, value in values.items() if kept.fullmatch(key)})
        for role, probe in _PROBES.items():
            declared = [
                key[:2] for key, cells in keys.items() if key.endswith("Info") and probe in cells
            ]
            if declared and declared[0] in headings:
                roles.setdefault(role, declared[0])
    cells = pd.DataFrame(closures)
    if "Date" not in cells:
        raise InputError(f"{name} holds no finished LI-8100 observation; give the whole file.")
    return Table(name, cells, roles=roles)
