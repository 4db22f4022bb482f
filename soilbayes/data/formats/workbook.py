"""Excel and OpenDocument workbooks."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import replace

import pandas as pd
from python_calamine import CalamineError

from soilbayes.data.formats.header import HEAD, find_header, no_table
from soilbayes.data.formats.instruments import read_instrument
from soilbayes.data.formats.sheet import ABSENT, NoRowsError, Sheet, absent_under
from soilbayes.data.formats.table import Table
from soilbayes.data.notation.names import role_of
from soilbayes.exceptions import InputError, unknown

#: The first bytes of a zip archive (xlsx, ods) and of the older xls container.
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
#: Footnotes are looked for in the parts of a workbook up to so many bytes.
_LARGEST_TYPED = 5_000_000
#: Raised digits after a digit, unless they are a power of ten. Groups 1 and 2 surround them.
_FOOTNOTE = re.compile(
    rb"(\d(?<![>x*(\[\x97]10)(?<![x*\x97] 10)</t></r><r><rPr>(?:<\w[^<>]*/>){0,9}"
    rb'<vertAlign val="superscript"/>(?:<\w[^<>]*/>){0,9}</rPr><t[^<>]*>)[\d, ]+(</t>)'
)
#: What calamine, zipfile and openpyxl raise at a damaged file.
_DAMAGE = (
    CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    KeyError,
    SyntaxError,
)
_CLOCKS = {"time", "date", "start", "end", "day_of_year"}
_MEASURED = ("efflux", "temperature", "moisture")


def read_workbook(
    name: str, content: bytes, named: Collection[str], title: str | None, timed: bool = True
) -> Table:
    """Read the sheet with the `title`, or else the only one that holds the record."""
    sheets = workbook_sheets(name, content, title, named)
    tables = {
        sheet.title: table for sheet in sheets if (table := _table(sheet, len(sheets) > 1, timed))
    }
    if not tables:
        raise no_table(name)
    roles = {title: _roles(table, named) for title, table in tables.items()}
    best = max(
        tables, key=lambda t: ("efflux" in roles[t], len(roles[t]), len(tables[t].cells) > 9)
    )
    table = tables[best]
    parts = [t for t in tables if t == best or (table.serial and tables[t].serial == table.serial)]
    if rivals := [t for t in tables if t not in parts and _are_rivals(best, t, tables, roles)]:
        raise InputError(
            f"The sheets {', '.join(map(repr, [*parts, *rivals]))} of {name} all hold records; "
            "choose one with --sheet (sheet=), or save each as a file and give them together."
        )
    table = _joined([tables[part] for part in parts])
    if len(sheets) > 1:
        table.notes.append(f"Read the sheet{'s' * (len(parts) > 1)} {', '.join(map(repr, parts))}.")
    return replace(table, from_workbook=True)


def workbook_sheets(
    name: str, content: bytes, title: str | None, named: Collection[str] = ()
) -> list[Sheet]:
    """Open the sheet with the `title`, or all sheets."""
    return [_sheet(name, *found, named) for found in _load(name, content, title).items()]


def _load(name: str, content: bytes, title: str | None) -> dict[str, pd.DataFrame]:
    """Load the cells of the sheet with the `title`, or of all sheets, without blank rows."""
    try:
        zipped = content.startswith(SIGNATURES[0])
        sparse = zipped and _has_stray_cells(content)
        content = _without_footnote_marks(content) if zipped else content
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # Of styles, which are not read.
            with pd.ExcelFile(io.BytesIO(content), "openpyxl" if sparse else "calamine") as book:
                if title is not None and title not in book.sheet_names:
                    raise unknown(f"sheet of {name} called", title, book.sheet_names)
                return {
                    title: _filled_cells(book, title) if sparse else _all_cells(book, title)
                    for title in ([title] if title else book.sheet_names)
                }
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{name} is not a readable workbook; save it again as xlsx or CSV."
        ) from error


def _has_stray_cells(content: bytes) -> bool:
    """Whether a sheet spans far more cells than it holds. calamine would allocate them all."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            if member.filename.startswith("xl/worksheets/") and member.filename.endswith(".xml"):
                with archive.open(member) as xml:
                    extent = _EXTENT.search(xml.read(4096))
                letters, n_rows = extent.groups() if extent else (b"", b"0")
                n_columns = sum((code - 64) * 26**i for i, code in enumerate(letters[::-1]))
                if n_columns * int(n_rows) > max(member.file_size, 200_000):
                    return True
    return False


