"""The choice among collars, their means, and Ra."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from soilbayes.data.meaning.labels import NOT_SOIL, component_of, measured_by, tidy_label
from soilbayes.data.spacing import HOUR, SHORT_GAP, typical_interval
from soilbayes.exceptions import InputError, unknown

Port: TypeAlias = int | str | Sequence[int | str] | None

#: The column that keeps the efflux as it was before screening, through any mean of collars.
AS_READ = "efflux before screening"
_LABELS = ["collar", "component"]


class Choice(NamedTuple):
    """The rows to fit, what to call them if there was a choice, and the collars they came from."""

    record: pd.DataFrame
    label: str
    collars: list[str]
    component: str = "Rs"


def choose(rows: pd.DataFrame, port: Port, usable: pd.Series, notes: list[str]) -> Choice:
    """Select the rows to fit: one collar's, the mean of several like collars, or Ra."""
    components = rows.groupby("collar")["component"].first().astype(str)
    if port is None:
        _check_soil(components)
    if port is None and len(components) == 1:
        kind = measured_by(components.iloc[0])
        return Choice(rows.drop(columns=_LABELS), "", list(components.index), kind)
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
            controls = components.index[components == "Rs"]
            drivers = mean_of(_in_rounds(rows[rows["component"].isin(["Rs", "Rh"])]), controls)
            fluxes = rows.filter(["efflux", AS_READ])
            roots = {name: partition(rows.assign(efflux=rows[name]))["Ra"] for name in fluxes}
            record = drivers.set_index("time").assign(**roots).reset_index()
            return Choice(record, "Ra", list(controls), "Ra")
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
        listed = ", ".join(wanted)
        notes.append(f"Averaged the collars {listed}: at each time, those that were read.")
    return Choice(of_collars(rows, wanted), name, wanted, measured_by(kind))


def of_collars(rows: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """Return the rows of one collar, or the mean of several in each round of readings."""
    chosen = rows[rows["collar"].isin(wanted)]
    if chosen["collar"].nunique() > 1:
        return mean_of(_in_rounds(chosen), wanted)
    return chosen.drop(columns=_LABELS, errors="ignore")


def partition(readings: pd.DataFrame) -> pd.DataFrame:
    """Return the mean efflux of the Rs and the Rh collars in each round, and Ra = Rs - Rh."""
    if not {"Rs", "Rh"} <= set(readings["component"]):
        raise InputError("Ra is Rs - Rh, so it needs both a control and a trenched collar.")
    rows = _in_rounds(readings[readings["component"].isin(["Rs", "Rh"])])
    by_collar = rows.groupby(["time", "component", "collar"])["efflux"].mean()
    table = by_collar.groupby(["time", "component"]).mean().unstack()[["Rs", "Rh"]]
    return table.rename_axis(columns=None).assign(Ra=table["Rs"] - table["Rh"])


def mean_of(rounds: pd.DataFrame, wanted: Iterable[str]) -> pd.DataFrame:
    """Average the `wanted` collars at each time, with every collar weighing the same."""
    chosen = rounds[rounds["collar"].isin(wanted)]
    by_collar = chosen.groupby(["time", "collar"]).mean(numeric_only=True)
    return by_collar.groupby("time").mean().reset_index()


def in_order(labels: Iterable[str]) -> list[str]:
    """Sort labels by their letters and numbers, with 2 before 10."""
    return sorted(labels, key=lambda label: re.sub(r"\d+", lambda n: n[0].zfill(12), label))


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
    listed = ", ".join(f"{c} ({components[c]})" for c in in_order(components.index)[:16])
    listed += f" and {len(components) - 16:,} more" * (len(components) > 16)
    notes.append(
        f"Of the collars {listed}, chose {best}, the {components[best]} collar with the most "
        "usable readings. Choose another with --port (port=)."
    )
    if measured_by(components[best]) == "ER":
        notes.append("It is the dark half of a pair, and includes any plants inside the collar.")
    return best


def _in_rounds(rows: pd.DataFrame) -> pd.DataFrame:
    """Set the times of each pass over the collars to their mean."""
    start = rows["time"].min()
    hours = (rows["time"] - start) / HOUR
    step = typical_interval(hours[rows["collar"] == rows["collar"].mode()[0]].to_numpy())
    # A survey ends with a long pause, whereas a multiplexer may start again at once.
    pauses = (hours.diff() > min(step / 3, 12)).cumsum()
    lengths = hours.groupby(pauses).max() - hours.groupby(pauses).min()
    apart = step > SHORT_GAP or lengths.max() < step
    rounds = pauses if apart else np.floor(hours / step + 0.02)
    seconds = (3600 * hours.groupby(rounds).transform("mean")).round()
    return rows.assign(time=(start + pd.to_timedelta(seconds, "s")).dt.as_unit("us"))
