"""The steps from a record's standard tables to a clean series for a collar, or each treatment."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from soilbayes.data.cleaning import clocks, collars, groups, probes
from soilbayes.data.cleaning.daily import daily_means
from soilbayes.data.cleaning.downloads import merge_times, stack
from soilbayes.data.cleaning.duplicates import count_in_use, describe_repeats
from soilbayes.data.cleaning.groups import Group
from soilbayes.data.cleaning.joining import join_drivers
from soilbayes.data.cleaning.means import ProbeAccount
from soilbayes.data.cleaning.probes import Joined
from soilbayes.data.cleaning.record import (
    Cleaned,
    check_units,
    describe_flagged,
    screen_collars,
    screen_mean,
    screen_record,
)
from soilbayes.data.cleaning.repeats import Repeats, average_repeats, check_one_collar_each
from soilbayes.data.cleaning.result import CleanRecord, clean_record
from soilbayes.data.columns import DRIVERS
from soilbayes.data.meaning.sources import Sources
from soilbayes.data.meaning.standardise import design_of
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
        named: The drivers whose column the user named.
        amounts: Picks the columns that add up over a day, such as the rain.
        enough: The readings that a collar needs for a fit of its own.
    """

    port: collars.Port
    period: Period
    daily: bool
    keep_outliers: bool
    needed: Collection[str]
    named: Collection[str]
    amounts: Callable[[pd.Index], Sequence[str]]
    enough: int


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
    joined, headings = _with_drivers(chosen, design, sources, request, account, notes)
    for role in (role for role in DRIVERS if role not in headings):
        elsewhere = rows[covered[role] & wanted.holds(rows["time"])].get("collar", pd.Series())
        notes.append(_absent(role, elsewhere[~elsewhere.isin(in_use)].unique(), request))
    if chosen[0].treatment is not None:
        if "moisture" in headings.keys() - request.named and groups.costs_visits(joined, notes):
            joined = [Joined(record.drop(columns="moisture"), kept) for record, kept in joined]
            del headings["moisture"]
        notes += groups.describe_borrowing(chosen, headings, account)
        for probe in probes.probes_of(sources.main, "temperature")[:1]:
            notes += groups.describe_unlike_soils(chosen, probe, joined)

    every_collar, cleaned = _every_collar(readings.closures, wanted, design), []
    for number, (group, (record, kept)) in enumerate(zip(chosen, joined, strict=True)):
        own = in_use if len(chosen) == 1 else group.choice.collars
        screened = _screen(record, kept, group, readings.set_aside, own)
        flagged = pd.concat([screened.flagged, *account.faults(headings.values(), number)])
        screened = screened._replace(flagged=flagged)
        cleaned.append(clean_record(group, screened, kept, wanted, every_collar, dated_visits))
    if not request.keep_outliers and "efflux" in rows:
        used = rows[rows["collar"].isin(in_use) & wanted.holds(rows["time"])]
        check_units(used, cleaned[0].logged)
    _check_clocks(cleaned[0].record, headings["temperature"], sources)
    flagged = pd.concat([record.flagged for record in cleaned])
    # Each treatment lists the faults of a probe that they share.
    notes += describe_flagged(flagged.drop_duplicates() if len(cleaned) > 1 else flagged)
    return cleaned


def _with_drivers(
    chosen: Sequence[Group],
    design: pd.DataFrame,
    sources: Sources,
    request: Request,
    account: ProbeAccount,
    notes: list[str],
) -> tuple[list[Joined], dict[str, str]]:
    """Join the loggers to each group's record; return those, and the probe for each role."""
    records, wanted = [group.record for group in chosen], request.period
    designs = [design.reindex(group.choice.collars) for group in chosen]
    times = pd.concat([record["time"] for record in records]).drop_duplicates()
    period = _times_within(times, wanted)
    joined = join_drivers(records, designs, sources.drivers, period, wanted, account, notes)
    headings = {}
    for role in DRIVERS:
        joined, heading = probes.choose_probe(joined, role, sources, account.borrowed, notes)
        if heading is not None:
            headings[role] = heading
    return joined, headings


def _screen(
    record: pd.DataFrame,
    kept: pd.Series,
    group: Group,
    set_aside: pd.DataFrame | None,
    own: Sequence[str],
) -> Cleaned:
    """Screen a group's record, and list with its faults those `set_aside` at its `own` collars."""
    if set_aside is not None:
        set_aside = set_aside[set_aside["collar"].isin(own)].drop(columns="collar")
    if group.replicates is None:
        return screen_record(record, kept, set_aside)
    return screen_mean(record, kept, set_aside, group.replicates)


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


def _every_collar(readings: pd.DataFrame, wanted: Period, design: pd.DataFrame) -> pd.DataFrame:
    """Build `Site.readings`: every collar's efflux in the period, with its labels."""
    rows = readings.reindex(columns=["time", "collar", "component", "efflux"])
    rows = rows[wanted.holds(rows["time"]) & rows["efflux"].notna()]
    design = design.drop(columns="collar", errors="ignore")
    rows = rows.astype({"collar": str, "component": str}).reset_index(drop=True)
    return rows.join(design, "collar") if len(design.columns) else rows
