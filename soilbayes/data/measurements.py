"""Occasional measurements of stocks and radiocarbon, and the atmosphere's radiocarbon."""

from datetime import tzinfo

import numpy as np
import pandas as pd

from soilbayes.data.formats import Source, open_table
from soilbayes.data.names import simplified
from soilbayes.data.numbers import to_numbers
from soilbayes.data.stamps import read_stamps
from soilbayes.data.zones import in_zone
from soilbayes.exceptions import InputError

_COLUMNS = ("time", "quantity", "value", "sd")


def read_measurements(source: Source, zone: tzinfo | None, dayfirst: bool | None) -> pd.DataFrame:
    """A table of ``time`` (or ``date``), ``quantity``, ``value`` and ``sd``, in a time `zone`."""
    table = open_table(source, _COLUMNS[1:])
    cells = table.cells.dropna(how="all").rename(columns=lambda h: simplified(str(h)))
    cells = cells if "time" in cells else cells.rename(columns={"date": "time"})
    if missing := [name for name in _COLUMNS if name not in cells]:
        raise InputError(
            f"The measurements lack {', '.join(missing)}; give the columns {', '.join(_COLUMNS)}."
        )
    times = read_stamps(cells["time"], {"time": cells["time"]}, dayfirst, None)
    rows = pd.DataFrame(
        {
            "time": (in_zone(times, zone) if zone else times.dt.tz_localize(None)).dt.as_unit("us"),
            "quantity": cells["quantity"].astype(str).str.strip(),
            "value": to_numbers(cells["value"]),
            "sd": to_numbers(cells["sd"]),
        }
    )
    faulty = rows.isna().any(axis=1) | ~np.isfinite(rows["value"]) | ~(rows["sd"] > 0)
    if faulty.any() or rows.empty:
        number = int(faulty.argmax()) + 1 if len(rows) else 1
        raise InputError(
            f"Measurement {number} is incomplete; give it a time, a quantity, a value and an sd "
            "above zero."
        )
    return rows.sort_values("time", kind="stable").reset_index(drop=True)


def read_atmosphere(source: Source | pd.Series) -> pd.Series:
    """Δ14C in per mil by calendar year, from a Series or from the two columns of a table."""
    if isinstance(source, pd.Series):
        source = pd.DataFrame({"year": source.index, "delta": source.to_numpy()})
    cells = open_table(source, ["year"]).cells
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
    if curve.between(0.5, 2.2).all():
        raise InputError("The atmosphere looks like a fraction modern; give Δ14C in per mil.")
    return curve.rename_axis("year").rename("delta14c")
