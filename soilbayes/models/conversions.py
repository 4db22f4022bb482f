"""Refuse a parameter whose unit of time is not that of the rate which it reaches.

Numbers in code have no units, so this cannot prove a conversion right. It refuses only where none
of the numbers between a parameter and a rate could be the conversion that is due.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from soilbayes.data.notation.units import GRAMS_PER_HOUR
from soilbayes.exceptions import InputError
from soilbayes.models import monomials
from soilbayes.models.equations import Equations
from soilbayes.models.monomials import PLAIN, UNKNOWN, Monomial, Polynomial
from soilbayes.models.parameter import Parameter
from soilbayes.models.time_units import HOURS, time_dimension

_MICROMOLES_PER_GRAM = 3600 / GRAMS_PER_HOUR
#: Conversions that are often written, and so copied to where another is due.
_USUAL = (24.0, 168.0, 365.25, 3600.0, 8766.0, 86400.0, 1 / GRAMS_PER_HOUR)
#: A year of 360 days and a month of 30 are near enough.
_TOLERANCE = 0.02
_MOST_NUMBERS = 12


def check_conversions(
    evaluate: Callable[..., Equations[Any]],
    parameters: Sequence[Parameter],
    drivers: Mapping[str, bool],
    n_states: int,
    time_unit: str,
) -> None:
    """Refuse a rate, or an efflux, that takes a parameter in the wrong unit of time.

    Args:
        evaluate: The model's `equations`.
        parameters: The model's parameters.
        drivers: For each driver's name, whether its unit is known to hold no time.
        n_states: How many pools or states the model has.
        time_unit: The unit of time of the model's rates.
    """
    inputs = (
        UNKNOWN,
        [PLAIN] * n_states,
        {name: PLAIN if timeless else UNKNOWN for name, timeless in drivers.items()},
        {parameter.name: _meaning(parameter) for parameter in parameters},
    )
    series = jax.tree.map(lambda _: np.ones(1), inputs[:3])
    values = {parameter.name: np.ones(()) for parameter in parameters}

    def folded(*arguments: Any) -> Equations[Any]:
        with jax.ensure_compile_time_eval():  # So that jnp.log(2) is a number, too.
            return evaluate(*arguments)

    traced, shapes = jax.make_jaxpr(folded, return_shape=True)(*series, values)
    outputs = monomials.expand(traced, jax.tree.leaves(inputs))
    expanded = jax.tree.unflatten(jax.tree.structure(shapes), outputs)
    units = {parameter.name: parameter.unit for parameter in parameters}
    for name, rate in expanded.rates.items():
        if mismatch := _unconverted(rate, units, time_unit):
            cause, remedy = mismatch
            raise InputError(
                f"{cause} {name}, which is per {time_unit}; {remedy}, or state the unit of all the "
                "model's rates, as in time_unit='d' or 'yr'."
            )
    # The states' unit is unknown, so only a familiar conversion can be seen to be the wrong one.
    familiar = frozenset(term for term in expanded.efflux if any(map(_is_usual, term.numbers)))
    if mismatch := _unconverted(familiar, units, "s"):
        raise InputError(
            f"{mismatch[0]} the efflux, which is in µmol CO2 m-2 s-1; convert it there. 1 g C m-2 "
            f"is {1 / GRAMS_PER_HOUR:.4g} of those if per hour, and {1 / 24 / GRAMS_PER_HOUR:.4g} "
            "if per day."
        )


def _meaning(parameter: Parameter) -> Polynomial:
    """Return a parameter's polynomial: its name if its unit holds time, else any conversion."""
    if time_dimension(parameter.unit) != (0, 1.0):
        return monomials.named(parameter.name)
    if not parameter.estimated and _is_usual(parameter.default):
        return monomials.constant(parameter.default)
    return PLAIN


def _unconverted(rate: Polynomial, units: Mapping[str, str], per: str) -> tuple[str, str] | None:
    """Find a term that is not `per` this time unit, and word the cause and the remedy."""
    for term in sorted(rate, key=str):
        dimensions = [(time_dimension(units[name]), exponent) for name, exponent in term.powers]
        if sum(dimension.power * exponent for dimension, exponent in dimensions) != -1:
            continue  # Something whose unit is not stated holds time as well.
        due = HOURS[per] * math.prod(dim.to_hours**exponent for dim, exponent in dimensions)
        if _close(due, 1.0):
            # A conversion to hours may be left over from before the model stated its unit.
            if per in ("h", "s") or not _close(math.prod(term.numbers), 1 / HOURS[per]):
                continue
            remedy = "take the conversion to hours out"
        elif _may_convert(term, due):
            continue
        elif due < 1:
            remedy = f"divide that term by {1 / due:.6g}"
        else:
            remedy = f"multiply that term by {due:.6g}"
        names = " with ".join(f"{name}, in {units[name]}," for name, _ in term.powers)
        return f"The parameter {names} is not converted to the unit of", remedy
    return None


def _may_convert(term: Monomial, due: float) -> bool:
    """Whether a term's numbers could hold the factor that is `due`, alone or within another."""
    products: set[float] = set()
    for number in term.numbers[:_MOST_NUMBERS]:
        products |= {number, *(number * product for product in products)}
    factors = (due, due * _MICROMOLES_PER_GRAM, due / _MICROMOLES_PER_GRAM)
    if any(_close(product, factor) for product in products for factor in factors):
        return True
    unexplained = math.prod(number for number in term.numbers if not _is_coefficient(number))
    return not (_close(unexplained, 1.0) or _is_usual(unexplained))


def _is_coefficient(number: float) -> bool:
    """Whether a number is too round or too near 1 to hide a conversion, as 0.45 / 24 does."""
    if not 1e-3 <= number <= 1e3:
        return False
    for size in (number, 1 / number):
        if _has_digits(size, 1) or (10 < size < 50 and _has_digits(size / 5, 1)):
            return True
        if 1 / 8 < size < 8 and (_has_digits(size, 3) or math.isclose(size, math.log(2))):
            return True
    return False


def _has_digits(number: float, digits: int) -> bool:
    return math.isclose(number, float(f"{number:.{digits}g}"))


def _is_usual(number: float) -> bool:
    return any(_close(number, usual) or _close(number, 1 / usual) for usual in _USUAL)


def _close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_TOLERANCE)
