"""The files that a leaderboard leaves in a folder."""

import os
import re
from pathlib import Path

import pandas as pd

from soilbayes.drawing import drawn, embedded
from soilbayes.files import atomically
from soilbayes.learn.board import Leaderboard
from soilbayes.learn.explanation import explain
from soilbayes.learn.figures import (
    plot_dependence,
    plot_forecasts,
    plot_importance,
    plot_leaderboard,
)
from soilbayes.report.outputs import check_folder
from soilbayes.report.pages import render
from soilbayes.report.tables import export

FILES = ("leaderboard.html", "leaderboard.csv", "forecasts.csv", "fits")


def write_leaderboard(
    board: Leaderboard, folder: str | os.PathLike[str], *, overwrite: bool = False
) -> Path:
    """Write the page, the scores, the forecasts and the Bayesian fits. Returns the page's path."""
    folder = check_folder(folder, overwrite, FILES)
    page, scores, forecasts, fits = (folder / name for name in FILES)
    for name, fit in board.fits.items():
        fit.save(fits / (re.sub(r"[^\w+=-]+", "_", name) + ".nc"))
    export(board.table, scores)
    if board.predictions:
        rows = pd.concat(board.predictions, names=["entry", None]).reset_index("entry")
        export(rows[["entry", "time", "observed", "mean", "lower", "upper"]], forecasts)

    scored = board.table.dropna(subset="rmse")
    plots = {"scores": plot_leaderboard, "forecasts": plot_forecasts} if len(scored) else {}
    figures = {name: embedded(drawn(plot, board)) for name, plot in plots.items()}
    process = scored.index[scored["kind"] == "process"]
    missed = explain(board.fits[process[0]], tune=False) if len(process) else None
    for plot in (plot_importance, plot_dependence) if missed else ():
        figures[plot.__name__] = embedded(drawn(plot, missed))
    with atomically(page) as partial:
        partial.write_text(
            render("leaderboard.html", board=board, missed=missed, figures=figures), "utf-8"
        )
    return page
