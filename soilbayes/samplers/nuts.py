"""The No-U-Turn sampler with unit masses, as pure functions of a log density.

The tree is numpyro's. Its leapfrog steps may divide themselves; see `soilbayes.samplers.leapfrog`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray
from numpyro.infer.hmc_util import IntegratorState, build_tree, euclidean_kinetic_energy

from soilbayes.samplers.density import LogDensity
from soilbayes.samplers.leapfrog import Position, dividing_leapfrog, was_irreversible

MAX_DEPTH = 8


class State(NamedTuple):
    """A chain's position, and minus the log density there with its gradient."""

    position: Float[Array, " dim"]
    potential: Float[Array, ""]
    gradient: Float[Array, " dim"]


class Info(NamedTuple):
    """What happened in a transition, under ArviZ's names. The `tips` are the trajectory's ends."""

    energy: Float[Array, ""]
    acceptance_rate: Float[Array, ""]
    n_steps: Int[Array, ""]
    tree_depth: Int[Array, ""]
    reached_max_treedepth: Bool[Array, ""]
    diverging: Bool[Array, ""]
    tips: Float[Array, "2 dim"]


def init(log_density: LogDensity, position: Float[ArrayLike, " dim"]) -> State:
    """Start a chain at a position."""
    value, gradient = jax.value_and_grad(log_density)(position)
    return State(jnp.asarray(position), -value, -gradient)


def step(
    key: PRNGKeyArray,
    state: State,
    log_density: LogDensity,
    step_size: ArrayLike,
    max_depth: ArrayLike = MAX_DEPTH,
    halvings: ArrayLike = 0,
) -> tuple[State, Info]:
    """Take one transition (Hoffman and Gelman 2014).

    Args:
        key: Fresh randomness.
        state: From `init` or the last step.
        log_density: As given to `init`.
        step_size: The length of a leapfrog step.
        max_depth: How often the trajectory may double, up to `MAX_DEPTH`.
        halvings: How often a leapfrog step may be halved where the density is stiff.
    """
    momentum_key, tree_key = jax.random.split(key)
    momentum = jax.random.normal(momentum_key, state.position.shape)
    start = Position(state.position, state.potential, jnp.zeros(()))
    tree = build_tree(
        dividing_leapfrog(lambda position: -log_density(position), jnp.asarray(halvings)),
        euclidean_kinetic_energy,
        IntegratorState(start, momentum, state.potential, state.gradient),
        jnp.ones_like(state.position),
        step_size,
        tree_key,
        max_tree_depth=(max_depth, MAX_DEPTH),
    )
    irreversible = was_irreversible(tree.z_left_grad) | was_irreversible(tree.z_right_grad)
    info = Info(
        energy=tree.z_proposal_energy,
        acceptance_rate=tree.sum_accept_probs / tree.num_proposals,
        n_steps=(tree.z_left.spent + tree.z_right.spent).astype(int),
        tree_depth=tree.depth,
        reached_max_treedepth=~tree.turning & ~tree.diverging,
        diverging=tree.diverging & ~irreversible,
        tips=jnp.stack([tree.z_left.point, tree.z_right.point]),
    )
    return State(tree.z_proposal.point, tree.z_proposal_pe, tree.z_proposal_grad), info
