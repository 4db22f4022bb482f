"""A finished study, and its tables."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from soilbayes.arguments import checked
from soilbayes.batch.candidates import entry_names
from soilbayes.batch.folder import Cell, Folder
from soilbayes.batch.ranking import Entry, Ranking
from soilbayes.batch.status import CONVERGED, FAILED, NOT_RUN, UNCONVERGED
from soilbayes.batch.workers import TRACEBACK
from soilbayes.diagnostics.scores import relative_model_score, score
from soilbayes.diagnostics.verdict import APPROXIMATE
from soilbayes.exceptions import DamagedFile, InputError, labelled_elsewhere, unknown
from soilbayes.models import Model
from soilbayes.results.fit import Fit
from soilbayes.results.kinds import load


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Fits of soil models x error models to sites. ``study["6C", "WSEP"]`` is one of them.

    Every table has a column ``status``; use only the rows that say ``converged``.

    Attributes:
        cells: Every cell, in order.
        fits: The fit of each cell that has one, converged or not.
        failures: Why a cell that ran has none, with the traceback of any exception.
        folder: Where it is saved, if anywhere.
        positive: Whether total ensembles keep only their members above zero.
    """

    cells: tuple[Cell, ...]
    fits: Mapping[Cell, Fit]
    failures: Mapping[Cell, str]
    folder: Path | None = None
    positive: bool = False
    _pointwise: dict[tuple[Cell, str, bool], pd.DataFrame] = field(default_factory=dict)

    @property
    def sites(self) -> list[str]:
        """The sites' names."""
        return list(dict.fromkeys(cell.site for cell in self.cells))

    @property
    def models(self) -> list[str]:
        """The soil models' names."""
        return list(dict.fromkeys(cell.model for cell in self.cells))

    @property
    def errors(self) -> list[str]:
        """The error models' names."""
        return list(dict.fromkeys(cell.errors for cell in self.cells))

    @property
    def converged(self) -> bool:
        """Whether every cell converged."""
        return all(self.status(cell) == CONVERGED for cell in self.cells)

    @property
    def headline(self) -> str:
        """How many cells converged, in a line."""
        statuses = [self.status(cell) for cell in self.cells]
        others = {"did NOT CONVERGE": UNCONVERGED, "FAILED": FAILED, "NOT RUN": NOT_RUN}
        rest = [f"; {statuses.count(s)} {words}" for words, s in others.items() if s in statuses]
        count = f"{statuses.count(CONVERGED)} of {len(statuses)} cells converged{''.join(rest)}."
        return count + f" The fits are {APPROXIMATE}." * self.approximate

    def status(self, cell: Cell) -> str:
        """Return a cell's status: ``converged``, ``NOT CONVERGED``, ``FAILED`` or ``NOT RUN``."""
        if cell not in self.fits:
            return FAILED if cell in self.failures else NOT_RUN
        return CONVERGED if self.fits[cell].converged else UNCONVERGED

    def at(self, site: str) -> "Study":
        """Return the study restricted to one site."""
        if site not in self.sites:
            raise unknown("site", site, self.sites)
        cells = tuple(cell for cell in self.cells if cell.site == site)
        fits = {cell: fit for cell, fit in self.fits.items() if cell in cells}
        failures = {cell: why for cell, why in self.failures.items() if cell in cells}
        return replace(self, cells=cells, fits=fits, failures=failures)

    def cell(self, model: str, errors: str) -> Cell:
        """Return the cell of a soil model and an error model, in a study of one site."""
        if len(self.sites) > 1:
            raise InputError(f"The study has several sites; use study.at({self.sites[0]!r}) first.")
        if model not in self.models:
            raise unknown("soil model in this study called", model, self.models)
        if errors not in self.errors:
            raise unknown("error model in this study called", errors, self.errors)
        return Cell(self.sites[0], model, errors)

    def __getitem__(self, names: tuple[str, str]) -> Fit:
        if not (isinstance(names, tuple) and len(names) == 2):
            raise InputError("Name a soil model and an error model, as in study['6C', 'WSEP'].")
        cell = self.cell(*names)
        if cell not in self.fits:
            raise InputError(f"{cell.model} with {cell.errors} has no fit. {self._reason(cell)}")
        return self.fits[cell]

    def summary(self) -> pd.DataFrame:
        """Tabulate each cell's diagnostics, cost, next error model, failures and cautions."""
        rows = []
        for cell in self.cells:
            details: dict[str, Any] = {"cautions": ""}
            if fit := self.fits.get(cell):
                with labelled_elsewhere():
                    next_errors = fit.residuals().next_errors if fit.converged else None
                details = {
                    "max_rhat": fit.verdict.diagnostics.max_rhat,
                    "min_ess_bulk": fit.verdict.diagnostics.min_ess_bulk,
                    "seconds": fit.settings.seconds,
                    "next_errors": next_errors or "",
                    "cautions": _cautions(fit),
                }
            rows.append({**self._label(cell), **details, "reason": self._reason(cell)})
        columns = [*Cell._fields, "status", "max_rhat", "min_ess_bulk", "seconds", "next_errors"]
        return pd.DataFrame(rows, columns=[*columns, "cautions", "reason"])

    def table(self) -> pd.DataFrame:
        """Tabulate the scores, with a row per cell, free-running ensemble and period.

        ``relative_score`` shares 100 among a site's converged cells (Elshall et al. 2019, Eq. 23).
        """
        rows: list[dict[str, Any]] = []
        kernels: list[np.ndarray | None] = []
        for cell in self.cells:
            if cell not in self.fits:
                rows.append(self._label(cell))
                kernels.append(None)
                continue
            for ensemble in ("parameter", "total"):
                for period, points in self.pointwise(cell, ensemble).groupby("period"):
                    keys = {"ensemble": ensemble, "period": period}
                    rows.append({**self._label(cell), **keys, **score(points)})
                    kernels.append(points["log_kernel"].to_numpy())
        table = pd.DataFrame(rows).assign(relative_score=np.nan)
        if self.fits:
            converged = table[table["status"] == CONVERGED]
            for group in converged.groupby(["site", "ensemble", "period"]).groups.values():
                shares = relative_model_score(np.array([kernels[row] for row in group]))
                table.loc[group, "relative_score"] = shares
            if self.positive:
                table["positive_only"] = table["ensemble"] == "total"
        return table

    def parameters(self) -> pd.DataFrame:
        """Tabulate the estimates and their priors, with a row per cell and parameter."""
        with labelled_elsewhere():
            rows = [
                {**self._label(cell), "parameter": name, **row}
                | {"prior": fit.settings.priors.get(name, {}).get("prior", "derived")}
                | {"cautions": _cautions(fit)}
                for cell, fit in self.fits.items()
                for name, row in fit.summary().to_dict("index").items()
            ]
        return pd.DataFrame(rows)

    def pointwise(self, cell: Cell, ensemble: str) -> pd.DataFrame:
        """Return a cell's scores per observation (`Fit.pointwise`), honouring `positive`."""
        key = (cell, ensemble, self.positive)
        if key not in self._pointwise:
            with labelled_elsewhere():
                self._pointwise[key] = self.fits[cell].pointwise(ensemble, positive=self.positive)
        return self._pointwise[key]

    @cached_property
    def ranking(self) -> Ranking | None:
        """The cells ranked by their held-out forecasts, unless there is only one or no forecast.

        Several sites count alike, and a model is ranked only if it converged at all of them.
        """
        names = entry_names(dict.fromkeys((cell.model, cell.errors) for cell in self.cells))
        held_out = [(fit.prediction["period"] == "validation").any() for fit in self.fits.values()]
        if len(names) < 2 or not held_out or not all(held_out):
            return None
        cells = {name: [Cell(site, *pair) for site in self.sites] for pair, name in names.items()}

        def fit_of(name: str, **options: Any) -> Fit:
            if len(self.sites) > 1:
                raise InputError(
                    "A stacked fit is of one site, and the study has several; use "
                    f"sb.rank(study.at({self.sites[0]!r}))."
                )
            for option in options:
                raise InputError(f"A study's cells are stacked as they are; leave out {option}.")
            return self.fits[cells[name][0]]

        where = self.sites[0] if len(self.sites) == 1 else f"{len(self.sites)} sites"
        where += " (simulated data)" * any(fit.site.simulated for fit in self.fits.values())
        return Ranking(where, {name: self._entry(each) for name, each in cells.items()}, fit_of)

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        """The `ranking` at each site that has one."""
        alone = len(self.sites) == 1
        found = {site: (self if alone else self.at(site)).ranking for site in self.sites}
        return {site: ranking for site, ranking in found.items() if ranking}

    @property
    def conclusions(self) -> list[str]:
        """Which cells the data favour: a sentence for all sites, and one for each of several."""
        if len(self.sites) == 1 or not self.ranking:
            return [self.ranking.sentence] if self.ranking else []
        each = [f"At {site}: {ranking.sentence}" for site, ranking in self.rankings.items()]
        return [f"Over all sites: {self.ranking.sentence}", *each]

    def __repr__(self) -> str:
        table = self._overview().to_string(float_format="{:.3f}".format)
        return "\n".join([*self.conclusions, self.headline, table, *self._reasons()])

    def _repr_html_(self) -> str:
        reasons = "".join(f"<p>{escape(reason)}</p>" for reason in self._reasons())
        table = self._overview().to_html(float_format="{:.3f}".format)
        opening = "".join(f"<p><b>{escape(sentence)}</b></p>" for sentence in self.conclusions)
        return f"{opening}<p><b>{self.headline}</b></p>{table}{reasons}"

    def _entry(self, cells: list[Cell]) -> Entry:
        """One model's cells, as a ranking takes them."""
        for cell in cells:
            if (status := self.status(cell)) != CONVERGED:
                where = f"At {cell.site}: " * (len(cells) > 1)
                return Entry(status=status, reason=where + self._reason(cell))
        tables = {cell.site: self.pointwise(cell, "total") for cell in cells}
        return Entry([tables], approximate=self.approximate)

    def _overview(self) -> pd.DataFrame:
        """Return the table that a study prints: the total ensemble's last period's scores."""
        table = self.table().set_index(list(Cell._fields))
        if not self.fits:
            return table[["status"]]
        table = table[table["ensemble"] != "parameter"]
        columns = ["status", "period", "nsme", "coverage", "sharpness", "crps", "relative_score"]
        columns += ["positive_only"] * self.positive
        table = table.loc[~table.index.duplicated(keep="last"), columns]
        for site, ranking in self.rankings.items():
            cells = [cell for cell in self.cells if cell.site == site]
            names = entry_names((cell.model, cell.errors) for cell in cells)
            table.loc[cells, "weight"] = ranking.weights[[*names.values()]].to_numpy()
        return table

    def _reasons(self) -> list[str]:
        """List what failed, and how many cells carry each kind of caution."""
        lines = [
            f"{cell.model} with {cell.errors} on {cell.site}: {reason}"
            for cell in self.cells
            if (reason := self._reason(cell))
        ]
        topics = Counter(t for fit in self.fits.values() for t in _cautions(fit).split(", ") if t)
        if topics:
            counts = ", ".join(f"{topic} ({count})" for topic, count in topics.most_common())
            lines.append(f"Cells with a caution: {counts}. Each fit's verdict explains its own.")
        return lines

    def _reason(self, cell: Cell) -> str:
        """Why a cell gives no result; empty if it does."""
        if cell in self.fits:
            return " ".join(finding.text for finding in self.fits[cell].verdict.at("failure"))
        failure = self.failures.get(cell, "It has not run; run the study again.")
        # A traceback is long, and holds paths that do not belong in a report that is passed on.
        reason, has_traceback, _ = failure.partition(TRACEBACK)
        if not has_traceback:
            return reason
        if self.folder is None:
            return f"{reason} (the traceback is in study.failures)"
        return f"{reason} (the traceback is in cells/{Folder(self.folder).failure_file(cell).name})"

    def _label(self, cell: Cell) -> dict[str, str]:
        warning = {"warning": APPROXIMATE} if self.approximate else {}
        return {**cell._asdict(), "status": self.status(cell), **warning}

    @property
    def approximate(self) -> bool:
        """Whether the cells are Laplace's approximations."""
        return any(fit.verdict.approximate for fit in self.fits.values())


