"""Excel and OpenDocument workbooks."""

import io
import zipfile
from collections.abc import Collection

import pandas as pd
from python_calamine import CalamineError

from soilbayes.data.formats.table import HEAD, Table, find_header, no_table
from soilbayes.data.limits import check_size
from soilbayes.exceptions import InputError, unknown

#: The first bytes of a zip archive (xlsx, ods) and of the older xls container.
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_workbook(name: str, content: bytes, named: Collection[str], sheet: str | None) -> Table:
    """Read the sheet given, or else the one that looks most like a record."""
    try:
        if content.startswith(SIGNATURES[0]):
            members = zipfile.ZipFile(io.BytesIO(content)).infolist()
            check_size(name, n_bytes=sum(member.file_size for member in members))
        with pd.ExcelFile(io.BytesIO(content), engine="calamine") as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise unknown(f"sheet of {name} called", sheet, book.sheet_names)
            sheets = pd.read_excel(book, [sheet] if sheet else None, header=None, dtype=object)
    except (CalamineError, zipfile.BadZipFile, NotImplementedError) as error:
        raise InputError(
            f"{name} is not a readable workbook; save it again as xlsx or CSV."
        ) from error

    heads = {
        title: cells[: HEAD + 20].fillna("").map(str).to_numpy().tolist()
        for title, cells in sheets.items()
    }
    headers = {title: found for title, rows in heads.items() if (found := find_header(rows, named))}
    if not headers:
        raise no_table(name)
    title = max(headers, key=lambda title: (headers[title].score[0], len(sheets[title]) > 10))
    header = headers[title]
    header.check_data(name, len(heads[title]))
    if alike := [
        other for other in headers if other != title and headers[other].headings == header.headings
    ]:
        raise InputError(
            f"The sheets {', '.join(map(repr, [title, *alike]))} of {name} all hold records; "
            "choose one with --sheet (sheet=)."
        )
    cells = sheets[title].iloc[header.data_row :, : len(header.headings)]
    cells = cells.set_axis(header.headings, axis=1).reset_index(drop=True).infer_objects()
    notes = [f"Read the sheet {title!r}."] * (len(sheets) > 1)
    return Table(name, cells, header.units(heads[title]), from_workbook=True, notes=notes)
