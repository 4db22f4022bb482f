"""Ratios of budgets, period by period: between two treatments, and the heterotrophic share."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from soilbayes.arguments import checked
from soilbayes.drawing import GREY, legend_below, panels
from soilbayes.exceptions import labelled_elsewhere
from soilbayes.report.figures.labels import (
    NEUTRAL,
    WIDTH,
    headline,
    neutral_legend_below,
    record_colour,
    title,
    treatments_of,
)
from soilbayes.results.fit import Fit

#: So many letters of the periods' labels fit across a whole figure.
_LETTERS = 110


@checked
def plot_contrast(
    fit: Fit, treatment: object, reference: object = None, by: str = "year", ax: Any = None
) -> Axes:
    """Plot one treatment's budget over another's in each period, beside the ratio of the readings.

    These are the ``budget`` rows of `Fit.contrast`, which explains the arguments.
    """
    reference = treatments_of(fit)[0] if reference is None else reference
    with labelled_elsewhere():
        table = fit.contrast(treatment, reference, by)
    rows = table.loc[["budget"]].set_axis([by]) if by == "total" else table.loc["budget"]
    return draw_contrasts(fit, ax, {(str(treatment), str(reference)): rows})[0, 0]


@checked
def plot_partition(fit: Fit, ax: Any = None, by: str = "season") -> Axes:
    """Plot the heterotrophic share of `Fit.partition` in each period, and as it was measured."""
    with labelled_elsewhere():
        return draw_partition(fit, ax, fit.partition(by))


def draw_contrasts(fit: Fit, axes: Any, ratios: Mapping[tuple[str, str], Any]) -> np.ndarray:
    """Draw each pair's ratios by period in an axis of its own, side by side if they fit."""
    letters = max(_letters(rows.index) for rows in ratios.values())
    n_rows = math.ceil(len(ratios) / np.clip(_LETTERS // letters, 1, 4))
    n_columns = math.ceil(len(ratios) / n_rows)
    grid = panels(axes, n_rows, n_columns, (WIDTH, 2.3 * n_rows + 1.1), sharey=True)
    for ax, ((name, reference), rows) in zip(grid.flat, ratios.items(), strict=False):
        _draw_by_period(ax, rows, record_colour(fit, name))
        ax.axhline(1, color=GREY, lw=0.8, zorder=0)
        ax.set_title(**title(f"{name} over {reference}", width=WIDTH / n_columns), loc="left")
    for ax in grid[:, 0]:
        ax.set_ylabel("Ratio of budgets")
    for ax in grid.flat[len(ratios) :]:
        ax.set_visible(False)
    headline(grid, fit.title, fit.converged)
    (neutral_legend_below if len(ratios) > 1 else legend_below)(grid)
    return grid


def draw_partition(fit: Fit, ax: Any, table: pd.DataFrame) -> Axes:
    """Draw the table of `Fit.partition`."""
    grid = panels(ax, 1, 1, (WIDTH, 3.2))
    ax = grid[0, 0]
    _draw_by_period(ax, table, NEUTRAL)
    if len(table) > 1:
        ax.axvline(0.5, color=GREY, lw=0.8)  # It parts the total from the periods.
    ax.set(ylabel="Heterotrophic share", ylim=(0, max(1, ax.get_ylim()[1])))
    ax.set_title(**title(fit.title, fit.converged))
    legend_below(grid)
    return ax


def _draw_by_period(ax: Axes, rows: pd.DataFrame, colour: str) -> None:
    places = np.arange(len(rows))
    ax.vlines(places, rows["lower"], rows["upper"], color=colour, lw=1.8)
    ax.plot(places, rows["mean"], "o", color=colour, label="estimate, with its 95 % interval")
    beside = places + min(0.03 * len(rows), 0.25)
    ax.plot(beside, rows["measured"], "x", color="black", ms=5, label="ratio of the readings")
    every = math.ceil(_letters(rows.index) / _LETTERS)
    ax.set_xticks(places[::every], rows.index[::every])
    ax.set_xlim(-0.6, len(rows) - 0.4)


def _letters(labels: pd.Index) -> int:
    """The room that labels need side by side."""
    return sum(len(label) + 2 for label in labels)
