"""Duplicates, broken clocks, and the choice among collars."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from soilbayes.data.grid import HOUR, typical_interval
from soilbayes.data.units import option
from soilbayes.exceptions import InputError, unknown

Port: TypeAlias = int | str | Sequence[int | str] | None

_LABELS = ["collar", "component"]
_MANY_CLASHES = 0.2


def one_row_per_time(rows: pd.DataFrame, notes: list[str], daily: bool = False) -> pd.DataFrame:
    """Sort each collar's rows, drop exact duplicates, and average readings that share a time."""
    keys = [name for name in _LABELS if name in rows] + ["time"]
    repeated = rows.duplicated(keys, keep=False)
    if repeated.any():
        copies = rows[repeated].duplicated()
        rows = rows.drop(index=copies.index[copies])
        if copies.any():
            notes.append(f"Dropped {copies.sum():,} exact duplicates.")
    if daily:
        rows = rows.assign(time=rows["time"].dt.normalize() + 12 * HOUR, duration=24.0)
        notes.append("Took the mean of each day.")
    elif not (repeated.any() and (clashes := rows.duplicated(keys)).any()):
        return rows.sort_values("time", kind="stable", ignore_index=True)
    else:
        measured = rows.dropna(subset="efflux") if "efflux" in rows else rows
        _check_clock(measured, measured.duplicated(keys))
        notes.append(f"Averaged {clashes.sum():,} readings with others at the same time.")
    return (
        rows.groupby(keys, as_index=False)
        .mean()
        .sort_values("time", kind="stable", ignore_index=True)
    )


def choose(
    rows: pd.DataFrame, port: Port, usable: pd.Series, notes: list[str]
) -> tuple[pd.DataFrame, str]:
    """The rows of one collar, or the mean of several alike, and a label if there was a choice."""
    components = rows.groupby("collar")["component"].first()
    if port is None:
        if len(components) == 1:
            return rows.drop(columns=_LABELS), ""
        counts = usable.groupby(rows["collar"]).sum()
        best = max(
            components.index, key=lambda c: (counts[c] > 0, components[c] == "Rs", counts[c])
        )
        listed = ", ".join(
            f"{c} ({components[c]})"
            for c in sorted(components.index, key=lambda c: (len(c), c))[:24]
        )
        notes.append(
            f"Of the collars {listed}, chose {best}, the {components[best]} collar with the most "
            "usable readings. Choose another with --port (port=)."
        )
        port = best

    wanted = [
        str(one)
        for one in (port if isinstance(port, Sequence) and not isinstance(port, str) else [port])
    ]
    if len(wanted) == 1 and wanted[0] not in components:
        if wanted[0] == "Ra" and {"Rs", "Rh"} <= set(components):
            notes.append(
                "The efflux is Ra: the mean of the Rs collars less that of the Rh collars."
            )
            drivers = mean_of(rows[rows["component"] == "Rs"], interval(rows)).set_index("time")
            return drivers.assign(efflux=partition(rows)["Ra"]).reset_index(), "Ra"
        wanted = list(components.index[components == wanted[0]]) or wanted
    for label in set(wanted) - set(components.index) or [None] * (not wanted):
        raise unknown("collar", label, dict.fromkeys([*components.index, *components]))
    if components[wanted].nunique() > 1:
        kinds = " and ".join(components[wanted].unique())
        raise InputError(
            f"Those collars measure {kinds}, which must not be averaged; choose one kind."
        )
    chosen, kind = rows[rows["collar"].isin(wanted)], components[wanted[0]]
    if len(wanted) == 1:
        return chosen.drop(columns=_LABELS), f"collar {wanted[0]} ({kind})"
    notes.append(f"Averaged the collars {', '.join(wanted)}: at each time, those that were read.")
    return mean_of(chosen, interval(rows)), f"mean of {len(wanted)} {kind} collars"


def partition(readings: pd.DataFrame) -> pd.DataFrame:
    """The mean efflux of the Rs and of the Rh collars in each round of readings, and Rs - Rh."""
    step = interval(readings)
    means = {
        kind: mean_of(
            readings.loc[readings["component"] == kind, ["time", "collar", "efflux"]], step
        )
        for kind in ("Rs", "Rh")
    }
    if any(mean.empty for mean in means.values()):
        raise InputError("Ra is Rs - Rh, so it needs both a control and a trenched collar.")
    table = pd.concat(
        {kind: mean.set_index("time")["efflux"] for kind, mean in means.items()}, axis=1, sort=True
    )
    return table.assign(Ra=table["Rs"] - table["Rh"])


def interval(rows: pd.DataFrame) -> pd.Timedelta:
    """The typical time between two readings of one collar."""
    fullest = rows.loc[rows["collar"] == rows["collar"].mode()[0], "time"]
    return (typical_interval(((fullest - fullest.min()) / HOUR).to_numpy()) * HOUR).round("s")


def mean_of(rows: pd.DataFrame, step: pd.Timedelta) -> pd.DataFrame:
    """The mean over collars in each `step` of the clock, with every collar weighing the same."""
    origin = pd.Timestamp("2000-01-01", tz=rows["time"].dt.tz)
    rounds = origin + step * np.floor((rows["time"] - origin) / step + 0.5)
    each = (
        rows.assign(time=rounds.dt.as_unit("us"))
        .groupby(["time", "collar"])
        .mean(numeric_only=True)
    )
    return each.groupby("time").mean().reset_index()


def _check_clock(rows: pd.DataFrame, clashes: pd.Series) -> None:
    if clashes.sum() <= max(_MANY_CLASHES * len(rows), 2):
        return
    hours, share = (
        rows["time"].dt.hour,
        f"{clashes.mean():.0%} of the readings share their time with a different one",
    )
    remedy = "or use daily means with --daily (daily=True)"
    if hours.nunique() > 6 and (hours <= 12).mean() > 0.98:
        raise InputError(
            f"The clock has lost AM/PM: no hour is past 12, and {share}; restore it, {remedy}."
        )
    raise InputError(
        f"{share} (first at {rows['time'][clashes].min()}); name the column that tells collars "
        f"apart with {option('collar', 'NAME', 'column')}, add the time of day, {remedy}."
    )
