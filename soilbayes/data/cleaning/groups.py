"""Groups of collars that make one record each: a mean of collars, or an experiment's treatments."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from soilbayes.data.cleaning.collars import AS_READ, Choice, Port, of_the_soil
from soilbayes.data.cleaning.means import ProbeAccount, in_rounds, mean_drivers, replicates_of
from soilbayes.data.cleaning.probes import Joined, roles_of
from soilbayes.data.meaning.labels import UNLABELLED, listing
from soilbayes.data.meaning.layout import ALL, lay_out
from soilbayes.data.meaning.standardise import Standardised
from soilbayes.data.spacing import VISITS, hours_since, in_long_gap, typical_interval
from soilbayes.exceptions import InputError

#: A survey goes without its moisture rather than lose more than this share of its readings.
_MOST_LOST = 0.2
#: A treatment with no more readings than these may be a slip of the pen.
_STRAY = 3
#: Treatments whose soils differ by so many °C should each have their own temperature.
_WARMER = 1.0


class Group(NamedTuple):
    """The collars of one record, and their rows before any file of drivers is joined.

    Attributes:
        choice: The collars, their name and their component.
        record: One collar's rows, or a row for each round. The efflux of a mean is taken later.
        replicates: For a mean, the readings behind it, as `Site` describes them.
        layout: For a treatment, each collar's treatment, component, block and plot.
    """

    choice: Choice
    record: pd.DataFrame
    replicates: pd.DataFrame | None = None
    layout: pd.DataFrame | None = None

    @property
    def treatment(self) -> str | None:
        """Its name in an experiment."""
        return None if self.layout is None else self.choice.label

    def readings_among(self, readings: pd.DataFrame) -> pd.DataFrame:
        """Return every collar's `readings`, or for a treatment its own, labelled as laid out."""
        if self.layout is None:
            return readings
        own = readings[readings["collar"].isin(self.layout.index)].reset_index(drop=True)
        return own.assign(**{name: own["collar"].map(self.layout[name]) for name in self.layout})


def is_experiment(rows: pd.DataFrame, port: Port, enough: int, notes: list[str]) -> bool:
    """Whether to read all collars: on request, or by default if none has `enough` readings."""
    if port is not None:
        ports = port if isinstance(port, list | tuple) else [port]
        return [str(label).lower() for label in ports] == [ALL]
    counts = rows["efflux"].groupby(rows["collar"]).count()
    if counts.max() >= enough or len(of_the_soil(rows, [])) < 2:
        return False
    notes.append(
        f"No collar has the {enough} readings that a fit of its own needs, so all are read as one "
        "experiment. Choose a single one with --port (port=)."
    )
    return True


def treatments(
    rows: pd.DataFrame, parts: Sequence[Standardised], account: ProbeAccount, notes: list[str]
) -> list[Group]:
    """Sort all the collars that measure the soil into their treatments."""
    kinds = of_the_soil(rows, notes)
    if kinds.empty:
        raise InputError(
            "No collar has an efflux of the soil alone in this period, so there is no experiment; "
            "to fit one collar all the same, choose it with --port (port=)."
        )
    labels, facets = _labels(parts, kinds.index)
    _check_treatments_last(rows, labels, facets)
    layout = lay_out(labels, facets, kinds, notes)
    layouts = [table for _, table in layout.groupby("treatment", sort=False)]
    if lone := [table["treatment"].iloc[0] for table in layouts if table["plot"].nunique() == 1]:
        notes.append(f"There is only one plot, and so no replication, in: {listing(lone)}.")
    counts = rows["efflux"].groupby(rows["collar"].astype(str).map(layout["treatment"])).count()
    if len(rare := counts.index[counts <= min(_STRAY, counts.max() / 10)]):
        notes.append(f"Hardly any readings are of {listing(list(rare))}; is that a mistyped label?")
    return [
        Group(Choice(list(table.index), *table.iloc[0][["treatment", "component"]]), *means, table)
        for table, means in zip(layouts, _means(rows, layouts, parts, account), strict=True)
    ]


def mean_of(
    rows: pd.DataFrame,
    choice: Choice,
    parts: Sequence[Standardised],
    account: ProbeAccount,
    notes: list[str],
) -> Group:
    """Make one group of the chosen collars, which are alike."""
    kinds = pd.Series(choice.component, pd.Index(dict.fromkeys(choice.collars)))
    layout = lay_out(*_labels(parts, kinds.index), kinds, notes)
    [(record, replicates)] = _means(rows, [layout], parts, account)
    return Group(choice, record, replicates if len(replicates) else None)


