"""Open any supported source as a `Table`. A file's content decides its format, not its name."""

import gzip
import os
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import TypeAlias

import charset_normalizer
import pandas as pd
import xarray as xr

from soilbayes.data import limits
from soilbayes.data.formats import cosore, li8100, workbook
from soilbayes.data.formats.delimited import read_delimited
from soilbayes.data.formats.download import fetch_cosore
from soilbayes.data.formats.table import Table
from soilbayes.exceptions import InputError
from soilbayes.files import as_path

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame | xr.Dataset


def open_table(source: Source, named: Collection[str] = (), sheet: str | None = None) -> Table:
    """Open a source. `named` are headings, in lower case, that mark its header."""
    if isinstance(source, xr.Dataset):
        limits.check_size("The dataset", n_rows=int(pd.Series(dict(source.sizes)).prod()))
        table = open_table(source.to_dataframe())
        table.units = {
            str(k): str(v.attrs["units"]) for k, v in source.items() if "units" in v.attrs
        }
        return table
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"A {type(source).__name__} cannot be read; give a path, DataFrame or Dataset."
        )
    if str(source).startswith("cosore:"):
        source = fetch_cosore(str(source).removeprefix("cosore:"))

    def read_file(path: Path) -> Table:
        content = _content(path)
        if content.startswith(workbook.SIGNATURES):
            return workbook.read_workbook(path.name, content, named, sheet)
        encodings = ["utf_8", "utf_16", "cp1252"]
        text = str(
            charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=1e9).best()
            or ""
        )
        if text.startswith(li8100.SIGNATURE):
            return li8100.read_li8100(path.name, text)
        return read_delimited(path.name, text, named)

    path = as_path(source)
    if path.name.startswith("data.csv") and path.with_name("ports.csv").exists():
        path = path.parent
    return cosore.read_folder(path, read_file) if path.is_dir() else read_file(path)


def _content(path: Path) -> bytes:
    try:
        limits.check_size(path.name, n_bytes=path.stat().st_size)
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            with gzip.open(path) as unpacked:
                limits.check_size(path.name, n_bytes=unpacked.seek(limits.MAX_BYTES + 1))
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "damaged gzip"
        raise InputError(
            f"{path} cannot be read ({cause}); check the path and the file."
        ) from error
    return content


def _from_frame(frame: pd.DataFrame) -> Table:
    limits.check_size("The table", n_rows=len(frame))
    if isinstance(frame.index, pd.DatetimeIndex) and "time" not in frame:
        frame = frame.rename_axis("time")
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    cells = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    cells.columns = [str(heading).strip() for heading in cells.columns]
    if cells.columns.has_duplicates:
        repeated = cells.columns[cells.columns.duplicated()][0]
        raise InputError(f"The table has several columns called {repeated!r}; rename them.")
    return Table("table", cells, dict(frame.attrs.get("units", {})))
