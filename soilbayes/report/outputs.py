"""The files that a fit, a budget, a design or a cross-check leaves in a folder."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from soilbayes.drawing import drawn
from soilbayes.exceptions import InputError, labelled_elsewhere
from soilbayes.files import atomically
from soilbayes.inference import Comparison, Fit, Projection
from soilbayes.inference.storage import FORMAT
from soilbayes.information import Design
from soilbayes.report.figures.answers import plot_budget, plot_projection
from soilbayes.report.figures.information import plot_design
from soilbayes.report.figures.labels import WIDTH
from soilbayes.report.pages import comparison_page, fit_page, measurement_table
from soilbayes.report.tables import export

FILES = ("fit.nc", "summary.json", "predictions.csv", "report.html")
COMPARISON_FILES = ("comparison.html", "comparison.csv")
BUDGET_FILES = ("budget.csv", "efflux.csv", "budget.png")
DESIGN_FILES = ("design.csv", "design.png")


def check_folder(
    folder: str | os.PathLike[str], overwrite: bool = False, files: Sequence[str] = FILES
) -> Path:
    """Refuse a folder that cannot be written, or that holds a result. Create nothing."""
    folder = Path(folder).expanduser()
    earlier = [name for name in files if (folder / name).exists()]
    if earlier and not overwrite:
        raise InputError(
            f"{folder} already holds {', '.join(earlier)}; choose another folder, or replace "
            "them with --overwrite (overwrite=True in Python)."
        )
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(
            f"{folder} cannot be written ({error.strerror}); choose another folder."
        ) from error
    return folder


def write(
    fit: Fit,
    folder: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    truth: Mapping[str, float] | None = None,
) -> Path:
    """Write ``fit.nc``, ``summary.json``, ``predictions.csv`` and ``report.html``.

    None replaces an earlier file until all four are complete. Returns the report's path.

    Args:
        fit: The fit, converged or not. Every file says which.
        folder: Where to write.
        overwrite: Whether an earlier result may be replaced.
        truth: Parameter values to show beside the estimates, where they are known.
    """
    folder = check_folder(folder, overwrite)
    with labelled_elsewhere():
        table, scores = fit.summary(), fit.scores()
    rows = fit.prediction[["time", "observed", "mean", "lower", "upper", "period"]]
    if not fit.converged:
        rows = rows.assign(warning="NOT CONVERGED")
    with ExitStack() as pending:
        draws, summary, predictions, page = (
            pending.enter_context(atomically(folder / name)) for name in FILES
        )
        fit.save(draws)
        summary.write_text(
            json.dumps(_summary(fit, table, scores, truth), indent=2) + "\n", "utf-8"
        )
        rows.round(dict.fromkeys(["mean", "lower", "upper"], 6)).to_csv(predictions, index=False)
        page.write_text(fit_page(fit, truth), "utf-8")
    return folder / "report.html"


def write_comparison(
    comparison: Comparison, folder: str | os.PathLike[str], *, overwrite: bool = False
) -> Path:
    """Write ``comparison.html`` and ``comparison.csv``. Returns the page's path."""
    folder = check_folder(folder, overwrite, COMPARISON_FILES)
    page, table = (folder / name for name in COMPARISON_FILES)
    rows = comparison.table.reset_index(names="parameter")
    if not (comparison.first.converged and comparison.second.converged):
        rows = rows.assign(warning="NOT CONVERGED")
    with atomically(page) as partial:
        partial.write_text(comparison_page(comparison), "utf-8")
        export(rows, table)
    return page


def write_budget(
    projection: Projection,
    folder: str | os.PathLike[str],
    by: str = "year",
    *,
    overwrite: bool = False,
) -> None:
    """Write ``budget.csv``, ``efflux.csv`` and ``budget.png``, none until all are complete."""
    folder = check_folder(folder, overwrite, BUDGET_FILES)
    figure = Figure((WIDTH, 7), layout="constrained")
    above, below = figure.subplots(2)
    plot_projection(projection, above)
    plot_budget(projection, below, by)
    warning = {} if projection.converged else {"warning": "NOT CONVERGED"}
    with ExitStack() as pending:
        *tables, image = (pending.enter_context(atomically(folder / n)) for n in BUDGET_FILES)
        for path, table in zip(tables, (projection.budget(by), projection.efflux()), strict=True):
            table.assign(**warning).to_csv(path, float_format="%.6g")
        figure.savefig(image, format="png", dpi=150)


def write_design(
    design: Design, folder: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write ``design.csv``, with each parameter's sd over the record's, and ``design.png``."""
    folder = check_folder(folder, overwrite, DESIGN_FILES)
    table, image = (folder / name for name in DESIGN_FILES)
    warning = {} if design.converged else {"warning": "NOT CONVERGED"}
    with atomically(image) as partial:
        drawn(plot_design, design).savefig(partial, format="png", dpi=150)
        export(design.table.join(design.parameters.add_suffix(" sd")).assign(**warning), table)


def _summary(
    fit: Fit, table: pd.DataFrame, scores: pd.DataFrame, truth: Mapping[str, float] | None
) -> dict[str, Any]:
    verdict, measured = fit.verdict, measurement_table(fit)
    if truth:
        table = table.assign(true=pd.Series(truth))
    return _finite(
        {
            "format": FORMAT,
            "converged": fit.converged,
            "max_rhat": verdict.diagnostics.max_rhat,
            "min_ess_bulk": verdict.diagnostics.min_ess_bulk,
            "min_ess_tail": verdict.diagnostics.min_ess_tail,
            "divergences": verdict.divergences,
            "chains": fit.posterior.sizes["chain"],
            "draws": fit.posterior.sizes["draw"],
            "failed_solves": verdict.failed_solves,
            "residual_autocorrelation": verdict.residual_autocorrelation,
            "seconds": fit.settings.seconds,
            "site": fit.site.name,
            "simulated": fit.site.simulated,
            "findings": [finding._asdict() for finding in verdict.findings],
            "parameters": table.to_dict("index"),
            "scores": scores.to_dict("index"),
            "measurements": [] if measured is None else measured.to_dict("records"),
            "settings": asdict(fit.settings),
        }
    )


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
