"""Translate a scalar JAX function into straight-line LLVM code."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Literal, jaxprs_in_params
from llvmlite import binding, ir

DOUBLE = ir.DoubleType()

_ARITHMETIC = {"add": "fadd", "add_any": "fadd", "sub": "fsub", "mul": "fmul"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}
_INTRINSICS = {
    "abs": "fabs",
    "exp": "exp",
    "log": "log",
    "max": "maximum",
    "min": "minimum",
    "pow": "pow",
    "sqrt": "sqrt",
    "tanh": "tanh",
}
_OTHERS = {"constant", "div", "logistic", "ne", "neg", "select_n"}
_PRIMITIVES = {*_ARITHMETIC, *_COMPARISONS, *_INTRINSICS, *_OTHERS}
_CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call"}
_COPIES = {"broadcast_in_dim", "convert_element_type", "copy", "stop_gradient"}


class NotCompilable(Exception):
    """A function uses something that the compiled loop lacks. The message names it."""


def operation_name(equation: Any) -> str:
    """Name an equation of a jaxpr as its author would: ``softplus``, and not ``jit``."""
    if equation.primitive.name in _CALLS:
        called = next(iter(jaxprs_in_params(equation.params)))
        return str(called.debug_info.func_name).lstrip("_")
    return str(equation.primitive.name)


class Operation(NamedTuple):
    """A primitive applied to earlier values, which it names by number."""

    primitive: str
    operands: tuple[int, ...] = ()
    constant: float = 0.0


class Program(NamedTuple):
    """Straight-line code. Values are numbered: the inputs first, then one per operation.

    Every value is a double; a truth value is 0 or 1.
    """

    n_inputs: int
    operations: tuple[Operation, ...]
    outputs: tuple[int, ...]

    def numbered(self) -> Iterable[tuple[int, Operation]]:
        """Pair each operation with the number of its value."""
        return enumerate(self.operations, self.n_inputs)


def trace(function: Callable[..., Any], *sizes: int) -> Program:
    """Trace a function into a `Program`. It takes lists of scalars, of the given `sizes`."""
    traced = jax.make_jaxpr(function)(*([jnp.zeros(())] * size for size in sizes))
    n_inputs = sum(sizes)
    numbers: dict[Operation, int] = {}

    def record(primitive: str, *operands: int, constant: float = 0.0) -> int:
        if primitive not in _PRIMITIVES:
            raise NotCompilable(primitive)
        operation = Operation(primitive, operands, constant)
        return numbers.setdefault(operation, n_inputs + len(numbers))

    def power(base: int, exponent: int) -> int:
        if exponent < 0:
            return power(record("div", record("constant", constant=1.0), base), -exponent)
        if exponent == 0:
            return record("constant", constant=1.0)
        return base if exponent == 1 else record("mul", base, power(base, exponent - 1))

    def call(equation: Any, operands: Sequence[int]) -> list[int]:
        try:
            return inline(next(iter(jaxprs_in_params(equation.params))), operands)
        except NotCompilable as error:
            if (name := operation_name(equation)) in str(error):
                raise
            raise NotCompilable(f"{name}, which needs {error}") from None

    def inline(jaxpr: Any, arguments: Sequence[int]) -> list[int]:
        if jaxpr.constvars:
            raise NotCompilable("an array constant")
        values = dict(zip(jaxpr.invars, arguments, strict=True))

        def read(atom: Any) -> int:
            if isinstance(atom, Literal):
                return record("constant", constant=float(atom.val))
            return values[atom]

        for equation in jaxpr.eqns:
            name = equation.primitive.name
            avals = [var.aval for var in equation.outvars]
            if any(aval.shape or aval.dtype not in (jnp.float64, jnp.bool_) for aval in avals):
                kind = "an array" if avals[0].shape else f"numbers of type {avals[0].dtype}"
                raise NotCompilable(f"{operation_name(equation)} with {kind}")
            operands = [read(atom) for atom in equation.invars]
            if name in _CALLS:
                results = call(equation, operands)
            elif name == "convert_element_type" and avals[0].dtype == jnp.bool_:
                results = [record("ne", *operands, record("constant"))]
            elif name in _COPIES:
                results = operands
            elif name in ("integer_pow", "square"):
                results = [power(operands[0], equation.params.get("y", 2))]
            elif name == "one_minus_square":  # The derivative of tanh, from JAX 0.12.
                results = [record("sub", power(operands[0], 0), power(operands[0], 2))]
            elif name in ("and", "or"):
                results = [record("min" if name == "and" else "max", *operands)]
            elif name == "select_n" and equation.invars[0].aval.dtype != jnp.bool_:
                raise NotCompilable("a choice among several values")
            else:
                results = [record(name, *operands)]
            values.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    outputs = inline(traced.jaxpr, range(n_inputs))
    return Program(n_inputs, tuple(numbers), tuple(outputs))


def emit(
    builder: ir.IRBuilder,
    operations: Iterable[tuple[int, Operation]],
    values: dict[int, ir.Value],
    kind: ir.Type,
    regroup: bool = False,
) -> None:
    """Write the operations on doubles, or on vectors of them, and add their results to `values`.

    With `regroup`, LLVM may reorder sums and products, and take out common factors.
    """
    flags = ("contract", "reassoc", "nsz") if regroup else ("contract",)
    for number, operation in operations:
        operands = [values[operand] for operand in operation.operands]
        values[number] = _instruction(builder, operation, operands, kind, flags)


def _instruction(
    builder: ir.IRBuilder,
    operation: Operation,
    operands: list[ir.Value],
    kind: ir.Type,
    flags: tuple[str, ...],
) -> ir.Value:
    name = operation.primitive
    zero, one = ir.Constant(kind, 0.0), ir.Constant(kind, 1.0)
    if name in _ARITHMETIC:
        return getattr(builder, _ARITHMETIC[name])(*operands, flags=flags)
    if name in _COMPARISONS:
        return builder.select(builder.fcmp_ordered(_COMPARISONS[name], *operands), one, zero)
    if name in _INTRINSICS:
        return _intrinsic(builder, _INTRINSICS[name], operands)
    match name:
        case "constant":
            return ir.Constant(kind, operation.constant)
        case "div":  # Through the reciprocal, which quotients with one divisor then share.
            return builder.fmul(operands[0], _reciprocal(builder, operands[1]), flags=flags)
        case "logistic":
            decay = _intrinsic(builder, "exp", [builder.fneg(operands[0])])
            return builder.fdiv(one, builder.fadd(one, decay))
        case "ne":
            return builder.select(builder.fcmp_unordered("!=", *operands), one, zero)
        case "neg":
            return builder.fneg(operands[0])
    which, if_false, if_true = operands
    return builder.select(builder.fcmp_ordered("!=", which, zero), if_true, if_false)


def _reciprocal(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    one = ir.Constant(value.type, 1.0)
    if value.type != ir.VectorType(DOUBLE, 8) or not binding.get_host_cpu_features().get("avx512f"):
        return builder.fdiv(one, value)
    # Eight lanes would queue at the divider. Two Newton steps take a 14-bit estimate to 53 bits.
    every_lane = ir.IntType(8)(-1)
    estimate = refined = _call(builder, "llvm.x86.avx512.rcp14.pd.512", [value, one, every_lane])
    for _ in range(2):
        error = _intrinsic(builder, "fma", [builder.fneg(value), refined, one])
        refined = _intrinsic(builder, "fma", [refined, error, refined])
    # For zero and infinity the estimate is exact, and Newton's method gives NaN.
    return builder.select(builder.fcmp_unordered("uno", refined, refined), estimate, refined)


def _intrinsic(builder: ir.IRBuilder, name: str, operands: list[ir.Value]) -> ir.Value:
    kind = operands[0].type
    lanes = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
    return _call(builder, f"llvm.{name}.{lanes}f64", operands)


def _call(builder: ir.IRBuilder, symbol: str, operands: list[ir.Value]) -> ir.Value:
    signature = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    function = builder.module.globals.get(symbol) or ir.Function(builder.module, signature, symbol)
    return builder.call(function, operands)
