"""A table as its file holds it, and where in a sheet of cells it begins."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import pandas as pd

from soilbayes.data.notation.names import recognise
from soilbayes.data.notation.units import is_unit
from soilbayes.exceptions import InputError

Stamp: TypeAlias = Literal["start", "middle", "end"]

#: A header is looked for in this many rows.
HEAD = 200
_MOST_COLUMNS = 5000
_NO_UNIT = re.compile(r"[-=_]*|(at )?[\d.,\- ]+[cm]?m")
_DATE_OR_TIME = re.compile(r"\d:\d\d|\d{4}|\d[-/.]\d+[-/.]\d")


@dataclass
class Table:
    """The cells under a header, and what the format says of them.

    Attributes:
        name: What messages call it.
        cells: The columns, under their own headings, not yet converted.
        units: The unit of each column that the format gives one for.
        roles: The column for each role that the format names.
        zone: The zone of its naive times, if the format gives it.
        averaged: If rows are means over their interval, which end of it the time marks.
        averaged_columns: Columns that are means over the interval which ends at their time.
        from_logger: Whether it is of a kind that holds drivers and usually no efflux.
        from_workbook: Whether it is a sheet of one.
        notes: What the reader should be told.
    """

    name: str
    cells: pd.DataFrame
    units: dict[str, str] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    zone: str | None = None
    averaged: Stamp | None = None
    averaged_columns: set[str] = field(default_factory=set)
    from_logger: bool = False
    from_workbook: bool = False
    notes: list[str] = field(default_factory=list)


class Header(NamedTuple):
    """The row of headings, the first row of data, and how table-like the find is."""

    row: int
    data_row: int
    headings: list[str]
    score: tuple[int, int]

    def check_data(self, name: str, n_rows: int) -> None:
        """Refuse a header with nothing under it."""
        if self.data_row >= n_rows:
            raise InputError(f"{name} has column names but no rows of data; give the whole file.")

    def units(self, rows: Sequence[Sequence[str]]) -> dict[str, str]:
        """The units that stand under the headings, or known ones that stand just above them."""
        below = rows[self.row + 1 : self.data_row]
        above = rows[max(self.row - 1, 0) : self.row]
        units = {}
        for position, heading in enumerate(self.headings):
            cells = [
                row[position].strip(" ()[]") if row[position:] else "" for row in [*below, *above]
            ]
            # One that is not known is kept too, so that it is refused rather than passed over.
            others = [c for c in cells[: min(len(below), 1)] if not _NO_UNIT.fullmatch(c)]
            if found := [cell for cell in [*filter(is_unit, cells), *others] if cell != heading]:
                units[heading] = found[0]
        return units


def find_header(rows: Sequence[Sequence[str]], named: Collection[str]) -> Header | None:
    """The row with the most headings that are known or `named`, and among those the widest."""
    best = None
    for number, row in enumerate(rows[:HEAD]):
        cells = [" ".join(cell.split()) for cell in row[:_MOST_COLUMNS]]
        words = [cell for cell in cells if cell and not _is_value(cell)]
        if len(words) < 2 or len(words) < sum(map(bool, cells)) / 2:
            continue
        known = {
            cell if cell.lower() in named else getattr(recognise(cell), "role", None)
            for cell in words
        }
        score = len(known - {None}), len(words)
        data_row = next((i for i in range(number + 1, len(rows)) if _is_data(rows[i])), len(rows))
        if best is None or score > best.score:
            best = Header(number, data_row, _distinct(cells), score)
    return best


def no_table(name: str) -> InputError:
    """The error for a file without a header."""
    return InputError(
        f"{name} has no row of column names in its first {HEAD} rows; give a table with columns "
        "such as time, efflux, temperature and moisture."
    )


def _is_value(cell: str) -> bool:
    return bool(
        re.fullmatch(r"\W*\d[\d\W]*(e[-+]?\d+|[tT][\d\W]+[zZ]?| ?[aApP][mM])?|NA|NAN|NaN|nan", cell)
    )


def _is_data(row: Sequence[str]) -> bool:
    numbers = (
        bool(row) and _is_value(row[0].strip()) and all(_is_value(c.strip() or "0") for c in row)
    )
    if not numbers and any(map(is_unit, row[:100])):  # Some units, such as 0-1, look like numbers.
        return any(map(_DATE_OR_TIME.search, row))
    return any(_is_value(cell.strip()) or re.search(r"\d:\d\d", cell) for cell in row)


def _distinct(headings: Sequence[str]) -> list[str]:
    """Name the blank headings, and number the repeated ones."""
    names: dict[str, None] = {}
    for position, heading in enumerate(headings):
        name = heading.lstrip("# ") or f"Unnamed: {position}"
        names[f"{name} [{position + 1}]" if name in names else name] = None
    return list(names)
