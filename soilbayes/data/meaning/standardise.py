"""From a table under its own headings to one under ours, in standard units."""

from functools import partial

import numpy as np
import pandas as pd

from soilbayes.data.columns import DRIVERS
from soilbayes.data.formats.table import Table
from soilbayes.data.meaning.labels import collar_labels, components, relabelled
from soilbayes.data.meaning.options import Options
from soilbayes.data.meaning.roles import assign_roles
from soilbayes.data.meaning.timing import reading_times
from soilbayes.data.notation.names import is_row_number, recognise, simplified, stated_unit
from soilbayes.data.notation.numbers import has_percent_signs, is_stray_code, to_numbers
from soilbayes.data.notation.units import UNITS, Conversion, conversion, to_standard
from soilbayes.exceptions import InputError

#: Our own columns. Any other in a standard table is an extra driver.
RESERVED = ("time", "duration", "collar", "component", "efflux", *DRIVERS)


class Standardised:
    """A table with a row per reading: its time, collar, component, efflux and other numbers.

    Which of several probes drives the model is decided later, since that may differ by collar.

    Attributes:
        rows: The readings. ``time`` is the middle of each, and ``duration`` its hours if known.
        probes: For temperature and moisture, the candidate columns, shallowest first.
        of_soil: The probes that are known to be in the soil, and not just assumed to be.
        design: By collar, its site, block, plot and treatment, as far as the table has them.
        labelled: Whether the table itself tells its collars apart.
        notes: What was dropped or converted.
    """

    def __init__(self, table: Table, options: Options) -> None:
        self.table, self._options, self.notes = table, options, list(table.notes)
        self._found = assign_roles(table, options.columns)
        if options.only_drivers:
            self._found["efflux"] = []
        rows = reading_times(table, self._found, options, self.notes)
        self._cells = table.cells[rows["time"].notna()]
        self.probes = {role: self._found[role] for role in DRIVERS}
        numbers = {
            heading: self._quantity(heading, role)
            for role in DRIVERS
            for heading in self.probes[role]
        }
        labels = collar_labels(self._columns("collar"), self._columns("component"))
        rows = rows.dropna(subset="time")
        if self._found["depth"] and rows.assign(collar=labels).duplicated().mean() > 0.25:
            numbers = self._shallowest(numbers)
        rows = pd.concat([rows, pd.DataFrame(numbers | self._extras())], axis=1)
        rows = rows.rename(columns={h: _own(h) for found in self.probes.values() for h in found})
        self.probes = {role: [_own(h) for h in headings] for role, headings in self.probes.items()}
        self.labelled = labels is not None or len(self._found["efflux"]) > 1
        self.rows = self._with_collars(rows, labels)
        self.design = pd.DataFrame()
        self.of_soil = {heading for found in self.probes.values() for heading in found}

    def _columns(self, role: str) -> list[pd.Series]:
        return [self._cells[heading] for heading in self._found[role]]

    def _quantity(self, heading: str, role: str) -> pd.Series:
        column = self._cells[heading]
        known = recognise(heading)
        stated = (
            self.table.units.get(heading)
            or (known and known.unit)
            or stated_unit(heading, role)
            or self._unit_in_a_column(role)
        )
        signs = role == "moisture" and has_percent_signs(column)
        given = self._options.units
        unit = "%" if signs else given.get(heading, given.get(role, stated))
        try:
            key = heading if self._options.only_drivers else role
            values = to_numbers(column)
            if role == "efflux" and (codes := is_stray_code(values)).any():
                self.notes.append(f"Took an efflux of {values[codes].iloc[0]:g} to mean missing.")
                values = values.mask(codes)
            values = to_standard(values, role, unit, key)
        except InputError:
            if role == "efflux" or heading == self._found[role][0]:
                raise
            self.notes.append(f"Left out further {role} columns that do not fit their unit.")
            return pd.Series(float("nan"), column.index)
        if unit and conversion(role, unit) != Conversion() and heading == self._found[role][0]:
            self.notes.append(f"Converted the {role} from {unit} to {UNITS[role]}.")
        return values

    def _unit_in_a_column(self, role: str) -> str | None:
        """The unit under a heading such as ``flux_unit``."""
        for heading, column in self._cells.items():
            quantity, _, last = simplified(str(heading)).rpartition("_")
            of_role = getattr(recognise(quantity or "efflux"), "role", None) == role
            if last in ("unit", "units") and of_role:
                units = column.dropna().astype(str).unique()
                if len({conversion(role, unit) for unit in units}) > 1:
                    raise InputError(f"{heading!r} holds several units; convert the {role} to one.")
                return next(iter(units), None)
        return None

    def _shallowest(self, probes: dict[str, pd.Series]) -> dict[str, pd.Series]:
        """Where a table has a row for each depth, keep each probe's readings nearest the top."""
        texts = self._columns("depth")[0].astype(str).str.replace(",", ".")
        depths = texts.str.extract(r"(\d+\.?\d*)", expand=False).astype(float)
        if depths.nunique() < 2:
            return probes
        self.notes.append(f"Took the drivers at the least {self._found['depth'][0]!r}.")
        return {h: v.where(depths == depths[v.notna()].min()) for h, v in probes.items()}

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
            except (InputError, TypeError):
                continue  # A column of labels, remarks or lists.
        return extras

    def _with_collars(self, rows: pd.DataFrame, labels: pd.Series | None) -> pd.DataFrame:
        """Add the collars and their efflux. A wide table, with a column for each, is stacked."""
        fluxes = self._found["efflux"]
        if not fluxes:
            return rows if labels is None or labels.nunique() < 2 else rows.assign(collar=labels)
        parts = []
        for heading in fluxes:
            collars = labels
            if labels is None:
                only = pd.Categorical.from_codes(np.zeros(len(rows), np.int8), [heading])
                collars = pd.Series(only, rows.index)
            elif len(fluxes) > 1:
                collars = relabelled(labels, partial("{} {}".format, heading))
            kinds = components(collars, heading, self._columns("component"), {})
            efflux = self._quantity(heading, "efflux")
            parts.append(rows.assign(collar=collars, component=kinds, efflux=efflux))
        return pd.concat(parts, ignore_index=True)


def _own(heading: str) -> str:
    """Keep a table's heading apart from our columns of the same name."""
    return f"{heading} (as read)" if heading in RESERVED else heading
