"""A scan that is parallel in time: multiple shooting, with Newton's method.

The steps are cut into short chunks, which all run at once from guessed starts ``s``. Chunk c ends
at ``e[c]``, with the Jacobian ``J[c]``. Newton's correction ``d`` to the starts obeys

    d[c + 1] = J[c] d[c] + e[c] - s[c + 1],

which an associative scan solves in logarithmic depth.
Once each chunk starts where the last one ends, the trajectory is that of the sequential loop.
Derivatives obey the same recurrence, so the adjoint is one more scan, transposed.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jaxtyping import Array, Bool, Float, Int

from soilbayes.native.compiled import Scalars, Scanned, Step
from soilbayes.native.fold import fold

#: Steps in a chunk.
CHUNK = 16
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


def parallel_scan(
    step: Step, initial: Float[Array, " state"], series: list[Array], constants: list[Array]
) -> Scanned:
    """Run `step` over the series, all chunks at once. It has all derivatives, and takes vmap."""
    n_steps = len(series[0])
    initial = jnp.asarray(initial, float)
    step, constants = _traced(step, initial, series, constants)
    run = jax.custom_jvp(partial(_trajectory, step))
    run.defjvp(partial(_with_tangents, step, run), symbolic_zeros=True)
    (_, following, outputs), _ = run(initial, [*map(_in_chunks, series)], constants)
    states = jnp.stack([values.T.ravel()[:n_steps] for values in following], axis=1)
    return jnp.vstack([initial, states]), states[-1], outputs.T.ravel()[:n_steps]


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


def _traced(
    step: Step, initial: Array, series: list[Array], constants: list[Array]
) -> tuple[Step, list[Array]]:
    """Trace a step once for all its uses, and make constants of the arrays that it closes over."""
    traced = jax.make_jaxpr(step)(list(initial), [values[0] for values in series], constants)

    def replay(state: Scalars, now: Scalars, fixed: Scalars) -> tuple[Scalars, Array]:
        given, enclosed = fixed[: len(constants)], fixed[len(constants) :]
        *following, output = jaxpr_as_fun(ClosedJaxpr(traced.jaxpr, enclosed))(*state, *now, *given)
        return following, output

    return replay, [*map(jnp.asarray, (*constants, *traced.consts))]


def _in_chunks(values: Float[Array, "step ..."]) -> Float[Array, "step chunk ..."]:
    """Cut a series into chunks, and fill the last with its last value."""
    padding = [(0, -len(values) % CHUNK)] + [(0, 0)] * (values.ndim - 1)
    return jnp.pad(values, padding, "edge").reshape(-1, CHUNK, *values.shape[1:]).swapaxes(0, 1)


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
    arrivals = _shifted(starts[:, 0], ends)
    # An infinite slope, as of a square root at zero, must not keep the values from converging.
    usable = jnp.where(jnp.isfinite(jacobians), jacobians, 0.0)
    correction = _propagate(usable, arrivals - starts)
    corrected = starts + correction

    # If the starts are right up to a chunk that fails, then the sequential loop fails there too.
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


def _propagate(jacobians: Jacobians, offsets: States) -> States:
    """Solve ``x[c + 1] = jacobians[c] x[c] + offsets[c + 1]``, from ``x[0] = offsets[0]``."""
    matrices = _shifted(jnp.zeros(jacobians.shape[:2]), jacobians)

    def compose(early: tuple[Array, Array], late: tuple[Array, Array]) -> Any:
        # Written out, these fuse into one kernel, where tiny matrix products would not.
        columns = [late[0][:, k, None] for k in range(len(offsets))]
        matrix, offset = (sum(c * x[k] for k, c in enumerate(columns)) for x in early)
        return matrix, offset + late[1]

    return jax.lax.associative_scan(compose, (matrices, offsets[:, None]), axis=2)[1][:, 0]


def _shifted(first: Float[Array, "..."], each: Float[Array, "... chunk"]) -> Array:
    """Hand each chunk's value on to the next, and give the first chunk `first`."""
    return jnp.concatenate([first[..., None], each[..., :-1]], axis=-1)


