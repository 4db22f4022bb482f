"""Text tables: CSV with any usual separator, AmeriFlux, FLUXNET and Campbell TOA5."""

import csv
import io
import re
import warnings
from collections.abc import Collection

import pandas as pd

from soilbayes.data.formats.table import HEAD, Header, Table, find_header, no_table
from soilbayes.data.limits import check_size
from soilbayes.data.notation.names import recognise, simplified
from soilbayes.exceptions import InputError

_SEPARATORS = (",", "\t", ";", "|", " ")
_ISO_STAMP = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d)?")


def read_delimited(name: str, text: str, named: Collection[str]) -> Table:
    """Find the separator and the header, and let pandas read the rest."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    check_size(name, n_rows=text.count("\n"))
    lines = text[:4_000_000].split("\n", HEAD + 20)[: HEAD + 20]
    candidates = []
    for separator in _SEPARATORS:
        if any(separator in line for line in lines):
            rows, ends = _rows(lines, separator)
            if header := find_header(rows, named):
                # Spaces also occur inside headings, so they separate only where nothing else does.
                known, width = header.score
                merit = separator != " " and known > 0, known, separator != " ", width
                candidates.append((merit, separator, header, rows, ends))
    if not candidates:
        raise no_table(name)
    _, separator, header, rows, ends = max(candidates, key=lambda candidate: candidate[0])
    header.check_data(name, len(rows))

    body = text[sum(len(line) + 1 for line in lines[: ends[header.data_row - 1]]) :]
    table = Table(
        name,
        _cells(name, body, separator, header, rows, ends[header.data_row - 1]),
        header.units(rows),
    )
    _note_conventions(table, rows, header)
    return table


def _note_conventions(table: Table, rows: list[list[str]], header: Header) -> None:
    """Record what TOA5 and the flux networks say of their tables."""
    names = {simplified(heading): heading for heading in header.headings}
    if rows[0][:1] == ["TOA5"]:
        table.from_logger = True
        # A Campbell logger stamps an average with the end of its interval.
        processing = dict(zip(header.headings, rows[header.data_row - 1], strict=False))
        table.averaged_columns = {heading for heading, how in processing.items() if how == "Avg"}
    elif ("timestamp_start" in names and {"ta", "ta_f", "fc", "le"} & set(names)) or {
        "timestamp",
        "ta_f",
    } <= set(names):
        table.from_logger = True
        table.averaged = None if "timestamp_end" in names else "start"
        table.units |= {
            heading: "%" for name, heading in names.items() if re.fullmatch("swc.*(?<!qc)", name)
        }


def _rows(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The cells of each row, and how many lines have passed at its end."""
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:
        pass  # With the wrong separator, a quote can swallow the rest.
    return rows, ends


def _cells(
    name: str, body: str, separator: str, header: Header, rows: list[list[str]], skipped: int
) -> pd.DataFrame:
    headings = list(header.headings)
    sample = [row for row in rows[header.data_row :] if any(row)]
    if all(len(row) == len(headings) + 1 and row[-1].strip() for row in sample):
        if (
            all(row[0].isdigit() for row in sample)
            and sample[0][0] != sample[-1][0]
            and len(sample[0][0]) < 8
        ):
            headings.insert(0, "row")  # R writes no heading over its row names.
        elif separator == " " and re.match(r"\d+:\d\d", sample[0][1]):
            headings.insert(0, "date")
    spare = [f"\0{i}" for i in range(max(map(len, sample)) - len(headings) + 1)]
    # Parsed here, the usual stamps never become strings. pandas leaves a column that has others.
    stamps = [
        heading
        for heading, cell in zip(headings, sample[0], strict=False)
        if _role(heading) in ("time", "date") and _ISO_STAMP.fullmatch(cell)
    ]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # Numbers are converted later.
            cells = pd.read_csv(
                io.BytesIO(
                    (separator.join(["x"] * (len(headings) + len(spare))) + "\n" + body).encode()
                ),
                sep=r"\s+" if separator == " " else separator,
                header=0,
                names=[*headings, *spare],
                skipinitialspace=True,
                na_values=["NAN"],
                dtype={h: str for h in headings if _role(h) == "collar"},  # 1.10 is not 1.1.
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


def _role(heading: str) -> str | None:
    return getattr(recognise(heading), "role", None)


def _check_repeated_headers(name: str, cells: pd.DataFrame) -> None:
    """Refuse downloads that were pasted together with their columns in another order."""
    headings = list(cells.columns)
    texts = cells.select_dtypes(exclude="number")
    if texts.shape[1] < 3:  # A header would have made text of the columns of numbers.
        return
    for row in cells[texts.iloc[:, 0].isin(headings)].drop_duplicates().to_numpy():
        for heading, cell in zip(headings, map(str, row), strict=True):
            if cell != heading and cell in headings:
                raise InputError(
                    f"Part-way down {name}, a new header has {cell!r} under {heading!r}; "
                    "save each part as a file, and give them together."
                )
