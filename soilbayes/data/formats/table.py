"""A table as its file holds it, with what its format says of the columns."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import pandas as pd

Stamp: TypeAlias = Literal["start", "middle", "end"]

#: The unit in which most instruments give their efflux.
MICROMOLES = "µmol m-2 s-1"


@dataclass
class Table:
    """The cells under a header, and what the format says of them.

    Attributes:
        name: What messages call the table.
        cells: The columns, under their own headings, not yet converted.
        units: The unit of each column that the format gives one for.
        roles: The column for each role that the format names.
        zone: The zone of its naive times, if the format gives it.
        averaged: If rows are means over their interval, which end of it the time marks.
        averaged_columns: Columns that are means over the interval which ends at their time.
        totals: Columns that are sums over the interval which ends at their time.
        rain: Columns that the format knows to be precipitation, best first.
        serial: The logger's serial number. A workbook's sheets that share one are one record.
        from_logger: Whether its format holds drivers and usually no efflux.
        from_workbook: Whether the table is a sheet of a workbook.
        notes: What the reader should be told.
    """

    name: str
    cells: pd.DataFrame
    units: dict[str, str] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    zone: str | None = None
    averaged: Stamp | None = None
    averaged_columns: set[str] = field(default_factory=set)
    totals: set[str] = field(default_factory=set)
    rain: list[str] = field(default_factory=list)
    serial: str | None = None
    from_logger: bool = False
    from_workbook: bool = False
    notes: list[str] = field(default_factory=list)