@checked
def load_study(
    folder: str | os.PathLike[str], models: Model | Iterable[Model] = (), positive: bool = False
) -> Study:
    """Open a saved study, finished or not. Nothing in its files is run.

    Args:
        folder: The ``out`` of `soilbayes.study`.
        models: Your own soil models, if you want to solve them again.
        positive: Whether total ensembles keep only their members above zero.
    """
    saved = Folder(folder)
    by_name = {soil.name: soil for soil in ([models] if isinstance(models, Model) else models)}
    return gather(saved, {cell: by_name.get(cell.model) for cell in saved.requests()}, positive)


def with_saved_cells(study: Study) -> Study:
    """Return the study, extended by any other cells that were fitted in its folder."""
    assert study.folder is not None
    folder = Folder(study.folder)
    cells = [c for c in folder.requests() if c in study.cells or folder.fit_file(c).exists()]
    soils = {c.model: fit.soil_model for c, fit in study.fits.items() if not fit.settings.recipe}
    rest = gather(folder, {c: soils.get(c.model) for c in cells if c not in study.cells}, False)
    fits, failures = {**rest.fits, **study.fits}, {**rest.failures, **study.failures}
    ordered = {cell: fits[cell] for cell in cells if cell in fits}
    return replace(study, cells=tuple(cells), fits=ordered, failures=failures)


def gather(folder: Folder, soils: Mapping[Cell, Model | None], positive: bool) -> Study:
    """Load a study from the saved fits and failures of the cells in `soils`."""
    fits, failures = {}, {}
    for cell, soil in soils.items():
        if folder.fit_file(cell).exists():
            try:
                fits[cell] = load(folder.fit_file(cell), soil)
            except DamagedFile as error:
                failures[cell] = f"{error} Or delete that file, and run the study again."
            except InputError as error:
                failures[cell] = str(error)
        elif (failure := folder.failure(cell)) is not None:
            failures[cell] = failure
    return Study(tuple(soils), fits, failures, folder.path, positive)


def _cautions(fit: Fit) -> str:
    return ", ".join(dict.fromkeys(finding.topic for finding in fit.verdict.at("caution")))
