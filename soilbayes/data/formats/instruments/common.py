"""Steps that the formats of several instruments share."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from soilbayes.data.formats.sheet import Sheet
from soilbayes.data.formats.table import Table
from soilbayes.data.notation.names import role_of
from soilbayes.data.notation.units import option
from soilbayes.exceptions import InputError


def matching(headings: Iterable[str], *patterns: str) -> list[str]:
    """Return the headings that match a pattern whole, in any case, in the patterns' order."""
    headings = list(headings)
    return [h for pattern in patterns for h in headings if re.fullmatch(pattern, h, re.IGNORECASE)]


def has_efflux(headings: Iterable[str]) -> bool:
    """Whether a heading names an efflux, as in a table that a user made. RH is humidity."""
    return any(role_of(h) == "efflux" and not h.startswith("RH") for h in headings)


def choose_fit(sheet: Sheet, table: Table, fits: Sequence[str], unit: str) -> None:
    """Make the first of several `fits` of the same closures the efflux, and name the others."""
    table.roles["efflux"] = fits[0]
    table.units = dict.fromkeys(fits, unit) | table.units
    if len(fits) > 1 and not any(fit.lower() in sheet.named for fit in fits):
        table.notes.append(
            f"The efflux is {fits[0]!r}. Choose {' or '.join(map(repr, fits[1:]))} with "
            f"{option('efflux', 'NAME', 'column')}."
        )


def set_aside(sheet: Sheet, table: Table, fits: Sequence[str], faults: pd.Series) -> None:
    """Blank the `fits` of the closures for which the instrument reported one of its `faults`.

    `faults` holds the instrument's words for each closure, or NaN. The first fit is also kept
    whole under another heading, for a user who judges the faults harmless.
    """
    whole = f"{fits[0]} unscreened"
    wanted = whole.lower() in sheet.named
    faulty = faults.notna() & table.cells[fits[0]].notna()
    if wanted or faulty.any():
        table.cells[whole], table.units[whole] = table.cells[fits[0]], table.units[fits[0]]
    if wanted or not faulty.any():
        return
    for fit in fits:
        table.cells[fit] = table.cells[fit].mask(faulty)
    causes = ", ".join(map(repr, faults[faulty].value_counts().index[:3]))
    remedy = option("efflux", repr(whole), "column")
    if table.cells[fits[0]].isna().all():
        raise InputError(
            f"The instrument warned of every closure in {table.name} ({causes}); to use them all "
            f"the same, pass {remedy}."
        )
    table.notes.append(
        f"Set aside {faulty.sum():,} of the closures in {table.name}, for which the instrument "
        f"warned {causes}. Keep them with {remedy}."
    )
