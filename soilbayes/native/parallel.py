"""A scan that is parallel in time, for a GPU, with its derivatives.

Once multiple shooting has found the start of each chunk, all chunks run side by side. The starts'
tangents obey the same linear recurrence as Newton's corrections. So they take one associative scan,
and the adjoint takes its transpose.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from jaxtyping import Array, Float

from soilbayes.native.compiled import Scalars, Scanned, Step
from soilbayes.native.shooting import Chunks, States, in_chunks, propagate, shifted, shoot


def parallel_scan(
    step: Step, initial: Float[Array, " state"], series: list[Array], constants: list[Array]
) -> Scanned:
    """Run `step` over the series, all chunks at once. It has all derivatives, and takes vmap."""
    n_steps = len(series[0])
    initial = jnp.asarray(initial, float)
    step, constants = _traced(step, initial, series, constants)
    run = jax.custom_jvp(partial(_trajectory, step))
    run.defjvp(partial(_with_tangents, step, run), symbolic_zeros=True)
    (_, following, outputs), _ = run(initial, [*map(in_chunks, series)], constants)
    states = jnp.stack([values.T.ravel()[:n_steps] for values in following], axis=1)
    return jnp.vstack([initial, states]), states[-1], outputs.T.ravel()[:n_steps]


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
        return d_starts - shifted(zeros[:, 0], sweep(d_starts, *fixed)[0])

    def transposed(_: Any, cotangents: States) -> States:
        backwards = jnp.roll(jacobians.swapaxes(0, 1)[..., ::-1], -1, axis=-1)
        return propagate(backwards, cotangents[:, ::-1])[:, ::-1]

    d_ends, within = sweep(zeros, d_chunks, d_constants)
    offsets = shifted(zeros[:, 0] if d_initial is None else d_initial, d_ends)
    d_starts = jax.lax.custom_linear_solve(
        mismatch, offsets, lambda _, offsets: propagate(jacobians, offsets), transposed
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
