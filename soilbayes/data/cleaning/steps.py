"""The steps from a record's standard tables to a clean series for a collar, or each treatment."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from soilbayes.data.cleaning import clocks, collars, groups, probes
from soilbayes.data.cleaning.daily import HARMONICS, daily_means
from soilbayes.data.cleaning.downloads import merge_times, stack
from soilbayes.data.cleaning.duplicates import count_in_use, describe_repeats
from soilbayes.data.cleaning.groups import Group
from soilbayes.data.cleaning.joining import join_drivers, logged_rows
from soilbayes.data.cleaning.means import ProbeAccount
from soilbayes.data.cleaning.probes import Joined
from soilbayes.data.cleaning.record import (
    check_units,
    describe_flagged,
    screen_collars,
    screen_mean,
    screen_record,
)
from soilbayes.data.cleaning.repeats import Repeats, average_repeats, check_one_collar_each
from soilbayes.data.columns import DRIVERS
from soilbayes.data.meaning.sources import Sources
from soilbayes.data.meaning.standardise import design_of
from soilbayes.data.notation.times import describe_span
from soilbayes.data.period import Period
from soilbayes.data.spacing import HOUR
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
        enough: The readings that a collar needs for a fit of its own.
    """

    port: collars.Port
    period: Period
    daily: bool
    keep_outliers: bool
    needed: Collection[str]
    amounts: Callable[[pd.Index], Sequence[str]]
    enough: int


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
    replicates: pd.DataFrame | None
    treatment: str | None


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


def clean(sources: Sources, request: Request, notes: list[str]) -> list[CleanRecord]:
    """Align the clocks, choose the collars and their probes, and set faulty readings aside.

    The result has one record, or for an experiment one for each treatment.
    """
    dated_visits = clocks.are_dated_visits(sources.main)
    clocks.spread_over_days(sources.main, sources.drivers, notes)
    clocks.align_clocks(sources.parts)
    readings = _all_collars(sources, request, notes)
    rows, wanted = readings.rows, request.period

    covered, account = probes.with_sound_probes(rows, sources), ProbeAccount()
    chosen = _choose(rows, covered, sources, request, account, notes)
    in_use = [collar for group in chosen for collar in group.choice.collars]
    if chosen[0].choice.component == "Ra":
        in_use = list(rows["collar"].unique())
    if not request.keep_outliers:
        check_one_collar_each(readings.repeats, in_use)
    notes += _describe_merging(readings, in_use, wanted)

    design = design_of(sources.main)
    records = [group.record for group in chosen]
    designs = [design.reindex(group.choice.collars) for group in chosen]
    period = _times_within(
        pd.concat([record["time"] for record in records]).drop_duplicates(), wanted
    )
    joined = join_drivers(records, designs, sources.drivers, period, wanted, account, notes)
    headings = {}
    for role in DRIVERS:
        joined, heading = probes.choose_probe(joined, role, sources, account.borrowed, notes)
        if heading is None:
            elsewhere = rows[covered[role] & wanted.holds(rows["time"])].get("collar", pd.Series())
            notes.append(_absent(role, elsewhere[~elsewhere.isin(in_use)].unique(), request))
        else:
            headings[role] = heading
    if chosen[0].treatment is not None:
        if "moisture" in headings.keys() - request.needed and groups.costs_visits(joined, notes):
            joined = [Joined(record.drop(columns="moisture"), kept) for record, kept in joined]
            del headings["moisture"]
        notes += groups.describe_borrowing(chosen, headings, account)

    every_collar = _every_collar(readings.closures, wanted, design)
    cleaned = []
    for number, (group, (record, kept)) in enumerate(zip(chosen, joined, strict=True)):
        set_aside = readings.set_aside
        if set_aside is not None:
            own = group.choice.collars if len(chosen) > 1 else in_use
            set_aside = set_aside[set_aside["collar"].isin(own)].drop(columns="collar")
        if group.replicates is None:
            screened = screen_record(record, kept, set_aside)
        else:
            screened = screen_mean(record, kept, set_aside, group.replicates)
        record = screened.record
        if number == 0:
            if set_aside is not None:
                check_units(rows[rows["collar"].isin(in_use) & wanted.holds(rows["time"])], record)
            _check_clocks(record[kept], headings["temperature"], sources)
        logged = record[logged_rows(record, kept, wanted)]
        faulty_probes = [
            account.flagged[h][number] for h in headings.values() if h in account.flagged
        ]
        flagged = pd.concat([screened.flagged, *faulty_probes])
        flagged = flagged[flagged["time"].between(*_reach(logged, group))]
        hours_read = record[kept].filter(["time", *HARMONICS]).dropna().reset_index(drop=True)
        cleaned.append(
            CleanRecord(
                record=_tidy(record[kept].drop(columns=HARMONICS, errors="ignore")),
                label=group.choice.label,
                component=group.choice.component,
                logged=logged,
                readings=group.readings_among(every_collar),
                flagged=flagged.reset_index(drop=True),
                disputed=screened.disputed,
                dated_visits=dated_visits,
                hours_read=hours_read if HARMONICS[0] in hours_read else None,
                replicates=screened.replicates,
                treatment=group.treatment,
            )
        )
    flagged = pd.concat([record.flagged for record in cleaned])
    # Each treatment lists the faults of a probe that they share.
    notes += describe_flagged(flagged.drop_duplicates() if len(cleaned) > 1 else flagged)
    return cleaned


