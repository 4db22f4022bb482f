"""Occasional measurements of stocks and radiocarbon, and the atmosphere's radiocarbon."""

import re
from datetime import tzinfo

import numpy as np
import pandas as pd

from soilbayes.data.formats import Source, open_table
from soilbayes.data.formats.table import Table
from soilbayes.data.notation.names import simplified
from soilbayes.data.notation.numbers import to_numbers
from soilbayes.data.notation.stamps import read_stamps
from soilbayes.data.notation.units import STOCK_UNITS, stock_conversion
from soilbayes.data.notation.zones import in_zone
from soilbayes.exceptions import InputError, unknown

RADIOCARBON = "radiocarbon"
_BEFORE_THE_BOMBS = 1955
#: The most carbon that anything holds, as graphite does, in mg C cm-3.
_DENSEST = 2200
_COLUMNS = ("time", "quantity", "value", "sd")


def read_measurements(source: Source, zone: tzinfo | None, dayfirst: bool | None) -> pd.DataFrame:
    """Read a table of ``time`` (or ``date``), ``quantity``, ``value`` and ``sd``.

    Times are put in the time `zone`, and stocks in one of `STOCK_UNITS`.
    """
    table = open_table(source, _COLUMNS[1:])
    cells = table.cells.dropna(how="all").rename(columns=_column_name)
    if cells.columns.has_duplicates:
        repeated = cells.columns[cells.columns.duplicated()][0]
        raise InputError(f"The measurements have several columns of {repeated}; keep one.")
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
            "unit": cells.get("unit", _unit_of_values(table)),
        }
    )
    blank = rows[list(_COLUMNS)].isna().any(axis=1)
    faulty = blank | ~np.isfinite(rows["value"]) | ~(rows["sd"] > 0)
    if faulty.any() or rows.empty:
        number = int(faulty.argmax()) + 1 if len(rows) else 1
        raise InputError(
            f"Measurement {number} is incomplete; give it a time, a quantity, a value and an sd "
            "above zero."
        )
    is_radiocarbon = rows["quantity"].str.lower().str.startswith(RADIOCARBON)
    as_fraction_modern = rows["value"].between(0.01, 2.2) & (rows["sd"] < 0.1)
    # No laboratory measures Δ14C to within 1 per mil, whereas all do a pMC to within 1.
    in_percent = (
        rows["value"].between(1, 220)
        & (rows["sd"] < 1)
        & ~rows["unit"].astype(str).str.contains("‰|mil")
    )
    if (is_radiocarbon & (as_fraction_modern | in_percent)).any():
        raise InputError(
            "The radiocarbon looks like a fraction modern or pMC; give Δ14C in per mil, with ‰ in "
            "a column called unit."
        )
    rows["unit"], factors = zip(*map(_unit, rows["unit"], is_radiocarbon), strict=True)
    rows[["value", "sd"]] = rows[["value", "sd"]].mul(list(factors), axis=0)
    if (denser := rows["unit"].eq("mg C cm-3") & (rows["value"] > _DENSEST)).any():
        raise InputError(
            f"No soil holds the {rows['value'][denser].iloc[0]:.3g} mg C cm-3 of measurement "
            f"{denser.argmax() + 1}; check its unit, in which Mg is a megagram and mg a milligram."
        )
    return rows.sort_values("time", kind="stable").reset_index(drop=True)


def _column_name(heading: str) -> str:
    """Return the standard name for a heading such as ``Unit of value`` or ``value (g C m-2)``."""
    words = simplified(heading).split("_")
    if {"unit", "units"} & set(words):
        return "unit"
    return words[0] if words[0] in ("value", "sd") else "_".join(words) or heading


def _unit_of_values(table: Table) -> str:
    """Return the unit that stands in the heading of the values, or under it."""
    heading = next(h for h in table.cells if _column_name(h) == "value")
    rest = heading.strip()[len("value") :].strip(" _,()[]")
    return table.units.get(heading, rest)


def _unit(text: object, is_radiocarbon: bool) -> tuple[str, float]:
    """Return a measurement's standard unit, and the factor that converts to it.

    The unit is one of `STOCK_UNITS`, or empty for the model's own unit and for per mil.
    """
    unit = text.strip() if isinstance(text, str) else ""
    if unit in ("", "-") or (is_radiocarbon and re.fullmatch(r"(?i)‰|per[ -]?mil(le?)?", unit)):
        return "", 1.0
    if not is_radiocarbon and (found := stock_conversion(unit)):
        return found
    choices = ["‰"] if is_radiocarbon else STOCK_UNITS
    raise unknown("unit of such a measurement called", text, choices)


def read_atmosphere(source: Source | pd.Series) -> pd.Series:
    """Read the atmosphere's Δ14C in per mil by year, from a Series or a table of two columns."""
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
