"""What all figures share."""

import base64
import io
from datetime import tzinfo

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

# From the palette of Okabe and Ito, which colour-blind readers can tell apart.
BLUE, SKY, VERMILION, GREY = "#0072B2", "#56B4E9", "#D55E00", "#999999"
EFFLUX_LABEL = "Efflux (µmol CO$_2$ m$^{-2}$ s$^{-1}$)"


def new_figure(size: tuple[float, float] | None) -> Figure:
    """A figure that a notebook or ``pyplot.show`` will display."""
    from matplotlib import pyplot  # Only here: it is slow, and it picks a window system.

    return pyplot.figure(figsize=size, layout="constrained")


def date_axis(ax: Axes, zone: tzinfo | None) -> None:
    """Label time tersely, on the record's own clock."""
    locator = AutoDateLocator(tz=zone)
    ax.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator, tz=zone))
    ax.spines[["top", "right"]].set_visible(False)


def broken_at_gaps(rows: pd.DataFrame) -> pd.DataFrame:
    """Add an empty row in each gap of a table indexed by time, so that lines stop there."""
    spacing = rows.index.to_series().diff()
    breaks = rows.index[spacing > 6 * spacing.median()] - spacing.median()
    return rows.reindex(rows.index.union(breaks))


def embedded(figure: Figure, dpi: int = 150) -> str:
    """The figure as the ``src`` of an HTML image."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=dpi, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
