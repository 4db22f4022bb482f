"""Campbell Scientific's TOA5 tables: a line about the logger, then names, units and processing."""

from soilbayes.data.formats.header import distinct
from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import Table


def read(sheet: Sheet) -> Table | None:
    """The table. A logger stamps an average or a total with the end of its interval."""
    if (top := sheet.find("TOA5")) is not None:
        row = top + 1
    elif sheet.row(0, 1) == ["TIMESTAMP"] and sheet.row(1, 2) == ["TS", "RN"]:
        row = 0  # The first line has been deleted.
    else:
        return None
    headings = sheet.rows[row] if row < len(sheet.rows) else []
    # Either line may be blank, or have been deleted. Data begin with a date.
    below = sheet.rows[row + 1 : row + 3]
    n_lines = next((i for i, line in enumerate(below) if line[0][:1].isdigit()), len(below))
    units, processing = [], []
    for line in below[:n_lines]:
        if {"Avg", "Smp", "Tot", "Min", "Max"} & set(line):
            processing = line
        else:
            units = line
    table = sheet.export(row + 1 + n_lines, headings, units)
    methods = dict(zip(distinct(headings), processing, strict=False))
    table.averaged_columns = {heading for heading, how in methods.items() if how == "Avg"}
    table.totals = {heading for heading, how in methods.items() if how == "Tot"}
    table.from_logger = True
    return table
