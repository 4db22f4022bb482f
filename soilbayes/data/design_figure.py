"""The figure of an experiment: which collar lies where, when it was read, and what it gave."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from soilbayes.data.columns import DRIVERS
from soilbayes.data.meaning.labels import listing
from soilbayes.data.overview import DRIVER_LABELS
from soilbayes.data.site import Site
from soilbayes.drawing import EFFLUX_LABEL, SERIES, date_axis, legend_below

#: The design's panel has room for so many labels.
_MOST_LABELS = 48
#: Over more readings than these, dots are drawn small.
_MANY = 1500


def heights(collars: pd.DataFrame, n_drivers: int) -> list[float]:
    """Return each panel's height in inches: the design's, the efflux's and the drivers'."""
    return [float(np.clip(0.17 * len(collars), 1.6, 6.5)), 2.2, *[1.3] * n_drivers]


def draw_experiment(axes: Any, collars: pd.DataFrame, treatments: Mapping[str, Site]) -> None:
    """Draw a row of readings for each collar, and below it each treatment's efflux and drivers."""
    rows = pd.Series(np.arange(len(collars)), collars.index)
    for number, (name, site) in enumerate(treatments.items()):
        style = {"color": SERIES[number % len(SERIES)], "rasterized": True}
        read = _thinned(site.readings)
        size = np.clip(250 / len(collars), 1.6, 7)
        axes[0].plot(read["time"], rows[read["collar"]], "|", ms=size, mew=1.2, **style)
        beside = 1.01, rows[collars["treatment"] == name].mean()
        place = {"transform": axes[0].get_yaxis_transform(), "va": "center"}
        axes[0].text(*beside, _short(name), color=style["color"], parse_math=False, **place)

        means = site.record.dropna(subset="efflux")
        size = 2 if len(means) > _MANY else 7
        # A leading space keeps a name that begins with _ in the legend.
        label = f" {_short(name)}"
        axes[1].plot(means["time"], means["efflux"], ".", ms=size, mew=0, label=label, **style)
        for ax, role in zip(axes[2:], site.drivers.filter(DRIVERS), strict=True):
            ax.plot(site.known_drivers[role], lw=0.7, **style)
            ax.set_ylabel(DRIVER_LABELS[role].replace(" (", "\n("))
    _label_plots(axes[0], collars)
    axes[1].set_ylabel("Mean of the plots\n" + EFFLUX_LABEL.removeprefix("Efflux "))
    for ax in axes:
        date_axis(ax, site.time.tz)
    legend_below(axes)


def _thinned(readings: pd.DataFrame) -> pd.DataFrame:
    """Keep no more of each collar's readings than a figure can show apart."""
    times = readings["time"]
    pixel = max((times.max() - times.min()) / 2000, pd.Timedelta(seconds=1))
    return readings[~readings[["collar"]].assign(pixel=(times - times.min()) // pixel).duplicated()]


def _label_plots(ax: Any, collars: pd.DataFrame) -> None:
    """Shade every other plot, and label each collar, or each plot if the collars are many."""
    rows = collars.reset_index()
    labels: dict[float, str] = {}
    for number, (plot, own) in enumerate(rows.groupby("plot", sort=False)):
        if number % 2 == 0:
            ax.axhspan(own.index[0] - 0.5, own.index[-1] + 0.5, color="0.93", lw=0, zorder=0)
        block, names = own["block"].iloc[0], list(own["collar"])
        place = f"block {_short(block)}, " * bool(block)
        place += f"plot {_short(str(plot))}, " * (names != [plot])
        if len(rows) <= _MOST_LABELS / 2 or len(names) == 1:
            labels |= {row: f"{place}collar {_short(name)}" for row, name in own["collar"].items()}
        else:
            listed = listing(names)
            told = f"collars {listed}" if len(listed) <= 30 else f"{len(names)} collars"
            labels[np.mean(own.index)] = place + told
    shown = list(labels)[:: -(-len(labels) // _MOST_LABELS)]
    ax.set_yticks(shown, [labels[row] for row in shown], fontsize="x-small", parse_math=False)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(rows) - 0.5, -0.5)


def _short(label: str) -> str:
    return label if len(label) <= 28 else label[:27] + "…"
