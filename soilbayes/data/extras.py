"""Put GPP, rain and any other named column on the grid of the drivers."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes.data.grid import HOUR, typical_interval
from soilbayes.data.names import simplified
from soilbayes.exceptions import InputError, unknown

_UNIT = r"(_(u?mol|g|mg|mm)\w*)?"
_KNOWN = {
    "gpp": rf"gpp(_(nt|dt)_vut_ref|_pi|_f|_avg|_mean|_\d)*{_UNIT}",
    "rain": rf"(csr_)?(rain(fall)?|precip(itation)?|ppt)(_tot(al)?|_sum|_\d)*{_UNIT}"
    r"|p_f|p(_\d){3}",
}
#: A driver is interpolated over at most this many days.
_LONGEST_GAP = 30
_TAKEN = ("temperature", "moisture", "filled", "step", "time")


def extra_drivers(
    record: pd.DataFrame, grid: pd.DatetimeIndex, named: Mapping[str, str], notes: list[str]
) -> dict[str, Float[np.ndarray, " step"]]:
    """The `named` columns, and GPP and rain where they are recognised.

    Rain is read in mm for each row and returned in mm h-1. The rest are interpolated.
    """
    headings = [h for h in record.select_dtypes("number") if record[h].notna().any()]
    found = {
        name: heading
        for name, pattern in _KNOWN.items()
        for heading in reversed(headings)
        if re.fullmatch(pattern, simplified(heading))
    }
    middles, step = ((grid - grid[0]) / HOUR).to_numpy(float), (grid[1] - grid[0]) / HOUR
    drivers = {}
    for name, heading in {**found, **named}.items():
        if name in _TAKEN or not name.isidentifier():
            raise InputError(
                f"An extra driver cannot be called {name!r}; choose a plain, new word."
            )
        if heading not in headings:
            raise unknown("column of numbers called", heading, headings[:40])
        rows = record.dropna(subset=heading)
        hours, values = ((rows["time"] - grid[0]) / HOUR).to_numpy(float), rows[heading].to_numpy()
        interval = min(typical_interval(hours), 24)
        if interval == 24 and (rows["time"] == rows["time"].dt.normalize()).all():
            hours = hours + 12  # A date stands for its whole day.
        gap = np.diff(hours, prepend=0, append=middles[-1]).max() / 24
        if name == "rain":
            drivers[name] = _rate(middles, step, hours, interval, values.clip(0))
        elif gap <= _LONGEST_GAP and values.std() > 0:
            drivers[name] = np.interp(middles, hours, values)
        else:
            fault = f"has a gap of {gap:.0f} days" if gap > _LONGEST_GAP else "never changes"
            if name in named:
                raise InputError(f"{heading!r} {fault}; fill it, or choose another period.")
            notes.append(f"Left out {heading!r} as the {name}, since it {fault}.")
            continue
        notes.append(
            f"The {name} is {heading!r}. Choose another with --extra {name}=NAME (extra=)."
        )
    return drivers


def _rate(
    middles: np.ndarray, step: float, hours: np.ndarray, interval: float, amounts: np.ndarray
) -> np.ndarray:
    """Spread each amount over its own interval, so that the total is kept. Gaps are dry."""
    half = np.minimum(np.diff(hours, prepend=-np.inf, append=np.inf), interval) / 2
    knots = np.column_stack([hours - half[:-1], hours + half[1:]]).ravel()
    fallen = np.column_stack([amounts.cumsum() - amounts, amounts.cumsum()]).ravel()
    edges = np.append(middles - step / 2, middles[-1] + step / 2)
    return np.diff(np.interp(edges, knots, fallen)).clip(0) / step
