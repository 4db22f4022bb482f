"""A generation of MT-DREAM(ZS), as pure functions of a log density."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logsumexp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from soilbayes.exceptions import InputError
from soilbayes.samplers.density import LogDensity
from soilbayes.samplers.dream.moves import CROSSOVERS, Options, choose_move, log_volume, propose

_DEFAULTS = Options()


class State(NamedTuple):
    """The state of MT-DREAM(ZS): the chains, the archive and the crossover statistics.

    Attributes:
        positions: Where each chain is.
        log_densities: The log density at each position.
        archive: Past states. Once it is full, it stays a uniform sample of them all.
        archived: How many states were ever offered to the archive.
        spread: The standard deviation of each coordinate in the archive.
        jumps: For each crossover value, the sum of its squared jumps, in units of `spread`.
        uses: How often each crossover value was used.
        generation: How many steps were taken.
    """

    positions: Float[Array, "chain dim"]
    log_densities: Float[Array, " chain"]
    archive: Float[Array, "row dim"]
    archived: Int[Array, ""]
    spread: Float[Array, " dim"]
    jumps: Float[Array, " crossover"]
    uses: Float[Array, " crossover"]
    generation: Int[Array, ""]

    @property
    def crossover_weights(self) -> Float[Array, " crossover"]:
        """The probability of each crossover value: in proportion to its mean squared jump."""
        means = self.jumps / self.uses
        return means / means.sum()


class Info(NamedTuple):
    """What happened in a generation. The candidates are not draws from the target."""

    accepted: Bool[Array, " chain"]
    candidates: Float[Array, "chain tries dim"]
    impossible: Bool[Array, "chain tries"]


def init(
    log_density: LogDensity,
    positions: Float[ArrayLike, "chain dim"],
    archive: Float[ArrayLike, "row dim"],
    capacity: int = 10_000,
) -> State:
    """Return the first state of MT-DREAM(ZS), with chains at `positions`.

    Args:
        log_density: A JAX function that gives the log density of one point, up to a constant.
            Where it is minus infinity or NaN a point is rejected, which is how bounds are kept.
        positions: A start for each chain.
        archive: Points whose differences make the first jumps, such as 10 x dim prior draws.
        capacity: The most states that the archive keeps.
    """
    positions, archive = jnp.asarray(positions, float), jnp.asarray(archive, float)
    if positions.ndim != 2 or archive.shape[1:] != positions.shape[1:]:
        raise InputError("positions and archive must both have the shape (points, dimensions).")
    rows, dim = archive.shape
    if not max(dim, 2) < rows <= capacity:
        raise InputError(
            f"An archive of {rows} points cannot span {dim} dimensions within a capacity of "
            f"{capacity}; give about {10 * dim} points."
        )
    densities = _evaluate(log_density, positions[:, None])[:, 0]
    return assemble(positions, densities, archive, capacity)


def assemble(
    positions: Float[ArrayLike, "chain dim"],
    log_densities: Float[ArrayLike, " chain"],
    archive: Float[Any, "row dim"],
    capacity: int,
) -> State:
    """Build the sampler's first state from positions whose log densities are known already."""
    fields = {
        "positions": positions,
        "log_densities": log_densities,
        "archive": archive[np.arange(capacity) % len(archive)],
        "archived": np.int64(len(archive)),
        "spread": np.std(archive, 0),
        "jumps": np.ones(len(CROSSOVERS)),
        "uses": np.ones(len(CROSSOVERS)),
        "generation": np.int64(0),
    }
    return State(**jax.device_put(fields))


