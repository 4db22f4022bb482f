"""Chains of numpyro's NUTS transition, in the coordinates of a transport map."""

from threading import Event
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int
from numpyro.infer.hmc_util import IntegratorState, build_tree, euclidean_kinetic_energy

from soilbayes.diagnostics.convergence import MAX_DIVERGENT
from soilbayes.fitting.chains import Chains, Draws, Start
from soilbayes.fitting.checkpoint import Page
from soilbayes.fitting.driver import Workspace
from soilbayes.fitting.target import Target
from soilbayes.runtime.devices import Device
from soilbayes.runtime.threads import in_parallel
from soilbayes.samplers.leapfrog import Place, dividing_leapfrog, was_void
from soilbayes.samplers.transport import Transport, blank_transport

MAX_DEPTH = 8

#: Draws per chain and tree depth in each round of warm-up. Early maps do not merit long trees.
_WARM_UP = ((25, 5), (25, 5), (40, 6), (60, 6), (100, 7))
_RETUNE = 40
_ON_THE_WAY_IN = 5
_ACCEPTANCES = (0.9, 0.93, 0.96, 0.98)
#: Steps that may be halved so often can aim at this lower acceptance.
_HALVINGS, _DIVIDED = 4, 0.8
_STATS = ("lp", "energy", "acceptance_rate", "n_steps", "diverging", "step_size", "failed_solve")


