"""Work out which plot each stock is of, and each plot's site, treatment and soil."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from soilbayes.data.meaning.labels import listing
from soilbayes.data.stocks.headings import LABELS, SOIL
from soilbayes.data.stocks.tidy import Tidy
from soilbayes.exceptions import InputError


def identify(stocks: Tidy, rows: pd.DataFrame, notes: list[str]) -> tuple[pd.Series, pd.DataFrame]:
    """Name the plot of each of the measured `rows`, and tabulate each plot's labels in the file."""
    labels = rows[stocks.labels]

    def repeats(keys: pd.DataFrame) -> bool:
        return bool(keys.assign(time=rows["time"]).duplicated().any())

    if repeats(labels) and stocks.others is not None:
        texts = (
            stocks.others.loc[rows.index]
            .select_dtypes(exclude=["number", "datetime"])
            .dropna(axis=1)
        )
        telling = texts.loc[:, texts.nunique().between(2, len(rows) / 2)].astype(str)
        if not telling.empty and not repeats(labels.join(telling)):
            notes.append(f"Told the treatments apart by {listing([*map(repr, telling)])}.")
            parts = labels.filter(["treatment"]).join(telling)
            labels = labels.assign(treatment=parts.agg(" ".join, axis=1))
    keys = list(labels)
    places = [label for label in keys if label != "treatment"]
    if "plot" in keys and not repeats(labels[places]):
        times = rows["time"].groupby([labels[key] for key in keys]).size()
        if len(times) < 4 * len(labels[places].drop_duplicates()) or times.median() > 1:
            keys = places  # A plot stays the same plot if its treatment changes.
    if not keys:
        return pd.Series("plot", rows.index), pd.DataFrame(index=["plot"])
    names = _names(labels[keys])
    return names, labels.groupby(names, sort=False).agg(lambda cells: cells.mode().iloc[0])


def _names(keys: pd.DataFrame) -> pd.Series:
    """Join as few of the labels as tell the plots apart."""
    count = len(keys.drop_duplicates())
    for label in (label for label in LABELS if label in keys):
        if keys.shape[1] > 1 and len(keys.drop(columns=label).drop_duplicates()) == count:
            keys = keys.drop(columns=label)
    first, *others = (keys[label] for label in keys)
    return first.str.cat(others, sep=" / ") if others else first


def are_replicates(stocks: Tidy) -> bool:
    """Whether only blocks, replicates or subplots tell a site's plots apart."""
    headings = [*stocks.about.get("block", []), *stocks.about.get("plot", [])]
    return bool(headings) and all(re.match(r"(?i)\W*(block|rep|sub)", h) for h in headings)


def labels_of(
    name: str, known: pd.Series, tables: Sequence[Tidy], replicate: bool
) -> dict[str, str]:
    """A plot's labels, with any that only another table gives it.

    Without a treatment it is its own, unless it is a `replicate` of the others.
    """
    labels = {str(label): str(value) for label, value in known.items()}
    labels.setdefault("plot", labels.get("treatment", name))
    for table in (table for table in tables if {*table.labels} & {"plot", "treatment"} & {*labels}):
        rows = table.rows_of(labels)
        for label in (label for label in table.labels if rows[label].nunique() == 1):
            labels.setdefault(label, rows[label].iloc[0])
    labels.setdefault("treatment", "all" if replicate else name)
    return labels


def soil_of(labels: dict[str, str], tables: Sequence[Tidy]) -> dict[str, Any]:
    """A plot's clay, depth and the like, each from the first table that has it."""
    soil: dict[str, Any] = {}
    for rows in (table.rows_of(labels) for table in tables):
        for quantity in (q for q in SOIL if q in rows and rows[q].notna().any()):
            soil.setdefault(quantity, rows[quantity].mean())
    return soil


def with_sites(plots: pd.DataFrame, name: str) -> pd.DataFrame:
    """Give every plot a site: as labelled, or by its coordinates, or else the only one."""
    if "site" in plots:
        check_all_have(plots["site"], "site")
        return plots
    if {"latitude", "longitude"} <= {*plots} and plots["latitude"].notna().all():
        # Fields within some kilometres share their weather, and so the model's error.
        places = plots[["latitude", "longitude"]].to_numpy()
        near = np.abs(places[:, None] - places).max(axis=-1) < 0.05
        sites = [
            f"{abs(lat):.2f}{'NS'[int(lat < 0)]} {abs(lon):.2f}{'EW'[int(lon < 0)]}"
            for lat, lon in places[near.argmax(axis=1)]
        ]
        return plots.assign(site=sites)
    return plots.assign(site=name)


def check_all_have(values: pd.Series, quantity: str) -> None:
    """Refuse something that only some plots have. The `values` are by plot."""
    if len(lacking := values.index[values.isna()].unique()):
        raise InputError(
            f"There is no {quantity} for {listing(list(lacking), 5)}; give it for every plot, "
            "under the labels that the stocks have."
        )


def check_labels_match(table: Tidy, plots: Sequence[dict[str, str]]) -> None:
    """Refuse a table whose labels look mistyped: some match no plot, and some plot has no row."""
    used = [table.rows_of(labels).index for labels in plots]
    spare = table.rows[table.labels].drop(np.concatenate(used))
    if len(spare) and (lacking := [p for p, rows in zip(plots, used, strict=True) if rows.empty]):
        label = table.labels[-1]
        raise InputError(
            f"{table.name} has rows for {spare[label].iloc[0]!r}, which has no stocks, and none "
            f"for {lacking[0].get(label, lacking[0]['plot'])!r}; spell the labels alike in both."
        )
