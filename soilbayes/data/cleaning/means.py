"""Average groups of collars, or of probes, in each round, without a jump where one drops out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from soilbayes.data.cleaning.daily import HARMONICS
from soilbayes.data.cleaning.rounds import mean_times, number_rounds, typical_times
from soilbayes.data.cleaning.screening import blank_faulty_probes
from soilbayes.data.replicates import COLUMNS
from soilbayes.data.spacing import HOUR

#: These describe a reading of the efflux, and are never taken from another group.
_OF_THE_READING = ["duration", *HARMONICS]


@dataclass
class ProbeAccount:
    """What averaging did to each column of probes, to be told of those that are chosen.

    Attributes:
        flagged: By heading, the rows of `Site.flagged` for each group.
        borrowed: By heading, the share of each group's values that came from the other groups.
    """

    flagged: dict[str, list[pd.DataFrame]] = field(default_factory=dict)
    borrowed: dict[str, list[float]] = field(default_factory=dict)

    def faults(self, headings: Iterable[str], group: int) -> list[pd.DataFrame]:
        """Return what was set aside of these probes in one group."""
        return [self.flagged[heading][group] for heading in headings if heading in self.flagged]


def in_rounds(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with the number of their ``round``."""
    return rows.assign(round=number_rounds(rows))


def replicates_of(rows: pd.DataFrame, layout: pd.DataFrame) -> pd.DataFrame:
    """Build `Site.replicates` from rows `in_rounds`, for the collars of a `layout`."""
    read = rows.loc[rows["collar"].isin(layout.index) & rows["efflux"].notna()]
    keys = [read["round"], read["collar"].astype(str)]
    table = read["efflux"].groupby(keys).mean().reset_index()
    own_times = mean_times(read["time"], keys).reset_index(drop=True)
    times = typical_times(own_times, table["round"])[table["round"]].reset_index(drop=True)
    table = table.assign(time=times, delay=(own_times - times) / HOUR)
    return table.join(layout[["plot", "block"]], "collar")[list(COLUMNS)]


def mean_drivers(
    rows: pd.DataFrame,
    groups: Sequence[pd.Series],
    probes: Mapping[str, str],
    account: ProbeAccount,
) -> list[pd.DataFrame]:
    """Return for each group its mean ``time`` and drivers in every round that any group has.

    Each probe is screened first. One that was not read counts with its usual offset from the
    others of its group, and a group without any takes the other groups', with its usual offset.

    Args:
        rows: Readings `in_rounds`, with a ``collar`` and columns of numbers.
        groups: For each group, the plot of each of its collars. Plots weigh the same.
        probes: The role of each column that is a probe's.
        account: Is told what was set aside and borrowed.
    """
    probes = {heading: role for heading, role in probes.items() if rows[heading].notna().any()}
    rows, flagged = blank_faulty_probes(rows, probes)
    numbers = rows.select_dtypes("number").drop(columns="round")
    by_collar = numbers.groupby([rows["round"], rows["collar"].astype(str)]).mean()
    overall = by_collar.groupby("round").mean()
    lent = overall.drop(columns=_OF_THE_READING, errors="ignore")
    collars = by_collar.index.get_level_values("collar")
    means = [
        by_collar[collars.isin(plots.index)].groupby("round").mean().reindex(overall.index)
        for plots in groups
    ]
    means = [own.fillna(lent) for own in means]

    for heading, role in probes.items():
        table = by_collar[heading].unstack()
        own = pd.concat(
            [_mean_of_plots(table, plots, role) for plots in groups], axis=1, ignore_index=True
        )
        filled = fill_by_offsets(own, role)
        for number, group in enumerate(means):
            group[heading] = filled[number]
        account.borrowed[heading] = list((1 - own.count() / filled.count()).fillna(0))
        faulty = flagged[heading]
        account.flagged[heading] = [
            faulty[rows["collar"][faulty.index].isin(plots.index)] for plots in groups
        ]
    times = typical_times(rows["time"], rows["round"])
    return [pd.concat([times, group], axis=1) for group in means]


def fill_by_offsets(table: pd.DataFrame, role: str) -> pd.DataFrame:
    """Fill each probe's gaps from the others that were read then, with its usual offset.

    `table` has a column for each probe. This is the least-squares fit of a course that all share,
    plus an offset for each.
    """
    read, values = table.notna().to_numpy(float), table.fillna(0).to_numpy(float)
    if read.all():
        return table
    counts = read.sum(axis=1, keepdims=True)
    shares = read / np.maximum(counts, 1)
    anomalies = read * (values - (shares * values).sum(axis=1, keepdims=True))
    # The normal equations, with the course eliminated. They fix only the offsets' differences.
    normal = np.diag(read.sum(axis=0)) - read.T @ shares
    offsets = np.linalg.lstsq(normal, anomalies.sum(axis=0), rcond=1e-10)[0]
    course = (shares * (values - offsets)).sum(axis=1, keepdims=True)
    expected = np.where(counts > 0, course + offsets, np.nan)
    if role != "temperature":  # An offset that holds in wet soil may exceed a dry soil's water.
        expected = expected.clip(table.min(axis=None), table.max(axis=None))
    return table.where(table.notna(), expected)


def _mean_of_plots(table: pd.DataFrame, plots: pd.Series, role: str) -> pd.Series:
    """Average the columns of a `table` that belong to the `plots`, with equal weight for each."""
    own = table.loc[:, table.columns.isin(plots.index) & table.notna().any()]
    if own.columns.empty:
        return pd.Series(np.nan, table.index)
    in_plot = plots[own.columns]
    weights = 1 / in_plot.map(in_plot.value_counts()) / in_plot.nunique()
    return pd.Series(fill_by_offsets(own, role).to_numpy() @ weights.to_numpy(), table.index)
