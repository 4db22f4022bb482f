"""From a table under its own headings to one under ours, in standard units."""

from dataclasses import replace

import numpy as np
import pandas as pd

from soilbayes.data.columns import DRIVERS
from soilbayes.data.formats.table import Table
from soilbayes.data.limits import check_size
from soilbayes.data.meaning.design import collar_names, components, design
from soilbayes.data.meaning.gases import carbon_dioxide_rows
from soilbayes.data.meaning.identity import Identity
from soilbayes.data.meaning.labels import component_of
from soilbayes.data.meaning.options import Options
from soilbayes.data.meaning.quantities import Quantities
from soilbayes.data.meaning.roles import assign_roles, describe_unused
from soilbayes.data.meaning.timing import reading_times
from soilbayes.data.notation.names import is_row_number, says_soil
from soilbayes.data.notation.numbers import to_numbers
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
        quantities: Which units were assumed, and which moistures were not volumetric.
        notes: What was dropped or converted.
    """

    def __init__(self, table: Table, options: Options) -> None:
        self.table, self.notes = table, list(table.notes)
        ignored = {str(heading).lower() for heading in options.ignore}
        table = replace(
            table, cells=table.cells[[h for h in table.cells if h.lower() not in ignored]]
        )
        self._roles = roles = assign_roles(table, options.columns)
        if options.only_drivers:
            roles["efflux"] = []
        if roles["efflux"]:
            table.cells = table.cells[carbon_dioxide_rows(table, self.notes)]
            self.notes += describe_unused(table, roles, "efflux" in options.columns)
        rows = reading_times(table, roles, options, self.notes).dropna(subset="time")
        self._cells = table.cells = table.cells.loc[rows.index]

        self.quantities = Quantities(table, options, self.notes)
        fluxes = {
            heading: self.quantities.convert(heading, "efflux") for heading in roles["efflux"]
        }
        labels = self._identify(rows["time"], fluxes)
        probes = pd.concat([self.quantities.probes(roles[r], r, labels) for r in DRIVERS], axis=1)
        if roles["depth"] and rows.assign(collar=labels).duplicated().mean() > 0.25:
            probes = self._shallowest(probes)
        rows = pd.concat([rows, probes.rename(columns=_own), self._extras()], axis=1)

        self.probes = {role: [*map(_own, roles[role])] for role in DRIVERS}
        named = {*options.columns, *table.roles}
        self.of_soil = {_own(h) for r in DRIVERS for h in roles[r] if r in named or says_soil(h)}
        self.labelled = labels is not None or len(fluxes) > 1
        if fluxes:
            self.rows = self._stacked(rows, fluxes)
        else:
            several = labels is not None and labels.nunique() > 1
            self.rows, self.design = rows.assign(collar=labels) if several else rows, pd.DataFrame()

    def _identify(self, times: pd.Series, fluxes: dict[str, pd.Series]) -> pd.Series | None:
        """The name of each row's collar, if the table has labels."""
        # A logger's or a tower's other columns are measurements.
        known = [heading for headings in self._roles.values() for heading in headings]
        cells = self._cells.filter(known) if self.table.from_logger and not fluxes else self._cells
        identity = Identity(
            cells, self._roles, times, next(iter(fluxes.values()), None), self.notes
        )
        self._facets, self._series = identity.facets, identity.series().to_numpy()
        first = np.flatnonzero(np.diff(np.maximum.accumulate(self._series), prepend=-1))
        in_order = [heading for heading in cells if heading in identity.facets]
        self._labels = identity.labels[in_order].iloc[first].astype(str).reset_index(drop=True)
        self._names = collar_names(self._labels, self._facets)
        if self._names is None:
            return None
        return pd.Series(pd.Categorical(self._names).take(self._series), times.index)

    def _shallowest(self, probes: pd.DataFrame) -> pd.DataFrame:
        """Where a table has a row for each depth, keep each probe's readings nearest the top."""
        heading = self._roles["depth"][0]
        texts = self._cells[heading].astype(str).str.replace(",", ".")
        depths = texts.str.extract(r"(\d+\.?\d*)", expand=False).astype(float)
        if depths.nunique() < 2:
            return probes
        self.notes.append(f"Took the drivers at the least {heading!r}.")
        return probes.apply(lambda values: values.where(depths == depths[values.notna()].min()))

    def _extras(self) -> pd.DataFrame:
        """Every other column of numbers."""
        used = {*self._facets, "duration", *(h for found in self._roles.values() for h in found)}
        extras = {}
        for heading in self._cells:
            if heading in used or is_row_number(heading) or self._cells[heading].dtype.kind in "mM":
                continue
            try:
                extras[_own(heading)] = to_numbers(self._cells[heading])
            except (InputError, TypeError):
                continue  # A column of labels, remarks or lists.
        return pd.DataFrame(extras, self._cells.index)

    def _stacked(self, rows: pd.DataFrame, fluxes: dict[str, pd.Series]) -> pd.DataFrame:
        """Add the collars and their efflux. A wide table, with a column for each, is stacked."""
        check_size(self.table.name, n_rows=len(fluxes) * len(rows) * max(rows.shape[1] // 30, 1))
        n_series, headings = len(self._labels), pd.Series(list(fluxes))
        labels = self._labels.iloc[np.tile(range(n_series), len(fluxes))].reset_index(drop=True)
        names = columns = headings.repeat(n_series).reset_index(drop=True)
        if self._names is not None:
            names = pd.Series(np.tile(self._names, len(fluxes)), dtype=str)
            names = columns + " " + names if len(fluxes) > 1 else names
        telling = columns.where(columns.map(component_of) != "Rs", names)
        kinds = components(labels, self._facets, telling)
        self.design = design(labels, self._facets).set_axis(names)

        collars = (self._series + n_series * np.arange(len(fluxes))[:, None]).ravel()
        if len(fluxes) > 1:
            rows = rows.iloc[np.tile(np.arange(len(rows)), len(fluxes))]
        return rows.reset_index(drop=True).assign(
            collar=pd.Categorical(names).take(collars),
            component=pd.Categorical(kinds).take(collars),
            efflux=np.concatenate(list(fluxes.values())),
        )


def _own(heading: str) -> str:
    """Keep a table's heading apart from our columns of the same name."""
    return f"{heading} (as read)" if heading in RESERVED else heading
