"""What the chains of both samplers share: a transport map that they learn, and a tally."""

import abc
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from soilbayes.progress import Progress
from soilbayes.samplers.descent import End
from soilbayes.samplers.modes import SAME_HEIGHT, whitening
from soilbayes.samplers.target import Point, Points, Target
from soilbayes.samplers.transport import Transport, learn_transport, linear_transport

_MEMORY = 4000


class Draws(NamedTuple):
    """Draws, and what the sampler noted at each under ArviZ's names."""

    points: Float[np.ndarray, "chain draw dim"]
    stats: dict[str, Float[np.ndarray, "chain draw"]]

    @property
    def best(self) -> Point:
        """The draw of highest density."""
        return np.concatenate(self.points)[self.stats["lp"].argmax()]

    def then(self, later: "Draws") -> "Draws":
        """These draws followed by others."""
        return jax.tree.map(lambda *parts: np.hstack(parts), self, later)


class Start(NamedTuple):
    """Where each chain begins, and the first map."""

    points: Points
    transport: Transport


def start_at_mode(
    target: Target, ends: Sequence[End], chains: int, rng: np.random.Generator
) -> Start:
    """Start each chain off a different optimiser run, and outside the typical set."""
    root = whitening(target, ends[0].point)
    transport = linear_transport(ends[0].point, root, rng)
    good = [end for end in ends if end.potential < ends[0].potential + SAME_HEIGHT]
    picks = [good[i] for i in np.linspace(0, len(good) - 1, chains).round().astype(int)]

    def scatter(end: End) -> Point:
        offset = 2 * root @ rng.standard_normal(len(root))
        # Ridges curve, so a straight step may end far off one. A typical draw is dim / 2 down.
        while target.value_and_gradient(end.point + offset)[0] > end.potential + 3 * len(root):
            offset *= 0.8
        return end.point + offset

    return Start(np.array([scatter(end) for end in picks]), transport)


class Chains(abc.ABC):
    """Chains that move in the coordinates of one map.

    Attributes:
        n_draws: The draws per chain so far, warm-up included.
        evaluations: Of the gradient or of the density, whichever the sampler uses.
        failed_solves: Points rejected because the model could not be solved.
    """

    def __init__(
        self, target: Target, start: Start, rng: np.random.Generator, cores: int, progress: Progress
    ) -> None:
        self.target, self.progress, self._cores, self._rng = target, progress, cores, rng
        self.points, self._transport = start
        self._seen = np.zeros((2, 0, self.points.shape[1]))
        self.n_draws = self.evaluations = self.failed_solves = 0

    @abc.abstractmethod
    def warm_up(self) -> None:
        """Reach the bulk of the target, and learn the map."""

    @abc.abstractmethod
    def run(self, n_draws: int) -> Draws:
        """Advance every chain."""

    @abc.abstractmethod
    def warm_up_again(self, draws: Draws, why: str) -> None:
        """Learn from draws that mixed too badly to keep."""

    def _learn(self, points: Float[np.ndarray, "chain draw dim"]) -> None:
        """Fit the map afresh, to these points and the ones before."""
        points = np.unique(np.concatenate(points), axis=0)
        _, gradients = self.target.values_and_gradients(points, self._cores)
        self._seen = np.hstack([self._seen, np.array([points, gradients])])[:, -_MEMORY:]
        if self._seen.shape[1] > 3 * points.shape[1] + 10:
            self._transport = learn_transport(self._seen[0], self._seen[1], self.target.bounds)
