"""Open and understand each of a record's sources, with the options that are meant for it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import NamedTuple, get_args

import pandas as pd

from soilbayes.data.formats import Source, open_table
from soilbayes.data.formats.table import Stamp, Table
from soilbayes.data.limits import check_size
from soilbayes.data.meaning.design_table import DesignTable
from soilbayes.data.meaning.identity import FACETS
from soilbayes.data.meaning.options import Options
from soilbayes.data.meaning.parsed import Parsed
from soilbayes.data.meaning.quantities import PARTICLE_DENSITY
from soilbayes.data.meaning.roles import assign_roles, missing_column
from soilbayes.data.meaning.standardise import Standardised, design_of, standardise
from soilbayes.data.meaning.wide_drivers import stack_places
from soilbayes.data.notation.names import ROLES, recognise, stated_unit
from soilbayes.data.notation.times import OptionMismatch
from soilbayes.data.notation.units import GRAMS_PER_HOUR, UNITS, option
from soilbayes.exceptions import InputError, unknown

#: A key of ``columns`` or ``units`` that begins so is for the files of drivers alone.
_FOR_DRIVERS = "drivers_"
#: No two probes in one soil differ by so many °C for long.
_APART = 12.0


class Sources(NamedTuple):
    """The record's tables and its drivers' tables.

    Without a record, the first table of drivers stands in as `main`.
    """

    main: list[Standardised]
    drivers: list[Standardised]
    has_record: bool = True

    @property
    def parts(self) -> list[Standardised]:
        """Every table, the record's first."""
        return self.main + self.drivers


class ForDrivers(NamedTuple):
    """The options for the files of drivers alone; `soilbayes.read` explains the fields."""

    timezone: str | None = None
    averaged: Stamp | None = None
    sheet: str | None = None


def open_sources(
    source: Source | Sequence[Source],
    drivers: Source | Sequence[Source],
    options: Options,
    sheet: str | None,
    for_drivers: ForDrivers,
    design: Source | None = None,
) -> Sources:
    """Open the record and its drivers, and check that every option has found its use.

    A sheet, a time format or an order of day and month holds for each file that it fits, and must
    fit at least one.
    """
    main, others = _listed(source), _listed(drivers)
    _check_options(options, for_drivers, len(main), len(others))
    record_options = replace(
        options, columns=_record_keys(options.columns), units=_record_keys(options.units)
    )
    mismatches: list[OptionMismatch] = []
    tables, unused = _open_tables(main, record_options, sheet)
    record_options = _for_unstated(record_options, tables)
    plan = None if design is None else _open_design(design, record_options, bool(main))
    parts = standardise([_parse(table, record_options, mismatches) for table in tables], plan)

    driver_options = _options_of_drivers(options, for_drivers, tables)
    with _advice_for_drivers(parts, record_options):
        driver_sheet = for_drivers.sheet or (sheet if unused or not main else None)
        tables, also_unused = _open_tables(others, driver_options, driver_sheet)
        if also_unused and (for_drivers.sheet or not unused):
            raise also_unused
        if parts:
            named = {heading.lower() for heading in driver_options.columns.values()}
            tables = [stack_places(table, design_of(parts), named) for table in tables]
        logged = _by_logger([_parse(table, driver_options, mismatches) for table in tables])
    if unused and (also_unused or for_drivers.sheet or not others):
        raise also_unused if also_unused and not parts[0].table.from_workbook else unused
    if len(mismatches) == len(parts + logged):
        raise mismatches[0]
    _check_columns([each.table for each in (*parts, *logged, plan) if each], options)
    _check_efflux_units(parts)
    _check_soil_properties(parts + logged, options)
    if "temperature" in options.units and f"{_FOR_DRIVERS}temperature" not in options.units:
        _check_shared_scale(parts, logged, options.units["temperature"])
    return Sources(parts, logged) if parts else Sources(logged[:1], logged[1:], False)


def named_roles(options: Options) -> list[str]:
    """The roles whose column the user named, in the record or in its drivers."""
    return list(_drivers_keys(options.columns))


def needed_drivers(options: Options) -> list[str]:
    """The drivers that a record must have: the temperature, and a moisture that the user named."""
    keys = {key.removeprefix(_FOR_DRIVERS) for key in (*options.columns, *options.units)}
    return ["temperature"] + ["moisture"] * ("moisture" in keys)


def describe_assumed(sources: Sources, record: pd.DataFrame) -> list[str]:
    """State the units that nothing gave, and the yearly sum that the efflux's implies."""
    assumed = {role for part in sources.parts for role in part.quantities.assumed}
    roles = [role for role in UNITS if role in assumed and role in record]
    if not roles:
        return []
    units = ", ".join(f"{role} in {UNITS[role]}" for role in roles)
    note = f"Assumed the units, since none is given: {units}."
    if "efflux" in roles and record["efflux"].notna().any():
        yearly = record["efflux"].mean() * GRAMS_PER_HOUR * 8766
        note += f" The mean efflux would then make {yearly:,.0f} g C m-2 in a year."
    return [f"{note} Give another with --unit {roles[0]}=UNIT (units=)."]


