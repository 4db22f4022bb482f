"""Readings that share a time: copies, repeats, and the signs of a broken clock."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from soilbayes.data.period import Period
from soilbayes.data.units import option
from soilbayes.data.zones import noon_of
from soilbayes.exceptions import InputError

_MANY_CLASHES = 0.2


class Repeats(NamedTuple):
    """The time, and any collar, of the rows that were `dropped` as copies or `merged` in a mean."""

    dropped: pd.DataFrame
    merged: pd.DataFrame

    def notes(self, collars: Sequence[str], period: Period) -> list[str]:
        """How many of them belong to the collars and the period in use."""
        sentences = (
            "Dropped {:,} exact duplicates.",
            "Averaged {:,} readings with others at the same time.",
        )
        notes = []
        for sentence, rows in zip(sentences, self, strict=True):
            in_use = period.holds(rows["time"])
            if "collar" in rows:
                in_use &= rows["collar"].isin(collars)
            if in_use.any():
                notes.append(sentence.format(in_use.sum()))
        return notes


def one_row_per_time(
    rows: pd.DataFrame,
    measured: Iterable[str],
    daily: bool = False,
    amounts: Sequence[str] = (),
) -> tuple[pd.DataFrame, Repeats]:
    """Sort each collar's rows, drop exact duplicates, and average readings that share a time.

    Rows clash only if they differ in one of the `measured` columns. A day's `amounts` add up.
    """
    keys = [name for name in ("collar", "component") if name in rows] + ["time"]
    dropped = merged = rows[keys][:0]
    if not daily and (rows["time"].diff().iloc[1:] > pd.Timedelta(0)).all():
        return rows.reset_index(drop=True), Repeats(dropped, merged)
    repeated = rows.duplicated(keys, keep=False)
    if repeated.any():
        copies = rows[repeated].duplicated()
        dropped = rows.loc[copies.index[copies], keys]
        rows = rows.drop(index=dropped.index)
        repeated = rows.duplicated(keys, keep=False)
    if daily:
        rows = rows.assign(time=noon_of(rows["time"]), duration=24.0)
    elif repeated.any():
        for name in measured:
            distinct = rows[[*keys, name]].dropna().drop_duplicates()
            _check_clock(distinct["time"], distinct.duplicated(keys))
        merged = rows.loc[rows.duplicated(keys), keys]
    if daily or repeated.any():
        groups = rows.groupby(keys, as_index=False)
        totals = {name: groups[name].sum(min_count=1)[name] for name in amounts if daily}
        rows = groups.mean().assign(**totals)
    return rows.sort_values("time", kind="stable", ignore_index=True), Repeats(dropped, merged)


def _check_clock(times: pd.Series, clashes: pd.Series) -> None:
    if clashes.sum() <= max(_MANY_CLASHES * len(times), 2):
        return
    share = f"{clashes.mean():.0%} of the readings share their time with a different one"
    remedy = "or use daily means with --daily (daily=True)"
    if times.dt.hour.nunique() > 6 and (times.dt.hour <= 12).mean() > 0.98:
        raise InputError(
            f"The clock has lost AM/PM: no hour is past 12, and {share}; restore it, {remedy}."
        )
    raise InputError(
        f"{share} (first at {times[clashes].min()}); name the column that tells collars "
        f"apart with {option('collar', 'NAME', 'column')}, add the time of day, {remedy}."
    )
