"""What the chains of both samplers share: a transport map that they learn, and a tally."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from soilbayes.diagnostics.convergence import superchains
from soilbayes.fitting.checkpoint import Step
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.target import Target
from soilbayes.optimise.bfgs import Point, Points
from soilbayes.optimise.modes import Optimum, distinct, whitening
from soilbayes.samplers.importance import at_most
from soilbayes.samplers.transport import Transport, learn_transport, linear_transport

#: A map still suits chains whose starts lie within this many of its sds, in the root mean square.
_WITHIN_MAP = 3.0
#: No chain starts so many of the first map's sds from the mode.
_ROUND_THE_BEND = 10.0
_MEMORY = 4000
#: A round of warm-up needs no more draws in all than the first, nor fewer a chain than the second.
_ROUND, _SHORTEST_ROUND = 2000, 20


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
    """Where each chain begins, the first map, and whether that was learnt from draws."""

    points: Points
    transport: Transport
    learnt: bool = False

    def with_map(self, transport: Transport) -> "Start":
        """Take over the map of a like posterior, if these points lie within its reach."""
        within = np.median(_distances(transport, self.points)) < _WITHIN_MAP
        return Start(self.points, transport, True) if within else self


def _distances(transport: Transport, points: Points) -> Float[np.ndarray, " draw"]:
    """How many of a map's sds the points lie from its centre, in the root mean square."""
    return np.sqrt((transport.inverse(points) ** 2).mean(axis=1))


def start_at_mode(
    target: Target,
    optima: Sequence[Optimum],
    chains: int,
    rng: np.random.Generator,
    driver: Driver,
    root: Float[np.ndarray, "dim dim"] | None = None,
) -> Start:
    """Start each superchain off an optimiser run at the best mode, and outside the typical set.

    The `root` of the covariance there is measured, unless it is given.
    """
    evaluate = driver.evaluator(target)
    if root is None:
        root = whitening(evaluate, optima[0].point)
    transport, count = linear_transport(optima[0].point, root), superchains(chains)
    best = np.array([optima[index].point for index in distinct(optima)[0]])
    # Runs also stop round the bend of a thin ridge. Chains there would stick, and spoil the map.
    best = best[_distances(transport, best) < _ROUND_THE_BEND]
    ends = best[np.linspace(0, len(best) - 1, count).round().astype(int)]
    offsets = 2 * rng.standard_normal(ends.shape) @ root.T
    # Ridges curve, so a straight step may end far off one. A typical draw is dim / 2 down.
    lowest = evaluate(ends)[0] + 3 * len(root)
    while (too_far := evaluate(ends + offsets)[0] > lowest).any():
        offsets[too_far] *= 0.8
    return Start(np.repeat(ends + offsets, chains // count, axis=0), transport)


class Chains(abc.ABC):
    """Chains that move in the coordinates of one map.

    Attributes:
        n_draws: The draws per chain so far, warm-up included.
        evaluations: Of the gradient or of the density, whichever the sampler uses.
        failed_solves: Points rejected because the model could not be solved.
        pace: The work that one more draw of all the chains would take, by their last run.
        latest: The draws of that run.
    """

    latest: Draws

    def __init__(
        self, target: Target, start: Start, rng: np.random.Generator, driver: Driver
    ) -> None:
        self.target, self.driver, self.rng = target, driver, rng
        self.points, self.transport, self._map_is_learnt = start
        self._seen = np.zeros((2, 0, self.points.shape[1]))
        self.n_draws = self.evaluations = self.failed_solves = 0
        self.pace = 0.0

    @staticmethod
    def lanes_for(chains: int) -> int:
        """How many lanes run for so many chains. Each chain is an equal share of them."""
        return chains

    @staticmethod
    @abc.abstractmethod
    def prepare(target: Target) -> None:
        """Ask for the kernels early, so that they compile while other work goes on."""

    @abc.abstractmethod
    def warm_up(self, ahead: int = 0) -> None:
        """Reach the bulk of the target, and learn the map.

        It ends early if the budget would not pay for the rest, and for so many draws `ahead`.
        """

    @abc.abstractmethod
    def run(self, n_draws: int) -> Draws:
        """Advance every chain."""

    @abc.abstractmethod
    def warm_up_again(self, draws: Draws, why: str) -> None:
        """Learn from draws that mixed too badly to keep."""

    @property
    def recent(self) -> Points:
        """The later half of the draws that the map was learnt from."""
        return self._seen[0, self._seen.shape[1] // 2 :]

    def _loops(
        self, step: Step, states: Sequence[Any], inputs: Any, batches: np.ndarray, adapt: bool
    ) -> list[np.ndarray]:
        """Run each batch of chains, and join each column of their rows by chain and draw."""
        topic = f"{'warm-up' if adapt else 'draws'} from {self.n_draws}"
        loops = self.driver.loops(topic, step, states, inputs, batches.shape[1], not adapt)
        return [np.hstack(parts).swapaxes(0, 1) for parts in zip(*loops, strict=True)]

    def _tally(self, draws: Draws, evaluations: int, gradients: float) -> Draws:
        """Move the chains to the end of a run, whose work was that of so many `gradients`."""
        self.driver.charge(self.target, gradients)
        self.pace = self.target.cost * gradients / draws.points.shape[1]
        self.driver.confirm(self.target, np.concatenate(draws.points), -draws.stats["lp"].ravel())
        self.latest, self.points = draws, draws.points[:, -1]
        self.n_draws += draws.points.shape[1]
        self.evaluations += evaluations
        self.failed_solves += int(draws.stats["failed_solve"].sum())
        return draws

    def _shortened(self, n_draws: int) -> int:
        """The length of a round of warm-up, which many chains can share."""
        return min(n_draws, max(_ROUND // len(self.points), _SHORTEST_ROUND))

    def _learn(self, points: Float[np.ndarray, "chain draw dim"]) -> None:
        """Fit the map afresh, to these points and the ones before."""
        driver, flat = self.driver, np.concatenate(points)
        fresh = np.unique(at_most(flat, _MEMORY), axis=0)
        gradients = driver.once(
            "gradients", lambda: driver.evaluator(self.target)(fresh)[1], like=0
        )
        driver.charge(self.target, len(fresh))
        seen = self._seen = np.hstack([self._seen, np.array([fresh, gradients])])[:, -_MEMORY:]
        if seen.shape[1] > 3 * self.target.dim + 10:
            self.transport = driver.once(
                "map",
                lambda: learn_transport(seen[0], seen[1], self.target.bounds),
                like=self.transport,
            )
