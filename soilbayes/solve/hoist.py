"""Move what does not depend on the pools out of the time loop.

Arrhenius terms and the like are then computed once for all steps, vectorised, and the loop
is left with a few scalar operations on the pools.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params
from jaxtyping import Array

from soilbayes.exceptions import InputError
from soilbayes.native.rearranging import INDEXING, REARRANGEMENTS
from soilbayes.native.scalarise import is_small
from soilbayes.runtime.jaxprs import as_function, dependents, variables
from soilbayes.solve.network import Rates, Scalar, Series

# Cheaper to redo in the loop, which waits on latency anyway, than to pass through memory.
_CHEAP = {"add", "sub", "mul", "div", "neg", "max", "min"}
# What arrays, masks and indices are built with.
_BUILDING = {*_CHEAP, *REARRANGEMENTS, *INDEXING, "convert_element_type", "iota", "jit", "select_n"}
_BUILDING |= {"lt", "le", "gt", "ge", "eq", "ne"}


class Hoisted(NamedTuple):
    """The in-loop function ``rates(pools, series at one step, constants)``, and its inputs."""

    rates: Callable[[Sequence[Scalar], Sequence[Array], Sequence[Array]], Sequence[Scalar]]
    series: list[Array]
    constants: list[Array]


def hoist(rates: Rates, n_pools: int, drivers: Mapping[str, Series]) -> Hoisted:
    """Split the rates into a part outside the time loop, evaluated here, and a part inside."""
    zero = jnp.zeros(())
    traced = jax.make_jaxpr(lambda pools, values: rates(pools, dict(zip(drivers, values))))(  # noqa: B905
        [zero] * n_pools, [zero] * len(drivers)
    )
    jaxpr = traced.jaxpr
    pool_vars, driver_vars = jaxpr.invars[:n_pools], jaxpr.invars[n_pools:]
    if jaxpr.effects:
        raise InputError("A rate law has a side effect, such as jax.debug.print; remove it.")
    equations, results = _without_repeats(jaxpr)
    # A fixed array stays in sight of the loop, which can then skip its zeros and index by it.
    tables = {
        var: value
        for var, value in zip(jaxpr.constvars, traced.consts, strict=True)
        if np.ndim(value) and not isinstance(value, jax.core.Tracer)
    }
    on_drivers = dependents(equations, driver_vars)
    inside, outside = _partition(equations, results, pool_vars, on_drivers, list(tables))

    local = {*pool_vars, *tables, *(var for equation in inside for var in equation.outvars)}
    read = variables([*(var for equation in inside for var in equation.invars), *results])
    series = [var for var in read if var not in local and var in on_drivers]
    series = series or driver_vars[:1]  # The loop takes its length from them.
    constants = [var for var in read if var not in local and var not in on_drivers]

    outer = as_function([*jaxpr.constvars, *driver_vars], outside, series + constants, jaxpr)
    inner = as_function([*pool_vars, *tables, *series, *constants], inside, results, jaxpr)

    def outside_loop(*now: Scalar) -> tuple[list[Array], list[Array]]:
        values = outer(*traced.consts, *now)
        return _elements(series, values), _elements(constants, values[len(series) :])

    def in_loop(pools: Sequence[Scalar], now: Sequence[Array], fixed: Sequence[Array]) -> Any:
        return inner(*pools, *tables.values(), *_arrays(series, now), *_arrays(constants, fixed))

    return Hoisted(in_loop, *jax.vmap(outside_loop, out_axes=(0, None))(*drivers.values()))


def _partition(
    equations: Sequence[JaxprEqn],
    results: Sequence[Any],
    pools: Sequence[Var],
    on_drivers: set[Var],
    tables: Sequence[Var],
) -> tuple[list[JaxprEqn], list[JaxprEqn]]:
    """Choose the equations for inside the loop, and those for outside. A few go in both."""
    on_pools = dependents(equations, pools)
    known = set(tables)
    for equation in equations:
        if _builds(equation) and known.issuperset(variables(equation.invars)):
            known.update(equation.outvars)

    def belongs_inside(equation: Any) -> bool:
        output = equation.outvars[0]
        if output in on_pools or output in known:
            return True
        unknown: Any = [var for var in variables(equation.invars) if var not in known]
        if output.aval.shape:  # A matrix of a few rates then enters the loop as those rates.
            return _builds(equation) and all(var.aval.dtype in (float, bool) for var in unknown)
        # One that joins two series would have the loop read both, and return both cotangents.
        joins_series = sum(var in on_drivers for var in unknown) != 1
        return equation.primitive.name in _CHEAP and not (joins_series or output in needed_outside)

    inside: list[JaxprEqn] = []
    outside: list[JaxprEqn] = []
    needed_inside = set(variables(results))
    needed_outside: set[Var] = set()
    for equation in reversed(equations):
        wanted_inside = not needed_inside.isdisjoint(equation.outvars)
        goes_inside = wanted_inside and belongs_inside(equation)
        if goes_inside:
            inside.append(equation)
            needed_inside.update(variables(equation.invars))
        if (wanted_inside and not goes_inside) or needed_outside.intersection(equation.outvars):
            outside.append(equation)
            needed_outside.update(variables(equation.invars))
    return inside[::-1], outside[::-1]


def _builds(equation: Any) -> bool:
    """Whether an equation only builds small arrays, by cheap steps that a compiled loop has."""
    atoms = *equation.invars, *equation.outvars
    nested = [inner for called in jaxprs_in_params(equation.params) for inner in called.eqns]
    return (
        equation.primitive.name in _BUILDING
        and all(is_small(atom) and atom.aval.dtype != np.float32 for atom in atoms)
        and all(map(_builds, nested))
    )


def _elements(inputs: Sequence[Any], values: Sequence[Array]) -> list[Array]:
    """List the values of the loop's inputs, with each small array as its elements."""
    found: list[Array] = []
    for var, value in zip(inputs, values, strict=False):
        found += list(value.ravel()) if var.aval.shape and is_small(var) else [value]
    return found


def _arrays(inputs: Sequence[Any], elements: Sequence[Array]) -> Iterator[Array]:
    """Undo `_elements`."""
    remaining = iter(elements)
    for var in inputs:
        if var.aval.shape and is_small(var):
            flat = [next(remaining) for _ in range(math.prod(var.aval.shape))]
            yield jnp.array(flat, var.aval.dtype).reshape(var.aval.shape)
        else:
            yield next(remaining)


def _without_repeats(jaxpr: Jaxpr) -> tuple[list[JaxprEqn], list[Any]]:
    """Drop equations that repeat an earlier one, as when two fluxes share a rate law."""
    seen: dict[object, JaxprEqn] = {}
    aliases: dict[Var, Var] = {}

    def original(atom: Any) -> Any:
        return atom if isinstance(atom, Literal) else aliases.get(atom, atom)

    for traced in jaxpr.eqns:
        equation = traced.replace(invars=[original(atom) for atom in traced.invars])
        operands = [
            (a.aval, np.asarray(a.val).tobytes()) if isinstance(a, Literal) else a
            for a in equation.invars
        ]
        outputs = [type(var) for var in equation.outvars]  # A dropped output cannot be reused.
        key = (equation.primitive, *operands, *outputs, *equation.params.items())
        aliases.update(zip(equation.outvars, seen.setdefault(key, equation).outvars, strict=True))
    return list(seen.values()), [original(atom) for atom in jaxpr.outvars]
