"""From files to a site."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from soilbayes.data.cleaning import collars
from soilbayes.data.cleaning.daily import HARMONICS, daily_means
from soilbayes.data.cleaning.duplicates import describe_repeats
from soilbayes.data.cleaning.joining import (
    align_clocks,
    are_dated_visits,
    choose_probe,
    join_drivers,
    logged_rows,
    merge_times,
    probes_of,
    spread_over_days,
    stack,
)
from soilbayes.data.cleaning.record import (
    check_units,
    describe_flagged,
    screen_collars,
    screen_record,
)
from soilbayes.data.cleaning.screening import POSSIBLE
from soilbayes.data.columns import DRIVERS
from soilbayes.data.formats import Source, open_table
from soilbayes.data.formats.table import Stamp
from soilbayes.data.gaps import describe_gaps
from soilbayes.data.gridding.extras import extra_drivers, extras_on_grid, rain_amounts
from soilbayes.data.gridding.grid import check_span, lay_grid, probes_on_grid, widened
from soilbayes.data.gridding.seasons import expected_weather
from soilbayes.data.limits import check_size
from soilbayes.data.meaning.options import Options
from soilbayes.data.meaning.roles import missing_column
from soilbayes.data.meaning.standardise import Standardised
from soilbayes.data.notation.names import ROLES
from soilbayes.data.notation.times import describe_span
from soilbayes.data.notation.units import UNITS
from soilbayes.data.period import Moment, Period
from soilbayes.data.site import Site
from soilbayes.exceptions import InputError, unknown

_READINGS = ["time", "collar", "component", "efflux"]


def read(
    source: Source | Sequence[Source] = (),
    *,
    drivers: Source | Sequence[Source] = (),
    port: collars.Port = None,
    start: Moment = None,
    end: Moment = None,
    columns: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    extra: Mapping[str, str] | None = None,
    ignore: str | Sequence[str] = (),
    porosity: float | None = None,
    bulk_density: float | None = None,
    dayfirst: bool | None = None,
    time_format: str | None = None,
    timezone: str | None = None,
    drivers_timezone: str | None = None,
    averaged: Stamp | None = None,
    daily: bool = False,
    keep_outliers: bool = False,
    sheet: str | None = None,
    name: str | None = None,
) -> Site:
    """Read, clean and align a record. Print the result to see all that was done.

    Args:
        source: A file, a COSORE folder, ``"cosore:NAME"``, a DataFrame or an xarray Dataset; or a
            list of them, such as successive downloads.
        drivers: Further sources of temperature, moisture or other drivers, at any rate. Given
            alone, they make a site without efflux, for simulations.
        port: A collar; a list of collars, or ``"Rs"`` or ``"Rh"``, for their mean; or ``"Ra"``.
            By default, the Rs collar with the most usable readings.
        start: The first day or time to keep.
        end: The last day or time to keep. A day is kept whole.
        columns: The heading for any of ``time``, ``efflux``, ``temperature``, ``moisture``,
            ``collar``, ``plot`` and ``treatment``, where it is not recognised.
        units: The unit of ``efflux``, ``temperature`` or ``moisture``, or of one column by its
            heading, where the file gives none.
        extra: The heading of ``gpp``, of ``rain``, or of any other driver that a model reads.
        ignore: The headings of columns to leave unread.
        porosity: In m3 m-3, for a moisture that is given as water-filled pore space.
        bulk_density: In g cm-3, for a gravimetric moisture. It also implies a porosity.
        dayfirst: Whether 01/02/2021 is in February, where no date settles it.
        time_format: A ``strftime`` format, for times that are not understood.
        timezone: The zone of the source's clock, such as ``"UTC-07:00"``.
        drivers_timezone: The zone of the drivers' clock.
        averaged: Says that each row of the source is a mean over its interval, and whether its
            time marks the ``"start"``, ``"middle"`` or ``"end"``.
        daily: Use each day's mean.
        keep_outliers: Use every efflux as it was read, and set none aside as a code or a spike.
        sheet: The sheet of a workbook.
        name: What reports call the site.
    """
    options = Options(
        dict(columns or {}),
        dict(units or {}),
        dayfirst,
        time_format,
        timezone,
        averaged,
        ignore=[ignore] if isinstance(ignore, str) else ignore,
        porosity=porosity,
        bulk_density=bulk_density,
    )
    _check(options)
    main, others = _open_sources(source, drivers, options, drivers_timezone, sheet)
    notes = [note for part in main + others for note in part.notes]
    dated_visits = are_dated_visits(main)
    spread_over_days(main, others, notes)
    align_clocks(main + others)

    readings, dropped = stack(main)
    set_aside, merged, wanted = None, dropped[:0], Period(start, end)
    if "efflux" in readings and not keep_outliers:
        readings, set_aside = screen_collars(readings)
    if daily:
        probes = {heading: role for role in DRIVERS for heading in probes_of(main, role)}
        readings = daily_means(readings, probes, rain_amounts(readings.columns, extra or {}), notes)
    else:
        readings, merged = merge_times(readings, main)
    record, label, chosen, component = _choose(readings, port, wanted, main, others, notes)
    in_use = list(readings["collar"].unique()) if component == "Ra" else chosen
    notes += describe_repeats(dropped, merged, in_use, wanted)
    if set_aside is not None:
        set_aside = set_aside[set_aside.pop("collar").isin(in_use)]

    period = record["time"][wanted.holds(record["time"])]
    if period.empty:
        raise InputError(
            f"No reading lies between {start or 'the start'} and {end or 'the end'}; this record "
            f"runs {describe_span(record['time'])}."
        )
    check_span(period)
    record, kept = join_drivers(record, chosen, others, period, wanted, notes)
    for role in DRIVERS:
        record = choose_probe(record, kept, role, (others, main), notes)
    record, flagged, disputed = screen_record(record, kept, set_aside)
    if set_aside is not None:
        check_units(
            readings[readings["collar"].isin(in_use) & wanted.holds(readings["time"])], record
        )
    logged = record[logged_rows(record, kept, wanted)]
    flagged = flagged[flagged["time"].between(*logged["time"].iloc[[0, -1]])]
    notes += describe_flagged(flagged)
    hours_read = record[kept].filter(["time", *HARMONICS]).dropna().reset_index(drop=True)
    record = _tidy(record[kept].drop(columns=HARMONICS, errors="ignore"))

    grid = lay_grid(record)
    wide = widened(grid, *logged["time"].iloc[[0, -1]])
    extras = extras_on_grid(logged, wide, extra_drivers(record, grid, extra or {}, notes))
    known = probes_on_grid(logged, wide).join(extras)
    site = Site(
        name=name or ", ".join(filter(None, [main[0].table.name, label])),
        record=record,
        drivers=expected_weather(known).loc[grid[0] : grid[-1]],
        readings=_every_collar(readings, wanted, main),
        flagged=flagged.reset_index(drop=True),
        component=component,
        logged=known,
        disputed=disputed,
        dated_visits=dated_visits,
        hours_read=hours_read if HARMONICS[0] in hours_read else None,
    )
    return replace(site, notes=tuple(dict.fromkeys([*notes, *describe_gaps(site)])))


def read_table(source: Source, *, sheet: str | None = None, **options: Any) -> pd.DataFrame:
    """Any supported source as a DataFrame by time, without the checks that a fit needs.

    Temperatures and moistures that are recognised are in standard units. ``attrs["units"]`` holds
    the units that the file gave. `options` are those of `read` for columns, units and times.
    """
    _check(chosen := Options(**options))
    [part] = _open_all(source, chosen, sheet)
    _check_sheet([part], sheet)
    rows = merge_times(stack([part])[0], [part])[0].set_index("time")
    standard = {
        heading: UNITS[role] for role, headings in part.probes.items() for heading in headings
    }
    rows.attrs["units"] = {
        h: unit for h, unit in (part.table.units | standard).items() if h in rows
    }
    return rows


def _check(options: Options) -> None:
    for role in options.columns.keys() - set(ROLES):
        raise unknown("role", role, ROLES)
    for key, text in (*options.columns.items(), *options.units.items()):
        if not isinstance(text, str):
            raise InputError(f"The column or unit of {key} is {text!r}; give it as text.")
    if options.averaged not in (None, *get_args(Stamp)):
        raise unknown("value of averaged called", options.averaged, get_args(Stamp))


def _open_sources(
    source: Source | Sequence[Source],
    drivers: Source | Sequence[Source],
    options: Options,
    drivers_timezone: str | None,
    sheet: str | None,
) -> tuple[list[Standardised], list[Standardised]]:
    """The record's tables, and the drivers'. Without a record, the drivers take its options."""
    main = _open_all(source, options, sheet)
    own = replace(options, only_drivers=True, timezone=drivers_timezone or options.timezone)
    if main:
        own = replace(own, timezone=drivers_timezone, averaged=None)
    others = _open_all(drivers, own, None if any(p.table.from_workbook for p in main) else sheet)
    if not main + others:
        raise InputError("There is nothing to read; give a file or a table.")
    if drivers_timezone and not others:
        raise InputError(
            "--drivers-timezone (drivers_timezone=) is for a separate file of drivers; give that "
            "with --drivers (drivers=), or the record's own zone with --timezone (timezone=)."
        )
    _check_sheet(main + others, sheet)
    _check_columns(main, others, options)
    return (main, others) if main else (others[:1], others[1:])


def _check_sheet(parts: Sequence[Standardised], sheet: str | None) -> None:
    if sheet is not None and not any(part.table.from_workbook for part in parts):
        raise InputError(f"{parts[0].table.name} is not a workbook; leave out --sheet (sheet=).")


def _open_all(
    sources: Source | Sequence[Source], options: Options, sheet: str | None
) -> list[Standardised]:
    named = {heading.lower() for heading in options.columns.values()}
    parts: list[Standardised] = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        parts.append(Standardised(open_table(source, named, sheet), options))
        check_size(parts[0].table.name, n_rows=sum(len(part.rows) for part in parts))
    return parts


def _check_columns(main: list[Standardised], others: list[Standardised], options: Options) -> None:
    headings = {h.lower(): h for part in main + others for h in part.table.cells}
    for heading in (*options.columns.values(), *options.ignore):
        if str(heading).lower() not in headings:
            raise unknown("column", heading, list(headings.values())[:40])
    for key in options.units.keys() - {*UNITS, *headings.values()}:
        raise unknown("quantity or column", key, UNITS)
    for part in main:
        if "efflux" not in part.rows and (
            not part.table.from_logger or any("efflux" in p.rows for p in main)
        ):
            raise missing_column(part.table, "efflux")
    for role in DRIVERS:
        if not probes_of(main + others, role):
            raise missing_column((others or main)[0].table, role)


def _choose(
    readings: pd.DataFrame,
    port: collars.Port,
    wanted: Period,
    main: list[Standardised],
    others: list[Standardised],
    notes: list[str],
) -> collars.Choice:
    """The collar that was asked for, or else the one with the most usable readings."""
    usable = wanted.holds(readings["time"])
    if "efflux" in readings:
        usable &= readings["efflux"].notna()
        for role in DRIVERS:
            if (own := probes_of(main, role)) and not probes_of(others, role):
                low, high = POSSIBLE[role]
                usable &= (readings[own].ge(low) & readings[own].le(high)).any(axis=1)
        choice = collars.choose(readings, port, usable, notes)
    elif "collar" in readings:
        choice = collars.choose(readings.assign(component="Rs", efflux=np.nan), port, usable, notes)
    elif port is not None:
        raise InputError(f"{main[0].table.name} has no efflux and no collars; leave out port.")
    else:
        choice = collars.Choice(readings.assign(efflux=np.nan), "", [])
    if choice.record["efflux"].isna().all():
        notes.append("There is no efflux: this site can drive a simulation, but not be fitted.")
    return choice


def _tidy(record: pd.DataFrame) -> pd.DataFrame:
    """The record with our own columns first, and without the empty ones."""
    first = ["time", "efflux", *DRIVERS]
    extras = [name for name in record if name not in first and record[name].notna().any()]
    record = record[first + extras].reset_index(drop=True)
    record.attrs = {}
    return record


def _every_collar(readings: pd.DataFrame, wanted: Period, main: list[Standardised]) -> pd.DataFrame:
    """The table of `Site.readings`."""
    rows = readings.reindex(columns=_READINGS)
    rows = rows[wanted.holds(rows["time"]) & rows["efflux"].notna()]
    design = pd.concat([part.design for part in main]).groupby(level=0).first()
    rows = rows.astype({"collar": str, "component": str}).reset_index(drop=True)
    return rows.join(design, "collar") if len(design.columns) else rows
