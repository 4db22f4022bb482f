"""Tables with a row for each year: the world's emissions, and the air's CO2."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from soilbayes.data.formats import Source, open_table
from soilbayes.data.notation.names import simplified
from soilbayes.data.notation.numbers import to_numbers
from soilbayes.exceptions import InputError, unknown

_YEARS = ("year", "years", "yearad", "year_ad", "yr", "time")
_GIGATONNES = {"GtC": 1.0, "PgC": 1.0, "GtCO2": 1 / 3.664, "MtC": 1e-3, "MtCO2": 1e-3 / 3.664}
#: The world emitted under 13 GtC in every year up to this one, which is over 25 GtCO2 by then.
_MOST_EMITTED, _KNOWN_UNTIL = 13.0, 2025


def read_emissions(
    source: Source, columns: str | Sequence[str] | None = None, unit: str | None = None
) -> pd.DataFrame:
    """Read emissions in GtC by year, with a column for each kind.

    Args:
        source: A file or a table with a column of years. None may be missing.
        columns: The emissions among its columns, if it has several. One that starts late counts
            as zero until then.
        unit: ``GtC``, which is the default, ``PgC``, ``GtCO2``, ``MtC`` or ``MtCO2``.
    """
    if unit is not None and unit not in _GIGATONNES:
        raise unknown("unit of emissions", unit, _GIGATONNES)
    table = _by_year(source, columns).dropna(how="all") * _GIGATONNES[unit or "GtC"]
    table = table.reindex(pd.RangeIndex(table.index[0], table.index[-1] + 1, name="year"))
    table = table.where(table.notna().cummax(), 0.0)
    if (missing := table.isna()).any(axis=None):
        year = missing.any(axis=1).idxmax()
        raise InputError(
            f"{missing.loc[year].idxmax()!r} has no value for {year}; give every year's."
        )
    if unit is None and table.loc[:_KNOWN_UNTIL].sum(axis=1).max() > _MOST_EMITTED:
        raise InputError(
            "The emissions exceed the world's in GtC; give their unit, such as unit='GtCO2', and "
            "leave out any column of totals."
        )
    return table


def read_co2(source: Source, column: str | None = None) -> pd.Series:
    """Read the air's CO2 in ppm by year. Name its `column` if the table has several."""
    series = _by_year(source, column).iloc[:, 0].dropna()
    if not series.between(150, 5000).all():
        raise InputError(f"{series.name!r} is not the air's CO2 in ppm; choose that column.")
    return series


def _by_year(source: Source, columns: str | Sequence[str] | None) -> pd.DataFrame:
    """Read some `columns` of a table as numbers, indexed by year."""
    wanted = [columns] if isinstance(columns, str) else list(dict.fromkeys(columns or ()))
    cells = open_table(source, [*_YEARS, *map(str.lower, wanted)]).cells.dropna(how="all")
    heading = next((name for name in cells if simplified(name) in _YEARS), None)
    if heading is None or pd.api.types.is_datetime64_any_dtype(cells[heading]):
        raise InputError("The table has no column of years; head one with Year.")
    others = [name for name in cells if name != heading and not name.startswith("Unnamed")]
    if not wanted and len(others) != 1:
        raise InputError(f"Name the columns to read; the table has {', '.join(others)}.")
    spelt = {simplified(name): name for name in others}
    found = {
        name: name if name in others else spelt.get(simplified(name)) for name in wanted or others
    }
    for name in (name for name, spelling in found.items() if spelling is None):
        raise unknown("column", name, others)

    table = pd.DataFrame({name: to_numbers(cells[spelling]) for name, spelling in found.items()})
    table = table.mask(table.isin([-99, -99.99, -999.99]))  # As the observatories mark a gap.
    if (empty := table.isna().all()).any():
        raise InputError(f"The column {empty.idxmax()!r} is empty; choose another.")
    years = to_numbers(cells[heading])[table.notna().any(axis=1)]
    if not years.between(-20_000, 5000).all():
        raise InputError(f"Some values have no year in {heading!r}; complete it.")
    rows = table.loc[years.index].assign(year=np.floor(years).astype(int)).drop_duplicates()
    if (repeated := rows["year"].duplicated()).any():
        raise InputError(
            f"{rows['year'][repeated].iloc[0]} has several rows; give one for each year."
        )
    return rows.set_index("year").sort_index()
