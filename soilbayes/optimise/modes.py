"""Look for the best mode from many starts, and measure the curvature there."""

from functools import partial

import jax
import numpy as np
import optax
from jaxtyping import Float

from soilbayes.fitting.driver import Workspace
from soilbayes.fitting.target import Point, Points, Target
from soilbayes.optimise.bfgs import End, descend

_ADAM = optax.adam(0.1)
_ADAM_STEPS = 40
_MORE_STARTS = 32

#: Ends this close to the best, in log density, count as having found it.
SAME_HEIGHT = 2.0
#: The search goes on until this many starts have found the best end.
CONFIRMATIONS = 4
#: The usual number of starts. Fewer do, where the first of them leave little doubt.
USUAL_STARTS, _FIRST_STARTS, _LITTLE_DOUBT = 128, 48, 7 / 8


def search(target: Target, starts: Points, least: int | None, work: Workspace) -> list[End]:
    """Optimise from the `least` first starts, then from more until the best end is confirmed."""
    ends: list[End] = []
    wanted = least or _FIRST_STARTS
    work.progress.stage("Searching for the best mode", wanted)
    while len(ends) < min(wanted, len(starts)):
        approach = partial(_approach, target, starts[len(ends) : wanted], work.cores)
        batch = work.journal.once("Adam", approach, like=0)
        ends = sorted([*ends, *descend(target, batch, work)], key=lambda end: end.potential)
        if not least and len(ends) < USUAL_STARTS and hits(ends) < _LITTLE_DOUBT * len(ends):
            wanted = USUAL_STARTS
        elif hits(ends) < CONFIRMATIONS:
            wanted += _MORE_STARTS
    return ends


def hits(ends: list[End]) -> int:
    """How many of the sorted ends are as good as the best."""
    return sum(end.potential - ends[0].potential < SAME_HEIGHT for end in ends)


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