def _without_footnote_marks(content: bytes) -> bytes:
    """Drop the raised marks that would be read as digits, and so make Plot 15 of Plot 1."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        typed = (m.filename for m in archive.infolist() if m.file_size < _LARGEST_TYPED)
        marked = {name for name in typed if b"superscript" in archive.read(name)}
        if not marked:
            return content
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as mended:
            for name in dict.fromkeys(archive.namelist()):
                part = archive.read(name)
                mended.writestr(name, _FOOTNOTE.sub(rb"\1\2", part) if name in marked else part)
    return copy.getvalue()


def _all_cells(book: pd.ExcelFile, title: str) -> pd.DataFrame:
    cells = pd.read_excel(
        book, title, header=None, dtype=object, keep_default_na=False, na_values=ABSENT
    )
    return cells.dropna(how="all")


def _filled_cells(book: pd.ExcelFile, title: str) -> pd.DataFrame:
    """Stream a sheet with openpyxl, keeping only the rows and columns that hold something."""
    sheet = book.book[title]
    sheet.reset_dimensions()
    rows = (
        {column: value for column, value in enumerate(row) if value is not None}
        for row in filter(None, sheet.iter_rows(values_only=True))
    )
    return pd.DataFrame(list(filter(None, rows)), dtype=object).sort_index(axis=1)


def _sheet(name: str, title: str, cells: pd.DataFrame, named: Collection[str]) -> Sheet:
    def read_cells(data_row: int, headings: list[str]) -> pd.DataFrame:
        body = cells.iloc[data_row:, : len(headings)]
        body = body.set_axis(headings[: body.shape[1]], axis=1).reindex(columns=headings)
        body = body.mask(body.isin({h: absent_under(h) for h in headings}))
        return body.reset_index(drop=True).infer_objects()

    top = cells.iloc[: HEAD + 20].to_numpy()
    rows = [["" if pd.isna(cell) else " ".join(str(cell).split()) for cell in row] for row in top]
    return Sheet(name, rows, read_cells, named, title=title)


def _table(sheet: Sheet, among_others: bool, timed: bool) -> Table | None:
    """Read a sheet's table. If it is `among_others`, one with no data gives None."""
    try:
        if table := read_instrument(sheet):
            return table
        header = find_header(sheet.rows, sheet.named, timed)
        return sheet.table(header) if header else None
    except NoRowsError:
        if among_others:
            return None
        raise


def _roles(table: Table, named: Collection[str]) -> set[str]:
    """The roles that a table's columns play. A `named` one of no known role may be the efflux."""
    found = (role_of(h) or ("efflux" if h.lower() in named else None) for h in table.cells)
    return {*table.roles, *filter(None, found)}


def _are_rivals(
    best: str, other: str, tables: dict[str, Table], roles: dict[str, set[str]]
) -> bool:
    """Whether the `other` sheet may be more of the record in the `best`, such as another year."""
    if list(tables[best].cells) == list(tables[other].cells):
        return True
    if all(re.search(r"(19|20)\d\d", title) for title in (best, other)):
        return bool(roles[other] & _CLOCKS)
    leading = next((role for role in _MEASURED if role in roles[best]), None)
    return bool(roles[other] & _CLOCKS) and leading in roles[other]


def _joined(tables: list[Table]) -> Table:
    """Join the successive sheets of one logger, whose columns may differ."""
    if len(tables) == 1:
        return tables[0]
    return replace(
        tables[0],
        cells=pd.concat([table.cells for table in tables], ignore_index=True),
        units={heading: unit for table in tables for heading, unit in table.units.items()},
        totals={heading for table in tables for heading in table.totals},
        rain=[heading for table in tables for heading in table.rain],
    )
