"""Occasional measurements of stocks and radiocarbon, and the atmosphere's radiocarbon."""

import re
import unicodedata
from datetime import tzinfo

import numpy as np
import pandas as pd

from soilbayes.data.formats import Source, open_table
from soilbayes.data.notation.names import simplified
from soilbayes.data.notation.numbers import to_numbers
from soilbayes.data.notation.stamps import read_stamps
from soilbayes.data.notation.units import STOCK_UNITS
from soilbayes.data.notation.zones import in_zone
from soilbayes.exceptions import InputError, unknown

RADIOCARBON = "radiocarbon"
_BEFORE_THE_BOMBS = 1955
_COLUMNS = ("time", "quantity", "value", "sd")


def read_measurements(source: Source, zone: tzinfo | None, dayfirst: bool | None) -> pd.DataFrame:
    """A table of ``time`` (or ``date``), ``quantity``, ``value`` and ``sd``, in a time `zone`."""
    table = open_table(source, _COLUMNS[1:])
    cells = table.cells.dropna(how="all").rename(columns=lambda h: simplified(str(h)))
    if "date" in cells:  # A time of day beside it is finer than any stock changes.
        cells = cells.assign(time=cells["date"])
    if missing := [name for name in _COLUMNS if name not in cells]:
        raise InputError(
            f"The measurements lack {', '.join(missing)}; give the columns {', '.join(_COLUMNS)}."
        )
    for name in ("value", "sd"):
        if (doubtful := cells[name].astype(str).str.fullmatch(r"\s*-?[1-9]\d{0,2},\d{3}\s*")).any():
            raise InputError(
                f"The measurement {cells[name][doubtful].iloc[0]!r} may have a decimal comma or a "
                "thousands separator; write it with a decimal point and no separator."
            )
    times = read_stamps(cells["time"], {"time": cells["time"]}, dayfirst, None)
    rows = pd.DataFrame(
        {
            "time": (in_zone(times, zone) if zone else times.dt.tz_localize(None)).dt.as_unit("us"),
            "quantity": cells["quantity"].astype(str).str.strip(),
            "value": to_numbers(cells["value"]),
            "sd": to_numbers(cells["sd"]),
            "unit": cells.get("unit", cells.get("units", "")),
        }
    )
    faulty = (
        rows[list(_COLUMNS)].isna().any(axis=1) | ~np.isfinite(rows["value"]) | ~(rows["sd"] > 0)
    )
    if faulty.any() or rows.empty:
        number = int(faulty.argmax()) + 1 if len(rows) else 1
        raise InputError(
            f"Measurement {number} is incomplete; give it a time, a quantity, a value and an sd "
            "above zero."
        )
    dated = rows["quantity"].str.lower().str.startswith(RADIOCARBON)
    if (dated & rows["value"].between(0.01, 2.2) & (rows["sd"] < 0.1)).any():
        raise InputError("The radiocarbon looks like a fraction modern; give Δ14C in per mil.")
    rows["unit"] = [_unit(text, flag) for text, flag in zip(rows["unit"], dated, strict=True)]
    return rows.sort_values("time", kind="stable").reset_index(drop=True)


def _unit(text: object, dated: bool) -> str:
    """One of `STOCK_UNITS`, or empty for the model's own unit or per mil."""

    def plain(unit: str) -> str:
        return re.sub(r"[^a-z0-9%]|per|c(?!m)|1$", "", unicodedata.normalize("NFKC", unit).lower())

    known = {"mil": "", "mill": "", "mille": ""} if dated else {plain(u): u for u in STOCK_UNITS}
    if not isinstance(text, str) or not plain(text):
        return ""
    if plain(text) not in known:
        raise unknown("unit of such a measurement called", text, ["‰"] if dated else STOCK_UNITS)
    return known[plain(text)]


def read_atmosphere(source: Source | pd.Series) -> pd.Series:
    """Δ14C in per mil by calendar year, from a Series or from the two columns of a table."""
    if isinstance(source, pd.Series):
        source = pd.DataFrame({"year": source.index, "delta": source.to_numpy()})
    try:
        cells = open_table(source, ["year"]).cells
    except InputError as error:
        raise InputError(
            f"The atmosphere needs a column headed year, and one of Δ14C. {error}"
        ) from None
    if cells.shape[1] != 2:
        raise InputError(
            f"The atmosphere's table has {cells.shape[1]} columns; give two, the year and Δ14C."
        )
    years, deltas = (to_numbers(cells.iloc[:, column]) for column in (0, 1))
    curve = pd.Series(deltas.to_numpy(), years.to_numpy()).dropna().groupby(level=0).mean()
    if len(curve) < 2 or not 1900 < curve.index[-1] < 2500:
        raise InputError(
            "The atmosphere's first column must hold calendar years, such as 1963.5; convert "
            "years before present."
        )
    if curve.index[0] > _BEFORE_THE_BOMBS:
        raise InputError(
            f"The atmosphere's curve begins in {curve.index[0]:g}, and the soil starts in "
            f"equilibrium with its first value; extend it back to {_BEFORE_THE_BOMBS} or earlier."
        )
    if curve.between(0.5, 2.2).all() or 90 < np.interp(1950, curve.index, curve) < 110:
        raise InputError(
            "The atmosphere looks like a fraction modern or pMC; give Δ14C in per mil."
        )
    return curve.rename_axis("year").rename("delta14c")
