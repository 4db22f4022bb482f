"""A text file or one sheet of a workbook, before its format is known."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from soilbayes.data.formats.header import UNNAMED, Header, distinct
from soilbayes.data.formats.table import Table
from soilbayes.exceptions import InputError

#: An instrument's headings are looked for in this many rows, and this many columns.
_TOP, _LEFT = 40, 500
#: What pandas takes as missing, but for None, which may be a treatment.
ABSENT = (
    *("", "NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)


def absent_under(heading: str) -> list[str]:
    """The words that mark a missing value in the column with this heading."""
    of_treatments = re.search(r"(?i)treat|trt|management|practice|factor_level|^plot", heading)
    return [*ABSENT] if of_treatments else [*ABSENT, "None"]


class NoRowsError(InputError):
    """A header has nothing under it."""


@dataclass(frozen=True)
class Sheet:
    """Rows of cells, which a format recognises by the first few and then reads as a `Table`.

    Attributes:
        name: What messages call the file.
        rows: The first rows that are not blank, as text with single spaces.
        read_cells: Reads everything from one of `rows` down, under the headings given.
        named: The headings that the user named, in lower case.
        text: The whole text, if the sheet is a text file.
        title: The name of a workbook's sheet.
    """

    name: str
    rows: list[list[str]]
    read_cells: Callable[[int, list[str]], pd.DataFrame]
    named: Collection[str] = ()
    text: str = ""
    title: str = ""

    def find(self, *patterns: str) -> int | None:
        """The first row in which every pattern matches some whole cell, in any letter case."""
        matchers = [re.compile(pattern, re.IGNORECASE).fullmatch for pattern in patterns]
        for number, row in enumerate(self.rows[:_TOP]):
            if all(any(map(matches, row[:_LEFT])) for matches in matchers):
                return number
        return None

    def row(self, number: int, width: int) -> list[str]:
        """Return a row cut or padded to `width` cells. A row outside the sheet is blank."""
        cells = self.rows[number] if 0 <= number < len(self.rows) else []
        return (cells + [""] * width)[:width]

    def cells(self, data_row: int, headings: Sequence[str]) -> pd.DataFrame:
        """Read the cells from a row down, without columns that have neither heading nor value."""
        if data_row >= len(self.rows):
            raise NoRowsError(
                f"{self.name} has column names but no rows of data; give the whole file."
            )
        cells = self.read_cells(data_row, distinct(headings))
        empty = [h for h in cells if h.startswith(UNNAMED) and cells[h].isna().all()]
        return cells.drop(columns=empty)

    def table(self, header: Header) -> Table:
        """Read the table under a header, with any units that stand beside it."""
        headings = self.rows[header.row]
        cells = self.cells(header.data_row, headings)
        return Table(self.name, cells, header.units(distinct(headings), self.rows))

    def export(self, data_row: int, headings: Sequence[str], units: Sequence[str] = ()) -> Table:
        """Read an instrument's table, less the header lines that joined downloads repeat."""
        cells = self.cells(data_row, headings)
        if len(cells.columns) and cells.dtypes.iloc[0].kind == "O":
            repeated = cells.iloc[:, 0].isin({row[0] for row in self.rows[:data_row]})
            cells = cells[~repeated].reset_index(drop=True)
        by_heading = zip(distinct(headings), units, strict=False)
        return Table(self.name, cells, {heading: unit for heading, unit in by_heading if unit})

    def renamed(self, headings: Sequence[str], names: Mapping[int, str]) -> list[str]:
        """Return the headings with `names` at some positions, except where the user named one."""
        return [
            heading if heading.lower() in self.named else names.get(position, heading)
            for position, heading in enumerate(distinct(headings))
        ]
