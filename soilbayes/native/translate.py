"""Straight-line programs on scalars, and their translation into LLVM code."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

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
#: All that an `Operation` can be.
PRIMITIVES = {*_ARITHMETIC, *_COMPARISONS, *_INTRINSICS, *_OTHERS}


class NotCompilable(Exception):
    """A function uses something that the compiled loop lacks. The message names it."""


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

    def giving(self, outputs: Sequence[int]) -> "Program":
        """Return the program with these `outputs`, less the operations that they do not need."""
        needed = set(outputs)
        for number, operation in reversed(list(self.numbered())):
            if number in needed:
                needed.update(operation.operands)
        renumbered = {number: number for number in range(self.n_inputs)}
        kept = []
        for number, (primitive, operands, constant) in self.numbered():
            if number in needed:
                kept.append(Operation(primitive, tuple(renumbered[n] for n in operands), constant))
                renumbered[number] = len(renumbered)
        return Program(self.n_inputs, tuple(kept), tuple(renumbered[n] for n in outputs))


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
