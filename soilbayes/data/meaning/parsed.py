"""What one table says by itself: which column is what, and each row's time and efflux."""

from dataclasses import replace

from soilbayes.data.formats.table import Table
from soilbayes.data.meaning.gases import carbon_dioxide_rows
from soilbayes.data.meaning.options import Options
from soilbayes.data.meaning.quantities import Quantities
from soilbayes.data.meaning.roles import assign_roles, describe_unused
from soilbayes.data.meaning.timing import describe_unread_clock, reading_times


class Parsed:
    """A table's dated rows of CO2, before it is known which series each belongs to.

    Attributes:
        table: The table as it was opened.
        cells: The dated rows of CO2, without the columns that the user left unread.
        roles: The headings for each role, best first.
        named: The roles whose column the user or the format named.
        times: The ``time`` at the middle of each row, and its ``duration`` in hours if known.
        fluxes: Each column of efflux, in µmol CO2 m-2 s-1.
        quantities: Converts the other columns.
        notes: What was dropped or converted.
    """

    def __init__(self, table: Table, options: Options) -> None:
        self.table, self.notes = table, list(table.notes)
        ignored = {str(heading).lower() for heading in options.ignore}
        kept = [heading for heading in table.cells if heading.lower() not in ignored]
        table = replace(table, cells=table.cells[kept])
        self.roles = roles = assign_roles(table, options.columns, options.factors)
        self.named = {*options.columns, *table.roles}
        if options.only_drivers:
            roles["efflux"] = []
        if roles["efflux"]:
            table.cells = table.cells[carbon_dioxide_rows(table, roles["treatment"], self.notes)]
            self.notes += describe_unused(table, roles, "efflux" in options.columns)
        self.times = reading_times(table, roles, options, self.notes).dropna(subset="time")
        self.cells = table.cells = table.cells.loc[self.times.index]
        self.notes += describe_unread_clock(self.cells, self.times["time"])
        self.quantities = Quantities(table, options, self.notes)
        self.fluxes = {h: self.quantities.convert(h, "efflux") for h in roles["efflux"]}
