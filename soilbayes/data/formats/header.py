"""Find the row of headings in a table of no known instrument, and the units beside it."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from soilbayes.data.notation.names import role_of
from soilbayes.data.notation.units import is_unit
from soilbayes.exceptions import InputError

#: A header is looked for in this many rows.
HEAD = 200
#: What a blank heading is called, before its position.
UNNAMED = "Unnamed: "
#: This many cells show whether a row holds words or values.
_GLANCE = 100
_MOST_JUDGED = 5000
_NO_UNIT = re.compile(r"[-=_]*|(at )?[\d.,\- ]+[cm]?m")
_DATE_OR_TIME = re.compile(r"\d:\d\d|\d{4}|\d[-/.]\d+[-/.]\d")
_VALUE = re.compile(r"\W*\d[\d\W]*(e[-+]?\d+|[tT][\d\W]+[zZ]?| ?[aApP][mM])?|NA|NAN|NaN|nan")


class Header(NamedTuple):
    """The row of headings, the first row of data, and a score of how like a header it is."""

    row: int
    data_row: int
    score: tuple[int, int] = (0, 0)

    def units(self, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> dict[str, str]:
        """The units that stand under the headings, or known ones that stand just above them."""
        below = rows[self.row + 1 : self.data_row]
        above = rows[max(self.row - 1, 0) : self.row]
        units = {}
        for position, heading in enumerate(headings):
            cells = [
                row[position].strip(" ()[]") if position < len(row) else ""
                for row in [*below, *above]
            ]
            # One that is not known is kept too, so that it is refused rather than passed over.
            others = [c for c in cells[: min(len(below), 1)] if not _NO_UNIT.fullmatch(c)]
            if found := [cell for cell in [*filter(is_unit, cells), *others] if cell != heading]:
                units[heading] = found[0]
        return units


def find_header(
    rows: Sequence[Sequence[str]], named: Collection[str], timed: bool = True
) -> Header | None:
    """Find the row with the most known or `named` headings. A tie goes to the widest.

    A table that is not `timed` may hold only words, and has no rows of units.
    """
    scores = {}
    for number, row in enumerate(rows[:HEAD]):
        filled = [cell for cell in row[:_MOST_JUDGED] if cell]
        if sum(map(_is_value, filled[:_GLANCE])) > len(filled[:_GLANCE]) / 2:
            continue
        words = [cell for cell in filled if not _is_value(cell)]
        if len(words) >= 2:
            known = {word if word.lower() in named else role_of(word) for word in set(words)}
            scores[number] = len(known - {None}), len(words)
    if not scores:
        return None
    best = max(scores, key=scores.__getitem__)
    header = header_at(rows, best) if timed else Header(best, best + 1)
    return header._replace(score=scores[best])


def header_at(rows: Sequence[Sequence[str]], row: int) -> Header:
    """Return the `Header` in a given row, with its data beginning below any rows of units."""
    return Header(row, next((i for i in range(row + 1, len(rows)) if _is_data(rows[i])), len(rows)))


def distinct(headings: Sequence[str]) -> list[str]:
    """Name the blank headings, and number the repeated ones."""
    names: dict[str, None] = {}
    for position, heading in enumerate(headings):
        name = heading.lstrip("# ") or f"{UNNAMED}{position}"
        names[f"{name} [{position + 1}]" if name in names else name] = None
    return list(names)


class NoTable(InputError):
    """A file has no header."""


def no_table(name: str, columns: str = "time, efflux, temperature and moisture") -> NoTable:
    """The error for a file without a header, which might have had these `columns`."""
    return NoTable(
        f"{name} has no row of column names in its first {HEAD} rows; give a table with columns "
        f"such as {columns}."
    )


def _is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell))


def _is_data(row: Sequence[str]) -> bool:
    numbers = _is_value(row[0]) and all(_is_value(cell or "0") for cell in row)
    if not numbers and any(map(is_unit, row[:_GLANCE])):  # Some, such as 0-1, look like numbers.
        return any(map(_DATE_OR_TIME.search, row))
    return any(_is_value(cell) or re.search(r"\d:\d\d", cell) for cell in row)
