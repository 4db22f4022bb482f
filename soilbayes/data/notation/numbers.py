"""Numbers as people and loggers write them."""

import numpy as np
import pandas as pd

from soilbayes.exceptions import InputError

#: What loggers write in place of a missing number.
_SENTINELS = [-99999, -9999.9, -9999, -7999, -6999, -999.9, -999, -99.9, 6999, 7999, 9999]
_NINES = [float("9" * whole + "." + "9" * part) for whole in range(2, 8) for part in range(4)]
_MISSING = (
    r"(?i)|n[./]?[ad]\.?|nan|null|none|missing|[+-]?inf"
    r"|[-\u2013\u2014.?*]+|#[a-z/0]+[!?]?"  # Dashes, and a spreadsheet's errors.
)


def to_numbers(column: pd.Series) -> pd.Series:
    """Convert a column to floats, with NaN for the many ways of writing a missing value."""
    if not pd.api.types.is_numeric_dtype(column):
        codes, texts = pd.factorize(column)
        parsed = _parse(pd.Series(texts.astype(str), name=column.name, dtype=str))
        column = pd.Series(np.append(parsed, np.nan)[codes], column.index, name=column.name)
    values = column.to_numpy(float, na_value=np.nan)
    known = np.isfinite(values) & ~_among(values, _SENTINELS)
    return pd.Series(np.where(known, values, np.nan), column.index, name=column.name, copy=False)


def is_stray_code(values: pd.Series) -> np.ndarray:
    """Mark nines, such as -99, that lie far outside the other values and so mean missing."""
    sizes = np.abs(values.to_numpy())
    nines = _among(sizes, _NINES)
    return nines & (sizes > 3 * pd.Series(sizes[~nines]).quantile(0.99)) if nines.any() else nines


def has_percent_signs(column: pd.Series) -> bool:
    """Whether the cells carry their own unit, as a spreadsheet writes percentages."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    texts = column.dropna().astype(str).str.strip()
    signed = texts[texts.str.contains(r"\d") & ~texts.str.contains("9999")].str.endswith("%")
    if signed.any() and not signed.all():
        raise InputError(f"Only some cells of {column.name!r} end in %; give them all one unit.")
    return bool(signed.any())


def _among(numbers: np.ndarray, codes: list[float]) -> np.ndarray:
    """Mark the numbers that are `codes`, without hashing the many that are smaller than any."""
    found = np.abs(numbers) >= min(map(abs, codes))
    found[found] = np.isin(numbers[found], codes)
    return found


def _parse(texts: pd.Series) -> np.ndarray:
    plain = (
        texts.str.normalize("NFKC")
        .str.strip()
        .str.replace("\u2212", "-")
        .str.lstrip("'")
        .str.rstrip("%")
    )
    plain = plain.str.replace(r"(?<=\d)[\s'\u00a0\u202f](?=\d{3}\b)", "", regex=True).str.strip()
    plain = plain.str.replace(r"^\(([\d.,]+)\)$", r"-\1", regex=True)  # Accounting format.
    absent = plain.str.fullmatch(_MISSING)
    commas, dots = plain.str.contains(",") & ~absent, plain.str.contains(".", regex=False) & ~absent
    if commas.any():
        grouped = plain[commas].str.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?").all()
        if grouped and (commas & dots).any():
            plain = plain.str.replace(",", "")
        elif grouped and (~commas & ~absent & ~plain.str.contains("999")).mean() > 0.1:
            raise InputError(
                f"In {texts.name!r}, {texts[commas].iloc[0]!r} may have a decimal comma or a "
                "thousands separator; save the column without thousands separators."
            )
        else:
            plain = plain.mask(
                commas, plain.str.replace(r"\.(?=.*,)", "", regex=True).str.replace(",", ".")
            )
    values = pd.to_numeric(plain.mask(absent), errors="coerce")
    if (unread := values.isna() & ~absent).any():
        raise InputError(
            f"The column {texts.name!r} holds {texts[unread].iloc[0][:40]!r}, which is not a "
            "number; correct it or leave the cell empty."
        )
    return values.to_numpy(float)
