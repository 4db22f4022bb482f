"""Campbell Scientific's TOA5 tables: a line about the logger, then names, units and processing."""

from soilbayes.data.formats.header import distinct
from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import Table


def read(sheet: Sheet) -> Table | None:
    """The table. A logger stamps an average or a total with the end of its interval."""
    top = sheet.find("TOA5")
    if top is None or top + 1 == len(sheet.rows):
        return None
    headings = sheet.rows[top + 1]
    # Either line may be blank, or have been deleted. Data begin with a date.
    below = sheet.rows[top + 2 : top + 4]
    n_lines = next((i for i, row in enumerate(below) if row[0][:1].isdigit()), len(below))
    units, processing = [], []
    for line in below[:n_lines]:
        if {"Avg", "Smp", "Tot", "Min", "Max"} & set(line):
            processing = line
        else:
            units = line
    table = sheet.export(top + 2 + n_lines, headings, units)
    methods = dict(zip(distinct(headings), processing, strict=False))
    table.averaged_columns = {heading for heading, how in methods.items() if how == "Avg"}
    table.totals = {heading for heading, how in methods.items() if how == "Tot"}
    table.from_logger = True
    return table
