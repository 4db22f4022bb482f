"""Find the series of several tables together, since each may hold only one plot or one visit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from soilbayes.data.meaning.design import collar_names
from soilbayes.data.meaning.identity import FACETS, Identity
from soilbayes.data.meaning.labels import as_labels
from soilbayes.data.meaning.parsed import Parsed


class Series(NamedTuple):
    """The series of a record, as one of its tables sees them.

    Attributes:
        numbers: The series of each of the table's rows.
        labels: A row for each series, and a column for each heading that describes them.
        facets: What each column of `labels` holds.
        names: What to call each series, if the labels name any collar.
    """

    numbers: Int[np.ndarray, " row"]
    labels: pd.DataFrame
    facets: dict[str, str]
    names: pd.Series | None


def find_series(parts: Sequence[Parsed]) -> list[Series]:
    """Tell apart the series of successive downloads, field days or plots."""
    roles: dict[str, list[str]] = {facet: [] for facet in FACETS}
    spellings: dict[str, str] = {}
    tables = [_possible_labels(part, roles, spellings) for part in parts]
    tables = _with_renamed_collars(tables, roles["collar"])
    cells = pd.concat(tables, ignore_index=True)
    roles = {facet: [h for h in headings if h in cells] for facet, headings in roles.items()}
    clocks = [part.times["time"].dt.tz_localize(None) for part in parts]
    efflux = None
    if all(part.fluxes for part in parts):
        efflux = np.concatenate([next(iter(part.fluxes.values())) for part in parts])
    identity = Identity(cells, roles, pd.concat(clocks, ignore_index=True), efflux, parts[0].notes)

    numbers = identity.series().to_numpy()
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
    in_order = [heading for heading in cells if heading in identity.facets]
    labels = identity.labels[in_order].iloc[firsts].astype(str).reset_index(drop=True)
    names = collar_names(labels, identity.facets)
    by_part = np.split(numbers, np.cumsum([*map(len, tables)])[:-1])
    found = {
        part: Series(part_numbers, labels, identity.facets, names)
        for part, part_numbers, table in zip(parts, by_part, tables, strict=True)
        if not in_order or table.columns.isin(in_order).any()
    }
    if rest := [part for part in parts if part not in found]:  # These may have labels of their own.
        found |= dict(zip(rest, find_series(rest), strict=True))
    return [found[part] for part in parts]


def _with_renamed_collars(tables: list[pd.DataFrame], collars: list[str]) -> list[pd.DataFrame]:
    """Where a table lacks the others' column of collars, take the one that has the same labels."""
    if len(collars) != 1 or all(collars[0] in table for table in tables):
        return tables
    [heading] = collars
    known = {label for table in tables if heading in table for label in as_labels(table[heading])}

    def renamed(table: pd.DataFrame) -> pd.DataFrame:
        for other in table.columns.drop(table.columns if heading in table else []):
            labels = set(as_labels(table[other].iloc[:5000]))
            if len(labels & known) >= 0.6 * len(labels | known):
                return table.rename(columns={other: heading})
        return table

    return [*map(renamed, tables)]


def _possible_labels(
    part: Parsed, roles: dict[str, list[str]], spellings: dict[str, str]
) -> pd.DataFrame:
    """Return the columns that may hold labels, under the headings of earlier tables.

    New headings are added to `roles`, and to `spellings` under their lower case.
    """
    renamed = {
        h: spellings[h.lower()] for h in part.cells if spellings.get(h.lower(), h) not in part.cells
    }
    for heading in part.cells:
        spellings.setdefault(heading.lower(), heading)
    for facet, known in roles.items():
        headings = part.roles[facet]
        if len(headings) == len(known) == 1:  # A later file may call its port a collar.
            renamed[headings[0]] = known[0]
        else:
            known += [name for h in headings if (name := renamed.get(h, h)) not in known]
    others = [role for role in part.roles if role not in FACETS]
    if part.fluxes and part.roles["depth"]:
        efflux = next(iter(part.fluxes.values()))
        # With an efflux of its own in each row, the depth is the collar's and not a probe's.
        if (efflux.notna() & ~part.times.assign(efflux=efflux).duplicated()).mean() > 0.75:
            others.remove("depth")
    cells = part.cells.drop(columns=[heading for role in others for heading in part.roles[role]])
    if part.table.from_logger and not part.fluxes:  # Its other columns are measurements.
        cells = cells[[heading for facet in FACETS for heading in part.roles[facet]]]
    displaced = set(renamed.values()) - set(renamed)
    return cells.drop(columns=displaced, errors="ignore").rename(columns=renamed)