class NutsChains(Chains):
    """A thread per chain, or on a GPU one call for all. They share one step size."""

    def __init__(
        self, target: Target, start: Start, rng: np.random.Generator, work: Workspace
    ) -> None:
        super().__init__(target, start, rng, work)
        self._step_size, self._acceptances, self._halvings = 0.2, list(_ACCEPTANCES), 0

    @staticmethod
    def kernel(target: Target, chains: int, device: Device) -> Any:
        """One transition of a team: a single chain, or all of them."""
        size = chains if device.batched else 1
        zeros, each = np.zeros((size, target.dim)), np.zeros(size)
        state, seeds = (zeros, each, zeros), each.astype(np.uint32)
        transport = blank_transport(target.dim)
        return target.compile(_of_team, state, seeds, each, MAX_DEPTH, _HALVINGS, transport)

    def warm_up(self) -> None:
        """Learn the map and the step size in rounds."""
        lengths = [self._shortened(n_draws) for n_draws, _ in _WARM_UP]
        self.work.progress.stage("Warming up", len(self.points) * (sum(lengths) + _RETUNE))
        for done, (n_draws, (_, depth)) in enumerate(zip(lengths, _WARM_UP, strict=True)):
            points = self.run(n_draws, adapt=True, max_depth=depth).points
            self._learn(points if done else points[:, _ON_THE_WAY_IN:])
        self.run(_RETUNE, adapt=True)

    def warm_up_again(self, draws: Draws, why: str) -> None:
        """Learn the map from these draws. If they diverged, divide the steps, or shorten them."""
        if draws.stats["diverging"].mean() >= MAX_DIVERGENT:
            # In a batch every chain would wait for the one that divides its step.
            if not self._halvings and not self.work.device.batched:
                self._halvings, self._acceptances = _HALVINGS, [_DIVIDED, *_ACCEPTANCES]
            elif len(self._acceptances) > 1:
                self._acceptances.pop(0)
        self.work.progress.stage("Warming up again", len(self.points) * _RETUNE, why)
        self._learn(draws.points)
        self.run(_RETUNE, adapt=True)

    def run(self, n_draws: int, adapt: bool = False, max_depth: int = MAX_DEPTH) -> Draws:
        """Advance every chain."""
        n_chains, work = len(self.points), self.work
        transition = self.kernel(self.target, n_chains, work.device)
        transport = jax.device_put(self._transport)
        seeds = self._rng.integers(2**32, size=(n_draws, n_chains), dtype=np.uint32)

        def draw(carry: Any, numbered: tuple[int, np.ndarray]) -> Any:
            (state, sizes), (count, own) = carry, numbered
            state, noted = transition(state, own, sizes, max_depth, self._halvings, transport)
            ends, lp, energy, acceptance, n_steps, diverging = map(np.asarray, noted)
            # A trajectory stops at a failed solve, so that is one of its two tips.
            failed = diverging.copy()
            failed[diverging] = [not all(map(self.target.solves, e[1:])) for e in ends[diverging]]
            row = ends[:, 0], lp, energy, acceptance, n_steps, diverging, sizes, failed
            if adapt:  # Robbins-Monro, on the logarithm.
                sizes = sizes * np.exp(2 * (acceptance - self._acceptances[0]) / (count + 4) ** 0.6)
            return (state, sizes), row

        def run_team(job: tuple[Int[np.ndarray, " member"], Page], stop: Event) -> Any:
            team, page = job
            start, zeros = self._transport.inverse(self.points[team]), np.zeros(len(team))
            # One leapfrog step of length zero, from any energy, evaluates the starting point.
            state = start, zeros + np.finfo(float).max, np.zeros_like(start)
            state, _ = transition(state, seeds[0, team], zeros, 1, 0, transport)
            carry, inputs = (state, zeros + self._step_size), list(enumerate(seeds[:, team]))
            return page.scan(draw, carry, inputs, stop, count_draws, extendable=not adapt)

        def count_draws(count: int) -> None:
            work.progress.advance(count * teams.shape[1])

        teams = np.arange(n_chains).reshape(1 if work.device.batched else n_chains, -1)
        jobs = zip(teams, self._pages(len(teams), adapt), strict=True)
        each = in_parallel(run_team, jobs, work.cores)
        points, *columns = (np.hstack(parts).swapaxes(0, 1) for parts in zip(*each, strict=True))
        stats = dict(zip(_STATS, columns, strict=True))
        self._step_size = float(np.exp(np.log(stats["step_size"][:, n_draws // 2 :]).mean()))
        return self._tally(Draws(points, stats), int(stats["n_steps"].sum()))


def _of_team(of_target: Any, state: Any, seeds: Array, sizes: Array, *shared: Any) -> Any:
    own = state, seeds, sizes
    if len(seeds) > 1:
        return jax.vmap(lambda *each: _transition(of_target, *each, *shared))(*own)
    results = _transition(of_target, *jax.tree.map(lambda x: x[0], own), *shared)
    return jax.tree.map(lambda x: x[None], results)


def _transition(
    of_target: Any,
    state: Any,
    seed: Array,
    step_size: Array,
    max_depth: Array,
    halvings: Array,
    transport: Transport,
) -> Any:
    def potential(normal: Array) -> Array:
        point, log_jacobian = transport.forward(normal)
        return of_target(point) - log_jacobian

    position, energy, gradient = state
    momentum_key, tree_key = jax.random.split(jax.random.key(seed))
    momentum = jax.random.normal(momentum_key, position.shape)
    tree = build_tree(
        dividing_leapfrog(potential, halvings),
        euclidean_kinetic_energy,
        IntegratorState(Place(position, energy, jnp.zeros(())), momentum, energy, gradient),
        jnp.ones_like(position),
        step_size,
        tree_key,
        max_tree_depth=(max_depth, MAX_DEPTH),
    )
    ends = jnp.stack([tree.z_proposal.normal, tree.z_left.normal, tree.z_right.normal])
    points, log_jacobians = jax.vmap(transport.forward)(ends)
    return (ends[0], tree.z_proposal_pe, tree.z_proposal_grad), (
        points,
        -tree.z_proposal_pe - log_jacobians[0],
        tree.z_proposal_energy,
        tree.sum_accept_probs / tree.num_proposals,
        (tree.z_left.spent + tree.z_right.spent).astype(int),
        tree.diverging & ~was_void(tree.z_left_grad) & ~was_void(tree.z_right_grad),
    )
