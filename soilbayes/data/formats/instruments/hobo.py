"""Exports of Onset's HOBO loggers, from HOBOware and HOBOconnect."""

import re
from typing import NamedTuple

from soilbayes.data.formats.header import distinct
from soilbayes.data.formats.instruments.common import matching
from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import Table

# "Date Time, GMT-05:00" or "Date-Time (EDT)". The zone is read later, as that of any heading.
_TIME = r"Date[ -]Time(,| -) GMT.*|Date-Time \(.+\)"
# HOBOware writes "Temp, °F (LGR S/N: 1, LBL: Soil)", and HOBOconnect "Ch:1 - Temperature (°C)".
_SERIES = re.compile(
    r"(?:Ch: ?\d+ *- *)?(?P<quantity>[^,(]*?) *(?:, *(?P<unit>[^(]+?)|\((?P<bracketed>[^():]+)\))"
    r" *(?:\((?P<details>.*)\))?"
)
_TEMPERATURE_UNIT = re.compile(r"[°º*]?[CF]")


class _Series(NamedTuple):
    """A HOBO heading's quantity and user's label, in lower case, and its unit."""

    quantity: str
    unit: str
    label: str


def read(sheet: Sheet) -> Table | None:
    """Read a HOBO export, under headings such as ``Soil temperature 1``, numbered by column."""
    row = sheet.find(rf"{_TIME}|Time, GMT.*")
    if row is None:
        return None
    written = sheet.rows[row]
    series = {i: found for i, heading in enumerate(written) if (found := _series(heading))}
    # A logger that measures humidity is in the air.
    in_air = any(re.match(r"rh\b|dew", found.quantity) for found in series.values())
    names: dict[int, str] = {}
    for position, found in series.items():
        if name := _name(found, in_air):
            depth = re.search(r"\d+(\.\d+)? ?[cm]m\b", found.label)
            names[position] = f"{name} {depth[0] if depth else len(names) + 1}"
    if not names:
        return None
    headings = distinct(sheet.renamed(written, names))
    units = [series[i].unit.replace("*", "°") if i in names else "" for i in range(len(written))]
    table = sheet.export(row + 1, headings, units)
    if stamps := matching(headings, _TIME):
        table.roles["time"] = stamps[0]
    table.rain = [headings[i] for i, name in names.items() if name.startswith("Rain")]
    table.totals = set(table.rain)
    # Columns of events, such as "Coupler Attached", tell no series apart.
    events = matching(table.cells, "(Coupler|Host|Stopped|Started|End of|Button).*")
    table.cells = table.cells.drop(columns=events)
    table.from_logger = True
    return table


def _series(heading: str) -> _Series | None:
    found = _SERIES.fullmatch(heading)
    if not found:
        return None
    label = re.search(r"LBL: *(.*)", found["details"] or "")
    unit = found["unit"] or found["bracketed"]
    if found["unit"] and found["details"] and _TEMPERATURE_UNIT.fullmatch(found["details"]):
        # HOBOconnect puts a label first: "Plot 1, Temperature (°C)".
        return _Series(unit.lower(), found["details"], found["quantity"].lower())
    return _Series(found["quantity"].lower(), unit.strip(), label[1].lower() if label else "")


def _name(series: _Series, in_air: bool) -> str | None:
    """Return a heading for what a series measures and where, or None if no model reads it."""
    words = f"{series.quantity} {series.label}"
    if re.search(r"\b(max|min|std|dew|accum)", series.quantity):
        return None
    if _TEMPERATURE_UNIT.fullmatch(series.unit):
        if "soil" in words:
            return "Soil temperature"
        if in_air or re.search(r"(?<![a-z])(air|ambient|chamber|integrated|internal)", words):
            return "Air temperature"
        return "Temperature"
    if re.match(r"water content|soil moisture", series.quantity):
        return "Soil moisture"
    return "Rain" if series.quantity in ("rain", "rainfall") else None
