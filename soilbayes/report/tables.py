"""Tables as files for a spreadsheet or a manuscript."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from soilbayes.exceptions import InputError
from soilbayes.files import atomically

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def export(table: pd.DataFrame | pd.Series, path: str | os.PathLike[str]) -> None:
    """Write a table as CSV or, for ``.tex``, as a LaTeX ``tabular`` that uses booktabs.

    Text stays text: LaTeX is escaped, and in a CSV file what a spreadsheet would take for a
    formula gets an apostrophe before it.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".tex"):
        raise InputError(f"{path} must end in .csv or .tex.")
    table = pd.DataFrame(table)
    if not pd.api.types.is_integer_dtype(table.index) or table.index.name:
        table = table.reset_index(names=[name or "name" for name in table.index.names])
    if suffix == ".csv":
        text = table.map(_as_text).rename(columns=_as_text).to_csv(index=False, lineterminator="\n")
    else:
        numbers = dict.fromkeys(table.select_dtypes("floating"), "{:.4g}")
        styled = table.style.hide().format(numbers, na_rep="", escape="latex")
        text = styled.format_index(escape="latex", axis=1).to_latex(hrules=True)
    with atomically(path) as partial:
        # Without the byte-order mark, Excel takes UTF-8 for the local code page.
        partial.write_text(text, "utf-8-sig" if suffix == ".csv" else "utf-8")


def _as_text(value: Any) -> Any:
    formula = isinstance(value, str) and value.startswith(_FORMULA_STARTS) and value != "-"
    return f"'{value}" if formula else value
