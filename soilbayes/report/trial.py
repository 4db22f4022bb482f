"""The answers and the figures of a long-term trial's report."""

from typing import Any

import numpy as np
import pandas as pd

from soilbayes.answers.projection import with_interval
from soilbayes.arguments import checked
from soilbayes.bayes.stock_prediction import references
from soilbayes.drawing import BLUE, GREY, SERIES, SKY, VERMILION, legend_below
from soilbayes.exceptions import InputError, labelled_elsewhere
from soilbayes.report.figures.labels import headline, wrapped_panels
from soilbayes.report.sections import Section
from soilbayes.results.fit import Fit
from soilbayes.results.trial import TrialFit

_MOST_PANELS = 30


@checked
def plot_stocks(fit: Fit, axes: Any = None, *, projection: Any = None) -> np.ndarray:
    """Plot the stocks of each treatment's plots, with the 95 % band of the true stock.

    A `projection`, which is a table from `TrialFit.project`, is drawn with its own band.
    """
    if not isinstance(fit, TrialFit):
        raise InputError("This fit is not of long-term plots; use plot_bands.")
    plots, stocks = fit.trial.plots, fit.trial.stocks
    with labelled_elsewhere():
        totals = fit.pools().query("pool == 'total'")
    treatments = list(plots.groupby(["site", "treatment"], sort=False))[:_MOST_PANELS]
    grid = wrapped_panels(axes, len(treatments), 2.3)
    for ax, ((site, name), own) in zip(grid.flat, treatments, strict=False):
        opacity = {"alpha": 0.8 / len(own), "lw": 0}
        for _, rows in totals[totals["plot"].isin(own.index)].groupby("plot"):
            band = rows["year"], rows["lower"], rows["upper"]
            ax.fill_between(*band, color=SKY, label="95 % band", **opacity)
            ax.plot(rows["year"], rows["mean"], color=BLUE, lw=0.9, label="mean")
        if projection is not None:
            _draw_projection(ax, projection[projection["plot"].isin(own.index)], opacity)
        read = stocks[stocks["plot"].isin(own.index)]
        ax.plot(read["year"], read["stock"], ".", color="black", ms=5, label="measured")
        repeated = plots["site"][plots["treatment"] == name].nunique() > 1
        ax.set_title(f"{site}: " * repeated + str(name), size="medium", parse_math=False)
    for ax in grid[:, 0]:
        ax.set_ylabel(fit.kind.unit, parse_math=False)
    headline(grid, fit.title, fit.converged)
    legend_below(grid)
    return grid


def _draw_projection(ax: Any, table: pd.DataFrame, opacity: dict[str, float]) -> None:
    for _, rows in table.groupby("plot"):
        band = rows["year"], rows["lower"], rows["upper"]
        ax.fill_between(
            *band,
            color=SERIES[1],
            label="band of the projection",
            **opacity | {"alpha": opacity["alpha"] / 2},
        )
        ax.plot(rows["year"], rows["mean"], color=VERMILION, lw=0.9, label="projection")
        ax.plot(rows["year"], rows["baseline"], "--", color=GREY, lw=1.2, label="baseline")


def trial_sections(fit: TrialFit) -> list[Section]:
    """The stocks through time, each treatment's difference from a baseline, any radiocarbon."""
    if not fit.has_code:
        return [Section("Stocks", "Load the fit with its model (model=) to see them.")]
    unit, pools = fit.kind.unit, fit.pools()
    last = pools[pools["pool"] == "total"].groupby("plot", sort=False).tail(1)
    form = ".0f" if last["mean"].median() > 300 else ".2f" if last["mean"].median() < 15 else ".1f"
    shown = last[["plot"]].assign(
        first=last["plot"].map(fit.trial.tables.table["stock"]),
        year=(last["year"] - 1e-6) // 1,
        last=with_interval(last, form),
    )
    text = (
        f"Each plot's first and last stock, in {unit}. The 95 % intervals hold the parameters and "
        "the model's lasting error, given all that was measured."
    )
    sections = [Section("Stocks", text, plot_stocks, shown, "pools.csv", pools.set_index("plot"))]
    if references(fit.trial.tables).notna().any():
        table = fit.contrasts()
        last = table.groupby(["site", "treatment", "reference"], sort=False).tail(1)
        shown = last[["treatment", "reference"]].assign(
            year=(last["year"] - 1e-6) // 1, difference=with_interval(last, form)
        )
        text = (
            f"Each treatment's stock less that of its reference, in {unit}, with its 95 % "
            "interval. The reference is the control, or else what got the least carbon."
        )
        table = table.set_index(["treatment", "reference"])
        sections.append(Section("Differences", text, None, shown, "differences.csv", table))
    if fit.trial.tables.radiocarbon is not None:
        table = fit.measurements()
        shown = table[["plot", "year", "delta14c"]].assign(model=with_interval(table, ".0f"))
        sections.append(Section("Radiocarbon", "Δ14C of the bulk soil, in ‰.", None, shown))
    return sections
