"""Turn a JAX function of scalars into a `Program`, with its small arrays taken apart.

Each array of the function is followed as a NumPy array of the numbers that its elements have in
the program. Indexing and stacking then cost nothing in the loop.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, jaxprs_in_params

from soilbayes.native.rearranging import INDEXING, REARRANGEMENTS, destinations, indexed
from soilbayes.native.recording import Recorder
from soilbayes.native.translate import NotCompilable, Program

#: The most elements of an array in the loop. Compiling takes longer with each.
MOST_ELEMENTS = 400
CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call"}

_SYNONYMS = {"add_any": "add", "and": "min", "or": "max", "sum": "add", "prod": "mul"}
_REDUCTIONS = {f"reduce_{name}" for name in ("sum", "prod", "max", "min", "and", "or")}

_Numbers: TypeAlias = np.ndarray


def trace(function: Callable[..., Any], *sizes: int) -> Program:
    """Trace a function of lists of scalars, of the given `sizes`, or raise `NotCompilable`."""
    traced = jax.make_jaxpr(function)(*([jax.ShapeDtypeStruct((), float)] * n for n in sizes))
    recorder = Recorder(len(traced.in_avals))
    inputs = [np.array(number) for number in range(len(traced.in_avals))]
    return recorder.program([int(output) for output in _inline(recorder, traced, inputs)])


def is_small(atom: Any) -> bool:
    """Whether a variable of a jaxpr has few enough elements to be taken apart."""
    return math.prod(atom.aval.shape) <= MOST_ELEMENTS


def check_size(equation: JaxprEqn) -> None:
    """Refuse an equation on an array that is too large to be taken apart."""
    if not all(map(is_small, (*equation.invars, *equation.outvars))):
        name = _operation_name(equation)
        raise NotCompilable(f"{name} with an array of over {MOST_ELEMENTS} numbers")


def _operation_name(equation: JaxprEqn) -> str:
    """Name an equation of a jaxpr as its author would: ``softplus``, and not ``jit``."""
    if equation.primitive.name in CALLS:
        called = next(iter(jaxprs_in_params(equation.params)))
        return str(called.debug_info.func_name).lstrip("_")
    return str(equation.primitive.name)


def _inline(recorder: Recorder, traced: ClosedJaxpr, inputs: Sequence[_Numbers]) -> list[_Numbers]:
    jaxpr = traced.jaxpr
    values: dict[Any, _Numbers] = dict(zip(jaxpr.invars, inputs, strict=True))
    captured = dict(zip(jaxpr.constvars, traced.consts, strict=True))

    def read(atom: Any) -> _Numbers:
        if not isinstance(atom, Literal) and atom in values:
            return values[atom]
        constant = atom.val if isinstance(atom, Literal) else captured[atom]
        if isinstance(constant, jax.core.Tracer):
            raise NotCompilable("a value that is traced outside the model")
        return _each(recorder.constant, np.asarray(constant, float))

    for equation in jaxpr.eqns:
        check_size(equation)
        _check_types(equation)
        results = _apply(recorder, equation, [read(atom) for atom in equation.invars])
        results = results if equation.primitive.multiple_results else [results]
        values.update(zip(equation.outvars, map(np.asarray, results), strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _check_types(equation: Any) -> None:
    """Refuse what would give another result on doubles, which are all that a program has."""
    name = equation.primitive.name
    for dtype in (var.aval.dtype for var in equation.outvars):
        if dtype in (np.float64, np.bool_):
            continue
        rounds = name == "convert_element_type" and equation.invars[0].aval.dtype == np.float64
        is_exact = not rounds and name not in ("div", "and", "or", "not")
        if not (is_exact and jax.dtypes.issubdtype(dtype, np.integer)):
            raise NotCompilable(f"{_operation_name(equation)} with numbers of type {dtype}")


def _apply(recorder: Recorder, equation: Any, operands: list[_Numbers]) -> Any:
    name, params = equation.primitive.name, equation.params
    if name in CALLS:
        return _call(recorder, equation, operands)
    if name in REARRANGEMENTS:
        return REARRANGEMENTS[name](*operands, **params)
    if name in INDEXING:
        return _index(recorder, equation, operands)
    if name in _REDUCTIONS:
        return _reduce(recorder, name.removeprefix("reduce_"), operands[0], params["axes"])
    if name == "cumsum":
        return _running_sums(recorder, operands[0], **params)
    if name == "dot_general":
        return _dot(recorder, *operands, *params["dimension_numbers"])
    if name == "iota":
        return _each(recorder.constant, np.indices(params["shape"])[params["dimension"]])
    return _each(_elementwise(recorder, equation), *operands)


def _elementwise(recorder: Recorder, equation: Any) -> Callable[..., int]:
    """Return the function that records a primitive for one element of each operand."""
    record, constant, name = recorder.record, recorder.constant, equation.primitive.name
    match name:
        case "convert_element_type" if equation.params["new_dtype"] == np.bool_:
            return lambda x: record("ne", x, constant(0))
        case "convert_element_type" | "copy" | "stop_gradient":
            return lambda x: x
        case "integer_pow" | "square":
            return lambda x: recorder.power(x, equation.params.get("y", 2))
        case "one_minus_square":  # The derivative of tanh, from JAX 0.12.
            return lambda x: record("sub", constant(1), recorder.power(x, 2))
        case "not":
            return lambda x: record("sub", constant(1), x)
        case "select_n" if equation.invars[0].aval.dtype != np.bool_:
            raise NotCompilable("a choice among several values")
    if equation.primitive.multiple_results or any(jaxprs_in_params(equation.params)):
        raise NotCompilable(name)
    return partial(record, _SYNONYMS.get(name, name))


def _call(recorder: Recorder, equation: JaxprEqn, operands: list[_Numbers]) -> list[_Numbers]:
    called = equation.params.get("jaxpr") or equation.params["call_jaxpr"]
    try:
        return _inline(recorder, called, operands)
    except NotCompilable as error:
        if (name := _operation_name(equation)) in str(error):
            raise
        raise NotCompilable(f"{name}, which needs {error}") from None


def _index(recorder: Recorder, equation: Any, operands: list[_Numbers]) -> _Numbers:
    """Read or write elements by indices, which must be constant."""
    arguments = []
    for place, (numbers, atom) in enumerate(zip(operands, equation.invars, strict=True)):
        if place in INDEXING[equation.primitive.name]:
            arguments.append(numbers.astype(float))
        elif recorder.constants.keys() >= set(numbers.flat):
            known = [recorder.constants[number] for number in numbers.flat]
            arguments.append(np.array(known, atom.aval.dtype).reshape(numbers.shape))
        else:
            raise NotCompilable("an index that is not constant")
    if equation.primitive.name != "scatter-add":
        moved = indexed(equation, arguments)
        return np.where(np.isnan(moved), recorder.constant(np.nan), moved).astype(int)
    totals = operands[0].flatten()
    places = destinations(equation, arguments[1])
    for place, update in zip(places.flat, operands[2].flat, strict=True):
        if place >= 0:
            totals[place] = recorder.record("add", int(totals[place]), int(update))
    return totals.reshape(operands[0].shape)


def _reduce(recorder: Recorder, name: str, array: _Numbers, axes: Sequence[int]) -> _Numbers:
    combine = partial(_each, partial(recorder.record, _SYNONYMS.get(name, name)))
    moved = np.moveaxis(array, axes, range(len(axes)))
    if not array.size:
        return np.full(moved.shape[len(axes) :], recorder.constant(name in ("prod", "and")))
    return reduce(combine, moved.reshape(-1, *moved.shape[len(axes) :]))


def _running_sums(recorder: Recorder, array: _Numbers, axis: int, reverse: bool) -> _Numbers:
    order = slice(None, None, -1 if reverse else 1)
    add = partial(_each, partial(recorder.record, "add"))
    sums = list(accumulate(np.moveaxis(array, axis, 0)[order], add))
    return np.stack(sums[order], axis)


def _dot(recorder: Recorder, left: _Numbers, right: _Numbers, summed: Any, shared: Any) -> _Numbers:
    """Multiply two arrays, given each one's `summed` axes and its `shared` (batch) axes."""
    n_leading = len(summed[0]) + len(shared[0])
    left = np.moveaxis(left, [*summed[0], *shared[0]], range(n_leading))
    right = np.moveaxis(right, [*summed[1], *shared[1]], range(n_leading))
    # The result has the shared axes, then the left's other axes, and then the right's.
    rows = left.reshape(left.shape + (1,) * (right.ndim - n_leading))
    columns = np.expand_dims(right, tuple(range(n_leading, left.ndim)))
    products = _each(partial(recorder.record, "mul"), rows, columns)
    return _reduce(recorder, "sum", products, range(len(summed[0])))


def _each(function: Callable[..., int], *arrays: np.ndarray) -> _Numbers:
    """Apply a function to each element of some arrays, which are broadcast together."""
    if not any(array.ndim for array in arrays):  # The usual case, and quicker.
        return np.array(function(*(array.item() for array in arrays)))
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), int)
