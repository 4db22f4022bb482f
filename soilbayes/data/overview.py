"""A record at a glance."""

from typing import Any

import pandas as pd

from soilbayes.data.grid import DRIVERS
from soilbayes.drawing import BLUE, EFFLUX_LABEL, GREY, VERMILION, date_axis

SIZE = (11, 6.5)
_LABELS = {"temperature": "Temperature (°C)", "moisture": "Moisture (m$^3$ m$^{-3}$)"}


def draw_overview(
    axes: Any,
    record: pd.DataFrame,
    used: pd.DataFrame,
    drivers: pd.DataFrame,
    flagged: pd.DataFrame,
) -> None:
    """Draw the efflux and the two drivers on three axes, marking what was set aside or filled."""
    dots = {"ls": "", "marker": ".", "ms": 2, "mew": 0, "rasterized": True}
    unused = record[record["efflux"].notna() & ~record["time"].isin(used["time"])]
    axes[0].plot(used["time"], used["efflux"], color=BLUE, label="used", **dots)
    axes[0].plot(unused["time"], unused["efflux"], color=VERMILION, label="set aside", **dots)
    axes[0].plot([], [], color=GREY, label="filled")
    axes[0].set_ylabel(EFFLUX_LABEL.replace(" (", "\n("))
    for ax, role in zip(axes[1:], DRIVERS, strict=True):
        for filled, colour in ((False, BLUE), (True, GREY)):
            values = drivers[role].where(drivers["filled"] == filled)
            ax.plot(drivers.index, values, color=colour, lw=0.5, rasterized=True)
        low, high = ax.get_ylim()
        faulty = flagged[flagged["driver"] == role]
        # Wild values are drawn at the edge, so that they do not flatten the rest.
        ax.plot(
            faulty["time"], faulty["value"].clip(low, high), color=VERMILION, **{**dots, "ms": 4}
        )
        ax.set_ylabel(_LABELS[role])
    for ax in axes:
        date_axis(ax, record["time"].dt.tz)
    axes[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, markerscale=4)
