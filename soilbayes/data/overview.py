"""The figure of a record's efflux and drivers."""

from typing import Any

import pandas as pd

from soilbayes.data.columns import DRIVERS
from soilbayes.data.gridding.seasons import seen_steps
from soilbayes.drawing import BLUE, EFFLUX_LABEL, GREY, SKY, VERMILION, date_axis

SIZE = (11, 6.5)
DRIVER_LABELS = {"temperature": "Temperature (°C)", "moisture": "Moisture (m$^3$ m$^{-3}$)"}


def draw_overview(
    axes: Any,
    record: pd.DataFrame,
    used: pd.DataFrame,
    drivers: pd.DataFrame,
    known: pd.DataFrame,
    flagged: pd.DataFrame,
) -> None:
    """Draw the efflux and each driver in its own panel, marking what was set aside or filled."""
    roles = [role for role in DRIVERS if role in drivers]
    dots = {
        "ls": "",
        "marker": ".",
        "ms": 2 if len(used) > 500 else 6,
        "mew": 0,
        "rasterized": True,
    }
    axes[0].plot(used["time"], used["efflux"], color=BLUE, label="used", **dots)
    unfitted = record[record["efflux"].notna() & ~record["time"].isin(used["time"])]
    if len(unfitted):
        axes[0].plot(unfitted["time"], unfitted["efflux"], color=SKY, label="budgets only", **dots)
    axes[0].plot([], [], color=GREY, label="filled")
    axes[0].set_ylabel(EFFLUX_LABEL.replace(" (", "\n("))
    for ax, role in zip(axes[1:], roles, strict=True):
        guessed = known[role].reindex(drivers.index).isna() & seen_steps(drivers)
        ax.plot(drivers[role].where(guessed), color=GREY, lw=0.5, rasterized=True)
        ax.plot(known[role], color=BLUE, lw=0.5, rasterized=True)
        ax.set_ylabel(DRIVER_LABELS[role])
    for ax, role in zip(axes, ("efflux", *roles), strict=True):
        faulty = flagged[flagged["driver"] == role]
        # Wild values are drawn at the edge, so that they do not flatten the rest.
        values = faulty["value"].clip(*ax.get_ylim())
        ax.plot(faulty["time"], values, color=VERMILION, label="set aside", **dots | {"ms": 6})
        date_axis(ax, record["time"].dt.tz)
    legend = axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False)
    for handle in legend.legend_handles:
        handle.set_markersize(8)
