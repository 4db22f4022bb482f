"""BFGS from many points at once, so that their gradients share the solver's SIMD lanes.

A library's optimiser follows one point, which costs four times as much a start. Here each start
has its own curvature and line search, and every round tries one step of each. The line search
asks only for the weak Wolfe conditions, which suits a likelihood with kinks (Lewis and Overton
2013).
"""

import copy
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from soilbayes.fitting.checkpoint import Arrays
from soilbayes.fitting.driver import Workspace
from soilbayes.fitting.target import Point, Points, Target

_ROUNDS, _WINDOW = 800, 40
#: A run ends when a window gains less than this, plus this share of its gap to the best run.
_LEAST_GAIN, _LEAST_SHARE = 0.2, 0.002
_FIRST_VARIANCE, _LONGEST_STEP = 1e-3, 2.0
_SETTLE_AFTER, _RESTART_AFTER = 4, 12  # Tries of one line search.


class End(NamedTuple):
    """Where an optimiser run stopped, and how many points it could not solve on the way."""

    potential: float
    point: Point
    failed_solves: int = 0


def descend(target: Target, starts: Points, work: Workspace) -> list[End]:
    """Go downhill from each start, and sort the ends. Progress counts the finished runs."""
    runs, shown = _Runs(target, starts, work.cores), 0

    def window(carry: tuple[Arrays, Bool[np.ndarray, " run"]], count: int) -> Any:
        nonlocal shown
        arrays, live = copy.deepcopy(carry)
        if count and not live.any():
            return None
        vars(runs).update(arrays)
        going, before = np.flatnonzero(live), runs.values[live]
        for _ in range(_WINDOW if live.any() else 0):
            runs.try_steps(going)
        gap = runs.values[going] - runs.values.min()
        live[going] = before - runs.values[going] > _LEAST_GAIN + _LEAST_SHARE * gap
        work.progress.advance(-shown + (shown := int((~live).sum())))
        return (arrays, live), (runs.values, runs.points, runs.failed)

    carry = runs.arrays(), np.isfinite(runs.values)
    rows = work.journal.page("descent").scan(window, carry, range(_ROUNDS // _WINDOW))
    work.progress.advance(len(starts) - shown)
    values, points, failed = (column[-1] for column in rows)
    order = np.argsort(values, kind="stable")
    if work.journal.resumed:
        target.confirm(points[order[:1]], values[order[:1]])
    return [End(float(values[run]), points[run], int(failed[run])) for run in order]


class _Runs:
    """The state of every run, in arrays that are changed in place."""

    def __init__(self, target: Target, starts: Points, cores: int) -> None:
        self.target, self.cores, self.points = target, cores, np.array(starts)
        self.failed, self.tries = np.zeros((2, len(starts)), int)
        self.values, self.gradients = self._evaluate(np.arange(len(starts)), self.points)
        self.identity = np.eye(starts.shape[1])
        self.covariances = np.tile(_FIRST_VARIANCE * self.identity, (len(starts), 1, 1))
        # The length to try next, and the bracket of those that were too short and too long.
        self.length, self.short, self.long = np.empty((3, len(starts)))
        self._new_line(np.arange(len(starts)), 1.0)

    def arrays(self) -> Arrays:
        return {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}

    def try_steps(self, runs: Int[np.ndarray, " run"]) -> None:
        before = self.gradients[runs]
        direction = -np.einsum("rij,rj->ri", self.covariances[runs], before)
        direction /= np.maximum(np.abs(direction).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
        step = self.length[runs, None] * direction
        values, gradients = self._evaluate(runs, self.points[runs] + step)

        self.tries[runs] += 1
        slope = (before * step).sum(axis=1)
        lower = values <= self.values[runs] + 1e-4 * slope
        flatter = (gradients * step).sum(axis=1) >= 0.9 * slope
        good = lower & (flatter | (self.tries[runs] >= _SETTLE_AFTER))
        self.short[runs[lower]] = self.length[runs[lower]]
        self.long[runs[~lower]] = self.length[runs[~lower]]
        within = 0.7 * self.short[runs] + 0.3 * self.long[runs]
        self.length[runs] = np.where(np.isinf(within), 3 * self.length[runs], within)

        moved = runs[good]
        self._learn(moved, step[good], (gradients - before)[good])
        self.points[moved] += step[good]
        self.values[moved], self.gradients[moved] = values[good], gradients[good]
        self._new_line(moved, 1.0)

        stuck = np.flatnonzero(self.tries > _RESTART_AFTER)  # On a stale curvature.
        self.covariances[stuck] = _FIRST_VARIANCE * self.identity
        self._new_line(stuck, 0.01)

    def _evaluate(
        self, runs: Int[np.ndarray, " run"], points: Points
    ) -> tuple[Float[np.ndarray, " run"], Points]:
        values, gradients = self.target.values_and_gradients(points, self.cores)
        for run, point in zip(runs[np.isinf(values)], points[np.isinf(values)], strict=True):
            self.failed[run] += not self.target.solves(point)
        return values, gradients

    def _new_line(self, runs: Int[np.ndarray, " run"], length: float) -> None:
        self.length[runs], self.short[runs], self.long[runs] = length, 0.0, np.inf
        self.tries[runs] = 0

    def _learn(self, runs: Int[np.ndarray, " run"], step: Points, change: Points) -> None:
        """The BFGS update of the inverse curvature, where the step met a positive one."""
        curvature = (step * change).sum(axis=1)
        runs, step, change, curvature = (
            x[curvature > 1e-12] for x in (runs, step, change, curvature)
        )
        scaled = (step / curvature[:, None])[:, :, None]
        keep = self.identity - scaled * change[:, None, :]
        self.covariances[runs] = keep @ self.covariances[runs] @ keep.mT + scaled * step[:, None, :]
