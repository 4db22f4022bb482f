"""Read files of efflux and drivers into a `Site`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from soilbayes.data.cleaning.collars import Port
from soilbayes.data.cleaning.downloads import merge_times, stack
from soilbayes.data.cleaning.steps import CleanRecord, Request, clean
from soilbayes.data.formats import Source
from soilbayes.data.formats.table import Stamp
from soilbayes.data.gaps import describe_gaps
from soilbayes.data.gridding.extras import (
    describe_idle,
    extra_drivers,
    extras_on_grid,
    rain_amounts,
)
from soilbayes.data.gridding.grid import lay_grid, probes_on_grid, widened
from soilbayes.data.gridding.rain import Gauge, find_gauges
from soilbayes.data.gridding.seasons import expected_weather
from soilbayes.data.meaning.options import Options
from soilbayes.data.meaning.sources import (
    ForDrivers,
    check_roles,
    describe_assumed,
    needed_drivers,
    open_sources,
)
from soilbayes.data.notation.units import UNITS
from soilbayes.data.period import Moment, Period
from soilbayes.data.site import Site


def read(
    source: Source | Sequence[Source] = (),
    *,
    drivers: Source | Sequence[Source] = (),
    port: Port = None,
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
    drivers_averaged: Stamp | None = None,
    daily: bool = False,
    keep_outliers: bool = False,
    sheet: str | None = None,
    drivers_sheet: str | None = None,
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
        columns: The heading for any of ``time``, ``date``, ``efflux``, ``temperature``,
            ``moisture``, ``collar``, ``plot`` and ``treatment``, where it is not recognised. A key
            such as ``drivers_time`` is for the files of drivers alone, here and in `units`.
        units: The unit of ``efflux``, ``temperature`` or ``moisture``, or of one column by its
            heading, where the file gives none.
        extra: The heading of ``gpp``, of ``rain``, or of any other driver that a model reads.
        ignore: The headings of columns to leave unread.
        porosity: The soil's porosity in m3 m-3, for a moisture given as water-filled pore space.
        bulk_density: The soil's bulk density in g cm-3, for a gravimetric moisture. It also
            implies a porosity.
        dayfirst: Whether 01/02/2021 is in February, where no date settles it.
        time_format: A ``strftime`` format, for the time or just the date. It holds for every
            file that it fits.
        timezone: The zone of the source's clock, such as ``"UTC-07:00"``.
        drivers_timezone: The zone of the drivers' clock.
        averaged: Says that each row of the source is a mean over its interval, and whether its
            time marks the ``"start"``, ``"middle"`` or ``"end"``.
        drivers_averaged: Says that each row of the drivers is a mean over its interval, and whether
            its time marks the ``"start"``, ``"middle"`` or ``"end"``.
        daily: Use each day's mean.
        keep_outliers: Use every efflux as it was read, and set none aside as a code or a spike.
        sheet: The sheet of a workbook.
        drivers_sheet: The drivers' sheet, where the source is a workbook too.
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
    for_drivers = ForDrivers(drivers_timezone, drivers_averaged, drivers_sheet)
    sources = open_sources(source, drivers, options, sheet, for_drivers)
    check_roles(sources, options)
    notes = [note for part in sources.parts for note in part.notes]

    extra = extra or {}
    gauges = find_gauges(sources.parts, extra)
    amounts = partial(rain_amounts, named=extra, gauges=gauges)
    period = Period(start, end)
    request = Request(port, period, daily, keep_outliers, needed_drivers(options), amounts)
    cleaned = clean(sources, request, notes)
    notes += describe_assumed(sources, cleaned.record)

    name = name or ", ".join(filter(None, [sources.main[0].table.name, cleaned.label]))
    notes += describe_idle(sources.drivers, extra.values(), gauges)
    site = _on_grid(cleaned, name, extra, gauges, notes)
    return replace(site, notes=tuple(dict.fromkeys([*notes, *describe_gaps(site)])))


def read_table(source: Source, *, sheet: str | None = None, **options: Any) -> pd.DataFrame:
    """Read any supported source as a DataFrame by time, without the checks that a fit needs.

    Temperatures and moistures that are recognised are in standard units. ``attrs["units"]`` holds
    the units that the file gave. `options` are those of `read` for columns, units and times.
    """
    [part] = open_sources(source, (), Options(**options), sheet, ForDrivers()).main
    rows = merge_times(stack([part])[0], [part])[0].set_index("time")
    standard = {probe: UNITS[role] for role, probes in part.probes.items() for probe in probes}
    units = part.table.units | standard
    rows.attrs["units"] = {heading: unit for heading, unit in units.items() if heading in rows}
    return rows


def _on_grid(
    cleaned: CleanRecord,
    name: str,
    extra: Mapping[str, str],
    gauges: Mapping[str, Gauge],
    notes: list[str],
) -> Site:
    """Build the `Site` of a clean record, with its probes and `extra` drivers on a grid."""
    record, logged = cleaned.record, cleaned.logged
    grid = lay_grid(record)
    wide = widened(grid, *logged["time"].iloc[[0, -1]])
    extras = extras_on_grid(logged, wide, extra_drivers(record, grid, extra, notes, gauges), gauges)
    known = probes_on_grid(logged, wide).join(extras)
    return Site(
        name=name,
        record=record,
        drivers=expected_weather(known).loc[grid[0] : grid[-1]],
        readings=cleaned.readings,
        flagged=cleaned.flagged,
        component=cleaned.component,
        logged=known,
        disputed=cleaned.disputed,
        dated_visits=cleaned.dated_visits,
        hours_read=cleaned.hours_read,
    )
