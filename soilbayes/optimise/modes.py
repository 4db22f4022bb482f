"""Approach a density's modes from afar, and measure the curvature at one."""

from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Float

from soilbayes.optimise.bfgs import Evaluate, Point, Points

_ADAM = optax.adam(0.1)
_ADAM_STEPS = 40
_adam_update = jax.jit(_ADAM.update)

#: Optima this close to the best, in log density, count as having found it.
SAME_HEIGHT = 2.0
#: A search goes on until this many starts have found the best optimum.
CONFIRMATIONS = 4


class Optimum(NamedTuple):
    """Where an optimiser run stopped, and how many points it could not solve on the way."""

    potential: float
    point: Point
    failed_solves: int = 0


def hits(optima: list[Optimum]) -> int:
    """Count the sorted optima that are as good as the best."""
    return sum(optimum.potential - optima[0].potential < SAME_HEIGHT for optimum in optima)


def approach(evaluate: Evaluate, points: Points) -> Points:
    """Find the best point of Adam's path from each start. Adam is blind to the gradient's size."""
    state, best, lowest = _ADAM.init(points), points, np.full(len(points), np.inf)
    for _ in range(_ADAM_STEPS):
        values, gradients = evaluate(points)
        best = np.where((values < lowest)[:, None], points, best)
        lowest = np.minimum(values, lowest)
        change, state = _adam_update(gradients, state)
        points = points + np.asarray(change)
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
