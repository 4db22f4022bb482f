"""Tables with a row for each gas."""

import pandas as pd

from soilbayes.data.formats.table import Table
from soilbayes.data.meaning.labels import gas_of
from soilbayes.data.notation.names import simplified
from soilbayes.exceptions import InputError

_MOST_GASES = 20
#: As labels these are gases even without CO2 beside them. H2O may be a treatment, and NO a no.
_PLAINLY_GASES = r"(?i)ch_?[4₄]|methan|n[2₂]o"


def carbon_dioxide_rows(table: Table, notes: list[str]) -> pd.Series:
    """Which rows are of CO2. A column of gases is known by its labels, whatever its heading."""
    kept = pd.Series(True, table.cells.index)
    for heading, column in table.cells.select_dtypes(["str", "object", "category"]).items():
        if column.iloc[:1000].astype(str).nunique() > _MOST_GASES:
            continue
        labels = column.dropna().astype(str).value_counts().iloc[:_MOST_GASES]
        gases = pd.Series([*map(gas_of, labels.index)], labels.index, object)
        ours, others = (gases.index[gases == gas] for gas in ("CO2", "other"))
        if others.empty or labels[gases.notna()].sum() < len(column) / 2:
            continue
        if len(ours):
            kept &= column.astype(str).isin(ours)
            left = ", ".join(labels.index.drop(ours))
            notes.append(f"Read the CO2 alone, and not the rows whose {heading!r} is {left}.")
        elif simplified(str(heading)) == "gas" or labels.index.str.contains(_PLAINLY_GASES).all():
            raise InputError(
                f"The {heading!r} of {table.name} is {', '.join(others)}, and never CO2; give the "
                "CO2 fluxes, or leave that column unread with --ignore (ignore=)."
            )
    return kept
