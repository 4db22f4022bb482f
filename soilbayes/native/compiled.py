"""Join the compiled loops into one differentiable JAX function."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from soilbayes.native.lanes import Batched
from soilbayes.native.loops import Layout, forward_loop, reverse_loop
from soilbayes.native.translate import NotCompilable, operation_name, trace

Scalar: TypeAlias = Float[Array, ""]
Series: TypeAlias = Float[Array, " step"]
Scalars: TypeAlias = Sequence[Scalar]

#: (state, series at this step, constants) -> (next state, output)
Step: TypeAlias = Callable[[Scalars, Scalars, Scalars], tuple[Scalars, Scalar]]

#: Every state, the initial one first; the last state alone; the outputs.
Scanned: TypeAlias = tuple[Float[Array, "step+1 state"], Float[Array, " state"], Series]


def native_scan(
    step: Step, initial: Float[Array, " state"], series: list[Series], constants: list[Scalar]
) -> Scanned:
    """Run `step` over the series in a compiled loop, or raise `NotCompilable`.

    Works under ``jit`` and reverse-mode differentiation, on the CPU. Under ``vmap`` the members
    of the batch run side by side in SIMD lanes.
    """
    if any(jnp.ndim(values) != 1 for values in series) or any(map(jnp.ndim, constants)):
        raise NotCompilable(_operation_on_arrays(step, initial, series, constants))
    layout = Layout(len(initial), len(series), len(constants))
    n_steps = len(series[0])
    dtypes = [jnp.result_type(value) for value in (*series, *constants)]

    def typed_step(state: Scalars, now: Scalars, fixed: Scalars) -> tuple[Scalars, Scalar]:
        # Buffers hold doubles, whereas a rate may have been handed a truth value.
        typed = [value.astype(dtype) for value, dtype in zip((*now, *fixed), dtypes, strict=True)]
        return step(state, typed[: len(now)], typed[len(now) :])

    program = trace(typed_step, *layout)
    # A custom derivative may leave the table. Find that out while another path can still be taken.
    differentiable = [dtype == jnp.float64 for dtype in dtypes]
    trace(_pullback(typed_step, differentiable), *layout, layout.state + 1)

    def loop(every_state: bool, initial: Array, series: Any, constants: Any) -> Scanned:
        build = partial(forward_loop, program, layout, every_state)
        shapes = [(n_steps + 1 if every_state else 1, layout.state), (n_steps,)]
        states, outputs = _call(build, shapes, initial, jnp.stack(constants), *series)
        return states, states[-1], outputs

    def run_batch(_: int, batched: Any, *arguments: Any) -> tuple[Scanned, tuple[bool, ...]]:
        # Storing the states takes a fifth of a batch's time, and a likelihood reads none of them.
        # So they get a call of their own, which the compiler drops if they go unused.
        axes = jax.tree.map(lambda flag: 0 if flag else None, tuple(batched))
        full, lean = (jax.vmap(partial(loop, keep), axes)(*arguments) for keep in (True, False))
        return (full[0], lean[1], lean[2]), (True,) * 3

    run = custom_vmap(lambda *arguments: loop(True, *arguments))
    run.def_vmap(run_batch)

    def forward(initial: Any, series: Any, constants: Any) -> Any:
        arguments = [argument.value for argument in (*series, *constants)]
        perturbed = tuple(argument.perturbed for argument in (*series, *constants))
        scanned = loop(True, initial.value, arguments[: layout.series], arguments[layout.series :])
        # Only perturbed inputs need a cotangent. The shape of an empty array carries that choice,
        # because JAX 0.10 mixes up residuals whose tree structure differs from call to call.
        return scanned, (jnp.zeros((0, *map(int, perturbed))), scanned[0], arguments)

    def backward(saved: Any, cotangents: Any) -> Any:
        marker, states, arguments = saved
        perturbed = tuple(map(bool, marker.shape[1:]))
        d_states, d_last, d_outputs = cotangents
        if not isinstance(d_last, SymbolicZero):
            d_states = _dense(d_states).at[-1].add(d_last)
        through_states = not isinstance(d_states, SymbolicZero)
        n_series = sum(perturbed[: layout.series])
        wanted = Layout(layout.state, n_series, sum(perturbed) - n_series)
        pullback = trace(_pullback(typed_step, perturbed), *layout, layout.state + 1)
        d_initial, d_constants, *d_series = _call(
            partial(reverse_loop, pullback, layout, wanted, through_states),
            [(wanted.state,), (wanted.constants,), *[(n_steps,)] * wanted.series],
            states,
            jnp.stack(arguments[layout.series :]),
            *arguments[: layout.series],
            _dense(d_outputs),
            *([d_states] if through_states else []),
        )
        gradients = iter([*d_series, *d_constants])
        d_arguments = [next(gradients) if flag else None for flag in perturbed]
        if through_states:
            d_initial += d_states[0]
        return d_initial, d_arguments[: layout.series], d_arguments[layout.series :]

    scan = jax.custom_vjp(lambda *arguments: run(*arguments))
    scan.defvjp(forward, backward, symbolic_zeros=True)
    return scan(*jax.tree.map(lambda x: jnp.asarray(x, float), (initial, series, constants)))


def _operation_on_arrays(
    step: Step, initial: Array, series: Sequence[Array], constants: Sequence[Array]
) -> str:
    """Name the first operation of a step that takes an array."""
    traced = jax.make_jaxpr(step)(list(initial), [values[0] for values in series], constants)
    for equation in traced.jaxpr.eqns:
        if any(np.ndim(operand.aval) for operand in equation.invars):
            return f"{operation_name(equation)} with an array"
    return "an array"


def _dense(cotangent: Any) -> Array:
    return jnp.zeros(cotangent.shape) if isinstance(cotangent, SymbolicZero) else cotangent


def _pullback(step: Step, perturbed: Sequence[bool]) -> Callable[..., Any]:
    """Build a step's vector-Jacobian product, for the state and the `perturbed` inputs."""

    def pullback(state: Scalars, now: Scalars, fixed: Scalars, cotangents: Scalars) -> Any:
        def of_perturbed(state: Scalars, varied: Scalars) -> list[Scalar]:
            replacements = iter(varied)
            flagged = zip((*now, *fixed), perturbed, strict=True)
            merged = [next(replacements) if flag else value for value, flag in flagged]
            following, output = step(state, merged[: len(now)], merged[len(now) :])
            return [*following, output]

        _, pull = jax.vjp(of_perturbed, state, list(compress((*now, *fixed), perturbed)))
        return pull(list(cotangents))

    return pullback


def _call(
    build: Callable[[Batched], str], shapes: Sequence[tuple[int, ...]], *arguments: Array
) -> list[Array]:
    """Call a compiled loop. Its batched form is compiled only if ``vmap`` asks for it."""

    def call(batched: Batched, shapes: Sequence[tuple[int, ...]], *arguments: Array) -> list[Array]:
        results = [jax.ShapeDtypeStruct(shape, jnp.float64) for shape in shapes]
        return list(jax.ffi.ffi_call(build(batched), results, vmap_method="sequential")(*arguments))

    def in_lanes(size: int, batched: Sequence[bool], *arguments: Array) -> Any:
        rows = [
            values.reshape(size, math.prod(values.shape[1:])) if flag else values
            for values, flag in zip(arguments, batched, strict=True)
        ]
        flat = [(size, math.prod(shape)) for shape in shapes]
        results = call(tuple(batched), flat, *rows) if size else map(jnp.zeros, flat)
        shaped = [r.reshape(size, *shape) for r, shape in zip(results, shapes, strict=True)]
        return shaped, [True] * len(shapes)

    single = custom_vmap(lambda *arguments: call((), shapes, *arguments))
    single.def_vmap(in_lanes)
    return single(*arguments)
