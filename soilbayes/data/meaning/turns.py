"""Whether a column of unknown meaning tells series apart, judged by how its labels take turns."""

from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from soilbayes.data.spacing import SHORT_GAP

#: Hours from one collar to the next, beyond which they are no longer one round of a survey.
_NEXT_COLLAR = 0.75


class Turns:
    """The readings of each known series in time order, cut wherever a label changes.

    A turn is an unbroken run of one label. Collars take turns, in a multiplexer's fixed order or
    once at each visit. Flags, remarks and rounded measurements follow no such plan.
    """

    def __init__(
        self,
        series: Int[np.ndarray, " row"],
        hours: Float[np.ndarray, " row"],
        labels: Int[np.ndarray, " row"],
    ) -> None:
        self._series, self._hours, self._labels = series, hours, labels
        self._same_series = np.diff(series, prepend=-1) == 0
        self._gaps = np.diff(hours, prepend=np.nan)
        self._changes = self._same_series & (np.diff(labels, prepend=-1) != 0)

    @property
    def vary(self) -> bool:
        """Whether any series has more than one label."""
        return bool(self._changes.any())

    @property
    def are_planned(self) -> bool:
        """Whether the labels come round as only collars do."""
        return self._rotate() or self.share_visits(least=1.8, attendance=0.75)

    def share_visits(self, least: float, attendance: float) -> bool:
        """Whether visits have `least` labels, each of which has one turn at a share of them."""
        new_visit = ~self._same_series | (self._gaps > SHORT_GAP)
        begins = np.flatnonzero(new_visit | self._changes)
        turns = self._at(begins).assign(visit=new_visit.cumsum()[begins])
        met = len(turns.drop_duplicates(["visit", "label"]))
        counts = turns.groupby("series")[["visit", "label"]].nunique()
        return bool(
            len(turns) <= 1.2 * met
            and met >= least * counts["visit"].sum()
            and met >= attendance * counts.prod(axis=1).sum()
            and counts["visit"].median() >= 2
            and self._step <= _NEXT_COLLAR
        )

    def part_levels(self, efflux: Float[np.ndarray, " row"]) -> bool:
        """Whether the efflux jumps where the label changes, as it does not under one label."""
        known = np.isfinite(efflux)
        if known.sum() < 6 or not (size := np.median(np.abs(efflux[known]))):
            return False
        levels = pd.Series(np.arcsinh(4 * efflux / size))  # A logarithm that takes zero.
        # A jump across a pause may be the season's.
        prompt = self._gaps <= max(3 * np.median(self._gaps[self._same_series]), SHORT_GAP)
        across = levels.diff().abs()[self._changes & prompt].dropna()
        within = levels.groupby([self._series, self._labels]).diff().abs().dropna()
        if across.empty or len(within) < 3:
            return False
        # The median of so many ordinary steps would exceed this quantile about once in 500.
        by_chance = within.quantile(1 - 0.002 ** (1 / np.ceil(len(across) / 2)))
        return bool(across.median() > max(0.1, 2 * within.median(), 1.5 * by_chance))

    def _rotate(self) -> bool:
        """Whether each label returns after the same number of rows, and not with the clock."""
        turns = self._at(np.flatnonzero(~self._same_series | self._changes))
        returns = turns.groupby(["series", "label"])[["row", "hours"]].diff().dropna()
        if len(returns) < max(4, len(turns) / 2):
            return False
        rows, cycle = returns.median()
        regular = ((returns["row"] - rows).abs() < 0.25 * rows).mean() >= 0.6
        # Night and day, or the hours and weekdays, also rotate: slowly, and without a pause.
        spacing = np.median(self._gaps[self._same_series])
        in_rounds = self._step <= _NEXT_COLLAR and rows * spacing < cycle / 2
        return bool(regular and (cycle < 20 or in_rounds))

    @cached_property
    def _step(self) -> float:
        """The usual hours from one label to the next, within a day's work."""
        return float(np.quantile(self._gaps[self._changes], 0.25))

    def _at(self, rows: Int[np.ndarray, " turn"]) -> pd.DataFrame:
        columns = {"series": self._series, "label": self._labels, "hours": self._hours}
        return pd.DataFrame(
            {name: values[rows] for name, values in columns.items()} | {"row": rows}
        )
