"""A short loop that a GPU runs within one kernel, with its state in registers.

XLA launches several kernels for each trip of a ``lax.scan``, and passes all that they share through
memory. The one loop that it emits inside a kernel is that over the window of a ``reduce_window``.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, jaxprs_in_params
from jaxtyping import Array, Float

from soilbayes.native.compiled import Scalars

#: (state, series at this step, constants) -> next state
Update: TypeAlias = Callable[[Scalars, Scalars, Scalars], Scalars]

_NOT_IN_A_KERNEL = {"while", "scan", "cond", "custom_linear_solve"}


def fold(
    update: Update,
    initial: Sequence[Float[Array, " chunk"]],
    series: Sequence[Float[Array, "step chunk ..."]],
    constants: Sequence[Array],
) -> list[Float[Array, " chunk"]]:
    """Run `update` over the steps of all chunks at once, and return their last states.

    It has no derivatives. An update that works on arrays runs under ``lax.scan``.
    """
    example = [x[0] for x in initial], [x[0, 0] for x in series], list(constants)
    update = jax.jit(update, inline=True)  # So that it is traced only once.
    program = jax.make_jaxpr(update)(*example).jaxpr
    if _is_scalar(program):
        return _in_one_kernel(update, initial, series, constants)
    of_chunks = jax.vmap(update, (0, 0, None))
    return jax.lax.scan(
        lambda state, now: (list(of_chunks(state, now, constants)), None), list(initial), series
    )[0]


def _in_one_kernel(
    update: Update, initial: Sequence[Array], series: Sequence[Array], constants: Sequence[Array]
) -> list[Array]:
    """Fold by a reduction, whose accumulators hold the state and whose operands hold the inputs.

    XLA takes a window's elements in order, but does not promise to. So one accumulator counts the
    steps, and any other order gives NaN.
    """
    shape = n_steps, _ = series[0].shape
    inputs, structure = jax.tree.flatten((list(initial), list(series), list(constants)))
    operands = [jnp.broadcast_to(x, shape).astype(float) for x in inputs]
    numbers = jax.lax.broadcasted_iota(float, shape, 0)

    def accumulate(held: list[Array], element: list[Array]) -> list[Array]:
        (count, *slots), (number, *values) = held, element
        typed = [value.astype(x.dtype) for value, x in zip(values, inputs, strict=True)]
        first, now, fixed = jax.tree.unflatten(structure, typed)
        state = [jax.lax.select(count == 0, *pair) for pair in zip(first, slots, strict=False)]
        counted = jax.lax.select(count == number, count + 1, jnp.nan)
        return [counted, *update(state, now, fixed), *slots[len(state) :]]

    zeros = [0.0] * (1 + len(operands))
    count, *slots = jax.lax.reduce_window([numbers, *operands], zeros, accumulate, (n_steps, 1))
    return [jnp.where(count == n_steps, slot, jnp.nan)[0] for slot in slots[: len(initial)]]


def _is_scalar(program: Jaxpr) -> bool:
    """Whether a program is plain arithmetic on scalars, as the body of a reduction must be."""
    values: list[Any] = [*program.invars, *(var for eqn in program.eqns for var in eqn.outvars)]
    return (
        not any(var.aval.shape for var in values)
        and not any(equation.primitive.name in _NOT_IN_A_KERNEL for equation in program.eqns)
        and all(_is_scalar(inner) for eqn in program.eqns for inner in jaxprs_in_params(eqn.params))
    )
