"""Chains of NUTS side by side, in the coordinates of one map and with one step size.

The same tick serves the SIMD lanes of a core and the threads of a GPU. Chains finish their draws
at different ticks, so each queues its own until all have got as far.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from soilbayes.samplers import nuts
from soilbayes.samplers.leapfrog import settled
from soilbayes.samplers.transport import Transport

#: What is noted at each draw, in the order of a row's last columns.
STATS = ("lp", "step_size", "failed_solve", *nuts.Info._fields)
#: A chain may get so many draws ahead of the slowest.
_QUEUE = 64


class Tuning(NamedTuple):
    """How a run goes.

    Attributes:
        step_size: The first.
        max_depth: How often a tree may double.
        halvings: How often a leapfrog step may be halved.
        acceptance: What the step size is tuned to; 0 keeps it as it is.
    """

    step_size: ArrayLike
    max_depth: ArrayLike
    halvings: ArrayLike
    acceptance: ArrayLike


class Lanes(NamedTuple):
    """The chains between two ticks, in few arrays, since a call pays for each.

    Attributes:
        points: Where each needs the target's potential and gradient next.
        chains: Each one's `_Chain`, flattened.
        queue: Each one's last draws, as rows of the position and the `STATS`, under the map.
        log_growth: Of the step size since the run began.
    """

    points: Float[Array, "lane dim"]
    chains: Float[Array, "lane number"]
    queue: Float[Array, "lane place column"]
    log_growth: Float[Array, ""]


class _Chain(NamedTuple):
    state: nuts.State
    draws: Int[Array, ""]
    failed: Bool[Array, ""]


def init(points: Float[Array, "lane dim"], normals: Float[Array, "lane dim"]) -> Lanes:
    """Start a chain at each point, given in the target's and in the map's coordinates."""
    count, dim = points.shape
    chains = jax.vmap(lambda normal: ravel_pytree(_at_rest(normal))[0])(normals)
    return Lanes(points, chains, jnp.zeros((count, _QUEUE, dim + len(STATS))), jnp.zeros(()))


def tick(
    shared: tuple[Transport, Tuning],
    lanes: Lanes,
    potentials: Float[Array, " lane"],
    gradients: Float[Array, "lane dim"],
    noise: Float[Array, "lane dim+4"],
    wanted: Int[Array, ""],
) -> tuple[Lanes, Int[Array, ""]]:
    """Advance every chain by one gradient, and count the draws that all of them have made.

    A potential of NaN is noted as a failed solve. A chain waits rather than push the `wanted` draw
    out of its queue.
    """
    transport, tuning = shared
    unflatten = ravel_pytree(_at_rest(lanes.points[0]))[1]
    step_size = tuning.step_size * jnp.exp(lanes.log_growth)
    settings = nuts.Settings(step_size, tuning.max_depth, tuning.halvings)

    def advance(flat: Array, point: Array, potential: Array, gradient: Array, noise: Array) -> Any:
        chain = unflatten(flat)
        there = transport.pull_back(nuts.asked(chain.state), point, potential, gradient)
        state, outcome = nuts.told(chain.state, *settled(there), noise, settings)
        ended, position, potential_there, info = settled(outcome)
        failed = chain.failed | jnp.isnan(potential)
        moved = _Chain(state, chain.draws + ended, failed & ~ended)
        moves = chain.draws < wanted + _QUEUE
        row = jnp.hstack([position, -potential_there, step_size, failed & info.diverging, *info])
        flat = settled(jnp.where(moves, ravel_pytree(moved)[0], flat))
        return flat, ended & moves, row, info.acceptance_rate

    flat, ended, rows, rates = jax.vmap(advance)(
        lanes.chains, lanes.points, potentials, gradients, noise
    )
    chains = jax.vmap(unflatten)(flat)
    filled = ended[:, None] & ((chains.draws[:, None] - 1) % _QUEUE == jnp.arange(_QUEUE))
    # Robbins-Monro, on the logarithm.
    surplus = jnp.where(
        ended & jnp.greater(tuning.acceptance, 0), rates - tuning.acceptance, 0
    ).mean()
    following = Lanes(
        points=jax.vmap(lambda state: transport.forward(nuts.asked(state))[0])(chains.state),
        chains=flat,
        queue=jnp.where(settled(filled)[..., None], settled(rows)[:, None], lanes.queue),
        log_growth=lanes.log_growth + 2 * surplus / jnp.sqrt(1 + chains.draws.mean()),
    )
    return following, chains.draws.min()


def draw(queue: Float[Any, "lane place column"], number: int) -> Float[Any, "lane column"]:
    """Each chain's row for a draw that all have made, and that was the last one `wanted`."""
    return queue[:, number % _QUEUE]


def _at_rest(normal: Array) -> _Chain:
    return _Chain(nuts.init(normal), jnp.array(0), jnp.array(False))
