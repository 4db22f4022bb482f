"""The compiled loops as JAX primitives, with derivatives of every order in either mode.

There are three: the scan, its tangent, and its adjoint, which is the tangent's transpose. The last
two can each be written as the scan of a derived step, and are differentiated in that form.

A primitive's arguments all have the same number of leading batch axes, which broadcast.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from soilbayes.native.lanes import Batched
from soilbayes.native.loops import forward_loop, reverse_loop
from soilbayes.native.steps import Derivative, TracedStep, merge, split

_Shape = tuple[int, ...]

#: (initial, *series, *constants) -> (states, last state, outputs)
scan_p = Primitive("compiled_scan")
#: (states, *series, *constants, d initial, *d series, *d constants) -> (d states, d outputs)
_tangent_p = Primitive("compiled_tangent")
#: (states, *series, *constants, d outputs[, d states]) -> (d initial, *d series, *d constants)
_adjoint_p = Primitive("compiled_adjoint")


def _scan(initial: Array, *inputs: Array, step: TracedStep, lean: bool) -> list[Array]:
    """Run the forward loop. With `lean`, its states may well go unused."""
    series, constants = split(inputs, step.layout.series)
    arguments = initial, _stack(constants), *series
    n_steps, rank = series[0].shape[-1], initial.ndim - 1

    def loop(every_state: bool) -> list[Array]:
        build = partial(forward_loop, step.program, step.layout, every_state)
        shapes = [(n_steps + 1 if every_state else 1, step.layout.state), (n_steps,)]
        return _call(build, shapes, rank, arguments)

    states, outputs = loop(every_state=True)
    ends = states
    if lean and rank:
        # Storing the states takes a fifth of a batch's time, and a likelihood reads none of them.
        # So they get a call of their own, which the compiler drops if they go unused.
        ends, outputs = loop(every_state=False)
    return [states, ends[..., -1, :], outputs]


def _scan_shapes(initial: Any, series: Any, *_: Any, **__: Any) -> tuple[int, list[_Shape]]:
    n_steps, n_states = series.shape[-1], initial.shape[-1]
    return initial.ndim - 1, [(n_steps + 1, n_states), (n_states,), (n_steps,)]


def _scan_jvp(primals: Any, tangents: Any, *, step: TracedStep, lean: bool) -> Any:
    del lean  # A derivative needs the states.
    states, last, outputs = scan_p.bind(*primals, step=step, lean=False)
    perturbed = [not isinstance(tangent, ad.Zero) for tangent in tangents[1:]]
    d_states, d_outputs = _tangent_p.bind(
        states,
        *primals[1:],
        ad.instantiate_zeros(tangents[0]),
        *compress(tangents[1:], perturbed),
        derivative=step.derivative(perturbed),
    )
    return [states, last, outputs], [d_states, d_states[..., -1, :], d_outputs]


def _tangent(states: Array, *rest: Array, derivative: Derivative) -> list[Array]:
    layout = derivative.step.layout
    series, constants, [d_initial], d_series, d_constants = split(
        rest, layout.series, layout.constants, 1, derivative.wanted.series
    )
    inputs = *_columns(states[..., :-1, :]), *series, *d_series, *constants, *d_constants
    step = derivative.tangent_step
    d_states, _, d_outputs = scan_p.bind(d_initial, *inputs, step=step, lean=False)
    return [d_states, d_outputs]


def _tangent_shapes(states: Any, series: Any, *_: Any, **__: Any) -> tuple[int, list[_Shape]]:
    return states.ndim - 2, [states.shape[-2:], series.shape[-1:]]


def _tangent_transpose(cotangents: Any, states: Array, *rest: Any, derivative: Derivative) -> Any:
    inputs, tangents = split(rest, len(derivative.perturbed))
    d_states, d_outputs = cotangents
    direct = [] if isinstance(d_states, ad.Zero) else [d_states]
    found = _adjoint_p.bind(
        states, *inputs, ad.instantiate_zeros(d_outputs), *direct, derivative=derivative
    )
    if direct:
        found = [found[0] + d_states[..., 0, :], *found[1:]]
    return [None] * (1 + len(inputs)) + [
        _summed_to(tangent.aval.shape, cotangent) if ad.is_undefined_primal(tangent) else None
        for tangent, cotangent in zip(tangents, found, strict=True)
    ]


def _adjoint(states: Array, *rest: Array, derivative: Derivative) -> list[Array]:
    layout, wanted = derivative.step.layout, derivative.wanted
    series, constants, cotangents = split(rest, layout.series, layout.constants)
    d_initial, d_constants, *d_series = _call(
        partial(reverse_loop, derivative.pullback, layout, wanted, len(cotangents) > 1),
        [(wanted.state,), (wanted.constants,), *[series[0].shape[-1:]] * wanted.series],
        states.ndim - 2,
        [states, _stack(constants), *series, *cotangents],
    )
    return [d_initial, *d_series, *_columns(d_constants)]


def _adjoint_shapes(
    states: Any, series: Any, *_: Any, derivative: Derivative
) -> tuple[int, list[_Shape]]:
    n_states, n_series, n_constants = derivative.wanted
    return states.ndim - 2, [(n_states,), *[series.shape[-1:]] * n_series, *[()] * n_constants]


def _adjoint_as_scan(states: Array, *rest: Array, derivative: Derivative) -> list[Array]:
    """Compute what `_adjoint` does by a scan over the reversed series, which stores more."""
    layout, wanted = derivative.step.layout, derivative.wanted
    series, constants, [d_outputs], d_states = split(rest, layout.series, layout.constants, 1)
    direct = [jnp.zeros_like(series[0])] * layout.state
    if d_states:
        direct = _columns(d_states[0][..., 1:, :])
    forwards = *_columns(states[..., :-1, :]), *series, *direct, d_outputs
    carried, last, _ = scan_p.bind(
        jnp.zeros((1,) * (states.ndim - 2) + (sum(wanted),)),
        *(values[..., ::-1] for values in forwards),
        *constants,
        step=derivative.adjoint_step,
        lean=False,
    )
    end = wanted.state + wanted.series
    d_series = _columns(carried[..., :0:-1, wanted.state : end])
    return [last[..., : wanted.state], *d_series, *_columns(last[..., end:])]


def _jvp_of(
    function: Callable[..., list[Array]], primals: Any, tangents: Any, **params: Any
) -> Any:
    """Differentiate a function in those arguments whose tangents are not zero."""
    varies = [not isinstance(tangent, ad.Zero) for tangent in tangents]
    return jax.jvp(
        lambda *varied: function(*merge(varies, varied, primals), **params),
        list(compress(primals, varies)),
        list(compress(tangents, varies)),
    )


def _call(
    build: Callable[[Batched], str], shapes: Sequence[_Shape], rank: int, arguments: Sequence[Array]
) -> list[Array]:
    """Call a compiled loop, in SIMD lanes if the first `rank` axes hold several parameter sets."""
    batch = _batch_shape(arguments, rank)
    size = math.prod(batch)
    if size == 0:
        return [jnp.zeros(batch + shape) for shape in shapes]
    batched = tuple(math.prod(values.shape[:rank]) > 1 for values in arguments)

    def buffer(values: Array, is_batched: bool) -> Array:
        own = values.shape[rank:]
        if is_batched:
            return jnp.broadcast_to(values, batch + own).reshape(size, math.prod(own))
        return values.reshape(own)

    flat = [(size, math.prod(shape)) for shape in shapes] if size > 1 else shapes
    call = jax.ffi.ffi_call(
        build(batched if size > 1 else ()), [jax.ShapeDtypeStruct(s, jnp.float64) for s in flat]
    )
    results = call(*map(buffer, arguments, batched))
    return [result.reshape(batch + shape) for result, shape in zip(results, shapes, strict=True)]


def _batch_shape(arguments: Sequence[Any], rank: int) -> _Shape:
    return np.broadcast_shapes(*(argument.shape[:rank] for argument in arguments))


def _stack(constants: Sequence[Array]) -> Array:
    return jnp.stack(jnp.broadcast_arrays(*constants), axis=-1)


def _columns(values: Array) -> list[Array]:
    return [values[..., column] for column in range(values.shape[-1])]


def _summed_to(shape: _Shape, values: Array) -> Array:
    """Sum over the axes along which an array of this `shape` was broadcast."""
    axes = tuple(axis for axis, size in enumerate(shape) if size != values.shape[axis])
    return values.sum(axes, keepdims=True) if axes else values


def _define(
    primitive: Primitive,
    run: Callable[..., list[Array]],
    shapes: Callable[..., tuple[int, list[_Shape]]],
    jvp: Callable[..., Any],
) -> None:
    """Give a primitive its rules. `shapes` tells the batch's rank, and the results' other axes."""

    def abstract(*arguments: Any, **params: Any) -> list[Any]:
        rank, own = shapes(*arguments, **params)
        batch = _batch_shape(arguments, rank)
        return [jax.core.ShapedArray(batch + shape, np.dtype(float)) for shape in own]

    def batched(arguments: Any, axes: Any, **params: Any) -> Any:
        pairs = zip(arguments, axes, strict=True)
        moved = [batching.bdim_at_front(values, axis, 1) for values, axis in pairs]
        results = primitive.bind(*moved, **params)
        return results, [0] * len(results)

    primitive.multiple_results = True
    primitive.def_impl(run)
    primitive.def_abstract_eval(abstract)
    mlir.register_lowering(primitive, mlir.lower_fun(run, multiple_results=True))
    batching.primitive_batchers[primitive] = batched
    ad.primitive_jvps[primitive] = jvp


_define(scan_p, _scan, _scan_shapes, _scan_jvp)
_define(_tangent_p, _tangent, _tangent_shapes, partial(_jvp_of, _tangent))
_define(_adjoint_p, _adjoint, _adjoint_shapes, partial(_jvp_of, _adjoint_as_scan))
ad.primitive_transposes[_tangent_p] = _tangent_transpose
