"""Daily means, with a record of the hours that each one saw."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes.data.cleaning.duplicates import has_lost_afternoons, row_keys
from soilbayes.data.cleaning.screening import faults
from soilbayes.data.notation.zones import noon_of
from soilbayes.data.spacing import HOUR

Hours = Float[np.ndarray, "*time"]

#: The cycles in a day of each harmonic.
ORDERS = (1, 2, 3)
#: The columns of `Site.hours_read`, with t the angle of the time of day.
HARMONICS = [f"mean {wave} {n}t" for n in ORDERS for wave in ("cos", "sin")]


def hour_of_day(times: pd.DatetimeIndex) -> Hours:
    """Each time's hours since midnight."""
    return (times.hour + times.minute / 60).to_numpy()


def daily_waves(hours: Hours, widths: Hours | float) -> Float[np.ndarray, "*time harmonic"]:
    """Return the mean of each of the `HARMONICS` over `widths` hours around each hour of day."""
    angles, days = np.pi * hours / 12, np.asarray(widths) / 24
    columns = [wave(n * angles) * np.sinc(n * days) for n in ORDERS for wave in (np.cos, np.sin)]
    return np.stack(columns, axis=-1)


def daily_means(
    rows: pd.DataFrame, probes: Mapping[str, str], amounts: Sequence[str], notes: list[str]
) -> pd.DataFrame:
    """Average each collar's readings by day, and date each mean at noon.

    Args:
        rows: The readings, in time order.
        probes: The role of each column that is a probe's. Its faulty readings are left out.
        amounts: The columns that add up, such as the rain.
        notes: The notes for the user, which this appends to.
    """
    notes.append("Took the mean of each day.")
    rows = rows.copy()
    hours = (rows["time"] - rows["time"].iloc[0]) / HOUR
    for heading, role in probes.items():
        for _, values in rows[heading].dropna().groupby(rows.get("collar", lambda _: "")):
            if len(faulty := faults(values, hours, role).index):
                rows.loc[faulty, heading] = np.nan
                notes.append(f"Left faulty readings of {heading!r} out of those means.")
    clock = hour_of_day(pd.DatetimeIndex(rows["time"]))
    if "efflux" in rows and clock.any() and not has_lost_afternoons(rows["time"]):
        widths = rows["duration"].fillna(0).to_numpy() if "duration" in rows else 0.0
        rows[HARMONICS] = daily_waves(clock, widths)
        rows.loc[rows["efflux"].isna(), HARMONICS] = np.nan
    days = rows.assign(time=noon_of(rows["time"]), duration=24.0)
    groups = days.groupby(row_keys(rows), as_index=False)
    totals = {name: groups[name].sum(min_count=1)[name] for name in amounts}
    return groups.mean().assign(**totals).sort_values("time", kind="stable", ignore_index=True)
