"""Look for the best mode from many starts, and measure the curvature there."""

import warnings
from collections.abc import Callable
from threading import Event
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Float
from scipy.optimize import minimize

from soilbayes.samplers.target import BATCH, Point, Points, Target, in_parallel

_ADAM = optax.adam(0.1)
_ADAM_STEPS = 60
_BFGS_STEPS = 300
_BFGS_RUNS = 6

#: Ends this close to the best, in log density, count as having found it.
SAME_HEIGHT = 2.0
#: The search goes on until this many starts have found the best end.
CONFIRMATIONS = 4


class End(NamedTuple):
    """Where an optimiser run stopped, and how many points it could not solve on the way."""

    potential: float
    point: Point
    failed_solves: int = 0


def search(
    target: Target, starts: Points, least: int, cores: int, advance: Callable[[], Any]
) -> list[End]:
    """Optimise from the `least` first starts, then from more until the best end is confirmed."""
    ends: list[End] = []
    while len(ends) < len(starts) and (len(ends) < least or hits(ends) < CONFIRMATIONS):
        batch = _approach(target, starts[len(ends) : max(least, len(ends) + BATCH)], cores)
        ends = sorted([*ends, *descend(target, batch, cores, advance)], key=_height)
    return ends


def hits(ends: list[End]) -> int:
    """How many of the sorted ends are as good as the best."""
    return sum(end.potential - ends[0].potential < SAME_HEIGHT for end in ends)


def descend(
    target: Target, starts: Points, cores: int, advance: Callable[[], Any] = lambda: None
) -> list[End]:
    """Run BFGS from each start, and sort the ends."""
    target.compiled  # noqa: B018 (numpyro's handlers are global, so trace before the threads do)

    def run(point: Point, stop: Event) -> End:
        failed = 0

        def objective(point: Point) -> tuple[float, Point]:
            nonlocal failed
            if stop.is_set():
                raise InterruptedError
            value, gradient = target.value_and_gradient(point)
            failed += value == np.inf and not target.solves(point)
            return value, gradient

        best = End(np.inf, point)
        options = {"maxiter": _BFGS_STEPS, "gtol": 0.05, "hess_inv0": 1e-3 * np.eye(len(point))}
        # A run can stall on a stale curvature estimate, so begin afresh while that gains.
        for _ in range(_BFGS_RUNS):
            result = minimize(objective, best.point, jac=True, method="BFGS", options=options)
            before, best = best, End(float(result.fun), result.x, failed)
            if not best.potential < before.potential - SAME_HEIGHT:
                break
        advance()
        return best

    with warnings.catch_warnings():  # Line searches complain at kinks and at impossible points.
        warnings.simplefilter("ignore", RuntimeWarning)
        return sorted(in_parallel(run, starts, cores), key=_height)


def whitening(target: Target, mode: Point) -> Float[np.ndarray, "dim dim"]:
    """A square root of the covariance that the curvature at a mode implies.

    Gradients are differenced over about one standard deviation, found by iteration. The exact
    Hessian would be useless: a Laplace-like likelihood has all its curvature in kinks.
    """
    root = 1e-2 * np.eye(len(mode))
    for _ in range(6):
        around = np.concatenate([mode + side * root.T for side in (0.5, -0.5)])
        ahead, behind = np.split(target.values_and_gradients(around)[1], 2)
        curvature = (ahead - behind) @ root
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        axes, lengths, _ = np.linalg.svd(root @ vectors / np.sqrt(np.maximum(abs(values), 0.05)))
        root = axes * np.minimum(lengths, 1.5)  # Flat directions are as wide as a vague prior.
    return root


def _approach(target: Target, points: Points, cores: int) -> Points:
    """The best point of Adam's path from each start. Adam is blind to the gradient's size."""
    state, best, lowest = _ADAM.init(points), points, np.full(len(points), np.inf)
    for _ in range(_ADAM_STEPS):
        values, gradients = target.values_and_gradients(points, cores)
        best = np.where((values < lowest)[:, None], points, best)
        lowest = np.minimum(values, lowest)
        change, state = _adam_update(gradients, state)
        points = points + np.asarray(change)
    return best


_adam_update = jax.jit(_ADAM.update)


def _height(end: End) -> float:
    return end.potential
