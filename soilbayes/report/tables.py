"""Tables as files for a spreadsheet or a manuscript."""

import os
from typing import Any

import pandas as pd

from soilbayes.arguments import checked
from soilbayes.exceptions import InputError
from soilbayes.files import as_path, write_files

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@checked
def export(table: pd.DataFrame | pd.Series | dict, path: str | os.PathLike[str]) -> None:
    """Write a table as CSV or, for ``.tex``, as a LaTeX ``tabular`` that uses booktabs.

    Text stays text: LaTeX is escaped, and in a CSV file what a spreadsheet would take for a
    formula gets an apostrophe before it.
    """
    path = as_path(path)
    formats = {".csv": as_csv, ".tex": as_latex}
    if path.suffix.lower() not in formats:
        raise InputError(f"{path} must end in .csv or .tex.")
    write_files({path: formats[path.suffix.lower()](pd.DataFrame(table))})


def as_csv(table: pd.DataFrame | pd.Series, float_format: str | None = None) -> bytes:
    """Return a table as the bytes of a CSV file, with spreadsheet formulas made harmless."""
    safe = _with_index(table).map(as_text).rename(columns=as_text)
    text = safe.to_csv(index=False, float_format=float_format, lineterminator="\n")
    return text.encode("utf-8-sig")  # Without the mark, Excel takes UTF-8 for the local code page.


def as_latex(table: pd.DataFrame | pd.Series) -> bytes:
    """Return a table as the bytes of a LaTeX ``tabular`` that uses booktabs."""
    table = _with_index(table)
    numbers = dict.fromkeys(table.select_dtypes("floating"), "{:.4g}")
    styled = table.style.hide().format(numbers, na_rep="", escape="latex")
    return styled.format_index(escape="latex", axis=1).to_latex(hrules=True).encode()


def _with_index(table: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Return the table with its index as columns, unless that only numbers the rows."""
    table = pd.DataFrame(table)
    if pd.api.types.is_integer_dtype(table.index) and not table.index.name:
        return table
    return table.reset_index(names=[name or "name" for name in table.index.names])


def as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    formula = isinstance(value, str) and value.startswith(_FORMULA_STARTS) and value != "-"
    return f"'{value}" if formula else value
