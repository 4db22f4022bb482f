"""From a table under its own headings to one under ours, in standard units."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from soilbayes.data.formats.table import Stamp, Table
from soilbayes.data.grid import DRIVERS, HOUR, typical_interval
from soilbayes.data.names import ROLES, Heading, component_of, is_row_number, recognise, stated_unit
from soilbayes.data.numbers import has_percent_signs, to_numbers
from soilbayes.data.times import in_zone, is_clock_only, join_date_and_clock, to_times
from soilbayes.data.units import UNITS, Conversion, conversion, option, to_standard
from soilbayes.exceptions import InputError

#: Our own columns. Any other in a standard table is an extra driver.
RESERVED = ("time", "duration", "collar", "component", "efflux", *DRIVERS)


@dataclass(frozen=True)
class Options:
    """How to read a table; the arguments of `soilbayes.read` explain the fields."""

    columns: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    dayfirst: bool | None = None
    time_format: str | None = None
    timezone: str | None = None
    averaged: Stamp | None = None
    only_drivers: bool = False


class Standardised:
    """A table with a row per reading: its time, collar, component, efflux and other numbers.

    Which of several probes drives the model is decided later, since that may differ by collar.

    Attributes:
        rows: The readings. ``time`` is the middle of each, and ``duration`` its hours if known.
        probes: For temperature and moisture, the candidate columns, shallowest first.
        notes: What was dropped or converted.
    """

    def __init__(self, table: Table, options: Options) -> None:
        self.table, self._options, self.notes = table, options, list(table.notes)
        self._found = _assign_roles(table, options.columns)
        if options.only_drivers or (table.from_logger and "efflux" not in options.columns):
            # In a weather file, Rs is sunshine.
            named = [h for h in self._found["efflux"] if "flux" in h.lower()]
            self._found["efflux"] = [] if options.only_drivers else named
        rows = self._times()
        self._cells = table.cells[rows["time"].notna()]
        self.probes = {role: self._found[role] for role in DRIVERS}
        numbers = {
            heading: self._quantity(heading, role)
            for role in DRIVERS
            for heading in self.probes[role]
        }
        rows = pd.concat(
            [rows.dropna(subset="time"), pd.DataFrame(numbers | self._extras())], axis=1
        )
        self.probes = {role: [_own(h) for h in headings] for role, headings in self.probes.items()}
        self.rows = self._with_efflux(rows.rename(columns={h: _own(h) for h in numbers}))

    def _times(self) -> pd.DataFrame:
        cells, options = self.table.cells, self._options
        first = {role: cells[found[0]] for role, found in self._found.items() if found}
        column = first.get("start", first.get("time", first.get("date", first.get("end"))))
        if column is None:
            raise missing_column(self.table, "time")
        if "date" in first and column is not first["date"] and is_clock_only(column):
            column = join_date_and_clock(first["date"], column)
        start = to_times(column, options.dayfirst, options.time_format)
        if start.isna().all():
            raise InputError(
                f"The column {column.name!r} of {self.table.name} holds no dates; name the right "
                f"one with {option('time', 'NAME', 'column')}."
            )
        if undated := (start.isna() & cells.notna().any(axis=1)).sum():
            self.notes.append(
                f"Skipped rows without a time, such as repeated headers: {undated:,}."
            )

        length = None
        averaged = options.averaged or self.table.averaged
        if self.table.averaged_columns & {h for role in UNITS for h in self._found[role]}:
            averaged = averaged or "end"
        if "start" in first and "end" in first and not is_clock_only(first["end"]):
            length = to_times(first["end"], options.dayfirst, options.time_format) - start
            length = length.where(length >= pd.Timedelta(0), pd.Timedelta(0))
            start = start + length / 2
        elif averaged:
            hours = (
                (start.dropna().drop_duplicates().sort_values() - start.min()) / HOUR
            ).to_numpy()
            length = typical_interval(hours) * HOUR
            start = start + length * {"start": 0.5, "middle": 0, "end": -0.5}[averaged]
        if options.timezone:
            zoned = in_zone(start, options.timezone)
            if repeated := zoned.isna().sum() - start.isna().sum():
                self.notes.append(f"Skipped {repeated} rows in the hour that repeats each autumn.")
            start = zoned
        rows = pd.DataFrame({"time": start.dt.as_unit("us")})
        if length is not None:
            return rows.assign(duration=length / HOUR)
        if (
            "duration" in cells
            and {"time", "efflux"} <= set(cells)
            and self.table.units.get("duration") == "h"
        ):
            return rows.assign(duration=to_numbers(cells["duration"]))
        return rows

    def _quantity(self, heading: str, role: str) -> pd.Series:
        column = self._cells[heading]
        known = recognise(heading)
        stated = (
            self.table.units.get(heading) or (known and known.unit) or stated_unit(heading, role)
        )
        signs = role == "moisture" and has_percent_signs(column)
        given = self._options.units
        unit = "%" if signs else given.get(heading, given.get(role, stated))
        try:
            key = heading if self._options.only_drivers else role
            values = to_standard(to_numbers(column), role, unit, key)
        except InputError:
            if role == "efflux" or heading == self._found[role][0]:
                raise
            self.notes.append(f"Left out further {role} columns that do not fit their unit.")
            return pd.Series(float("nan"), column.index)
        if unit and conversion(role, unit) != Conversion() and heading == self._found[role][0]:
            self.notes.append(f"Converted the {role} from {unit} to {UNITS[role]}.")
        return values

    def _extras(self) -> dict[str, pd.Series]:
        """Every other column of numbers."""
        used = {heading for headings in self._found.values() for heading in headings}
        extras = {}
        for heading, column in self._cells.items():
            name = str(heading)
            if (
                name in used
                or is_row_number(name)
                or name == "duration"
                or column.dtype.kind in "mM"
            ):
                continue
            try:
                extras[_own(name)] = to_numbers(column)
            except InputError:
                continue  # A column of labels or remarks.
        return extras

    def _with_efflux(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add the collars. A wide table, with a column for each, is stacked."""
        fluxes = self._found["efflux"]
        if not fluxes:
            return rows
        labels = self._labels("collar")
        treatments = self._labels("component")
        if labels is None and treatments is not None and treatments.nunique() > 1:
            labels = treatments
        parts = []
        for heading in fluxes:
            collars = labels if labels is not None else pd.Series(heading, rows.index)
            if labels is not None and len(fluxes) > 1:
                collars = f"{heading} " + labels
            known = self.table.components
            kinds = {
                c: known.get(
                    c,
                    known.get(
                        "0", component_of(f"{heading} {c}" if component_of(heading) != "Rs" else c)
                    ),
                )
                for c in collars.unique()
            }
            components = collars.map(kinds)
            if treatments is not None:
                components = treatments.map({t: component_of(t) for t in treatments.unique()})
                if (
                    components.groupby(collars).nunique() > 1
                ).any():  # Numbered within each treatment.
                    collars = treatments + " " + collars
            parts.append(
                rows.assign(
                    collar=collars, component=components, efflux=self._quantity(heading, "efflux")
                )
            )
        return pd.concat(parts, ignore_index=True)

    def _labels(self, role: str) -> pd.Series | None:
        if not self._found[role]:
            return None
        column = self._cells[self._found[role][0]]
        codes, labels = pd.factorize(column, use_na_sentinel=False)
        texts = [
            "unlabelled" if pd.isna(label) else str(label).strip().removesuffix(".0")
            for label in labels
        ]
        return pd.Series(pd.array(texts, dtype=str).take(codes), column.index)