def _listed(sources: Source | Sequence[Source]) -> list[Source]:
    return list(sources) if isinstance(sources, list | tuple) else [sources]


def _open_tables(
    sources: Sequence[Source], options: Options, sheet: str | None
) -> tuple[list[Table], InputError | None]:
    """Open the sources; return the tables, and the error to raise if none has the `sheet`."""
    named = {heading.lower() for heading in options.columns.values()}
    tables: list[Table] = []
    unused, used, n_rows = None, False, 0
    for source in sources:
        try:
            table = open_table(source, named, sheet)
            used |= table.from_workbook
        except InputError as error:
            if sheet is None:
                raise
            try:
                table, unused = open_table(source, named), error
            except InputError:
                raise error from None
        tables.append(table)
        n_rows += len(table.cells)
        check_size(tables[0].name, n_rows=n_rows)
    if sheet is None or used or not tables:
        return tables, None
    remedy = "leave out --sheet (sheet=)"
    return tables, unused or InputError(f"{tables[0].name} is not a workbook; {remedy}.")


def _open_design(source: Source, options: Options, has_record: bool) -> DesignTable:
    if not has_record:
        raise InputError("A design labels the collars of a record; give that too, or leave it out.")
    named = {heading.lower() for heading in (*options.columns.values(), *options.factors)}
    try:
        return DesignTable(open_table(source, named, timed=False), options)
    except InputError as error:
        raise InputError(f"In the design: {error}") from error


def _parse(table: Table, options: Options, mismatches: list[OptionMismatch]) -> Parsed:
    """Parse a table. If the options for times do not fit it, add that to `mismatches`."""
    try:
        return Parsed(table, options)
    except OptionMismatch as mismatch:
        unfit = {"time_format" if options.time_format else "dayfirst": None}
        try:
            part = Parsed(table, replace(options, **unfit))  # type: ignore[arg-type]
        except InputError as error:
            # Other advice would be to set the same option again.
            raise mismatch if "time_format=" in str(error) else error from None
        mismatches.append(mismatch)
        part.notes.append(
            f"{''.join(unfit)}= does not fit {table.name}, which was read without it."
        )
        return part


def _for_unstated(options: Options, tables: Sequence[Table]) -> Options:
    """Where only some files state a role's unit, apply the user's unit to the others alone."""
    usual: dict[str, str] = {}
    for role in options.units.keys() & UNITS if len(tables) > 1 else ():
        stated = {
            bool(table.units.get(heading) or stated_unit(heading, role))
            for table in tables
            for heading in assign_roles(table, options.columns)[role][:1]
        }
        usual |= {role: options.units[role]} if len(stated) > 1 else {}
    units = {key: unit for key, unit in options.units.items() if key not in usual}
    return replace(options, units=units, usual_units=usual)


def _by_logger(parts: Sequence[Parsed]) -> list[Standardised]:
    """Standardise files of drivers, finding the series of all the labelled files together."""
    labelled = [part for part in parts if any(part.roles[facet] for facet in FACETS)]
    groups = [labelled, *([part] for part in parts if part not in labelled)]
    done: dict[Parsed, Standardised] = {}
    for group in groups:
        done |= dict(zip(group, standardise(group), strict=True))
    return [done[part] for part in parts]


def _record_keys(given: Mapping[str, str]) -> dict[str, str]:
    return {key: text for key, text in given.items() if not key.startswith(_FOR_DRIVERS)}


def _drivers_keys(given: Mapping[str, str]) -> dict[str, str]:
    shared = _record_keys(given)
    return shared | {k.removeprefix(_FOR_DRIVERS): given[k] for k in given if k not in shared}


def _options_of_drivers(options: Options, given: ForDrivers, main: Sequence[Table]) -> Options:
    """Return the options for the files of drivers: the record's, except for its clock."""
    # Rows with a start and an end need no `averaged`, so it can only be meant for the drivers.
    bounded = all(
        {"start", "end"} <= {found.role for h in table.cells if (found := recognise(h))}
        for table in main
    )
    units = _drivers_keys(options.units)
    # The unit of the record's probe does not overrule what a file of drivers says of its own.
    shared = {
        role: units[role]
        for role in (UNITS if main else ())
        if role in units and _FOR_DRIVERS + role not in options.units
    }
    return replace(
        options,
        columns=_drivers_keys(options.columns),
        units={key: unit for key, unit in units.items() if key not in shared},
        usual_units=shared,
        timezone=given.timezone or (None if main else options.timezone),
        averaged=given.averaged or (options.averaged if bounded else None),
        only_drivers=True,
    )


