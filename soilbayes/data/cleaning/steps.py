"""The steps from a record's standard tables to one collar's clean series."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from soilbayes.data.cleaning import clocks, collars, probes
from soilbayes.data.cleaning.daily import HARMONICS, daily_means
from soilbayes.data.cleaning.downloads import merge_times, stack
from soilbayes.data.cleaning.duplicates import count_in_use, describe_repeats
from soilbayes.data.cleaning.joining import join_drivers, logged_rows
from soilbayes.data.cleaning.record import (
    check_units,
    describe_flagged,
    screen_collars,
    screen_record,
)
from soilbayes.data.cleaning.repeats import Repeats, average_repeats, check_one_collar_each
from soilbayes.data.columns import DRIVERS
from soilbayes.data.meaning.sources import Sources
from soilbayes.data.notation.times import describe_span
from soilbayes.data.period import Period
from soilbayes.exceptions import InputError


class Request(NamedTuple):
    """Which part of a record the user wants, and how.

    Attributes:
        port: The collar, or collars.
        period: The days to keep.
        daily: Whether to take each day's mean.
        keep_outliers: Whether to leave the efflux unscreened.
        needed: The drivers that the record must have.
        amounts: Picks the columns that add up over a day, such as the rain.
    """

    port: collars.Port
    period: Period
    daily: bool
    keep_outliers: bool
    needed: Collection[str]
    amounts: Callable[[pd.Index], Sequence[str]]


class CleanRecord(NamedTuple):
    """A record that is ready for the grid. `Site` describes the fields of the same names.

    Attributes:
        label: What to call the collars, if there was a choice.
        logged: The record's rows, and those around them for as long as the logger ran.
    """

    record: pd.DataFrame
    label: str
    component: str
    logged: pd.DataFrame
    readings: pd.DataFrame
    flagged: pd.DataFrame
    disputed: pd.DataFrame | None
    dated_visits: bool
    hours_read: pd.DataFrame | None


class _Readings(NamedTuple):
    """Every collar's readings, and the rows that were set aside, dropped or merged on the way.

    Attributes:
        rows: A row for each collar and time, with repeats averaged.
        closures: The readings before their repeats were averaged.
    """

    rows: pd.DataFrame
    closures: pd.DataFrame
    set_aside: pd.DataFrame | None
    dropped: pd.DataFrame
    merged: pd.DataFrame
    repeats: Repeats


def clean(sources: Sources, request: Request, notes: list[str]) -> CleanRecord:
    """Align the clocks, choose the collar and its probes, and set faulty readings aside."""
    dated_visits = clocks.are_dated_visits(sources.main)
    clocks.spread_over_days(sources.main, sources.drivers, notes)
    clocks.align_clocks(sources.parts)
    readings = _all_collars(sources, request, notes)
    rows, wanted = readings.rows, request.period

    covered = probes.with_sound_probes(rows, sources)
    choice = _choose_collar(rows, covered, sources, request, notes)
    in_use = list(rows["collar"].unique()) if choice.component == "Ra" else choice.collars
    if not request.keep_outliers:
        check_one_collar_each(readings.repeats, in_use)
    notes += _describe_merging(readings, in_use, wanted)

    design = pd.concat([part.design for part in sources.main]).groupby(level=0).first()
    period = _times_within(choice.record["time"], wanted)
    record, kept = join_drivers(
        choice.record, design.reindex(choice.collars), sources.drivers, period, wanted, notes
    )
    chosen = {}
    for role in DRIVERS:
        record, chosen[role] = probes.choose_probe(record, kept, role, sources, notes)
        if chosen[role] is None:
            elsewhere = rows[covered[role] & wanted.holds(rows["time"])].get("collar", pd.Series())
            notes.append(_absent(role, elsewhere[~elsewhere.isin(in_use)].unique(), request))

    set_aside = readings.set_aside
    if set_aside is not None:
        set_aside = set_aside[set_aside.pop("collar").isin(in_use)]
    record, flagged, disputed = screen_record(record, kept, set_aside)
    if set_aside is not None:
        check_units(rows[rows["collar"].isin(in_use) & wanted.holds(rows["time"])], record)
    # Where the files or the user gave zones, the clocks are known.
    from_logger = chosen["temperature"] in probes.probes_of(sources.drivers, "temperature")
    if from_logger and record["time"].dt.tz is None:
        clocks.check_daily_cycles(record[kept])

    logged = record[logged_rows(record, kept, wanted)]
    flagged = flagged[flagged["time"].between(*logged["time"].iloc[[0, -1]])]
    notes += describe_flagged(flagged)
    hours_read = record[kept].filter(["time", *HARMONICS]).dropna().reset_index(drop=True)
    return CleanRecord(
        record=_tidy(record[kept].drop(columns=HARMONICS, errors="ignore")),
        label=choice.label,
        component=choice.component,
        logged=logged,
        readings=_every_collar(readings.closures, wanted, design),
        flagged=flagged.reset_index(drop=True),
        disputed=disputed,
        dated_visits=dated_visits,
        hours_read=hours_read if HARMONICS[0] in hours_read else None,
    )


def _all_collars(sources: Sources, request: Request, notes: list[str]) -> _Readings:
    """Stack the downloads, screen each collar's efflux, and leave one row for each time."""
    rows, dropped = stack(sources.main)
    set_aside, merged = None, dropped[:0]
    if "efflux" in rows and not request.keep_outliers:
        rows, set_aside = screen_collars(rows)
    roles = {h: role for role in DRIVERS for h in probes.probes_of(sources.main, role)}
    repeats = Repeats(rows, dropped[:0], set())
    if "efflux" in rows:
        repeats = average_repeats(rows, roles, any(part.labelled for part in sources.main))
    if request.daily:
        means = daily_means(rows, roles, request.amounts(rows.columns), notes)
        repeats = repeats._replace(closures=dropped[:0])
        return _Readings(means, means, set_aside, dropped, merged, repeats)
    single, merged = merge_times(repeats.rows, sources.main)
    closures = rows if len(repeats.closures) else single
    return _Readings(single, closures, set_aside, dropped, merged, repeats)


