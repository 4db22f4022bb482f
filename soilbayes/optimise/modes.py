"""Approach a density's modes from afar, and measure the curvature at one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from soilbayes.optimise.bfgs import Evaluate, Point, Points

#: The gradients that `approach` takes from each start.
ADAM_STEPS = 40
_ADAM_RATE, _MEMORIES = 0.1, np.array([0.9, 0.999])[:, None, None]

#: Optima this close to the best, in log density, count as having found it.
SAME_HEIGHT = 2.0
#: A search goes on until this many starts have found the best optimum.
CONFIRMATIONS = 4
#: Optima are one if they differ by less than this in log density, and this in each coordinate.
_LEVEL, _NEAR = 0.5, 1.0


class Optimum(NamedTuple):
    """Where an optimiser run stopped, and how many points it could not solve on the way."""

    potential: float
    point: Point
    failed_solves: int = 0


def hits(optima: list[Optimum]) -> int:
    """Count the sorted optima that are as good as the best."""
    return sum(optimum.potential - optima[0].potential < SAME_HEIGHT for optimum in optima)


def same(first: Optimum, second: Optimum) -> bool:
    """Whether two runs ended at one mode."""
    level = abs(first.potential - second.potential) < _LEVEL
    return bool(level and np.abs(first.point - second.point).max() < _NEAR)


def distinct(optima: Sequence[Optimum]) -> list[list[int]]:
    """Group the indices of the sorted, finite optima by where they ended."""
    groups: list[list[int]] = []
    for index, end in enumerate(end for end in optima if np.isfinite(end.potential)):
        if (group := next((g for g in groups if same(end, optima[g[0]])), None)) is None:
            groups.append(group := [])
        group.append(index)
    return groups


def beyond(point: Point, draws: Points) -> bool:
    """Whether a point lies over one sd outside the range of some draws, in any coordinate."""
    spread = draws.std(axis=0) + 1e-12
    return bool(((point < draws.min(axis=0) - spread) | (point > draws.max(axis=0) + spread)).any())


def approach(evaluate: Evaluate, points: Points) -> Points:
    """Find the best point of Adam's path from each start. Adam is blind to the gradient's size."""
    # Five lines of NumPy, since optax takes longer to import and compile than all the steps.
    moments, best, lowest = np.zeros((2, *points.shape)), points, np.full(len(points), np.inf)
    for step in range(1, ADAM_STEPS + 1):
        values, gradients = evaluate(points)
        best = np.where((values < lowest)[:, None], points, best)
        lowest = np.minimum(values, lowest)
        slopes = gradients.clip(-1e100, 1e100)
        moments = _MEMORIES * moments + (1 - _MEMORIES) * [slopes, slopes**2]
        mean, square = moments / (1 - _MEMORIES**step)
        points = points - _ADAM_RATE * mean / (np.sqrt(square) + 1e-8)
    return best


def whitening(evaluate: Evaluate, mode: Point) -> Float[np.ndarray, "dim dim"]:
    """A square root of the covariance that the curvature at a mode implies.

    Gradients are differenced over about one standard deviation, found by iteration. The exact
    Hessian would be useless: a Laplace-like likelihood has all its curvature in kinks.
    """
    root = 1e-2 * np.eye(len(mode))
    for _ in range(6):
        around = np.concatenate([mode + side * root.T for side in (0.5, -0.5)])
        ahead, behind = np.split(evaluate(around)[1], 2)
        curvature = (ahead - behind) @ root
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        axes, lengths, _ = np.linalg.svd(root @ vectors / np.sqrt(np.maximum(abs(values), 0.05)))
        root = axes * np.minimum(lengths, 1.5)  # Flat directions are as wide as a vague prior.
    return root
