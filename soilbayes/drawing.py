"""The colours, axes, legends and image formats that all figures share.

Matplotlib is slow to import, and reading or fitting a record needs none of it. So here it is
imported by the functions that use it.
"""

from __future__ import annotations

import base64
import io
from collections.abc import Callable
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from soilbayes.exceptions import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.legend import Legend

# From the palette of Okabe and Ito, which colour-blind readers can tell apart.
BLUE, SKY, VERMILION, GREY = "#0072B2", "#56B4E9", "#D55E00", "#999999"
#: One for each of several models, fits or treatments. Olive replaces a yellow too pale for lines.
SERIES = (BLUE, "#E69F00", "#009E73", "#CC79A7", SKY, VERMILION, "#999933", "black")
#: So that they also differ in print.
DASHES = ("-", "--", "-.", ":")
EFFLUX_LABEL = "Efflux (µmol CO$_2$ m$^{-2}$ s$^{-1}$)"
#: Harder compression takes half as long again, to save a tenth of the size.
_PNG: dict[str, Any] = {"metadata": {"Software": "soilbayes"}, "pil_kwargs": {"compress_level": 3}}


def new_figure(size: tuple[float, float] | None) -> Figure:
    """Create a figure that a notebook or ``pyplot.show`` will display."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def hidden_figure(size: tuple[float, float] | None = None) -> Figure:
    """Create a figure that no notebook or window shows."""
    from matplotlib.figure import Figure

    return Figure(size, layout="constrained")


def panels(
    axes: Any, rows: int, columns: int, size: tuple[float, float], **sharing: Any
) -> np.ndarray:
    """Return a grid of axes: those given, or new ones in the given figure or in a new one."""
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    if axes is None or isinstance(axes, Figure):
        figure = axes or new_figure(size)
        figure.set_size_inches(size)
        axes = figure.subplots(rows, columns, **sharing)
    if not all(isinstance(ax, Axes) for ax in np.ravel(np.array(axes, object))):
        raise InputError(
            f"A plot takes matplotlib axes or a figure after its subject, not a "
            f"{type(axes).__name__}; give any other option by its name."
        )
    if np.size(axes) != rows * columns:
        raise InputError(f"This figure needs {rows} x {columns} axes, not {np.size(axes)}.")
    grid = np.reshape(axes, (rows, columns))
    for ax in grid.flat:
        ax.spines[["top", "right"]].set_visible(False)
    return grid


def line_style(index: int) -> dict[str, str]:
    """Return the colour and dashes of the series at `index`."""
    return {"color": SERIES[index % len(SERIES)], "linestyle": DASHES[index % len(DASHES)]}


def dot_size(count: int) -> float:
    """Return the size in points of the marker ``"."``, at which so many can be told apart."""
    return float(np.clip(75 / np.sqrt(max(count, 1)), 1.6, 9))


def fills_its_figure(axes: np.ndarray) -> bool:
    """Return whether these are the only axes in their figure."""
    return set(axes.flat[0].figure.axes) <= set(axes.flat)


def legend_below(axes: np.ndarray) -> Legend:
    """Draw one legend for all the axes: below the figure, or in the last if it holds others."""
    handles: dict[str, Any] = {}
    for ax in axes.flat:
        handles.update(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    figure = axes.flat[0].figure
    if fills_its_figure(axes):
        loc = "outside lower center" if figure.get_constrained_layout() else "lower center"
        owner, options = figure, {"loc": loc, "ncols": 5}
    else:
        owner, options = [ax for ax in axes.flat if ax.get_visible()][-1], {"fontsize": "small"}
    return make_legible(owner.legend(handles.values(), handles, frameon=False, **options))


def make_legible(legend: Legend) -> Legend:
    """Enlarge a legend's small markers, and keep its text from being read as mathematics."""
    for text in legend.get_texts():
        text.set_parse_math(False)
    for handle in legend.get_lines():
        handle.set_markersize(max(handle.get_markersize(), 8))
    return legend


def drawn(plot: Callable[..., Any], subject: Any, **options: Any) -> Figure:
    """Draw a plot on a new figure that no notebook or window shows, and return the figure."""
    figure = hidden_figure()
    plot(subject, figure, **options)
    return figure


def date_axis(ax: Axes, zone: tzinfo | None, most_ticks: int = 12) -> None:
    """Label time tersely, on the record's own clock."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator = AutoDateLocator(tz=zone, minticks=min(3, most_ticks // 3), maxticks=most_ticks)
    ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator, tz=zone))
    ax.spines[["top", "right"]].set_visible(False)


def broken_at_gaps(rows: pd.DataFrame) -> pd.DataFrame:
    """Add an empty row in each gap of a table indexed by time, so that lines stop there."""
    spacing = rows.index.to_series().diff()
    breaks = rows.index[spacing > 6 * spacing.median()] - spacing.median()
    return rows.reindex(rows.index.union(breaks))


def embedded(figure: Figure, dpi: int = 150) -> str:
    """Return the figure as a PNG data URI, for the ``src`` of an HTML image."""
    return "data:image/png;base64," + base64.b64encode(as_image(figure, "png", dpi)).decode()


def as_image(figure: Figure, file_type: str, dpi: int | None = None) -> bytes:
    """Return the figure as a ``png``, ``pdf`` or ``svg`` file. A PNG is signed as ours."""
    image = io.BytesIO()
    options = _PNG if file_type == "png" else {}
    figure.savefig(image, format=file_type, dpi=dpi, **options)
    return image.getvalue()
