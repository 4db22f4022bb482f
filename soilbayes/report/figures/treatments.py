"""Each treatment's readings, under the model's curve through time and along each driver."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from soilbayes.arguments import checked
from soilbayes.data.columns import DRIVERS
from soilbayes.data.overview import DRIVER_LABELS
from soilbayes.data.replicates import plot_efflux
from soilbayes.data.site import Site
from soilbayes.drawing import EFFLUX_LABEL, GREY, date_axis, dot_size, legend_below, panels
from soilbayes.exceptions import labelled_elsewhere
from soilbayes.report.figures.curves import NOON, draw_gap_filled, draw_readings, is_sparse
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

Responses = dict[str, dict[str, pd.DataFrame]]

#: Beyond so many treatments, time has two columns of axes, and responses an axis for each.
_FEW = 4


@checked
def plot_treatments(fit: Fit, axes: Any = None) -> np.ndarray:
    """Plot each treatment's plots and their mean, over its gap-filled daily mean and 95 % band.

    Readings that are taken round the clock are averaged by day too.

    Args:
        fit: The fit of an experiment.
        axes: An axis for each treatment: in one column, or for more than four in two.
    """
    names = treatments_of(fit)
    columns = 1 if len(names) <= _FEW else 2
    rows = math.ceil(len(names) / columns)
    grid = panels(axes, rows, columns, (WIDTH, 2 * rows + 1.2), sharex=True, sharey=True)
    by_day = not any(is_sparse(fit[name].site.observations["time"]) for name in names)
    for ax, name in zip(grid.flat, names, strict=False):
        site, colour = fit[name].site, record_colour(fit, name)
        plots, mean = plot_efflux(site.replicates), site.record.set_index("time")["efflux"].dropna()
        if by_day:
            plots, mean = _daily_means(plots), _daily_means(mean)
        draw_gap_filled(ax, fit[name], colour)
        size = dot_size(len(mean) * columns)
        faint = {"color": GREY, "ms": max(0.6 * size, 2), "zorder": 1.5}
        draw_readings(ax, plots.stack().droplevel(1), "plots" + ", by day" * by_day, **faint)
        marked = {"color": colour, "ms": size + 1, "mec": "black", "mew": size / 16}
        draw_readings(ax, mean, "mean of the plots", **marked)
        count = plots.shape[1]
        ax.set_title(**title(f"{name}: {count} plot{'s' * (count > 1)}"), loc="left")
        ax.margins(x=0.01)
        date_axis(ax, site.time.tz, most_ticks=12 // columns)
    for ax in grid.flat[len(names) :]:
        ax.set_visible(False)
        grid[-2, -1].tick_params(labelbottom=True)
    _label_efflux(grid)
    headline(grid, fit.title, fit.converged)
    neutral_legend_below(grid)
    return grid


@checked
def plot_responses(fit: Fit, axes: Any = None) -> np.ndarray:
    """Plot each treatment's mean efflux along temperature and moisture, over its readings.

    The curves are those of `Fit.response`, with their 95 % bands.

    Args:
        fit: The fit of an experiment.
        axes: A column for each driver. For more than four treatments, a row for each driver and
            a column for each treatment, in which the first is repeated as a dashed line.
    """
    with labelled_elsewhere():
        return draw_responses(fit, axes, responses_of(fit))


def responses_of(fit: Fit) -> Responses:
    """Return the table of `Fit.response` for each driver and each treatment."""
    names = treatments_of(fit)
    drivers = [driver for driver in DRIVERS if driver in fit[names[0]].site.drivers]
    return {d: {name: fit[name].response(d).set_index(d) for name in names} for d in drivers}


def draw_responses(fit: Fit, axes: Any, responses: Responses) -> np.ndarray:
    """Draw `plot_responses` from the tables of `responses_of`."""
    names = treatments_of(fit)
    apart = len(names) > _FEW
    if apart:
        size = WIDTH, 2.3 * len(responses) + 1
        grid = by_driver = panels(axes, len(responses), len(names), size, sharex="row", sharey=True)
    else:
        grid = panels(axes, 1, len(responses), (WIDTH, 4), sharey=True)
        by_driver = np.repeat(grid.T, len(names), axis=1)
    for row, (driver, curves) in zip(by_driver, responses.items(), strict=True):
        for ax, name in zip(row, names, strict=True):
            label = "" if apart else f" {name}"  # The space keeps a name such as _a in the legend.
            _draw_response(ax, fit[name].site, curves[name], record_colour(fit, name), label)
            if apart and name != names[0]:
                style = {"color": record_colour(fit, names[0]), "label": f" {names[0]}"}
                ax.plot(curves[names[0]]["mean"], "--", lw=1, **style)
            if apart:
                ax.tick_params("x", labelsize="x-small")
        row[len(row) // 2].set_xlabel(DRIVER_LABELS[driver])
    for ax, name in zip(grid[0], names * apart, strict=False):
        ax.set_title(**title(name, width=1.4 * WIDTH / len(names)) | {"fontsize": "x-small"})
    grid[0, 0].plot([], [], ".", color=NEUTRAL, label="mean of the plots")
    grid[0, 0].fill_between([], [], color=NEUTRAL, alpha=0.25, lw=0, label="95 % band")
    _label_efflux(grid)
    headline(grid, fit.title, fit.converged)
    legend_below(grid)
    return grid


def _draw_response(ax: Axes, site: Site, curve: pd.DataFrame, colour: str, label: str) -> None:
    rows = site.observations
    efflux = rows["efflux"].set_axis(site.driver_at(str(curve.index.name), rows["time"]))
    dots = {"ms": 0.7 * dot_size(len(rows)) + 0.6, "alpha": 0.45, "zorder": 1}
    draw_readings(ax, efflux, "", color=colour, **dots)
    ax.fill_between(curve.index, curve["lower"], curve["upper"], color=colour, alpha=0.25, lw=0)
    ax.plot(curve["mean"], color=colour, lw=1.8, label=label)


def _daily_means(readings: Any) -> Any:
    times = readings.index
    noons = (times.tz_localize(None).floor("D") + NOON).tz_localize(times.tz)
    return readings.groupby(noons).mean()


def _label_efflux(grid: np.ndarray) -> None:
    for ax in grid[:, 0]:
        ax.set_ylabel(EFFLUX_LABEL.replace(" (", "\n(") if len(grid) > 1 else EFFLUX_LABEL)