def _trajectory(step: Step, initial: Array, chunks: Chunks, constants: Any) -> Any:
    """The states before and after each step, and its output; then the chunks' Jacobians."""
    found = shoot(step, initial, chunks, constants)

    def advance(state: Any, now: Any) -> Any:
        following, output = jax.vmap(step, (0, 0, None))(state, now, constants)
        return list(following), (state, list(following), output)

    return jax.lax.scan(advance, list(found.starts), chunks)[1], found.jacobians


def _with_tangents(step: Step, run: Any, primals: Any, tangents: Any) -> Any:
    """Differentiate the trajectory, by the implicit function theorem.

    The tangent is the sum of two parts: what the inputs change within each chunk, and what the
    changed starts do. Transposed, only one sweep then carries the inputs' cotangents.
    """
    _, chunks, constants = primals
    (before, *_), jacobians = solved = run(*primals)
    d_initial, d_chunks, d_constants = jax.tree.map(
        lambda tangent: None if isinstance(tangent, SymbolicZero) else tangent, tangents
    )
    sweep = partial(_tangent_sweep, step, before, chunks, constants)
    fixed = [None] * len(chunks), [None] * len(constants)
    zeros = jnp.zeros(jacobians.shape[1:])

    def mismatch(d_starts: States) -> States:
        return d_starts - _shifted(zeros[:, 0], sweep(d_starts, *fixed)[0])

    def transposed(_: Any, cotangents: States) -> States:
        backwards = jnp.roll(jacobians.swapaxes(0, 1)[..., ::-1], -1, axis=-1)
        return _propagate(backwards, cotangents[:, ::-1])[:, ::-1]

    d_ends, within = sweep(zeros, d_chunks, d_constants)
    offsets = _shifted(zeros[:, 0] if d_initial is None else d_initial, d_ends)
    d_starts = jax.lax.custom_linear_solve(
        mismatch, offsets, lambda _, offsets: _propagate(jacobians, offsets), transposed
    )
    total = jax.tree.map(jnp.add, within, sweep(d_starts, *fixed)[1])
    return solved, (total, SymbolicZero(jax.typeof(jacobians)))


def _tangent_sweep(
    step: Step,
    states: Chunks,
    chunks: Chunks,
    constants: Any,
    d_starts: States,
    d_chunks: Sequence[Array | None],
    d_constants: Sequence[Array | None],
) -> tuple[States, Any]:
    """Carry tangents along every chunk of a trajectory. None stands for a tangent of zero."""
    # Each chunk gets a copy of a scalar. Transposed, the chunks' shares of its cotangent are then
    # summed once, where a sum at each step would split the step into many kernels.
    axes = [0 if d is not None and d.ndim == 0 else None for d in d_constants]

    def copied(values: Sequence[Any]) -> list[Any]:
        pairs = zip(values, axes, strict=True)
        return [x if axis is None else jnp.broadcast_to(x, d_starts.shape[1:]) for x, axis in pairs]

    constants, d_constants = copied(constants), copied(d_constants)

    # Redoing a step costs less than passing all that it computed through memory.
    @partial(jax.checkpoint, prevent_cse=False)
    def advance(d_state: Any, at: Any) -> Any:
        state, now, d_now = at
        inputs, structure = jax.tree.flatten((state, now, constants))
        changes = [*d_state, *d_now, *d_constants]
        varied = {place: d for place, d in enumerate(changes) if d is not None}

        def of_varied(values: dict[int, Array]) -> Any:
            merged = [values.get(place, value) for place, value in enumerate(inputs)]
            return jax.vmap(step, (0, 0, axes))(*jax.tree.unflatten(structure, merged))

        point = {place: inputs[place] for place in varied}
        d_following, d_output = jax.jvp(of_varied, (point,), (varied,))[1]
        return list(d_following), (d_state, list(d_following), d_output)

    d_ends, along = jax.lax.scan(advance, list(d_starts), (states, chunks, list(d_chunks)))
    return jnp.stack(d_ends), along
