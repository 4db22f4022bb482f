"""Whether a column of unknown meaning tells series apart, judged by how its labels take turns."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.special import fdtri

from soilbayes.data.spacing import SHORT_GAP

#: Hours from one collar to the next, beyond which they are no longer one round of a survey.
_NEXT_COLLAR = 1.0
_MOST_OFFSETS = 200


class _Visits(NamedTuple):
    """Mean labels at a visit, mean turns of a label there, and the share of visits it is at."""

    labels: float
    turns: float
    attendance: float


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
        efflux: Float[np.ndarray, " row"] | None,
    ) -> None:
        self._series, self._hours, self._labels, self._efflux = series, hours, labels, efflux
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
        return self._rotate() or any(
            # Chance gives a visit both of two labels more easily than most of many.
            visits.turns <= 1.05 and visits.attendance >= (0.75 if visits.labels >= 3 else 0.97)
            for visits in self._visits
            if visits.labels >= 1.8 and self._step <= _NEXT_COLLAR
        )

    def share_visits(self, least: float) -> bool:
        """Whether visits have `least` labels, or one turn for each of fewer, that come again."""
        return any(
            visits.labels >= (1.3 if visits.turns <= 1.02 else least) and visits.attendance >= 0.3
            for visits in self._visits
        )

    @property
    def alternate(self) -> bool:
        """Whether the labels of a series come again and again."""
        pairs = pd.DataFrame({"series": self._series, "label": self._labels}).drop_duplicates()
        return bool(self._changes.sum() >= 2 * len(pairs))

    @property
    def part_levels(self) -> bool:
        """Whether the efflux differs between labels by more than it does under one label."""
        if self._levels is None:
            return False
        # Over longer steps, the daily cycle gives its own offset to whatever follows it.
        return self.jump or (self._step < 0.5 and self._offsets_explain(self._steps(self._changes)))

    @cached_property
    def jump(self) -> bool:
        """Whether the efflux jumps where the label changes, and only there."""
        if self._levels is None:
            return False
        across, usual = (self._steps(rows).abs() for rows in (self._changes, ~self._changes))
        within = self._levels.groupby([self._series, self._labels]).diff().abs().dropna()
        if across.empty or len(within) < 3:
            return False
        # The median of so many ordinary steps would exceed this quantile about once in 500.
        by_chance = within.quantile(1 - 0.002 ** (1 / np.ceil(len(across) / 2)))
        steady = usual.quantile(0.75) if len(usual) > 3 else 0.0
        return bool(across.median() > max(0.1, 2 * within.median(), 2 * steady, 1.5 * by_chance))

    @cached_property
    def _levels(self) -> pd.Series | None:
        """The efflux on a logarithmic scale that takes zero, if there is enough of it."""
        if self._efflux is None or np.isfinite(self._efflux).sum() < 6:
            return None
        size = np.nanmedian(np.abs(self._efflux))
        return pd.Series(np.arcsinh(4 * self._efflux / size)) if size else None

    def _steps(self, rows: Bool[np.ndarray, " row"]) -> pd.Series:
        """Return the change of level into each of the `rows`, except across a long pause."""
        prompt = self._gaps <= max(3 * np.median(self._gaps[self._same_series]), SHORT_GAP)
        return pd.Series(self._levels).diff()[rows & prompt & self._same_series].dropna()

    def _offsets_explain(self, steps: pd.Series) -> bool:
        """Whether an offset for each label explains the `steps` into some rows, by an F test."""
        if steps.empty or self._labels.max() > _MOST_OFFSETS:
            return False
        steps = steps.iloc[:: len(steps) // 2000 + 1]
        indicators = np.eye(self._labels.max() + 2)  # The last is that of a missing label.
        design = indicators[self._labels[steps.index]] - indicators[self._labels[steps.index - 1]]
        offsets, _, rank, _ = np.linalg.lstsq(design, steps)
        explained, left = np.mean((design @ offsets) ** 2), np.mean((steps - design @ offsets) ** 2)
        if len(steps) < rank + 3 or explained < max(0.05**2, left / 4):
            return False
        critical = fdtri(rank, len(steps) - rank, 0.999)
        return bool(explained / rank > critical * left / (len(steps) - rank))

    def _rotate(self) -> bool:
        """Whether each label returns after as many rows or hours, and not with the calendar."""
        turns = self._at(np.flatnonzero(~self._same_series | self._changes))
        returns = turns.groupby(["series", "label"])[["row", "hours"]].diff().dropna()
        if len(returns) < max(4, 0.6 * len(turns)):
            return False
        rows, cycle = returns.median()
        regular = in_order = ((returns["row"] - rows).abs() < 0.25 * rows).mean() >= 0.7
        if shortest := returns["hours"].quantile(0.25):  # A collar that was missed keeps its slot.
            rounds = returns["hours"] / shortest
            regular |= ((rounds - rounds.round()).abs() < 0.04).mean() >= 0.9 and len(rounds) >= 20
        # Night and day, or the hours and weekdays, also rotate: slowly, and without a pause.
        spacing = np.median(self._gaps[self._same_series])
        if cycle < 20:
            return bool(regular)
        return bool(in_order and self._step < _NEXT_COLLAR and rows * spacing < cycle / 2)

    @cached_property
    def _visits(self) -> list[_Visits]:
        """Statistics of a survey's visits, and of the times that rows share, if there are any."""
        found = []
        for pause in (SHORT_GAP, 0):
            new = ~self._same_series | (self._gaps > pause)
            lengths = np.add.reduceat(np.where(new, 0, self._gaps), np.flatnonzero(new))
            if np.median(lengths) > 16 or new.all():  # A logger that never rests.
                continue
            begins = np.flatnonzero(new | self._changes)
            turns = self._at(begins).assign(visit=new.cumsum()[begins])
            met = len(turns.drop_duplicates(["visit", "label"]))
            counts = turns.groupby("series")[["visit", "label"]].nunique()
            # A logger that runs by day alone also pauses, but does not hurry.
            hurried = len(turns) <= 1.2 * met or self._step <= 0.1
            if counts["visit"].median() >= 2 and hurried:
                possible = counts.prod(axis=1).sum()
                found.append(_Visits(met / len(lengths), len(turns) / met, met / possible))
        return found

    @cached_property
    def _step(self) -> float:
        """The usual hours from one label to the next, within a day's work."""
        return float(np.quantile(self._gaps[self._changes], 0.25))

    def _at(self, rows: Int[np.ndarray, " turn"]) -> pd.DataFrame:
        columns = {"series": self._series, "label": self._labels, "hours": self._hours}
        chosen = {name: values[rows] for name, values in columns.items()}
        return pd.DataFrame(chosen | {"row": rows})
