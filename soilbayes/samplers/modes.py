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

from soilbayes.samplers.target import Point, Points, Target, in_parallel

_ADAM = optax.adam(0.1)
_ADAM_STEPS = 60
_BFGS_STEPS = 300
_BFGS_RUNS = 6
_BATCH = 8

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
        batch = starts[len(ends) : max(least, len(ends) + _BATCH)]
        ends = sorted([*ends, *descend(target, batch, cores, advance, _ADAM_STEPS)], key=_height)
    return ends


def hits(ends: list[End]) -> int:
    """How many of the sorted ends are as good as the best."""
    return sum(end.potential - ends[0].potential < SAME_HEIGHT for end in ends)


def descend(
    target: Target,
    starts: Points,
    cores: int,
    advance: Callable[[], Any] = lambda: None,
    adam_steps: int = 0,
) -> list[End]:
    """Run BFGS from each start. Adam may go first, since it is blind to the gradient's size."""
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

        state, best = _ADAM.init(point), End(np.inf, point)
        for _ in range(adam_steps):
            value, gradient = objective(point)
            if value == np.inf:
                break
            best = min(best, End(value, point), key=_height)
            change, state = _adam_update(gradient, state)
            point = point + np.asarray(change)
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
        ahead, behind = (
            np.array([target.value_and_gradient(mode + side * axis)[1] for axis in root.T])
            for side in (0.5, -0.5)
        )
        curvature = (ahead - behind) @ root
        values, vectors = np.linalg.eigh((curvature + curvature.T) / 2)
        axes, lengths, _ = np.linalg.svd(root @ vectors / np.sqrt(np.maximum(abs(values), 0.05)))
        root = axes * np.minimum(lengths, 1.5)  # Flat directions are as wide as a vague prior.
    return root


_adam_update = jax.jit(_ADAM.update)


def _height(end: End) -> float:
    return end.potential
