"""numpyro's NUTS transition, in the coordinates of a transport map."""

from collections.abc import Callable
from threading import Event
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpyro.infer.hmc_util import (
    IntegratorState,
    build_tree,
    euclidean_kinetic_energy,
    velocity_verlet,
)

from soilbayes.samplers.target import Point, Target
from soilbayes.samplers.transport import Transport

MAX_DEPTH = 8


class Draws(NamedTuple):
    """Draws and what the sampler noted at each. Several chains add a first axis."""

    points: Float[np.ndarray, "*chain draw dim"]
    lp: Float[np.ndarray, "*chain draw"]
    energy: Float[np.ndarray, "*chain draw"]
    acceptance_rate: Float[np.ndarray, "*chain draw"]
    n_steps: Int[np.ndarray, "*chain draw"]
    diverging: Bool[np.ndarray, "*chain draw"]
    step_size: Float[np.ndarray, "*chain draw"]
    failed_solve: Bool[np.ndarray, "*chain draw"]


class Tuning(NamedTuple):
    """How to run a stretch of a chain. The step size adapts if an `acceptance` is aimed at."""

    transport: Transport
    step_size: float
    max_depth: int = MAX_DEPTH
    acceptance: float | None = None


class Nuts:
    """One compiled transition, shared by all chains and by every map of the warm-up."""

    def __init__(self, target: Target, like: Transport) -> None:
        self._target = target
        zeros = np.zeros(len(like.order))
        example = (zeros, np.float64(0), zeros), np.uint32(0), 0.1, MAX_DEPTH, like
        self._transition = jax.jit(self._trace).lower(*example).compile()

    def run(
        self,
        start: Point,
        rng: np.random.Generator,
        n_draws: int,
        tuning: Tuning,
        advance: Callable[[], Any],
        stop: Event,
    ) -> Draws:
        """Continue one chain from `start`."""
        transport, step_size = jax.device_put(tuning.transport), tuning.step_size
        # One leapfrog step of length zero, from any energy, evaluates the starting point.
        state = tuning.transport.inverse(start), np.finfo(float).max, np.zeros_like(start)
        state, _ = self._transition(state, np.uint32(0), 0.0, 1, transport)
        rows = []
        for count, seed in enumerate(rng.integers(2**32, size=n_draws, dtype=np.uint32)):
            if stop.is_set():
                raise InterruptedError
            state, noted = self._transition(state, seed, step_size, tuning.max_depth, transport)
            (point, *tips), lp, energy, acceptance, n_steps, diverging = map(np.asarray, noted)
            # A trajectory stops at a failed solve, so that is one of its two tips.
            failed = bool(diverging) and not all(map(self._target.solves, tips))
            rows.append((point, lp, energy, acceptance, n_steps, diverging, step_size, failed))
            if tuning.acceptance is not None:  # Robbins-Monro, on the logarithm.
                step_size *= float(
                    np.exp(2 * (acceptance - tuning.acceptance) / (count + 4) ** 0.6)
                )
            advance()
        return Draws(*map(np.array, zip(*rows, strict=True)))

    def _trace(
        self, state: Any, seed: Array, step_size: Array, max_depth: Array, transport: Transport
    ) -> Any:
        def potential(normal: Array) -> Array:
            point, log_jacobian = transport.forward(normal)
            return self._target.potential(point) - log_jacobian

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
