"""Multiple shooting: find the start of every chunk of a loop at once, by Newton's method.

The steps are cut into short chunks, which all run from guessed starts ``s``. Chunk c ends at
``e[c]``, with the Jacobian ``J[c]``. Newton's correction ``d`` to the starts obeys

    d[c + 1] = J[c] d[c] + e[c] - s[c + 1],

which an associative scan solves in logarithmic depth. Once each chunk starts where the one before
it ends, the trajectory is that of the sequential loop.
"""

from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from soilbayes.native.compiled import Scalars, Step
from soilbayes.native.fold import fold

#: Steps in a chunk.
CHUNK = 32
#: Newton's method has this many iterations, before the chunks are run one after another.
MAX_ITERATIONS = 16
#: The last correction, relative to a state plus `_FLOOR` times its largest value.
_TOLERANCE, _FLOOR = 1e-9, 1e-3
#: A pool that a correction takes below zero is reflected, to this share of its value at most.
_REFLECTED_SHARE = 0.05

States: TypeAlias = Float[Array, "state chunk"]
Jacobians: TypeAlias = Float[Array, "state state chunk"]
Chunks: TypeAlias = list[Float[Array, "step chunk ..."]]


class Shooting(NamedTuple):
    """The state of Newton's method.

    Attributes:
        starts: The state at the start of each chunk.
        jacobians: Of each chunk's end with respect to its start.
        iterations: How many were made. Above `MAX_ITERATIONS`, the chunks were run in sequence.
        done: Whether the starts are final.
    """

    starts: States
    jacobians: Jacobians
    iterations: Int[Array, ""]
    done: Bool[Array, ""]


def in_chunks(values: Float[Array, "step ..."]) -> Float[Array, "step chunk ..."]:
    """Cut a series into chunks, and fill the last with its last value."""
    padding = [(0, -len(values) % CHUNK)] + [(0, 0)] * (values.ndim - 1)
    return jnp.pad(values, padding, "edge").reshape(-1, CHUNK, *values.shape[1:]).swapaxes(0, 1)


def shoot(step: Step, initial: Float[Array, " state"], chunks: Chunks, constants: Any) -> Shooting:
    """Find the start of each chunk, from the guess that the state never changes.

    Under ``vmap`` the loops run for as long as any member needs them, and no longer.
    """

    def iterate(last: Shooting) -> Shooting:
        gives_up = (last.iterations == MAX_ITERATIONS) & ~last.done
        starts = _in_sequence(step, last.starts, chunks, constants, gives_up)
        ends, jacobians = _ends_and_jacobians(step, starts, chunks, constants)
        corrected, converged = _corrected(starts, ends, jacobians)
        starts = jnp.where(gives_up, starts, corrected)
        return Shooting(starts, jacobians, last.iterations + 1, converged | gives_up)

    guess = jnp.broadcast_to(initial[:, None], (len(initial), chunks[0].shape[1]))
    first = Shooting(guess, jnp.zeros((len(guess), *guess.shape)), jnp.array(0), jnp.array(False))
    return jax.lax.while_loop(lambda state: ~state.done, iterate, first)


def propagate(jacobians: Jacobians, offsets: States) -> States:
    """Solve ``x[c + 1] = jacobians[c] x[c] + offsets[c + 1]``, from ``x[0] = offsets[0]``."""
    matrices = shifted(jnp.zeros(jacobians.shape[:2]), jacobians)

    def compose(early: tuple[Array, Array], late: tuple[Array, Array]) -> Any:
        # Written out, these fuse into one kernel, where tiny matrix products would not.
        columns = [late[0][:, k, None] for k in range(len(offsets))]
        matrix, offset = (sum(c * x[k] for k, c in enumerate(columns)) for x in early)
        return matrix, offset + late[1]

    return jax.lax.associative_scan(compose, (matrices, offsets[:, None]), axis=2)[1][:, 0]


def shifted(first: Float[Array, "..."], each: Float[Array, "... chunk"]) -> Array:
    """Hand each chunk's value on to the next, and give the first chunk `first`."""
    return jnp.concatenate([first[..., None], each[..., :-1]], axis=-1)


def _ends_and_jacobians(
    step: Step, starts: States, chunks: Chunks, constants: Any
) -> tuple[States, Jacobians]:
    """Run every chunk, and carry the columns of its Jacobian along in forward mode."""
    size = len(starts)

    def update(held: Scalars, now: Scalars, fixed: Scalars) -> Scalars:
        state, *columns = (list(held[at : at + size]) for at in range(0, len(held), size))
        following, push = jax.linearize(lambda y: list(step(y, now, fixed)[0]), state)
        return [*following, *(entry for column in columns for entry in push(column))]

    identity = [jnp.full(starts.shape[1], entry) for entry in np.eye(size).ravel()]
    found = fold(update, [*starts, *identity], chunks, constants)
    return jnp.stack(found[:size]), jnp.stack(found[size:]).reshape(size, size, -1).swapaxes(0, 1)


def _corrected(starts: States, ends: States, jacobians: Jacobians) -> tuple[States, Array]:
    """Make one Newton step, and say whether it was the last that is needed."""
    arrivals = shifted(starts[:, 0], ends)
    # An infinite slope, as of a square root at zero, must not keep the values from converging.
    usable = jnp.where(jnp.isfinite(jacobians), jacobians, 0.0)
    correction = propagate(usable, arrivals - starts)
    corrected = starts + correction

    # If the starts are right up to one that is not finite, then the sequential loop fails there
    # too. Such a solve is done, or it would keep a whole batch waiting.
    finite = jnp.isfinite(arrivals).all(axis=0)
    index = jnp.arange(len(finite))
    reached = index < jnp.where(finite, len(finite), index).min()
    size = jnp.where(reached, jnp.abs(arrivals), 0.0)
    limit = _TOLERANCE * (size + _FLOOR * size.max(axis=1, keepdims=True))
    converged = ((jnp.abs(correction) <= limit) | ~reached).all()

    # Rate laws are not meant for negative pools. The mean of a filter may have either sign.
    signed = (arrivals < 0).any(axis=1, keepdims=True)
    reflected = jnp.minimum(-corrected, _REFLECTED_SHARE * arrivals)
    guess = jnp.where(signed | (corrected >= 0), corrected, reflected)
    guess = jnp.where(jnp.isfinite(guess), guess, jnp.where(finite, arrivals, starts[:, :1]))
    return jnp.where(converged, jnp.where(reached, guess, jnp.nan), guess), converged


def _in_sequence(
    step: Step, starts: States, chunks: Chunks, constants: Any, wanted: Bool[Array, ""]
) -> States:
    """Run one chunk after another, if `wanted`. Under ``vmap`` a ``cond`` would always run."""

    def advance(carried: tuple[Array, States]) -> tuple[Array, States]:
        chunk, starts = carried
        cut = partial(jax.lax.dynamic_slice_in_dim, start_index=chunk, slice_size=1, axis=1)
        end = fold(lambda *at: step(*at)[0], [*cut(starts)], [*map(cut, chunks)], constants)
        return chunk + 1, starts.at[:, chunk + 1].set(jnp.concatenate(end))

    last = jnp.where(wanted, starts.shape[1] - 1, 0)
    return jax.lax.while_loop(lambda at: at[0] < last, advance, (jnp.array(0), starts))[1]
