"""Tables with a row for each gas."""

from collections.abc import Collection

import pandas as pd

from soilbayes.data.formats.table import Table
from soilbayes.data.meaning.labels import gas_of
from soilbayes.data.notation.names import simplified
from soilbayes.exceptions import InputError

_MOST_GASES = 20
#: As labels these are gases even without CO2 beside them. H2O may be a treatment, and NO a no.
_PLAINLY_GASES = r"(?i)ch_?[4₄]|methan|n[2₂]o"


def carbon_dioxide_rows(table: Table, treatments: Collection[str], notes: list[str]) -> pd.Series:
    """Mark the rows of CO2. A column of gases is known by its labels, whatever its heading."""
    kept = pd.Series(True, table.cells.index)
    for heading, column in table.cells.select_dtypes(["str", "object", "category"]).items():
        if heading in treatments or column.iloc[:1000].astype(str).nunique() > _MOST_GASES:
            continue
        labels = column.dropna().astype(str).value_counts().iloc[:_MOST_GASES]
        gases = pd.Series([*map(gas_of, labels.index)], labels.index, object)
        called_gas = simplified(str(heading)) in ("gas", "gas_species", "gas_type", "gas_name")
        if not called_gas and labels[gases.notna()].sum() < 0.95 * len(column):
            continue
        co2, others = gases.index[gases == "CO2"], gases.index[gases != "CO2"]
        if len(co2) and len(others):
            kept &= column.astype(str).isin(co2)
            left = ", ".join(others)
            notes.append(f"Read the CO2 alone, and not the rows whose {heading!r} is {left}.")
        elif len(others) and others.str.contains(_PLAINLY_GASES).any():
            raise InputError(
                f"The {heading!r} of {table.name} is {', '.join(others)}, and never CO2; give the "
                "CO2 fluxes, or leave that column unread with --ignore (ignore=)."
            )
    return kept
