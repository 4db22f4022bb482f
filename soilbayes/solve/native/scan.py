"""Join the compiled loops into one differentiable JAX function."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from soilbayes.solve.native.loops import Layout, forward_loop, reverse_loop
from soilbayes.solve.native.translate import NotCompilable, trace
from soilbayes.solve.network import Scalar, Series

Scalars: TypeAlias = Sequence[Scalar]

#: (state, series at this step, constants) -> (next state, output)
Step: TypeAlias = Callable[[Scalars, Scalars, Scalars], tuple[Scalars, Scalar]]


def native_scan(
    step: Step, initial: Float[Array, " state"], series: list[Series], constants: list[Scalar]
) -> tuple[Float[Array, "step+1 state"], Series]:
    """Run `step` over the series. Return every state, the initial one first, and the outputs.

    Works under ``jit``, ``vmap`` and reverse-mode differentiation, on the CPU.
    """
    if any(jnp.ndim(values) != 1 for values in series) or any(map(jnp.ndim, constants)):
        raise NotCompilable("an array in a rate that depends on the pools")
    layout = Layout(len(initial), len(series), len(constants))
    n_steps = len(series[0])
    given = [jnp.result_type(value) for value in (*series, *constants)]

    def typed_step(state: Scalars, now: Scalars, fixed: Scalars) -> tuple[Scalars, Scalar]:
        # Buffers hold doubles, whereas a rate may have been handed a truth value.
        typed = [value.astype(kind) for value, kind in zip((*now, *fixed), given, strict=True)]
        return step(state, typed[: len(now)], typed[len(now) :])

    # A custom derivative may leave the table. Find that out while another path can still be taken.
    trace(_pullback(typed_step, [kind == jnp.float64 for kind in given]), *layout, layout.state + 1)
    forward_target = forward_loop(trace(typed_step, *layout), layout)

    def run(initial: Array, series: list[Series], constants: list[Scalar]) -> Any:
        shapes = [(n_steps + 1, layout.state), (n_steps,)]
        return _call(forward_target, shapes, initial, jnp.stack(constants), *series)

    def forward(initial: Any, series: Any, constants: Any) -> Any:
        arguments = [argument.value for argument in (*series, *constants)]
        perturbed = tuple(argument.perturbed for argument in (*series, *constants))
        states, outputs = run(initial.value, arguments[: layout.series], arguments[layout.series :])
        # Only perturbed inputs need a cotangent. The shape of an empty array carries that choice,
        # because JAX 0.10 mixes up residuals whose tree structure differs from call to call.
        return (states, outputs), (jnp.zeros((0, *map(int, perturbed))), states, arguments)

    def backward(saved: Any, cotangents: Any) -> Any:
        choice, states, arguments = saved
        perturbed = tuple(map(bool, choice.shape[1:]))
        d_states, d_outputs = cotangents
        through_states = not isinstance(d_states, SymbolicZero)
        n_series = sum(perturbed[: layout.series])
        wanted = Layout(layout.state, n_series, sum(perturbed) - n_series)
        pullback = trace(_pullback(typed_step, perturbed), *layout, layout.state + 1)
        d_initial, d_constants, *d_series = _call(
            reverse_loop(pullback, layout, wanted, through_states),
            [(wanted.state,), (wanted.constants,), *[(n_steps,)] * wanted.series],
            states,
            jnp.stack(arguments[layout.series :]),
            *arguments[: layout.series],
            jnp.zeros(n_steps) if isinstance(d_outputs, SymbolicZero) else d_outputs,
            *([d_states] if through_states else []),
        )
        found = iter([*d_series, *d_constants])
        d_arguments = [next(found) if flag else None for flag in perturbed]
        if through_states:
            d_initial += d_states[0]
        return d_initial, d_arguments[: layout.series], d_arguments[layout.series :]

    scan = jax.custom_vjp(run)
    scan.defvjp(forward, backward, symbolic_zeros=True)
    return scan(*jax.tree.map(lambda x: jnp.asarray(x, float), (initial, series, constants)))


def _pullback(step: Step, perturbed: Sequence[bool]) -> Callable[..., Any]:
    """JAX's own reverse step, for the state and the perturbed series and constants."""

    def pullback(state: Scalars, now: Scalars, fixed: Scalars, cotangents: Scalars) -> Any:
        def of_perturbed(state: Scalars, varied: Scalars) -> list[Scalar]:
            found, known = iter(varied), zip((*now, *fixed), perturbed, strict=True)
            merged = [next(found) if flag else value for value, flag in known]
            following, output = step(state, merged[: len(now)], merged[len(now) :])
            return [*following, output]

        _, pull = jax.vjp(of_perturbed, state, list(compress((*now, *fixed), perturbed)))
        return pull(list(cotangents))

    return pullback


def _call(target: str, shapes: Sequence[tuple[int, ...]], *arguments: Array) -> tuple[Array, ...]:
    results = [jax.ShapeDtypeStruct(shape, jnp.float64) for shape in shapes]
    return tuple(jax.ffi.ffi_call(target, results, vmap_method="sequential")(*arguments))
