"""BFGS from many points at once, so that their gradients share the solver's SIMD lanes.

A library's optimiser follows one point, which costs four times as much a start. Here each start
has its own curvature and line search, and every step tries one move of each. The line search
asks only for the weak Wolfe conditions, which suits a likelihood with kinks (Lewis and Overton
2013).
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Float, Int

Point: TypeAlias = Float[np.ndarray, " dim"]
Points: TypeAlias = Float[np.ndarray, "draw dim"]
#: Minus the log density at many points, and its gradients; not finite, and zeros, where impossible.
Evaluate: TypeAlias = Callable[[Points], tuple[Float[np.ndarray, " draw"], Points]]

_FIRST_VARIANCE, _LONGEST_STEP = 1e-3, 2.0
_SETTLE_AFTER, _RESTART_AFTER = 4, 12  # Tries of one line search.


class State(NamedTuple):
    """Where each run is, and what it has learnt.

    Attributes:
        points: The best point so far.
        values: The potential there.
        gradients: Its gradient.
        covariances: The estimate of the inverse curvature.
        length: The share of the Newton step to try next.
        short: The longest share that was too short, in this line search.
        long: The shortest that was too long.
        tries: How many this line search has had.
    """

    points: Float[np.ndarray, "run dim"]
    values: Float[np.ndarray, " run"]
    gradients: Float[np.ndarray, "run dim"]
    covariances: Float[np.ndarray, "run dim dim"]
    length: Float[np.ndarray, " run"]
    short: Float[np.ndarray, " run"]
    long: Float[np.ndarray, " run"]
    tries: Int[np.ndarray, " run"]


class Info(NamedTuple):
    """The point that each run tried in a step, and the potential there."""

    tried: Float[np.ndarray, "run dim"]
    values: Float[np.ndarray, " run"]


def init(evaluate: Evaluate, starts: Points) -> State:
    """Begin a run at each start."""
    count, dim = starts.shape
    covariances = np.tile(_FIRST_VARIANCE * np.eye(dim), (count, 1, 1))
    line = np.ones(count), np.zeros(count), np.full(count, np.inf), np.zeros(count, int)
    return State(np.array(starts), *evaluate(starts), covariances, *line)


def step(state: State, evaluate: Evaluate) -> tuple[State, Info]:
    """Try one move of every run, and take those that meet the Wolfe conditions."""
    direction = -np.einsum("rij,rj->ri", state.covariances, state.gradients)
    direction /= np.maximum(np.abs(direction).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
    move = state.length[:, None] * direction
    tried = state.points + move
    values, gradients = evaluate(tried)

    tries = state.tries + 1
    slope = (state.gradients * move).sum(axis=1)
    lower = values <= state.values + 1e-4 * slope
    flatter = (gradients * move).sum(axis=1) >= 0.9 * slope
    taken = lower & (flatter | (tries >= _SETTLE_AFTER))
    stuck = ~taken & (tries > _RESTART_AFTER)  # On a stale curvature.
    short = np.where(lower, state.length, state.short)
    long = np.where(lower, state.long, state.length)
    length = np.where(np.isinf(long), 3 * state.length, 0.7 * short + 0.3 * long)

    covariances = _updated(state.covariances, move * taken[:, None], gradients - state.gradients)
    covariances[stuck] = _FIRST_VARIANCE * np.eye(move.shape[1])
    new_line = taken | stuck
    following = State(
        points=np.where(taken[:, None], tried, state.points),
        values=np.where(taken, values, state.values),
        gradients=np.where(taken[:, None], gradients, state.gradients),
        covariances=covariances,
        length=np.select([taken, stuck], [1.0, 0.01], length),
        short=np.where(new_line, 0.0, short),
        long=np.where(new_line, np.inf, long),
        tries=np.where(new_line, 0, tries),
    )
    return following, Info(tried, values)


def _updated(covariances: np.ndarray, move: Points, change: Points) -> np.ndarray:
    """The BFGS update of the inverse curvature, for the moves that met a positive one."""
    curvature = (move * change).sum(axis=1)
    runs = curvature > 1e-12
    scaled = (move[runs] / curvature[runs, None])[:, :, None]
    keep = np.eye(move.shape[1]) - scaled * change[runs, None, :]
    updated = covariances.copy()
    updated[runs] = keep @ covariances[runs] @ keep.mT + scaled * move[runs, None, :]
    return updated
