"""The figures of a fit. Each takes and returns matplotlib axes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from soilbayes.drawing import (
    BLUE,
    EFFLUX_LABEL,
    GREY,
    SKY,
    VERMILION,
    broken_at_gaps,
    date_axis,
    new_figure,
)
from soilbayes.inference import Fit

BANDS_SIZE = (11, 4)
_COLUMNS = 4


def plot_bands(
    fit: Fit, ax: Axes | None = None, start: str | None = None, end: str | None = None
) -> Axes:
    """The observations under the mean prediction and its 95 % bands, from `start` to `end`."""
    ax = ax or new_figure(BANDS_SIZE).subplots()
    rows = broken_at_gaps(fit.prediction.set_index("time").loc[start:end])
    split = pd.Timestamp(fit.settings.split)
    time = rows.index

    ax.fill_between(
        time, rows["lower"], rows["upper"], color=SKY, alpha=0.45, lw=0, label="95 % total band"
    )
    ax.plot(
        time,
        rows["observed"],
        ".",
        ms=1.8,
        mew=0,
        color="black",
        rasterized=True,
        label="simulated data" if fit.site.simulated else "observed",
    )
    ax.fill_between(
        time,
        rows["parameter_lower"],
        rows["parameter_upper"],
        color=BLUE,
        alpha=0.6,
        lw=0,
        label="95 % parameter band",
    )
    ax.plot(time, rows["mean"], color=BLUE, lw=0.6, label="mean")
    if time[-1] > split:
        ax.axvspan(
            max(split, time[0]), time[-1], color=GREY, alpha=0.15, lw=0, zorder=0, label="held out"
        )
    date_axis(ax, time.tz)
    ax.set(ylabel=EFFLUX_LABEL, xlim=(time[0], time[-1]))
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=5, frameon=False, markerscale=4)
    ax.set_title(**_title(fit))
    return ax


def plot_priors(fit: Fit, axes: Any = None, truth: Mapping[str, float] | None = None) -> Any:
    """Each estimated parameter's prior and posterior, both scaled to the same height.

    Args:
        fit: The fit.
        axes: An array with an axis for each parameter.
        truth: Values to mark, where they are known.
    """
    if axes is None:
        axes = prior_axes(fit, new_figure(None))
    panels = np.ravel(axes)
    for ax, (name, about) in zip(panels, fit.settings.priors.items(), strict=False):
        prior, posterior = (
            fit.prior[name].to_numpy().ravel(),
            fit.posterior[name].to_numpy().ravel(),
        )
        logarithmic = about["prior"].startswith("Log")
        for draws, label, colour, alpha in (
            (prior, "prior", GREY, 0.4),
            (posterior, "posterior", BLUE, 0.85),
        ):
            low, high = np.quantile(draws, [0.001, 0.999])
            edges = (np.geomspace if logarithmic else np.linspace)(low, high, 31)
            counts, _ = np.histogram(draws, edges)
            ax.stairs(
                counts / counts.max(),
                edges,
                fill=True,
                color=colour,
                alpha=alpha,
                lw=0.8,
                label=label,
            )
        if truth and name in truth:
            ax.axvline(truth[name], color=VERMILION, ls="--", label="true value")
        if logarithmic:
            ax.set_xscale("log")
        wide = logarithmic and np.ptp(np.log10(ax.get_xlim())) > 2
        ax.xaxis.set(
            major_locator=LogLocator(subs=(1,) if wide else (1, 3), numticks=5)
            if logarithmic
            else MaxNLocator(3),
            major_formatter=StrMethodFormatter("{x:.3g}"),
            minor_locator=NullLocator(),
        )
        ax.set_xlabel(
            name if about["unit"] == "-" else f"{name} ({about['unit']})", parse_math=False
        )
        ax.set_yticks([])
        ax.spines[["top", "right", "left"]].set_visible(False)
    for ax in panels[len(fit.settings.priors) :]:
        ax.set_visible(False)
    figure, title = panels[0].figure, _title(fit)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.suptitle(title.pop("label"), **title)
    return axes


def prior_axes(fit: Fit, figure: Figure) -> Any:
    """Size a figure for `plot_priors`, and divide it."""
    rows = math.ceil(len(fit.settings.priors) / _COLUMNS)
    figure.set_size_inches(11, 1.55 * rows + 0.8)
    return figure.subplots(rows, _COLUMNS)


def _title(fit: Fit) -> dict[str, Any]:
    return {
        "label": fit.title if fit.converged else f"NOT CONVERGED: {fit.title}",
        "color": "black" if fit.converged else VERMILION,
        "fontsize": "medium",
        "parse_math": False,
    }
