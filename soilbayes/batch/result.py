"""A finished study, and its tables."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from soilbayes.batch.folder import Cell, Folder
from soilbayes.evaluate.scores import relative_model_score, score
from soilbayes.exceptions import InputError, labelled_elsewhere, unknown
from soilbayes.inference import Fit, load
from soilbayes.models import Model

CONVERGED, UNCONVERGED, FAILED = "converged", "NOT CONVERGED", "FAILED"


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Fits of soil models x error models to sites. ``study["6C", "WSEP"]`` is one of them.

    Every table has a column ``status``; use only the rows that say ``converged``.

    Attributes:
        cells: Every cell, in order.
        fits: The fit of each cell that has one, converged or not.
        failures: Why each of the others has none.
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
        others = {"did NOT CONVERGE": UNCONVERGED, "FAILED": FAILED}
        rest = [f"; {statuses.count(s)} {words}" for words, s in others.items() if s in statuses]
        return f"{statuses.count(CONVERGED)} of {len(statuses)} cells converged{''.join(rest)}."

    def status(self, cell: Cell) -> str:
        """``converged``, ``NOT CONVERGED`` or ``FAILED``."""
        if cell not in self.fits:
            return FAILED
        return CONVERGED if self.fits[cell].converged else UNCONVERGED

    def at(self, site: str) -> "Study":
        """The part that concerns one site."""
        if site not in self.sites:
            raise unknown("site", site, self.sites)
        cells = tuple(cell for cell in self.cells if cell.site == site)
        fits = {cell: fit for cell, fit in self.fits.items() if cell in cells}
        failures = {cell: why for cell, why in self.failures.items() if cell in cells}
        return replace(self, cells=cells, fits=fits, failures=failures)

    def cell(self, model: str, errors: str) -> Cell:
        """A cell of a study that has one site."""
        if len(self.sites) > 1:
            raise InputError(f"The study has several sites; use study.at({self.sites[0]!r}) first.")
        return Cell(self.sites[0], model, errors)

    def __getitem__(self, names: tuple[str, str]) -> Fit:
        cell = self.cell(*names)
        if cell in self.failures:
            raise InputError(f"{cell.model} with {cell.errors} has no fit. {self.failures[cell]}")
        if cell not in self.fits:
            raise unknown("cell", "/".join(names), [f"{c.model}/{c.errors}" for c in self.cells])
        return self.fits[cell]

    def summary(self) -> pd.DataFrame:
        """A row per cell: its diagnostics and cost, the error model to try next, or what failed."""
        rows = []
        for cell in self.cells:
            about: dict[str, Any] = {"reason": self.failures.get(cell)}
            if fit := self.fits.get(cell):
                failures = [f.text for f in fit.verdict.findings if f.level == "failure"]
                with labelled_elsewhere():
                    next_errors = fit.residuals().next_errors if fit.converged else None
                about = {
                    "max_rhat": fit.verdict.diagnostics.max_rhat,
                    "min_ess_bulk": fit.verdict.diagnostics.min_ess_bulk,
                    "seconds": fit.settings.seconds,
                    "next_errors": next_errors or "",
                    "reason": " ".join(failures),
                }
            rows.append({**self._label(cell), **about})
        columns = [*Cell._fields, "status", "max_rhat", "min_ess_bulk", "seconds", "next_errors"]
        return pd.DataFrame(rows, columns=[*columns, "reason"])

    def table(self) -> pd.DataFrame:
        """The scores, tidy: a row per cell, free-running ensemble and period.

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
                for period, own in self.pointwise(cell, ensemble).groupby("period"):
                    about = {"ensemble": ensemble, "period": period}
                    rows.append({**self._label(cell), **about, **score(own)})
                    kernels.append(own["log_kernel"].to_numpy())
        table = pd.DataFrame(rows).assign(relative_score=np.nan)
        if self.fits:
            sound = table[table["status"] == CONVERGED]
            for rivals in sound.groupby(["site", "ensemble", "period"]).groups.values():
                shares = relative_model_score(np.array([kernels[row] for row in rivals]))
                table.loc[rivals, "relative_score"] = shares
        return table

    def parameters(self) -> pd.DataFrame:
        """The estimates, tidy: a row per cell and parameter."""
        with labelled_elsewhere():
            rows = [
                {**self._label(cell), "parameter": name, **row}
                for cell, fit in self.fits.items()
                for name, row in fit.summary().to_dict("index").items()
            ]
        return pd.DataFrame(rows)

    def pointwise(self, cell: Cell, ensemble: str) -> pd.DataFrame:
        """`Fit.pointwise` of a cell, under this study's choice of `positive`."""
        if (key := (cell, ensemble, self.positive)) not in self._pointwise:
            with labelled_elsewhere():
                self._pointwise[key] = self.fits[cell].pointwise(ensemble, positive=self.positive)
        return self._pointwise[key]

    def __repr__(self) -> str:
        table = self._shown().to_string(float_format="{:.3f}".format)
        return "\n".join([self.headline, table, *self._reasons()])

    def _repr_html_(self) -> str:
        reasons = "".join(f"<p>{escape(reason)}</p>" for reason in self._reasons())
        table = self._shown().to_html(float_format="{:.3f}".format)
        return f"<p><b>{self.headline}</b></p>{table}{reasons}"

    def _shown(self) -> pd.DataFrame:
        """The total ensemble's scores in the last period."""
        table = self.table().set_index(list(Cell._fields))
        if not self.fits:
            return table[["status"]]
        table = table[table["ensemble"] != "parameter"]
        columns = ["status", "period", "nsme", "coverage", "sharpness", "crps", "relative_score"]
        return table.loc[~table.index.duplicated(keep="last"), columns]

    def _reasons(self) -> list[str]:
        if self.converged:
            return []
        rows = self.summary().itertuples()
        return [f"{r.model} with {r.errors} on {r.site}: {r.reason}" for r in rows if r.reason]

    def _label(self, cell: Cell) -> dict[str, str]:
        return {**cell._asdict(), "status": self.status(cell)}


def load_study(
    folder: str | os.PathLike[str], models: Iterable[Model] = (), positive: bool = False
) -> Study:
    """Open a saved study, finished or not. Nothing in its files is run.

    Args:
        folder: The ``out`` of `soilbayes.study`.
        models: Your own soil models, if you want to solve them again.
        positive: As for `soilbayes.study`.
    """
    saved, own = Folder(folder), {soil.name: soil for soil in models}
    return gather(saved, {cell: own.get(cell.model) for cell in saved.requests()}, positive)


def gather(folder: Folder, soils: Mapping[Cell, Model | None], positive: bool) -> Study:
    """The study of these cells, as far as the folder holds them."""
    fits, failures = {}, {}
    for cell, soil in soils.items():
        if folder.fit_file(cell).exists():
            fits[cell] = load(folder.fit_file(cell), soil)
        elif folder.failure_file(cell).exists():
            failures[cell] = folder.failure_file(cell).read_text("utf-8")
        else:
            failures[cell] = "It has not run; run the study again."
    return Study(tuple(soils), fits, failures, folder.path, positive)