def missing_column(table: Table, role: str) -> InputError:
    """The error for a role that no column is known to play."""
    for heading in table.cells:
        if getattr(recognise(heading), "role", None) == role and table.cells[heading].isna().all():
            return InputError(f"The column {heading!r} of {table.name} is empty; give the {role}.")
    headings = [str(heading)[:30] for heading in table.cells.columns]
    listed = ", ".join(map(repr, headings[:16])) + ", ..." * (len(headings) > 16)
    return InputError(
        f"{table.name} has no column known as the {role}, among {listed}; name it with "
        f"{option(role, 'NAME', 'column')}{', or give a file of drivers' * (role in DRIVERS)}."
    )


def _own(heading: str) -> str:
    """Keep a table's heading apart from our columns of the same name."""
    return f"{heading} (as read)" if heading in RESERVED else heading


def _assign_roles(table: Table, chosen: Mapping[str, str]) -> dict[str, list[str]]:
    """The columns for each role, best first. A column that the user names has no rivals."""
    by_lower = {heading.lower(): heading for heading in reversed(table.cells.columns)}
    named = {
        role: heading if heading in table.cells else by_lower[heading.lower()]
        for role, heading in {**table.roles, **chosen}.items()
        if heading.lower() in by_lower
    }
    known: dict[str, Heading] = {
        heading: found
        for heading in table.cells
        if heading not in named.values()
        and (found := recognise(heading))
        and table.cells[heading].notna().any()
    }
    roles = {}
    for role in ROLES:
        rivals = sorted((h for h in known if known[h].role == role), key=lambda h: known[h][1:3])
        if role == "efflux":  # Several are collars, unless one is only another estimate.
            rivals = [h for h in rivals if known[h].rank == known[rivals[0]].rank]
        roles[role] = [named[role]] if role in named else rivals
    if "time" in named:
        roles["start"] = roles["end"] = []
    return roles