def _check_treatments_last(
    rows: pd.DataFrame, labels: pd.DataFrame, facets: Mapping[str, str]
) -> None:
    """Refuse a collar that changes its treatment, and so would count as two plots.

    Treatments may also number their collars alike, but then those are read side by side.
    """
    factors = [heading for heading in labels if facets[heading] == "treatment"]
    places = [h for h in labels if h not in factors and labels[h].nunique() > 1]
    if not factors or not places:
        return
    spans = rows.groupby(rows["collar"].astype(str))["time"].agg(["min", "max"])
    spans = spans.loc[labels.index].sort_values("min")
    for place, own in spans.groupby([labels[heading] for heading in places]):
        if len(own) > 1 and own["min"].iloc[-1] > own["max"].iloc[:-1].max():
            before, after = (" ".join(labels.loc[own.index[n], factors]) for n in (0, -1))
            raise InputError(
                f"The collar {' '.join(place)} changes from {before} to {after} on "
                f"{own['min'].iloc[-1]:%Y-%m-%d}, and would count as two plots. Give each plot its "
                "later treatment in every row; a contrast by year, or from a start, then shows "
                "the time before and after."
            )


def costs_visits(groups: Sequence[Joined], notes: list[str]) -> bool:
    """Whether a survey would lose too many readings to the gaps in its moisture. It notes so."""
    record = groups[0].record[groups[0].kept]
    start = record["time"].iloc[0]
    rounds = hours_since(start, record["time"][record["efflux"].notna()])
    if not len(rounds) or typical_interval(np.unique(rounds // 24) * 24) <= VISITS:
        return False
    visits = [rows["time"][kept & rows["efflux"].notna()] for rows, kept in groups]
    rounds = hours_since(start, pd.concat(visits).sort_values())
    lacking = {}
    for role in ("temperature", "moisture"):
        read = hours_since(start, record["time"][record[role].notna()])
        lacking[role] = in_long_gap(rounds, read, typical_interval(read))
    lost = (lacking["moisture"] & ~lacking["temperature"]).mean()
    if lost > _MOST_LOST:
        notes.append(
            f"Left out the moisture, since {lost:.0%} of the visits have none and would be lost: "
            "models are fitted without moisture terms. To keep it, name it with --column "
            "moisture=NAME (columns=), or choose a period in which it was read."
        )
    return bool(lost > _MOST_LOST)


def describe_borrowing(
    groups: Sequence[Group], headings: Mapping[str, str], account: ProbeAccount
) -> list[str]:
    """Say which treatments took a driver from the others. `headings` are the chosen probes."""
    notes = []
    for role, heading in headings.items():
        shares = dict(
            zip((g.treatment for g in groups), account.borrowed.get(heading, ()), strict=False)
        )
        if some := [f"{name} ({max(s, 0.01):.0%})" for name, s in shares.items() if 0 < s < 1]:
            notes.append(
                f"Where a treatment's {role} was not read, took the others' with its usual "
                f"offset: {listing(some)}."
            )
        if none := [str(name) for name, share in shares.items() if share == 1]:
            notes.append(
                f"No such probe gives the {role} of {listing(none)}, so it is taken to be that of "
                "the other treatments."
            )
    return notes


def describe_unlike_soils(
    groups: Sequence[Group], probe: str, joined: Sequence[Joined]
) -> list[str]:
    """Say so if treatments share one temperature, though the record's own `probe` differs."""
    used = [record["temperature"].mean() for record, _ in joined]
    means = pd.Series({group.treatment: group.record[probe].mean() for group in groups})
    if np.ptp(means) > _WARMER and np.ptp(used) < _WARMER / 4:
        return [
            f"All treatments have the logger's temperature, though their own is "
            f"{np.ptp(means):.1f} °C higher in {means.idxmax()} than in {means.idxmin()}. Their "
            "parameters will absorb that, unless --drivers (drivers=) has a probe in each."
        ]
    return []


def _labels(
    parts: Sequence[Standardised], collars: pd.Index
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the labels of the `collars` in all downloads, and what each column of them holds."""
    labels = pd.concat([part.labels for part in parts])
    labels = labels[~labels.index.duplicated()].reindex(collars).fillna(UNLABELLED)
    return labels, {heading: facet for part in parts for heading, facet in part.facets.items()}


def _means(
    rows: pd.DataFrame,
    layouts: Sequence[pd.DataFrame],
    parts: Sequence[Standardised],
    account: ProbeAccount,
) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    """Return for each layout its record, with a row for every round, and its replicates."""
    rows = in_rounds(rows[rows["collar"].isin(pd.concat(layouts).index)])
    plots = [layout["plot"] for layout in layouts]
    without_efflux = rows.drop(columns=["efflux", AS_READ], errors="ignore")
    drivers = mean_drivers(without_efflux, plots, roles_of(parts), account)
    means = []
    for layout, record in zip(layouts, drivers, strict=True):
        replicates = replicates_of(rows, layout)
        by_round = replicates.groupby("round")
        times = by_round["time"].first().reindex(record.index).fillna(record["time"])
        columns = {"time": times, "efflux": by_round["efflux"].mean()}
        if AS_READ in rows:
            own = rows[rows["collar"].isin(layout.index)]
            faulty = own["round"][own["efflux"].isna() & own[AS_READ].notna()]
            columns[AS_READ] = own[own["round"].isin(faulty)].groupby("round")[AS_READ].mean()
        means.append((record.assign(**columns).reset_index(drop=True), replicates))
    return means