def _reach(logged: pd.DataFrame, group: Group) -> tuple[pd.Timestamp, pd.Timestamp]:
    """Return the first and last time of a record's rows, or of the readings behind them."""
    first, last = logged["time"].iloc[[0, -1]]
    if group.replicates is None:
        return first, last
    longest = group.replicates["delay"].abs().max() * 2 * HOUR
    return first - longest, last + longest


def _check_clocks(record: pd.DataFrame, probe: str, sources: Sources) -> None:
    """Compare the efflux's daily cycle with a logger's, unless zones made their clocks known."""
    if probe in probes.probes_of(sources.drivers, "temperature") and record["time"].dt.tz is None:
        clocks.check_daily_cycles(record)


def _all_collars(sources: Sources, request: Request, notes: list[str]) -> _Readings:
    """Stack the downloads, screen each collar's efflux, and leave one row for each time."""
    rows, dropped = stack(sources.main)
    set_aside, merged = None, dropped[:0]
    if "efflux" in rows and not request.keep_outliers:
        rows, set_aside = screen_collars(rows)
    roles = probes.roles_of(sources.main)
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


def _choose(
    rows: pd.DataFrame,
    covered: pd.DataFrame,
    sources: Sources,
    request: Request,
    account: ProbeAccount,
    notes: list[str],
) -> list[Group]:
    """Choose the collars that were asked for, or else the fullest, or all if each is too sparse."""
    within, port = request.period.holds(rows["time"]), request.port
    if "efflux" not in rows or rows["efflux"].isna().all():
        notes.append("There is no efflux: this site can drive a simulation, but not be fitted.")
    if "efflux" in rows:
        if groups.is_experiment(rows[within], port, request.enough, notes):
            _times_within(rows["time"], request.period)
            return groups.treatments(rows[within], sources.main, account, notes)
        usable = probes.usable_rows(rows, covered.mul(within, axis=0))
    elif "collar" in rows:
        rows, usable = rows.assign(component="Rs", efflux=np.nan), within
    elif port is not None:
        name = sources.main[0].table.name
        raise InputError(f"{name} has no efflux and no collars; leave out port.")
    else:
        return [Group(collars.Choice([]), rows.assign(efflux=np.nan))]

    choice = collars.choose(rows, port, usable, notes)
    if choice.component == "Ra" and choice.label == "Ra":
        return [Group(choice, collars.roots(rows, choice.collars))]
    own = rows[rows["collar"].isin(choice.collars)]
    if len(choice.collars) == 1:
        return [Group(choice, own.drop(columns=["collar", "component"]))]
    _times_within(own["time"], request.period)
    return [groups.mean_of(own[within[own.index]], choice, sources.main, account, notes)]


def _describe_merging(readings: _Readings, in_use: Sequence[str], wanted: Period) -> list[str]:
    notes = describe_repeats(readings.dropped, readings.merged, in_use, wanted)
    if count := count_in_use(readings.repeats.closures, in_use, wanted):
        notes.append(
            f"Averaged {count:,} closures that repeat each other into one reading for each visit."
        )
    return notes


def _times_within(times: pd.Series, wanted: Period) -> pd.Series:
    """Return the times in the `wanted` period, and refuse one that is empty or too long."""
    period = times[wanted.holds(times)].sort_values()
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