def step(
    key: PRNGKeyArray,
    state: State,
    log_density: LogDensity,
    options: Options = _DEFAULTS,
    adapt: Bool[ArrayLike, ""] = False,
) -> tuple[State, Info]:
    r"""Advance every chain by one generation.

    A chain at x draws k candidates, and picks y among them in proportion to their weights w.
    It draws k - 1 reference points around y, adds x to them, and moves to y with probability

    .. math:: \min(1, \sum w(candidates) / \sum w(references)) .

    The weight is the density, times a volume term in a snooker move (Laloy and Vrugt 2012;
    ter Braak and Vrugt 2008). Each of the two sets is evaluated in one ``vmap`` over all chains.

    Args:
        key: A fresh random key.
        state: The state from `init` or the last step.
        log_density: The function given to `init`.
        options: The settings; static under ``jit``.
        adapt: Whether the crossover probabilities learn, as they should in warm-up only.
    """
    if options.tries < 1:
        raise InputError(f"tries is {options.tries}; give a whole number from 1 up.")
    current, archive = state.positions, state.archive
    chains = jnp.arange(len(current))
    rows = jnp.minimum(state.archived, len(archive))
    keys = jax.random.split(key, (5, len(current)))
    move = jax.vmap(lambda k: choose_move(k, state.crossover_weights, rows, options))(keys[0])

    def around(keys: Array, origins: Array, count: int) -> Array:
        draw = jax.vmap(lambda k, origin, m: propose(k, origin, count, m, archive, rows, options))
        return draw(keys, origins, move)

    def log_weights(points: Array, densities: Array) -> Array:
        return densities + jax.vmap(log_volume, (0, 0, None))(points, move, archive)

    candidates = around(keys[1], current, options.tries)
    densities = _evaluate(log_density, candidates)
    forward = log_weights(candidates, densities)
    picks, thresholds = jax.vmap(lambda k: jax.random.uniform(k, (2,)))(keys[2]).T
    pick = (picks[:, None] > jnp.cumsum(jax.nn.softmax(forward), axis=1)[:, :-1]).sum(axis=1)
    chosen = candidates[chains, pick]

    backward = log_weights(current[:, None], state.log_densities[:, None])
    if options.tries > 1:
        references = around(keys[3], chosen, options.tries - 1)
        others = log_weights(references, _evaluate(log_density, references))
        backward = jnp.hstack([backward, others])
    # With no possible candidate this compares with minus infinity or NaN: a rejection.
    accepted = jnp.log(thresholds) < logsumexp(forward, axis=1) - logsumexp(backward, axis=1)
    positions = jnp.where(accepted[:, None], chosen, current)

    counted = adapt & ~move.snooker & ~move.unit
    spread = jnp.where(state.spread > 0, state.spread, 1.0)
    jumps = (((positions - current) / spread) ** 2).sum(axis=1)
    state = state._replace(
        positions=positions,
        log_densities=jnp.where(accepted, densities[chains, pick], state.log_densities),
        jumps=state.jumps.at[move.crossover].add(counted * jumps),
        uses=state.uses.at[move.crossover].add(counted * 1.0),
        generation=state.generation + 1,
    )
    if options.archive_every:
        due = state.generation % options.archive_every == 0
        state = jax.lax.cond(due, _add_to_archive, lambda _, same: same, keys[4, 0], state)
    return state, Info(accepted, candidates, densities == -jnp.inf)


def _evaluate(
    log_density: LogDensity, points: Float[Array, "chain count dim"]
) -> Float[Array, "chain count"]:
    values = jax.vmap(log_density)(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])
    return jnp.where(jnp.isfinite(values), values, -jnp.inf)


def _add_to_archive(key: PRNGKeyArray, state: State) -> State:
    """Add the chains' states to the archive by reservoir sampling, so that adaptation fades."""
    capacity, n_chains = len(state.archive), len(state.positions)
    numbers = state.archived + jnp.arange(n_chains)
    lottery = (jax.random.uniform(key, (n_chains,)) * (numbers + 1)).astype(int)
    slots = jnp.where(numbers < capacity, numbers, lottery)
    archive = state.archive.at[slots].set(state.positions, mode="drop")
    filled = jnp.arange(capacity)[:, None] <= numbers[-1]
    return state._replace(
        archive=archive, archived=numbers[-1] + 1, spread=archive.std(axis=0, where=filled)
    )
