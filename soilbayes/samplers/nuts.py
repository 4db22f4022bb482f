"""Chains of numpyro's NUTS transition, in the coordinates of a transport map."""

from functools import cached_property
from threading import Event
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpyro.infer.hmc_util import (
    IntegratorState,
    build_tree,
    euclidean_kinetic_energy,
    velocity_verlet,
)

from soilbayes.evaluate.convergence import MAX_DIVERGENT
from soilbayes.progress import Progress
from soilbayes.samplers.chains import Chains, Draws, Start
from soilbayes.samplers.target import Target, in_parallel
from soilbayes.samplers.transport import Transport

MAX_DEPTH = 8

#: Draws per chain and tree depth in each round of warm-up. Early maps do not merit long trees.
_WARM_UP = ((25, 5), (25, 5), (40, 6), (60, 6), (100, 7))
_RETUNE = 40
_ON_THE_WAY_IN = 5
_ACCEPTANCES = (0.9, 0.93, 0.96, 0.98)
_STATS = ("lp", "energy", "acceptance_rate", "n_steps", "diverging", "step_size", "failed_solve")


class NutsChains(Chains):
    """A thread per chain. All share one step size and one compiled transition."""

    def __init__(
        self, target: Target, start: Start, rng: np.random.Generator, cores: int, progress: Progress
    ) -> None:
        super().__init__(target, start, rng, cores, progress)
        self._rngs = rng.spawn(len(self.points))
        self._step_size, self._acceptances = 0.2, list(_ACCEPTANCES)

    def warm_up(self) -> None:
        """Learn the map and the step size in rounds."""
        self.progress.stage("Compiling the sampler")
        self._transition  # noqa: B018
        total = sum(n_draws for n_draws, _ in _WARM_UP) + _RETUNE
        self.progress.stage("Warming up", len(self.points) * total)
        for done, (n_draws, depth) in enumerate(_WARM_UP):
            points = self.run(n_draws, adapt=True, max_depth=depth).points
            self._learn(points if done else points[:, _ON_THE_WAY_IN:])
        self.run(_RETUNE, adapt=True)

    def warm_up_again(self, draws: Draws, why: str) -> None:
        """Learn the map from these draws, and take shorter steps if they diverged."""
        if draws.stats["diverging"].mean() >= MAX_DIVERGENT and len(self._acceptances) > 1:
            self._acceptances.pop(0)
        self.progress.stage("Warming up again", len(self.points) * _RETUNE, why)
        self._learn(draws.points)
        self.run(_RETUNE, adapt=True)

    def run(self, n_draws: int, adapt: bool = False, max_depth: int = MAX_DEPTH) -> Draws:
        """Advance every chain."""
        transport, transition = jax.device_put(self._transport), self._transition

        def chain(index: int, stop: Event) -> list[np.ndarray]:
            start, step_size = self._transport.inverse(self.points[index]), self._step_size
            # One leapfrog step of length zero, from any energy, evaluates the starting point.
            state = start, np.finfo(float).max, np.zeros_like(start)
            state, _ = transition(state, np.uint32(0), 0.0, 1, transport)
            seeds, rows = self._rngs[index].integers(2**32, size=n_draws, dtype=np.uint32), []
            for count, seed in enumerate(seeds):
                if stop.is_set():
                    raise InterruptedError
                state, noted = transition(state, seed, step_size, max_depth, transport)
                (point, *tips), lp, energy, acceptance, n_steps, diverging = map(np.asarray, noted)
                # A trajectory stops at a failed solve, so that is one of its two tips.
                failed = bool(diverging) and not all(map(self.target.solves, tips))
                rows.append((point, lp, energy, acceptance, n_steps, diverging, step_size, failed))
                if adapt:  # Robbins-Monro, on the logarithm.
                    miss = acceptance - self._acceptances[0]
                    step_size *= float(np.exp(2 * miss / (count + 4) ** 0.6))
                self.progress.advance()
            return [np.array(column) for column in zip(*rows, strict=True)]

        each = in_parallel(chain, range(len(self.points)), self._cores)
        points, *columns = map(np.array, zip(*each, strict=True))
        stats = dict(zip(_STATS, columns, strict=True))
        self.points = points[:, -1]
        self._step_size = float(np.exp(np.log(stats["step_size"][:, n_draws // 2 :]).mean()))
        self.n_draws += n_draws
        self.evaluations += int(stats["n_steps"].sum())
        self.failed_solves += int(stats["failed_solve"].sum())
        return Draws(points, stats)

    @cached_property
    def _transition(self) -> Any:
        zeros = np.zeros(self.points.shape[1])
        example = (zeros, np.float64(0), zeros), np.uint32(0), 0.1, MAX_DEPTH, self._transport
        return self.target.compile(_transition, *example)


def _transition(
    of_target: Any,
    state: Any,
    seed: Array,
    step_size: Array,
    max_depth: Array,
    transport: Transport,
) -> Any:
    def potential(normal: Array) -> Array:
        point, log_jacobian = transport.forward(normal)
        return of_target(point) - log_jacobian

    position, energy, gradient = state
    momentum_key, tree_key = jax.random.split(jax.random.key(seed))
    momentum = jax.random.normal(momentum_key, position.shape)
    tree = build_tree(
        velocity_verlet(potential, euclidean_kinetic_energy)[1],
        euclidean_kinetic_energy,
        IntegratorState(position, momentum, energy, gradient),
        jnp.ones_like(position),
        step_size,
        tree_key,
        max_tree_depth=(max_depth, MAX_DEPTH),
    )
    ends = jnp.stack([tree.z_proposal, tree.z_left, tree.z_right])
    points, log_jacobians = jax.lax.map(transport.forward, ends)
    return (tree.z_proposal, tree.z_proposal_pe, tree.z_proposal_grad), (
        points,
        -tree.z_proposal_pe - log_jacobians[0],
        tree.z_proposal_energy,
        tree.sum_accept_probs / tree.num_proposals,
        tree.num_proposals,
        tree.diverging,
    )
