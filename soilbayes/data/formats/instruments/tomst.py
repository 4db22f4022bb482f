"""Files of the TOMST TMS logger, which have no header."""

import re

from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import Table
from soilbayes.data.notation.numbers import to_numbers

_TEMPERATURES = ["Soil temperature", "Air temperature at the surface", "Air temperature"]
_HEADINGS = ["index", "time", "zone", *_TEMPERATURES, "Raw count", "shake", "error"]
_ROW = re.compile(r"\d+;\d+([-./]\d+){2}[^;]*;-?\d+(;-?\d+([.,]\d+)?){3};\d+;\d+;\d+;*")
_NO_SENSOR = -200


def read(sheet: Sheet) -> Table | None:
    """The three temperatures, and the moisture sensor's count, which is not a moisture."""
    # A title may have been typed above. A row of headings would make it the user's own table.
    first = next((i for i, row in enumerate(sheet.rows) if sum(map(bool, row)) > 2), None)
    if first is None or not _ROW.fullmatch(";".join(sheet.rows[first])):
        return None
    cells = sheet.cells(first, _HEADINGS)[["time", *_TEMPERATURES, "Raw count"]]
    table = Table(sheet.name, cells, dict.fromkeys(_TEMPERATURES, "°C"), {"time": "time"}, "UTC")
    table.from_logger = True
    table.notes.append(
        f"The times of {sheet.name}, a TOMST logger's, are in UTC. Unless the fluxes' are too, "
        "give their zone with --timezone (timezone=)."
    )
    if to_numbers(cells[_TEMPERATURES[1]]).eq(_NO_SENSOR).all():
        # A Thermologger or a dendrometer, whose only sensor is above the ground.
        table.cells = cells[["time"]].assign(**{"Air temperature": cells["Soil temperature"]})
    else:
        table.notes.append(
            f"The raw count in {sheet.name} is not used as moisture: it needs calibration for "
            "the soil."
        )
    return table
