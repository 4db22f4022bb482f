"""A cleaned record, with its drivers on a regular grid."""

from dataclasses import dataclass, replace
from functools import cached_property
from html import escape

import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes.data.grid import HOUR, typical_interval

UNITS = {"efflux": "µmol CO2 m-2 s-1", "temperature": "°C", "moisture": "m3 m-3"}


@dataclass(frozen=True, eq=False, repr=False)
class Site:
    """One collar's efflux and drivers, in standard units. `soilbayes.read` makes one.

    Attributes:
        name: What reports call it.
        record: The cleaned rows in time order: ``time``, ``efflux`` (µmol CO2 m-2 s-1),
            ``temperature`` (°C) and ``moisture`` (m3 m-3). Missing values are NaN.
        drivers: The drivers on the model's grid, indexed by the middle of each step. ``filled``
            marks the steps inside a long gap.
        notes: What reading chose, dropped and filled.
        simulated: Whether the efflux came from a model rather than a chamber.
    """

    name: str
    record: pd.DataFrame
    drivers: pd.DataFrame
    notes: tuple[str, ...] = ()
    simulated: bool = False

    @property
    def time(self) -> pd.DatetimeIndex:
        """The middle of each step of the grid."""
        return pd.DatetimeIndex(self.drivers.index)

    @property
    def step(self) -> pd.Timedelta:
        """The spacing of the grid."""
        return self.time[1] - self.time[0]

    @cached_property
    def observations(self) -> pd.DataFrame:
        """The rows that a fit uses: those with an efflux, outside long gaps in the drivers."""
        nearest = np.rint(self.position(self.record["time"])).astype(int)
        filled = self.drivers["filled"].to_numpy()[nearest.clip(0, len(self.drivers) - 1)]
        return self.record[self.record["efflux"].notna() & ~filled].reset_index(drop=True)

    @property
    def observation_interval(self) -> float:
        """The typical time between observations, in steps of the grid."""
        return typical_interval(self.position(self.observations["time"]) * (self.step / HOUR)) / (
            self.step / HOUR
        )

    def position(self, times: pd.Series) -> Float[np.ndarray, " time"]:
        """Where the `times` lie on the grid, in steps from the middle of the first."""
        return ((times - self.time[0]) / self.step).to_numpy(float)

    def until(self, end: pd.Timestamp) -> "Site":
        """The record up to `end`, on as much of the same grid as it needs."""
        n_steps = max(int(self.time.searchsorted(end)) + 1, 2)
        record = self.record[self.record["time"] <= end]
        return replace(self, record=record, drivers=self.drivers.iloc[:n_steps])

    def to_dataframe(self) -> pd.DataFrame:
        """A copy of the cleaned record, in standard units."""
        return self.record.copy()

    def __repr__(self) -> str:
        first, last = self.record["time"].iloc[[0, -1]]
        heading = (
            f"{self.name}{' (simulated)' * self.simulated}: {len(self.observations):,} observations"
            f" from {first:%Y-%m-%d} to {last:%Y-%m-%d}, on a grid of {self.step / HOUR:g} h"
        )
        return "\n".join([heading, *(f"- {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        return f"<pre style='white-space: pre-wrap'>{escape(repr(self))}</pre>"
