"""Join files of drivers to a record, at their own times and rates."""

from collections import defaultdict

import pandas as pd

from soilbayes.data.cleaning.collars import of_collars
from soilbayes.data.cleaning.downloads import merge_times, stack
from soilbayes.data.cleaning.duplicates import describe_repeats
from soilbayes.data.cleaning.probes import depth_of, rename_probes
from soilbayes.data.columns import DRIVERS
from soilbayes.data.meaning.design import PLACES
from soilbayes.data.meaning.labels import UNLABELLED
from soilbayes.data.meaning.standardise import Standardised
from soilbayes.data.notation.times import describe_span
from soilbayes.data.period import Period
from soilbayes.data.spacing import HOUR, SEASON, hours_since, typical_interval
from soilbayes.exceptions import InputError


def join_drivers(
    record: pd.DataFrame,
    design: pd.DataFrame,
    others: list[Standardised],
    period: pd.Series,
    wanted: Period,
    notes: list[str],
) -> tuple[pd.DataFrame, pd.Series]:
    """Merge the rows of the files of drivers into the record, within the `wanted` period.

    `design` has the labels of the record's collars. Returns the record, and a mask of the rows
    that lie among the times of the `period` or are needed to bracket it.
    """
    first, last = period.iloc[[0, -1]]
    record = record.assign(kept=record["time"].between(first, last))
    downloads = defaultdict(list)  # Tables with the same probes come from one logger.
    serving = _serving(others, design, notes)
    for part in serving:
        probes = [
            (role, depth_of(h), h in part.of_soil) for role in DRIVERS for h in part.probes[role]
        ]
        downloads[str((probes or list(part.rows), "collar" in part.rows))].append(part)
    reach = record["duration"].fillna(0).max() / 2 * HOUR if "duration" in record else 0 * HOUR
    for parts in downloads.values():
        name = parts[0].table.name
        rows, dropped = stack(parts)
        try:
            rows, merged = merge_times(rows, parts)
        except InputError as error:
            raise InputError(
                f"The drivers in {' and '.join(dict.fromkeys(p.table.name for p in parts[:3]))} "
                "have several readings at a time; give one probe's, put each depth in its heading, "
                "or name the column that tells them apart with --column drivers_collar=NAME "
                "(columns=)."
            ) from error
        rows = rows.drop(columns="duration", errors="ignore")
        collars = [name for part in parts for name in serving[part]]
        repeats = describe_repeats(dropped, merged, collars, wanted)
        notes += [f"In {name}: {note}" for note in repeats]
        if "collar" in rows:
            rows = of_collars(rows, collars)
        margin = typical_interval(hours_since(rows["time"].iloc[0], rows["time"])) * HOUR
        near = rows["time"].between(first - reach - margin, last + reach + margin, "neither")
        if not near.any():
            raise InputError(
                f"{name} runs {describe_span(rows['time'])}, and the efflux "
                f"{describe_span(period)}; give drivers for that period."
            )
        clashing = {
            heading: f"{heading} in {name}" for heading in rows.columns[1:] if heading in record
        }
        for part in parts:
            rename_probes(part, clashing)
        rows = rows.rename(columns=clashing).assign(_near=near)[near | wanted.holds(rows["time"])]
        record = record.merge(rows, "outer", on="time")
        record["kept"] = record["kept"].eq(True) | record.pop("_near").eq(True)
    return record.drop(columns="kept").reset_index(drop=True), record["kept"].reset_index(drop=True)


def _serving(
    loggers: list[Standardised], design: pd.DataFrame, notes: list[str]
) -> dict[Standardised, list[str]]:
    """Map each logger that serves the collars of the `design` to its series at those collars.

    The probes of the other loggers are cleared, in place.
    """
    serving, elsewhere = {}, []
    for logger in loggers:
        labels, several = logger.design, "collar" in logger.rows
        if several:
            labels = labels.loc[logger.rows["collar"].unique()]
        in_both = [place for place in PLACES if place in labels and place in design]
        shared = [place for place in in_both if labels[place].ne(UNLABELLED).any()]
        keys = [
            table.set_index(shared).index if shared else table.index for table in (labels, design)
        ]
        matched = list(labels.index[keys[0].isin(keys[1])])
        if several and not matched:
            elsewhere += list(labels.index)
            logger.probes = {role: [] for role in DRIVERS}
            continue
        if shared and not matched:
            notes.append(f"The drivers in {logger.table.name} are of another {shared[-1]}.")
        serving[logger] = matched
    if elsewhere and not any(serving.values()):
        raise InputError(
            f"There are drivers for {', '.join(list(dict.fromkeys(elsewhere))[:16])}, but not for "
            f"the collar {', '.join(design.index)}; give both files the same labels."
        )
    return serving


def logged_rows(record: pd.DataFrame, kept: pd.Series, wanted: Period) -> pd.Series:
    """Mark the `kept` rows, and the rows around them for as long as every probe was logged.

    A pause of a whole season ends the stretch, as does a clock that was reset to another year.
    """
    if kept.all():
        return kept
    first, last = record["time"][kept].iloc[[0, -1]]
    within = kept | wanted.holds(record["time"])
    firsts, lasts = [], []
    for role in record.columns.intersection(DRIVERS):
        times = record["time"][within & (kept | record[role].notna())]
        spell = (times.diff() > SEASON * 24 * HOUR).cumsum()
        times = times[spell.between(*spell[kept[times.index]].iloc[[0, -1]])]
        firsts.append(times.iloc[0])
        lasts.append(times.iloc[-1])
    return within & record["time"].between(min(max(firsts), first), max(min(lasts), last))