@contextmanager
def _advice_for_drivers(main: Sequence[Standardised], options: Options) -> Iterator[None]:
    """Where advice on a file of drivers would also change the record, name the drivers' option."""
    try:
        yield
    except InputError as error:
        if not main:
            raise
        taken = {*options.columns, *options.units}
        for part in main:
            taken |= {*part.table.cells, *(role for role, found in part.probes.items() if found)}
        advice = re.sub(
            r"--(unit|column) (.+?)=(\w+ \(\w+=\{')\2'",
            lambda found: (
                f"--{found[1]} {_FOR_DRIVERS}{found[2]}={found[3]}{_FOR_DRIVERS}{found[2]}'"
                if found[2] in taken
                else found[0]
            ),
            str(error),
        )
        for name in ["timezone"] + ["sheet"] * any(part.table.from_workbook for part in main):
            advice = advice.replace(f"--{name} ({name}=)", f"--drivers-{name} (drivers_{name}=)")
        raise InputError(f"In the drivers: {advice}") from error


def _check_options(options: Options, for_drivers: ForDrivers, n_main: int, n_drivers: int) -> None:
    if not n_main + n_drivers:
        raise InputError("There is nothing to read; give a file or a table.")
    for name, most in (("porosity", 1), ("bulk_density", PARTICLE_DENSITY)):
        value = getattr(options, name)
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < most):
            raise InputError(f"{name} is {value!r}; give a number between 0 and {most:g}.")
    factors = [("treatment", heading) for heading in options.factors]
    for key, text in (*options.columns.items(), *factors, *options.units.items()):
        if not isinstance(key, str) or not isinstance(text, str):
            raise InputError(f"The column or unit of {key} is {text!r}; give both as text.")
        if key.startswith(_FOR_DRIVERS) and not n_drivers:
            raise InputError(f"{key} is for a separate file of drivers; give that with --drivers.")
    for role in _drivers_keys(options.columns).keys() - set(ROLES):
        raise unknown("role", role, ROLES)
    for stamp in (options.averaged, for_drivers.averaged):
        if stamp not in (None, *get_args(Stamp)):
            raise unknown("value of averaged called", stamp, get_args(Stamp))
    for name, value in for_drivers._asdict().items():
        if value and not n_drivers:
            raise InputError(
                f"--drivers-{name} (drivers_{name}=) is for a separate file of drivers; give that "
                f"with --drivers (drivers=), or the record's own with --{name} ({name}=)."
            )


def _check_shared_scale(main: list[Standardised], others: list[Standardised], unit: str) -> None:
    """Refuse one unit for two sources whose temperatures then disagree, as °C taken for °F do."""

    def daily(parts: list[Standardised]) -> pd.Series:
        days = [
            part.rows[found[0]].groupby(part.rows["time"].dt.tz_localize(None).dt.floor("D")).mean()
            for part in parts
            if (found := part.probes["temperature"])
        ]
        return pd.concat(days).groupby(level=0).mean() if days else pd.Series([], dtype=float)

    apart = (daily(main) - daily(others)).dropna().abs()
    if len(apart) and apart.median() > _APART:
        raise InputError(
            f"With both in {unit}, the record's temperature and the drivers' lie "
            f"{apart.median():.0f} °C apart; state the drivers' own unit with "
            f"{option(_FOR_DRIVERS + 'temperature', 'UNIT')}."
        )


def _check_efflux_units(parts: Sequence[Standardised]) -> None:
    """Refuse to assume our unit for one efflux where another is in a different one."""
    unstated = [part for part in parts if "efflux" in part.quantities.assumed]
    if unstated and any("efflux" in part.quantities.converted for part in parts):
        raise InputError(
            f"An efflux in {unstated[0].table.name} has no unit, and another is not in "
            f"{UNITS['efflux']}; state its unit with {option('efflux', 'UNIT')}."
        )


def _check_soil_properties(parts: Sequence[Standardised], options: Options) -> None:
    """Refuse a porosity or a bulk density that converted nothing."""
    bases = {basis for part in parts for basis in part.quantities.bases}
    idle_density = "dry mass" not in bases and (options.porosity or not bases)
    for name, idle in (("porosity", "pore space" not in bases), ("bulk_density", idle_density)):
        if idle and getattr(options, name) is not None:
            raise InputError(
                f"{name}= converts a moisture that is not volumetric, and none here needs it; "
                f"leave it out, or give the unit, such as '% WFPS' or 'g/g', with "
                f"{option('moisture', 'UNIT')}."
            )


def _check_columns(tables: Sequence[Table], options: Options) -> None:
    """Refuse headings that no table has."""
    headings = {h.lower(): h for table in tables for h in table.cells}
    for heading in (*options.columns.values(), *options.factors, *options.ignore):
        if str(heading).lower() not in headings:
            raise unknown("column", heading, list(headings.values())[:40])
    for key in _drivers_keys(options.units).keys() - {*UNITS, *headings.values()}:
        raise unknown("quantity or column", key, UNITS)


def check_roles(sources: Sources, options: Options) -> None:
    """Refuse a record without a column of efflux, or without one for a driver that it needs."""
    with_efflux = any("efflux" in part.rows for part in sources.main)
    for part in sources.main if sources.has_record else []:
        if "efflux" not in part.rows and (with_efflux or not part.table.from_logger):
            raise missing_column(part.table, "efflux")
    for role in needed_drivers(options):
        if not any(part.probes[role] for part in sources.parts):
            raise missing_column((sources.drivers or sources.main)[0].table, role)
