"""Write a `Program` one operation at a time, and leave out those that it does not need."""

import operator
from collections.abc import Callable, Sequence

import numpy as np

from soilbayes.native.translate import PRIMITIVES, NotCompilable, Operation, Program

#: These are worked out at once on constants, which is how indices and masks become known.
_FOLDED: dict[str, Callable[..., float]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")},
    "max": np.maximum,
    "min": np.minimum,
}


class Recorder:
    """A program in the making. Values are numbered as in `Program`.

    A product with the constant zero is zero, so a sparse matrix costs only its other entries.

    Attributes:
        constants: By its number, each value that is known already.
    """

    def __init__(self, n_inputs: int) -> None:
        self.constants: dict[int, float] = {}
        self._n_inputs = n_inputs
        self._numbers: dict[Operation, int] = {}

    def constant(self, value: float) -> int:
        """Return the number of a constant."""
        number = self._number(Operation("constant", constant=float(value)))
        self.constants[number] = float(value)
        return number

    def record(self, primitive: str, *operands: int) -> int:
        """Return the number of a primitive's result, or raise `NotCompilable`."""
        if primitive not in PRIMITIVES:
            raise NotCompilable(primitive)
        known = [self.constants.get(operand) for operand in operands]
        if primitive in _FOLDED and None not in known:
            return self.constant(_FOLDED[primitive](*known))
        match primitive, *known:
            case ("add" | "sub", _, 0) | ("mul" | "div", _, 1) | ("mul" | "div", 0, _):
                return operands[0]
            case ("add", 0, _) | ("mul", 1, _) | ("mul", _, 0):
                return operands[1]
            case ("select_n", which, _, _) if which is not None or operands[1] == operands[2]:
                return operands[2 if which else 1]
        return self._number(Operation(primitive, operands))

    def power(self, base: int, exponent: int) -> int:
        """Return the number of a whole power."""
        if exponent < 0:
            return self.power(self.record("div", self.constant(1), base), -exponent)
        if exponent == 0:
            return self.constant(1)
        return self.record("mul", base, self.power(base, exponent - 1))

    def program(self, outputs: Sequence[int]) -> Program:
        """Return the operations from which the `outputs` follow."""
        return Program(self._n_inputs, tuple(self._numbers), ()).giving(outputs)

    def _number(self, operation: Operation) -> int:
        return self._numbers.setdefault(operation, self._n_inputs + len(self._numbers))
