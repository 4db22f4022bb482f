"""Tables of AmeriFlux BASE and FLUXNET, whose names carry qualifiers: ``SWC_PI_F_1_2_A``."""

import re

import pandas as pd

from soilbayes.data.formats.header import header_at
from soilbayes.data.formats.instruments.common import has_efflux, matching
from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import Table
from soilbayes.data.notation.names import role_of

# From the PI, gap-filled, a position, or the mean of replicates; not _SD, _N or _QC.
_QUALIFIERS = r"(_(PI|F|MDS|\d+|A))*"
_OF_A_TOWER = "TA|TA_F|FC|LE"
# A chamber's table may borrow these names, so they mark a tower only where there is no efflux.
_QUALIFIED = rf"(TA|FC|LE|USTAR|NETRAD){_QUALIFIERS}|(TS|SWC|P)(_PI\w*|_F\w*|(_\d+){{2}}_\w+)"
_PROBES = {"temperature": "TS", "moisture": "SWC"}
_STEPS = ("H[HR]", "DD")


def read(sheet: Sheet) -> Table | None:
    """Read a tower's table, whose rows are means over their interval and moisture in percent."""
    row = sheet.find("TIMESTAMP_START", _QUALIFIED)
    if row is None and (row := sheet.find("TIMESTAMP", "TA_F")) is None:
        return None
    if has_efflux(sheet.rows[row]) and not matching(sheet.rows[row], _OF_A_TOWER):
        return None
    table = sheet.table(header_at(sheet.rows, row))
    cells = table.cells
    table.from_logger = True
    table.averaged = None if matching(cells, "TIMESTAMP_END") else "start"
    table.units = dict.fromkeys(matching(cells, "SWC.*(?<!QC)"), "%") | table.units
    rain = matching(cells, f"P{_QUALIFIERS}")
    table.rain = sorted(rain, key=lambda heading: -_count(cells[heading]))
    for role, base in _PROBES.items():
        probe = _shallowest(cells[matching(cells, base + _QUALIFIERS)])
        if probe and role_of(probe) != role:
            table.roles[role] = probe
    return table


def records_among(members: list[str]) -> list[str]:
    """Select the records with the finest step among the files of a network's zip archive."""
    for step in _STEPS:
        if found := matching(members, rf".*_(BASE|FULLSET|SUBSET|FLUXMET)_{step}_.*\.csv"):
            return found
    return []


def _shallowest(probes: pd.DataFrame) -> str | None:
    """The highest probe that has at least 80 % as many readings as the fullest."""
    counts = {heading: _count(column) for heading, column in probes.items()}
    full = [h for h, count in counts.items() if count and count >= 0.8 * max(counts.values())]
    return min(full, key=_layer, default=None)


def _count(column: pd.Series) -> int:
    """Count the values that are not missing."""
    return int(column[~column.isin([-9999, "-9999"])].count())


def _layer(heading: str) -> int:
    """Return a probe's vertical index: the second number of its position, or its only one."""
    numbers = re.findall(r"\d+", heading) or ["0"]
    return int(numbers[:2][-1])
