"""From files to a site."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any, TypeAlias, get_args

import numpy as np
import pandas as pd

from soilbayes.data import collars
from soilbayes.data.extras import extra_drivers
from soilbayes.data.formats import Source, open_table
from soilbayes.data.formats.table import Stamp
from soilbayes.data.grid import DRIVERS, HOUR, check_span, drivers_on_grid
from soilbayes.data.joining import (
    align_clocks,
    choose_probe,
    join_drivers,
    probes_of,
    spread_over_days,
    stack,
)
from soilbayes.data.limits import check_size
from soilbayes.data.names import ROLES
from soilbayes.data.roles import missing_column
from soilbayes.data.screening import POSSIBLE, screen
from soilbayes.data.site import Site
from soilbayes.data.standardise import Options, Standardised
from soilbayes.data.times import describe_span
from soilbayes.data.units import UNITS
from soilbayes.exceptions import InputError, unknown

Moment: TypeAlias = str | date | np.datetime64 | None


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
    dayfirst: bool | None = None,
    time_format: str | None = None,
    timezone: str | None = None,
    drivers_timezone: str | None = None,
    averaged: Stamp | None = None,
    daily: bool = False,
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
        columns: The heading for any of ``time``, ``efflux``, ``temperature``, ``moisture`` and
            ``collar``, where it is not recognised.
        units: The unit of ``efflux``, ``temperature`` or ``moisture``, or of one column by its
            heading, where the file gives none.
        extra: The heading of ``gpp``, of ``rain``, or of any other driver that a model reads.
        dayfirst: Whether 01/02/2021 is in February, where no date settles it.
        time_format: A ``strftime`` format, for times that are not understood.
        timezone: The zone of the source's clock, such as ``"UTC-07:00"``.
        drivers_timezone: The zone of the drivers' clock.
        averaged: Says that each row of the source is a mean over its interval, and whether its
            time marks the ``"start"``, ``"middle"`` or ``"end"``.
        daily: Use each day's mean.
        sheet: The sheet of a workbook.
        name: What reports call the site.
    """
    options = Options(
        dict(columns or {}), dict(units or {}), dayfirst, time_format, timezone, averaged
    )
    _check(options)
    main = _open_all(source, options, sheet)
    others = _open_all(
        drivers, replace(options, timezone=drivers_timezone, averaged=None, only_drivers=True), None
    )
    if not main + others:
        raise InputError("There is nothing to read; give a file or a table.")
    _check_columns(main, others, options)
    main, others = (main, others) if main else (others[:1], others[1:])
    notes = [note for part in main + others for note in part.notes]
    spread_over_days(main, others, notes)
    align_clocks(main + others)

    readings = stack(main, notes, daily, extra)
    in_period = _within(readings["time"], start, end)
    record, label, chosen, component = collars.Choice(readings, "", [])
    if "efflux" in readings:
        usable = in_period & readings["efflux"].notna()
        for role in DRIVERS:
            if (own := probes_of(main, role)) and not probes_of(others, role):
                low, high = POSSIBLE[role]
                usable &= (readings[own].ge(low) & readings[own].le(high)).any(axis=1)
        record, label, chosen, component = collars.choose(readings, port, usable, notes)
    elif "collar" in readings:
        labelled = readings.assign(component="Rs", efflux=np.nan)
        record, label, chosen, component = collars.choose(labelled, port, in_period, notes)
    elif port is not None:
        raise InputError(f"{main[0].table.name} has no efflux and no collars; leave out port.")
    else:
        record = record.assign(efflux=np.nan)
    if record["efflux"].isna().all():
        notes.append("There is no efflux: this site can drive a simulation, but not be fitted.")

    period = record["time"][_within(record["time"], start, end)]
    if period.empty:
        raise InputError(
            f"No reading lies between {start or 'the start'} and {end or 'the end'}; this record "
            f"runs {describe_span(record['time'])}."
        )
    check_span(period)
    record, kept = join_drivers(record, chosen, others, period, notes)
    for role in DRIVERS:
        record = choose_probe(record, kept, role, probes_of(others + main, role), notes)
    record, flagged = screen(record, kept, notes)
    if "efflux" in readings:
        readings = readings.loc[
            in_period & readings["efflux"].notna(), ["time", "collar", "component", "efflux"]
        ]
    else:
        readings = record[["time"]][:0].assign(collar="", component="", efflux=0.0)
    grid = drivers_on_grid(record)
    extras = extra_drivers(record, pd.DatetimeIndex(grid.index), extra or {}, notes)
    site = Site(
        name=name or ", ".join(filter(None, [main[0].table.name, label])),
        record=record,
        drivers=grid.assign(**extras),
        readings=readings.astype({"collar": str, "component": str}).reset_index(drop=True),
        flagged=flagged,
        component=component,
    )
    return replace(site, notes=tuple(dict.fromkeys([*notes, *_describe_gaps(site)])))


def read_table(source: Source, *, sheet: str | None = None, **options: Any) -> pd.DataFrame:
    """Any supported source as a DataFrame by time, without the checks that a fit needs.

    Temperatures and moistures that are recognised are in standard units. ``attrs["units"]`` holds
    the units that the file gave. `options` are those of `read` for columns, units and times.
    """
    _check(chosen := Options(**options))
    [part] = _open_all(source, chosen, sheet)
    rows = stack([part], []).set_index("time")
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
    for heading in options.columns.values():
        if heading.lower() not in headings:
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


def _within(times: pd.Series, start: Moment, end: Moment) -> pd.Series:
    inside = pd.Series(True, times.index)
    for moment, is_end in ((start, False), (end, True)):
        if moment is None:
            continue
        try:
            if not re.match(r"\d{4}(-|$)", text := str(moment)):
                raise ValueError(text)
            limit = pd.Timestamp(text)
            if is_end and len(text) <= 10:
                limit = pd.Period(text).end_time.floor("us")
            limit = limit if limit.tz and times.dt.tz else limit.tz_localize(times.dt.tz)
        except ValueError as error:
            raise InputError(f"{moment!r} is not a date; write it as 2021-06-01.") from error
        inside &= times <= limit if is_end else times >= limit
    return inside


def _describe_gaps(site: Site) -> list[str]:
    efflux, filled = site.record["efflux"], site.drivers["filled"].to_numpy()
    notes = []
    if negative := (site.observations["efflux"] < 0).sum():
        notes.append(f"Kept {negative:,} negative fluxes.")
    edges = np.flatnonzero(np.diff(filled, prepend=False, append=False))
    if len(days := np.diff(edges)[::2] * (site.step / HOUR) / 24):
        notes.append(
            f"Filled long gaps in the drivers so that the pools can run through: {len(days):,}, "
            f"of {days.sum():.1f} days in all and at most {days.max():.1f}."
        )
    if unused := efflux.notna().sum() - len(site.observations):
        notes.append(f"Left out {unused:,} fluxes measured in those gaps.")
    known = site.record.loc[site.record[list(DRIVERS)].notna().all(axis=1), "time"]
    read = np.isin(np.arange(len(filled)), np.rint(site.position(known)).astype(int))
    if short := (~read & ~filled).sum():
        notes.append(f"Interpolated the drivers over {short:,} steps between readings.")
    return notes
