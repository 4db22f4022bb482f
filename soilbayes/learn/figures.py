"""Figures of benchmarks, explanations and leaderboards, which take axes as the report's do."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from soilbayes.arguments import checked
from soilbayes.drawing import (
    BLUE,
    EFFLUX_LABEL,
    GREY,
    SERIES,
    SKY,
    VERMILION,
    broken_at_gaps,
    date_axis,
    legend_below,
    panels,
)
from soilbayes.exceptions import InputError
from soilbayes.learn.board import Leaderboard
from soilbayes.learn.explanation import Explanation
from soilbayes.learn.validation import Benchmark
from soilbayes.report.figures.labels import WIDTH, headline, title, wrapped_panels

_KINDS = {"learner": GREY, "process": BLUE, "hybrid": VERMILION}
_SHAP = "SHAP value (µmol m$^{-2}$ s$^{-1}$)"
_TOP = 10


@checked
def plot_benchmark(found: Benchmark, axes: Any = None) -> np.ndarray:
    """Plot each case's R² under each protocol, by component. An R² below -1 is drawn at -1."""
    scores = found.scores()["r2"].clip(-1).unstack("protocol", sort=False)
    varying = [n for n in scores.index.names[:-1] if len(scores.index.unique(n)) > 1] or ["learner"]
    parts = list(scores.groupby("component", sort=False))
    height = 0.3 * len(parts[0][1]) + 1.6
    grid = panels(axes, 1, len(parts), (WIDTH, height), sharex=True, sharey=True)
    for ax, (component, rows) in zip(grid.flat, parts, strict=True):
        positions = -np.arange(len(rows))
        ax.hlines(positions, rows.min(axis=1), rows.max(axis=1), color=GREY, lw=1)
        for (protocol, values), colour, marker in zip(rows.items(), SERIES, "osD", strict=False):
            ax.plot(values, positions, marker, color=colour, label=protocol, ms=5)
        names = rows.index.to_frame()[varying].agg(" ".join, axis=1)
        ax.set_yticks(positions, names, parse_math=False)
        ax.axvline(0, color="black", lw=0.5)
        ax.set(xlabel="R$^2$ of the rows left out", title=component)
    headline(grid, found.title)
    legend_below(grid)
    return grid


@checked
def plot_importance(found: Explanation, axes: Any = None) -> np.ndarray:
    """Plot the mean absolute SHAP value of the ten leading features, and of each driver."""
    grid = panels(axes, 1, 2, (WIDTH, 3.2))
    importances = found.importance().head(_TOP), found.by_driver()
    for ax, sizes in zip(grid.flat, importances, strict=True):
        _bars(ax, sizes, SKY)
        ax.set_xlabel(f"Mean absolute {_SHAP}")
    headline(grid, found.title, found.converged)
    return grid


@checked
def plot_dependence(
    found: Explanation, axes: Any = None, features: Sequence[str] | None = None
) -> np.ndarray:
    """Plot SHAP values against features, by default the three leading, coloured by a partner."""
    names = list(features or found.importance().index[:3])
    grid = wrapped_panels(axes, len(names), 2.6)
    for ax, name in zip(grid.flat, names, strict=False):
        table = found.dependence(name)
        partner = table.columns[2:]
        colours = table[partner[0]] if len(partner) else BLUE
        dots = ax.scatter(table[name], table["shap"], 4, colours)
        for label in partner:
            ax.figure.colorbar(dots, ax=ax, location="top").set_label(label, parse_math=False)
        ax.set_xlabel(name, parse_math=False)
    grid[0, 0].set_ylabel(_SHAP)
    style = title(found.title, found.converged)
    grid[0, 0].figure.suptitle(style.pop("label"), **style)
    return grid


@checked
def plot_local(found: Explanation, axes: Any = None) -> np.ndarray:
    """Plot the leading SHAP values behind a low, the median and a high prediction."""
    grid = panels(axes, 1, 3, (WIDTH, 3.2), sharex=True)
    for ax, (name, values) in zip(grid.flat, found.local().items(), strict=True):
        leading = values[values.abs().nlargest(_TOP).index]
        _bars(ax, leading, np.where(leading > 0, VERMILION, BLUE))
        ax.set(xlabel=_SHAP, title=f"{name}: {found.base + values.sum():.2f}")
    headline(grid, found.title, found.converged)
    return grid


@checked
def plot_partial(found: Explanation, ax: Any = None, features: Sequence[str] | None = None) -> Axes:
    """Plot the partial dependence on two features, by default the leading, with data as dots."""
    pair = features or found.importance().index[:2]
    if len(pair) != 2:
        raise InputError("Partial dependence takes two features; choose a learner that reads two.")
    first, second = pair
    table = found.partial(first, second)
    ax = panels(ax, 1, 1, (6.5, 4.2))[0, 0]
    filled = ax.contourf(table.index, table.columns, table.T, 12)
    ax.autoscale(False)
    ax.plot(found.features[first], found.features[second], ".", color="white", ms=2, mew=0)
    ax.figure.colorbar(filled, ax=ax, label=EFFLUX_LABEL)
    ax.set_xlabel(first, parse_math=False)
    ax.set_ylabel(second, parse_math=False)
    ax.set_title(**title(found.title, found.converged), wrap=True)
    return ax


@checked
def plot_leaderboard(board: Leaderboard, axes: Any = None) -> np.ndarray:
    """Plot each entry's held-out RMSE, CRPS and coverage."""
    table = board.table.dropna(subset="rmse")
    grid = panels(axes, 1, 3, (WIDTH, 0.22 * len(table) + 1.6), sharey=True)
    labels = {"rmse": "RMSE", "crps": "CRPS", "coverage": "Share inside the 95 % band"}
    for ax, (name, label) in zip(grid.flat, labels.items(), strict=True):
        _bars(ax, table[name], table["kind"].map(_KINDS))
        ax.set_xlabel(label)
    ax.axvline(0.95, color="black", lw=0.8)
    for kind in table["kind"].unique():
        ax.plot([], [], "s", color=_KINDS[kind], label=kind, ms=3)
    headline(grid, board.title)
    legend_below(grid)
    return grid


@checked
def plot_forecasts(board: Leaderboard, axes: Any = None) -> np.ndarray:
    """Plot the held-out forecasts of the best learner, process model and hybrid."""
    best = board.table.dropna(subset="rmse").drop_duplicates("kind")
    grid = panels(axes, len(best), 1, (WIDTH, 2 * len(best) + 1), sharex=True, sharey=True)
    for ax, (name, kind) in zip(grid.flat, best["kind"].items(), strict=True):
        rows = broken_at_gaps(board.predictions[name].set_index("time"))
        ax.fill_between(
            rows.index, rows["lower"], rows["upper"], color=SKY, alpha=0.5, lw=0, label="95 % band"
        )
        ax.plot(rows["mean"], color=BLUE, lw=0.7, label="mean")
        ax.plot(rows["observed"], "k.", ms=1.6, mew=0, label="observed")
        ax.set_title(**title(f"{name} ({kind})"), loc="left")
        ax.set_xlim(rows.index[[0, -1]])
        date_axis(ax, None)
    grid[len(best) // 2, 0].set_ylabel(EFFLUX_LABEL)
    headline(grid, board.title)
    legend_below(grid)
    return grid


def _bars(ax: Axes, sizes: pd.Series, colours: Any) -> None:
    ax.barh(-np.arange(len(sizes)), sizes, color=colours, height=0.7)
    ax.set_yticks(-np.arange(len(sizes)), sizes.index, parse_math=False)
