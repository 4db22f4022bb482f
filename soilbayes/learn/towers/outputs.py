"""The figures and files of a tower's study."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from soilbayes.arguments import checked
from soilbayes.drawing import (
    BLUE,
    GREY,
    VERMILION,
    broken_at_gaps,
    date_axis,
    drawn,
    embedded,
    legend_below,
    panels,
)
from soilbayes.learn.towers.protocol import TowerStudy
from soilbayes.report.figures.labels import WIDTH, headline, title
from soilbayes.report.folders import Contents, write_outputs
from soilbayes.report.pages import render
from soilbayes.report.tables import as_csv

FILES = ("tower.html", "scores.csv", "gpp.csv")
_UNIT = "g C m$^{-2}$ d$^{-1}$"


@checked
def plot_tower_scatter(study: TowerStudy, axes: Any = None) -> np.ndarray:
    """Plot predicted against observed in the test year, for each flux and family's best model."""
    table = study.table()["test"]
    fluxes = len(study.predictions)
    size = WIDTH, 2.7 * fluxes + 0.4
    grid = panels(axes, fluxes, len(table) // fluxes, size, sharex="row", sharey="row")
    for ax, ((flux, model), scores) in zip(grid.flat, table.iterrows(), strict=True):
        rows = study.predictions[flux].query("period == 'test'")
        ax.plot(rows["observed"], rows[model], ".", color=BLUE, ms=4, mew=0)
        ax.axline([rows["observed"].mean()] * 2, slope=1, color=GREY, lw=0.8)
        ax.set_title(**title(f"{model}: r² {scores['squared_correlation']:.2f}"))
        ax.set_xlabel(f"Observed {flux} ({_UNIT})")
    for ax in grid[:, 0]:
        ax.set_ylabel("Predicted")
    headline(grid, study.title)
    return grid


@checked
def plot_tower_series(study: TowerStudy, axes: Any = None) -> np.ndarray:
    """Plot each flux through all the years, observed and under its chosen model."""
    grid = panels(axes, len(study.chosen), 1, (WIDTH, 2.1 * len(study.chosen) + 1), sharex=True)
    for ax, (flux, model) in zip(grid.flat, study.chosen.items(), strict=True):
        rows = broken_at_gaps(study.predictions[flux])
        ax.plot(rows["observed"], "k.", ms=2.5, mew=0, label="observed")
        ax.plot(rows[model], color=BLUE, lw=0.6, label="predicted")
        for period, style in (("validation", ":"), ("test", "-")):
            first_day = (rows["period"] == period).idxmax()
            ax.axvline(first_day, color=VERMILION, ls=style, label=f"{period} begins")
        ax.set_ylabel(f"{flux} ({_UNIT})")
        ax.set_title(**title(model), loc="left")
        date_axis(ax, None)
    headline(grid, study.title)
    legend_below(grid)
    return grid


@checked
def write_tower(
    study: TowerStudy, folder: str | os.PathLike[str], *, overwrite: bool = False
) -> Path:
    """Write the page, every score, and the GPP with its gaps filled. Returns the page's path."""
    figures = [embedded(drawn(plot, study)) for plot in (plot_tower_scatter, plot_tower_series)]
    contents: Contents = {
        "tower.html": render("tower.html", study=study, figures=figures),
        "scores.csv": as_csv(study.scores),
        "gpp.csv": as_csv(study.fill_gpp().round(4)) if "GPP" in study.predictions else None,
    }
    return write_outputs(folder, contents, overwrite) / "tower.html"
