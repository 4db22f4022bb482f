"""The choice among collars, and Ra."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import pandas as pd

from soilbayes.data.cleaning.rounds import mean_times, number_rounds
from soilbayes.data.meaning.labels import (
    NOT_SOIL,
    component_of,
    in_order,
    listing,
    measured_by,
    tidy_label,
)
from soilbayes.exceptions import InputError, unknown

Port: TypeAlias = int | str | Sequence[int | str] | None

#: The column that keeps the efflux as it was before screening, through any mean of collars.
AS_READ = "efflux before screening"


class Choice(NamedTuple):
    """The collars whose efflux is to be fitted, what to call them, and what they measure."""

    collars: list[str]
    label: str = ""
    component: str = "Rs"


def choose(rows: pd.DataFrame, port: Port, usable: pd.Series, notes: list[str]) -> Choice:
    """Choose what to fit: one collar, the mean of several like collars, or Ra."""
    components = rows.groupby("collar")["component"].first().astype(str)
    if port is None:
        _check_soil(components)
    if port is None and len(components) == 1:
        return Choice(list(components.index), "", measured_by(components.iloc[0]))
    if port is None:
        counts = usable.groupby(rows["collar"]).sum()
        port = _fullest(components, counts.mask(_takes_up(rows) & (counts > 0), 0.5), notes)

    ports = port if isinstance(port, Sequence) and not isinstance(port, str) else [port]
    wanted = [tidy_label(label) for label in ports]
    if len(wanted) == 1 and wanted[0] not in components:
        if wanted[0] == "Ra" and {"Rs", "Rh"} <= set(components):
            notes.append(
                "The efflux is Ra: the mean of the Rs collars less that of the Rh collars."
            )
            return Choice(list(components.index[components == "Rs"]), "Ra", "Ra")
        wanted = list(components.index[components == wanted[0]]) or wanted
    for label in set(wanted) - set(components.index) or [None] * (not wanted):
        raise unknown("collar", label, dict.fromkeys([*components.index, *components]))
    if components[wanted].nunique() > 1:
        kinds = " and ".join(components[wanted].unique())
        raise InputError(
            f"Those collars measure {kinds}, which must not be averaged; choose one kind."
        )
    kind = components[wanted[0]]
    if len(wanted) > 1 and (uptake := _takes_up(rows)[wanted]).nunique() > 1:
        raise InputError(
            f"Collar {uptake.idxmax()} mostly takes up CO2, as a clear chamber does, and must not "
            "be averaged with those that give it off; list the others with --port (port=)."
        )
    if len(wanted) == 1:
        name = f"collar {wanted[0]} ({kind})"
    else:
        name = f"mean of {len(wanted)} {kind} collars"
        listed = listing(wanted)
        notes.append(
            f"Averaged the collars {listed} in each round. One that was missed counts with its "
            "usual share."
        )
    return Choice(wanted, name, measured_by(kind))


def of_the_soil(rows: pd.DataFrame, notes: list[str]) -> pd.Series:
    """Return by collar Rs or Rh, for each that has an efflux and measures the soil's own."""
    read = rows[rows["efflux"].notna()].astype({"collar": str})
    kinds = read.groupby("collar")["component"].first().astype(str).map(measured_by)
    if unread := set(rows["collar"].unique()) - set(kinds.index):
        notes.append(f"Left out the collars {listing(in_order(unread))}, which have no efflux.")
    reasons = {
        "they include the plants": kinds.isin(NOT_SOIL),
        "Ra is a difference of other collars": kinds == "Ra",
        "they mostly take up CO2, as clear chambers do": _takes_up(read),
    }
    for reason, left_out in reasons.items():
        if len(names := kinds.index[left_out[kinds.index]]):
            notes.append(f"Left out the collars {listing(in_order(names))}, since {reason}.")
            kinds = kinds.drop(names)
    if (kinds == "ER").any():
        notes.append("The dark half of a pair counts as Rs, though it includes any plants.")
    return kinds.where(kinds == "Rh", "Rs")


def roots(rows: pd.DataFrame, controls: Sequence[str]) -> pd.DataFrame:
    """Return a record of Ra, with the mean drivers of the `controls`."""
    rounds = _in_rounds(rows[rows["component"].isin(["Rs", "Rh"])])
    chosen = rounds[rounds["collar"].isin(controls)]
    drivers = chosen.groupby(["time", "collar"]).mean(numeric_only=True).groupby("time").mean()
    fluxes = rows.filter(["efflux", AS_READ])
    shares = {name: partition(rows.assign(efflux=rows[name]))["Ra"] for name in fluxes}
    return drivers.assign(**shares).reset_index()


def partition(readings: pd.DataFrame) -> pd.DataFrame:
    """Return the mean efflux of the Rs and the Rh collars in each round, and Ra = Rs - Rh."""
    if not {"Rs", "Rh"} <= set(readings["component"]):
        raise InputError("Ra is Rs - Rh, so it needs both a control and a trenched collar.")
    rows = _in_rounds(readings[readings["component"].isin(["Rs", "Rh"])])
    by_collar = rows.groupby(["time", "component", "collar"])["efflux"].mean()
    table = by_collar.groupby(["time", "component"]).mean().unstack()[["Rs", "Rh"]]
    return table.rename_axis(columns=None).assign(Ra=table["Rs"] - table["Rh"])


def _takes_up(rows: pd.DataFrame) -> pd.Series:
    """Return whether each collar's efflux is mostly well below zero."""
    return (rows["efflux"] < -0.3).groupby(rows["collar"]).mean() > 0.5


def _check_soil(components: pd.Series) -> None:
    """Refuse to choose where every collar holds plants, unless the user named that column."""
    kinds = components.map(measured_by)
    if kinds.isin(NOT_SOIL).all() and component_of(kinds.index[0]) != kinds.iloc[0]:
        raise InputError(
            f"These chambers measure {' and '.join(kinds.unique())}, which includes the plants and "
            f"is not the soil's efflux; to fit one all the same, choose among "
            f"{', '.join(kinds.index[:24])} with --port (port=)."
        )


def _fullest(components: pd.Series, counts: pd.Series, notes: list[str]) -> str:
    """Choose the soil collar with the most usable readings, preferring Rs, and note it."""
    of_soil = components[~components.map(measured_by).isin(NOT_SOIL)]
    merits = pd.DataFrame({"read": counts > 0, "control": of_soil == "Rs", "count": counts})
    ranked = merits.loc[of_soil.index].sort_values(list(merits), ascending=False, kind="stable")
    best = ranked.index[0]
    listed = listing([f"{c} ({components[c]})" for c in in_order(components.index)])
    notes.append(
        f"Of the collars {listed}, chose {best}, the {components[best]} collar with the most "
        "usable readings. Choose another with --port (port=), or all with --port all."
    )
    if measured_by(components[best]) == "ER":
        notes.append("It is the dark half of a pair, and includes any plants inside the collar.")
    return best


def _in_rounds(rows: pd.DataFrame) -> pd.DataFrame:
    """Set the times of each pass over the collars to their mean."""
    rounds = number_rounds(rows)
    return rows.assign(time=mean_times(rows["time"], rounds)[rounds].set_axis(rows.index))
