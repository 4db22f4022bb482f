"""The parallel and snooker proposals: both symmetric, and built from past states' differences."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

#: The chance of updating each coordinate, in the three kinds of parallel move.
CROSSOVERS = (1 / 3, 2 / 3, 1.0)


class Options(NamedTuple):
    """The settings of MT-DREAM(ZS). The defaults are those of Vrugt's DREAM Suite.

    Attributes:
        tries: Candidates per chain and generation, k. A generation costs 2k - 1 evaluations.
        snooker: The share of snooker moves.
        unit_jumps: The share of parallel moves that take a whole difference, to change mode.
        stride: The other parallel moves are this many times 2.38 / sqrt(2 d') differences long.
        jitter: Each coordinate of a parallel move is stretched by up to this share.
        noise: Up to this much is added to each such coordinate, or taken away.
        archive_every: Generations between additions to the archive. 0 freezes it.
    """

    tries: int = 5
    snooker: float = 0.1
    unit_jumps: float = 0.2
    stride: float = 1.0
    jitter: float = 0.05
    noise: float = 1e-12
    archive_every: int = 10


class Move(NamedTuple):
    """What all of one chain's candidates and reference points share in a generation."""

    snooker: Bool[Array, ""]
    unit: Bool[Array, ""]
    crossover: Int[Array, ""]
    anchor: Int[Array, ""]


def choose_move(
    key: PRNGKeyArray, weights: Float[Array, " crossover"], rows: Int[Array, ""], options: Options
) -> Move:
    """Choose the kind of move, and a snooker anchor among the archive's first `rows`."""
    snooker, unit, crossover, anchor = jax.random.uniform(key, (4,))
    return Move(
        snooker < options.snooker,
        unit < options.unit_jumps,
        (crossover > jnp.cumsum(weights)[:-1]).sum(),
        _index_below(anchor, rows),
    )


def propose(
    key: PRNGKeyArray,
    origin: Float[Array, " dim"],
    count: int,
    move: Move,
    archive: Float[Array, "row dim"],
    rows: Int[Array, ""],
    options: Options,
) -> Float[Array, "count dim"]:
    """Draw `count` independent proposals around `origin`, by the parallel or the snooker move."""
    dim = len(origin)
    uniform = jax.random.uniform(key, (count, 3 + 3 * dim))
    first, second, length = uniform[:, :3].T
    chosen, stretch, noise = jnp.split(uniform[:, 3:], 3, axis=1)

    # Two rows that differ from each other and from the anchor, in either order alike.
    row_a, row_b = _index_below(first, rows - 1), _index_below(second, rows - 2)
    row_b += row_b >= row_a
    difference = archive[row_a + (row_a >= move.anchor)] - archive[row_b + (row_b >= move.anchor)]

    crossover = jnp.where(move.unit, 1.0, jnp.array(CROSSOVERS)[move.crossover])
    updated = (chosen < crossover) | (chosen == chosen.min(axis=1, keepdims=True))
    optimal = 2.38 / jnp.sqrt(2 * updated.sum(axis=1, keepdims=True))
    gamma = jnp.where(move.unit, 1.0, options.stride * optimal)
    jump = (1 + options.jitter * (2 * stretch - 1)) * gamma * difference
    parallel = jnp.where(updated, jump + options.noise * (2 * noise - 1), 0.0)

    line = origin - archive[move.anchor]
    along = (1.2 + length) * (difference @ line) / jnp.where(line.any(), line @ line, 1.0)
    return origin + jnp.where(move.snooker, along[:, None] * line, parallel)


def log_volume(
    points: Float[Array, "count dim"], move: Move, archive: Float[Array, "row dim"]
) -> Float[Array, " count"]:
    """Return the snooker move's volume term in each point's log weight; 0 in a parallel move.

    A snooker move stays on a line through its anchor z, along which the target has the density
    ``pi(p) |p - z|^(dim - 1)``. That weight must serve in the selection and the acceptance alike.
    """
    distance = jnp.linalg.norm(points - archive[move.anchor], axis=-1)
    return jnp.where(move.snooker, jax.scipy.special.xlogy(points.shape[-1] - 1, distance), 0.0)


def _index_below(uniform: Array, limit: Array) -> Array:
    return jnp.minimum((uniform * limit).astype(int), limit - 1)
