"""The tables, the figures and the page of a study."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from soilbayes.arguments import checked
from soilbayes.batch import Study
from soilbayes.batch.folder import file_name
from soilbayes.batch.result import with_saved_cells
from soilbayes.drawing import as_image, drawn
from soilbayes.exceptions import InputError
from soilbayes.files import as_path
from soilbayes.progress import Progress
from soilbayes.report.figures.bands import first_and_last, plot_band_grid, plot_record
from soilbayes.report.figures.marginals import plot_parameter
from soilbayes.report.figures.ranking import plot_ranking
from soilbayes.report.figures.residuals import plot_quantiles, plot_residuals
from soilbayes.report.figures.scores import plot_scores
from soilbayes.report.folders import Contents, check_folder, write_outputs
from soilbayes.report.pages import render
from soilbayes.report.painter import Painter
from soilbayes.report.tables import as_csv, as_latex

_TABLES = ("cells", "scores", "parameters", "rankings")
#: What a study's report may consist of. Its figures depend on its cells.
STUDY_FILES = ("report.html", *(f"tables/{n}.{end}" for n in _TABLES for end in ("csv", "tex")))


class _Entry(NamedTuple):
    name: str
    caption: str
    draw: Callable[[], Figure]


@checked
def write_study(
    study: Study,
    folder: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    cores: int | None = None,
    progress: bool = True,
) -> Path:
    """Write a study's ``report.html``, its tables as CSV and LaTeX, and its figures as PDF.

    Returns the report's path.

    Args:
        study: The study.
        folder: Where to write. By default the study's own folder, whose report is renewed and
            covers every cell saved there.
        overwrite: Whether a report in another folder may be replaced. A file of your own never is.
        cores: With 1, no second process helps to draw.
        progress: Whether to show progress.
    """
    folder = folder or study.folder
    if folder is None:
        raise InputError("This study has no folder of its own; give one.")
    if as_path(folder).absolute() == study.folder:
        study = with_saved_cells(study)
        overwrite = True
    check_folder(folder, STUDY_FILES, overwrite)

    contents: Contents = {}
    pdfs: dict[str, Future[bytes]] = {}
    with closing(Progress(progress)) as bar, Painter(cores) as painter:
        bar.stage("Scoring", len(study.fits))
        for cell in study.fits:
            study.pointwise(cell, "total")
            bar.advance()
        tables = {"cells": study.summary(), "scores": study.table()}
        further = {"parameters": study.parameters(), "rankings": _rankings(study)}
        for name, table in (tables | further).items():
            contents[f"tables/{name}.csv"] = None if table is None else as_csv(table)
            contents[f"tables/{name}.tex"] = None if table is None else as_latex(table)

        entries = {site: list(_figures(study.at(site))) for site in study.sites}
        bar.stage("Drawing", sum(map(len, entries.values())))
        ranking = study.ranking
        opening = None
        if ranking and ranking.selection:
            opening = painter.embed(drawn(plot_ranking, ranking), dpi=120)
        figures: dict[str, list[tuple[str, Future[str]]]] = {site: [] for site in entries}
        for site, site_entries in entries.items():
            for name, caption, draw in site_entries:
                figure = draw()
                pdf = painter.submit(as_image, figure, "pdf")
                pdf.add_done_callback(lambda _: bar.advance())
                pdfs[f"figures/{file_name(site)}/{name}.pdf"] = pdf
                figures[site].append((caption, painter.embed(figure, dpi=120)))

    contents |= {path: pdf.result() for path, pdf in pdfs.items()}
    contents["report.html"] = render(
        "study.html", study=study, figures=figures, opening=opening, **tables
    )
    return write_outputs(folder, contents, overwrite) / "report.html"


def _rankings(study: Study) -> pd.DataFrame | None:
    """The ranking over all sites, if there are several, and that at each."""
    overall = {"all sites": study.ranking} if study.ranking and len(study.sites) > 1 else {}
    tables = {site: ranking.table() for site, ranking in (overall | study.rankings).items()}
    return pd.concat(tables, names=["site"]) if tables else None


def _figures(study: Study) -> Iterator[_Entry]:
    """Yield the figures of one site, numbered as in Elshall et al. (2019)."""
    if not study.fits:
        return
    last = study.models[-1]

    def of_study(plot: Callable[..., object], **options: object) -> Callable[[], Figure]:
        return partial(drawn, plot, study, **options)

    first = next(iter(study.fits.values()))
    caption = "Figure 2. The moisture and the efflux."
    if not first.site.has_moisture:
        caption = "Figure 2. The temperature and the efflux. The record has no moisture, so every "
        caption += "model was fitted without moisture terms."
    yield _Entry("02-record", caption, partial(drawn, plot_record, first))
    for letter, errors in zip("ab", first_and_last(study.errors), strict=False):
        if fit := study.fits.get(study.cell(last, errors)):
            caption = f"Figure 3{letter}. The residuals of {last} under {errors}, at the best draw."
            yield _Entry(f"03{letter}-residuals", caption, partial(drawn, plot_residuals, fit))
    caption = "Figure 4. Residual quantiles against those that each error model assumes."
    yield _Entry("04-quantiles", caption, of_study(plot_quantiles))
    if any("cue" in fit.settings.priors for fit in study.fits.values()):
        caption = "Figure 5. The posterior of the carbon use efficiency, and its physical range."
        caption += " A posterior against a limit of the prior is no estimate, but a bound."
        yield _Entry("05-cue", caption, of_study(plot_parameter))
    for number, ensemble, source in (
        (6, "parameter", "the parameters alone"),
        (8, "total", "parameters and errors together"),
    ):
        caption = f"Figure {number}. Free-running bands from {source}."
        draw = of_study(plot_band_grid, ensemble=ensemble)
        yield _Entry(f"{number:02}-{ensemble}-bands", caption, draw)
        caption = f"Figure {number + 1}. Scores of the ensembles from {source}."
        draw = of_study(plot_scores, ensemble=ensemble)
        yield _Entry(f"{number + 1:02}-{ensemble}-scores", caption, draw)
    caption = f"Figure 10. Total bands of {last} under each error model."
    draw = of_study(plot_band_grid, models=[last], errors=study.errors)
    yield _Entry("10-error-models", caption, draw)
