"""Text tables with any usual separator."""

import csv
import io
import re
import warnings
from collections.abc import Collection

import pandas as pd

from soilbayes.data.formats.header import HEAD, find_header, no_table
from soilbayes.data.formats.instruments import read_instrument
from soilbayes.data.formats.sheet import Sheet, absent_under
from soilbayes.data.formats.table import Table
from soilbayes.data.limits import check_size
from soilbayes.data.notation.names import role_of
from soilbayes.exceptions import InputError

_SEPARATORS = (",", "\t", ";", "|", " ")
_ISO_STAMP = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d)?")


def text_sheets(name: str, text: str, named: Collection[str] = ()) -> dict[str, Sheet]:
    """Split a text by each separator that it holds."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    check_size(name, n_rows=text.count("\n"))
    lines = text[:4_000_000].split("\n", HEAD + 20)[: HEAD + 20]
    separators = [s for s in _SEPARATORS if any(s in line for line in lines)] or [","]
    return {separator: _sheet(name, text, lines, separator, named) for separator in separators}


def read_text(name: str, text: str, named: Collection[str], timed: bool = True) -> Table:
    """Read an instrument's file, or else the table under the most convincing header."""
    sheets = text_sheets(name, text, named)
    for separator, sheet in sheets.items():
        # Spaces also occur inside headings, so they separate only where nothing else does.
        if (separator != " " or len(sheets) == 1) and (table := read_instrument(sheet)):
            return table
    candidates = []
    for separator, sheet in sheets.items():
        if header := find_header(sheet.rows, named, timed):
            known, width = header.score
            merit = separator != " " and known > 0, known, separator != " ", width
            candidates.append((merit, sheet, header))
    if not candidates:
        raise no_table(name)
    _, sheet, header = max(candidates, key=lambda candidate: candidate[0])
    return sheet.table(header)


def _sheet(name: str, text: str, lines: list[str], separator: str, named: Collection[str]) -> Sheet:
    """Split the text into a `Sheet` by one separator. `lines` are its first few lines."""
    trimmed = (f"{line.strip() if separator == ' ' else line}\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True)
    rows, lines_before = [], []
    passed = widest = 0
    try:
        for row in reader:
            if any(cells := [" ".join(cell.split()) for cell in row]):
                rows.append(cells)
                lines_before.append(passed)
            passed = reader.line_num
            widest = max(widest, len(row))
    except csv.Error:
        pass  # With the wrong separator, a quote can swallow the rest.

    def read_cells(data_row: int, headings: list[str]) -> pd.DataFrame:
        skipped = lines_before[data_row]
        body = text[sum(len(line) + 1 for line in lines[:skipped]) :]
        sample = rows[data_row:]
        headings = _missing_heading(headings, sample, separator) + headings
        return _cells(name, body, separator, headings, sample[0], widest, skipped)

    return Sheet(name, rows, read_cells, named, text)


def _cells(
    name: str,
    body: str,
    separator: str,
    headings: list[str],
    first: list[str],
    widest: int,
    skipped: int,
) -> pd.DataFrame:
    """Let pandas read the `body`, which follows `skipped` lines and begins with the row `first`."""
    # A row may be as wide as the `widest` seen. Any cells beyond the headings are checked below.
    spare = [f"\0{i}" for i in range(max(widest - len(headings), 0) + 1)]
    roles = {heading: role_of(heading) for heading in headings}
    # Parsed here, the usual stamps never become strings. pandas leaves a column that has others.
    stamps = [
        heading
        for heading, cell in zip(headings, first, strict=False)
        if roles[heading] in ("time", "date") and _ISO_STAMP.fullmatch(cell)
    ]
    labels = [h for h in headings if roles[h] == "collar" or "label" in h.lower()]
    placeholders = separator.join(["x"] * (len(headings) + len(spare)))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # Numbers are converted later.
            cells = pd.read_csv(
                io.BytesIO((placeholders + "\n" + body).encode()),
                sep=r"\s+" if separator == " " else separator,
                header=0,
                names=[*headings, *spare],
                skipinitialspace=True,
                keep_default_na=False,
                na_values={h: ["NAN", *absent_under(h)] for h in (*headings, *spare)},
                dtype=dict.fromkeys(labels, str),  # 1.10 is not 1.1.
                parse_dates=stamps,
                date_format="ISO8601",
            )
    except ValueError as error:
        line = re.search(r"(?:line|row) (\d+)", str(error))
        where = f"Line {int(line[1]) + skipped - 1}" if line else "A line"
        raise InputError(
            f"{where} of {name} has too many cells or an unclosed quote; correct it."
        ) from error
    extra = cells[spare].dropna(how="all")
    extra = extra[cells.loc[extra.index, headings[0]].astype(str).str.match(r"\W*\d")]
    if len(extra):
        example = separator.join(cells.loc[extra.index[0]].dropna().astype(str))[:80]
        raise InputError(
            f"{name} has more cells than column names in the row {example!r}; if those are decimal "
            "commas, save it with semicolons between the cells."
        )
    cells = cells[headings]
    _check_repeated_headers(name, cells)
    return cells


def _missing_heading(headings: list[str], sample: list[list[str]], separator: str) -> list[str]:
    """Return a name for the first column, if every row has one cell more than the header."""
    if not all(len(row) == len(headings) + 1 and row[-1] for row in sample):
        return []
    first, last = sample[0][0], sample[-1][0]
    if all(row[0].isdigit() for row in sample) and first != last and len(first) < 8:
        return ["row"]  # R writes no heading over its row names.
    return ["date"] if separator == " " and re.match(r"\d+:\d\d", sample[0][1]) else []


def _check_repeated_headers(name: str, cells: pd.DataFrame) -> None:
    """Refuse downloads that were pasted together with their columns in another order."""
    headings = set(cells.columns)
    texts = cells.select_dtypes(exclude="number")
    if texts.shape[1] < 3:  # A header would have made text of the columns of numbers.
        return
    for row in cells[texts.iloc[:, 0].isin(headings)].drop_duplicates().to_numpy():
        if len(headings.intersection(row)) < 2:  # A label, such as a treatment called manure.
            continue
        for heading, cell in zip(cells.columns, map(str, row), strict=True):
            if cell != heading and cell in headings and not heading.startswith(f"{cell} ["):
                raise InputError(
                    f"Part-way down {name}, a new header has {cell!r} under {heading!r}; "
                    "save each part as a file, and give them together."
                )