def _choose_collar(
    rows: pd.DataFrame, covered: pd.DataFrame, sources: Sources, request: Request, notes: list[str]
) -> collars.Choice:
    """Choose the collar that was asked for, or else the one with the most usable readings."""
    usable, port = request.period.holds(rows["time"]), request.port
    if "efflux" in rows:
        usable = probes.usable_rows(rows, covered.mul(usable, axis=0))
        choice = collars.choose(rows, port, usable, notes)
    elif "collar" in rows:
        choice = collars.choose(rows.assign(component="Rs", efflux=np.nan), port, usable, notes)
    elif port is not None:
        name = sources.main[0].table.name
        raise InputError(f"{name} has no efflux and no collars; leave out port.")
    else:
        choice = collars.Choice(rows.assign(efflux=np.nan), "", [])
    if choice.record["efflux"].isna().all():
        notes.append("There is no efflux: this site can drive a simulation, but not be fitted.")
    return choice


def _describe_merging(readings: _Readings, in_use: Sequence[str], wanted: Period) -> list[str]:
    notes = describe_repeats(readings.dropped, readings.merged, in_use, wanted)
    if count := count_in_use(readings.repeats.closures, in_use, wanted):
        notes.append(
            f"Averaged {count:,} closures that repeat each other into one reading for each visit."
        )
    return notes


def _times_within(times: pd.Series, wanted: Period) -> pd.Series:
    """Return the times in the `wanted` period, and refuse one that is empty or too long."""
    period = times[wanted.holds(times)]
    if period.empty:
        raise InputError(
            f"No reading lies between {wanted.start or 'the start'} and {wanted.end or 'the end'}; "
            f"this record runs {describe_span(times)}."
        )
    clocks.check_span(period)
    return period


def _absent(role: str, collars_with_it: Sequence[str], request: Request) -> str:
    """Return the note on a driver that the record lacks, or raise if the driver is needed."""
    scope = " for this collar" * bool(len(collars_with_it))
    scope += " in this period" * any(request.period)
    remedy = probes.explain_absence(role, collars_with_it)
    if role in request.needed:
        raise InputError(f"There is no {role}{scope}; {remedy}")
    return (
        f"There is no {role}{scope}, so models are fitted without {role} terms. To include it, "
        f"{remedy}"
    )


def _tidy(record: pd.DataFrame) -> pd.DataFrame:
    """Return the record with the standard columns first, and without empty ones."""
    first = [name for name in ("time", "efflux", *DRIVERS) if name in record]
    extras = [name for name in record if name not in first and record[name].notna().any()]
    record = record[first + extras].reset_index(drop=True)
    record.attrs = {}
    return record


def _every_collar(readings: pd.DataFrame, wanted: Period, design: pd.DataFrame) -> pd.DataFrame:
    """Build `Site.readings`: every collar's efflux in the period, with its labels."""
    rows = readings.reindex(columns=["time", "collar", "component", "efflux"])
    rows = rows[wanted.holds(rows["time"]) & rows["efflux"].notna()]
    design = design.drop(columns="collar", errors="ignore")
    rows = rows.astype({"collar": str, "component": str}).reset_index(drop=True)
    return rows.join(design, "collar") if len(design.columns) else rows
