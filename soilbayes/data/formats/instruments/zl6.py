"""Exports of METER's ZL6 logger: rows of ports, of sensors, and of units with their quantities."""

import re

from soilbayes.data.formats.header import distinct
from soilbayes.data.formats.instruments.common import matching
from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import Table
from soilbayes.data.notation.names import simplified

_PORT = r"Port ?(\d+)"
_UNIT_FIRST = r"(m[³3]/m[³3]|°[CF]|%|mm|in|kPa) \w.*"
_CLEARER = {"water_content": "soil_moisture"}


def read(sheet: Sheet) -> Table | None:
    """The readings, under headings such as ``soil_moisture_2`` for the probe on port 2."""
    top, row = sheet.find(_PORT), sheet.find("Timestamps?", _UNIT_FIRST)
    # A workbook repeats each configuration as uncalibrated readings.
    if top is None or row is None or not 0 < row - top <= 3 or sheet.title.startswith("Raw"):
        return None
    written = sheet.rows[row]
    names, units = {}, [""] * len(written)
    for position, port in enumerate(sheet.row(top, len(written))):
        number = re.fullmatch(_PORT, port, re.IGNORECASE)
        unit, _, quantity = written[position].partition(" ")
        if number and quantity:
            quantity = simplified(quantity)
            names[position] = f"{_CLEARER.get(quantity, quantity)}_{number[1]}"
            units[position] = unit
    headings = distinct(sheet.renamed(written, names))
    table = sheet.export(row + 1, headings, units)
    table.roles["time"] = matching(headings, "Timestamps?")[0]
    table.rain = [headings[i] for i, name in names.items() if name.startswith("precipitation")]
    table.totals = set(table.rain)
    table.serial, table.from_logger = sheet.rows[top][0] or None, True
    return table
