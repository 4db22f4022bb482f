"""Expand a traced function into products of its inputs and of the numbers written in it.

``(k / 24) * (0.1 + exp(x))`` becomes two monomials in k: one with the numbers 1/24 and 0.1, and
one with 1/24 alone. Signs, and whatever passes through a function such as ``exp``, are left out.
A choice among values, as by ``where`` or ``maximum``, counts as their sum.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal


class Monomial(NamedTuple):
    """A product of named inputs, each with its exponent, and of numbers. NaN is any number."""

    powers: tuple[tuple[str, float], ...] = ()
    numbers: tuple[float, ...] = ()


Polynomial: TypeAlias = frozenset[Monomial]

#: A value that holds no named input and no number, and a value that may hold any number.
PLAIN: Polynomial = frozenset([Monomial()])
UNKNOWN: Polynomial = frozenset([Monomial(numbers=(math.nan,))])

_MOST_MONOMIALS = 512
_SUMS = {"add", "add_any", "sub", "max", "min", "clamp", "concatenate", "stack"}
_SUMS |= {"neg", "abs", "reduce_sum", "reduce_max", "reduce_min", "cumsum"}
_SUMS |= {"broadcast_in_dim", "reshape", "squeeze", "transpose", "convert_element_type", "copy"}
_SELECTIONS = {"slice", "dynamic_slice", "gather", "split", "unstack"}
_EXPONENTS = {"sqrt": 0.5, "rsqrt": -0.5, "square": 2.0}


def named(name: str) -> Polynomial:
    """Build the polynomial of one named input."""
    return frozenset([Monomial(powers=((name, 1.0),))])


def constant(value: Any) -> Polynomial:
    """Build the polynomial of a number, or of each number in an array."""
    sizes = {abs(float(number)) for number in np.unique(value)} - {0.0}
    if len(sizes) > _MOST_MONOMIALS:
        return UNKNOWN
    return frozenset(Monomial(numbers=() if size == 1 else (size,)) for size in sizes)


def expand(traced: ClosedJaxpr, inputs: Sequence[Polynomial]) -> list[Polynomial]:
    """Expand each output of a traced function, given what its inputs stand for."""
    jaxpr = traced.jaxpr
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known.update(zip(jaxpr.constvars, map(_captured, traced.consts), strict=True))

    def read(atom: Any) -> Polynomial:
        return constant(atom.val) if isinstance(atom, Literal) else known[atom]

    for equation in jaxpr.eqns:
        operands = [read(atom) for atom in equation.invars]
        if equation.primitive.name == "jit":
            results = expand(equation.params["jaxpr"], operands)
        else:
            result = _apply(equation, operands)
            results = [UNKNOWN if len(result) > _MOST_MONOMIALS else result] * len(equation.outvars)
        known.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _captured(value: Any) -> Polynomial:
    """Expand an array that the function closes over. One of several values is `UNKNOWN`."""
    try:
        return constant(value) if len(np.unique(value)) == 1 else UNKNOWN
    except TypeError:  # It belongs to an outer trace.
        return UNKNOWN


def _apply(equation: JaxprEqn, operands: Sequence[Polynomial]) -> Polynomial:
    name = equation.primitive.name
    if name in _SUMS:
        return frozenset().union(*operands)
    if name == "select_n":
        return frozenset().union(*operands[1:])
    if name.startswith("scatter"):
        combined = name in ("scatter", "scatter-add", "scatter-sub", "scatter_add")
        return operands[0] | operands[2] if combined else UNKNOWN
    if name in _SELECTIONS:  # An array's elements are not told apart.
        return operands[0] if len(operands[0]) == 1 else UNKNOWN
    if name in ("mul", "dot_general"):
        return _product(*operands)
    if name == "div":
        return _product(operands[0], _power(operands[1], -1.0))
    if name == "integer_pow":
        return _power(operands[0], equation.params["y"])
    if name == "pow" and isinstance(equation.invars[1], Literal):
        return _power(operands[0], float(equation.invars[1].val))
    if name in _EXPONENTS:
        return _power(operands[0], _EXPONENTS[name])
    return PLAIN


def _product(first: Polynomial, second: Polynomial) -> Polynomial:
    return frozenset(_times(a, b) for a in first for b in second)


def _times(first: Monomial, second: Monomial) -> Monomial:
    powers = dict(first.powers)
    for name, exponent in second.powers:
        powers[name] = powers.get(name, 0.0) + exponent
    remaining = sorted((name, exponent) for name, exponent in powers.items() if exponent)
    return Monomial(tuple(remaining), first.numbers + second.numbers)


def _power(base: Polynomial, exponent: float) -> Polynomial:
    """Raise each monomial apart, as if it alone made up the sum."""

    def raised(term: Monomial) -> Monomial:
        if not term.powers and abs(exponent) != 1:  # A response, such as (moisture / 0.2) ** 2.
            return Monomial()
        powers = tuple((name, power * exponent) for name, power in term.powers)
        with np.errstate(over="ignore", divide="ignore"):
            return Monomial(powers, tuple(np.power(term.numbers, float(exponent)).tolist()))

    return frozenset(map(raised, base))
