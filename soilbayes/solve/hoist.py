"""Move what does not depend on the pools out of the time loop.

Arrhenius terms and the like are then computed once for all steps, vectorised, and the loop
is left with a few scalar operations on the pools.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var
from jaxtyping import Array

from soilbayes.exceptions import InputError
from soilbayes.runtime.jaxprs import as_function, dependents, variables
from soilbayes.solve.network import Rates, Scalar, Series

# Cheaper to redo in the loop, which waits on latency anyway, than to pass through memory.
_CHEAP = {"add", "sub", "mul", "div", "neg", "max", "min"}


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
    on_pools, on_drivers = dependents(equations, pool_vars), dependents(equations, driver_vars)

    inside: list[JaxprEqn] = []
    outside: list[JaxprEqn] = []
    needed_outside: set[Var] = set()
    for equation in reversed(equations):
        output: Any = equation.outvars[0]
        # One that joins two series would have the loop read both, and return both cotangents.
        varying = [var for var in variables(equation.invars) if var in on_drivers]
        cheap = equation.primitive.name in _CHEAP and len(varying) == 1 and not output.aval.shape
        if output in on_pools or (cheap and output not in needed_outside):
            inside.insert(0, equation)
        else:
            outside.insert(0, equation)
            needed_outside.update(variables(equation.invars))

    local = {*pool_vars, *(var for equation in inside for var in equation.outvars)}
    read = variables([*(var for equation in inside for var in equation.invars), *results])
    series = [var for var in read if var not in local and var in on_drivers]
    series = series or driver_vars[:1]  # The loop takes its length from them.
    constants = [var for var in read if var not in local and var not in on_drivers]

    outer = as_function([*jaxpr.constvars, *driver_vars], outside, series + constants, jaxpr)
    inner = as_function([*pool_vars, *series, *constants], inside, results, jaxpr)
    values = jax.vmap(
        lambda *now: tuple(outer(*traced.consts, *now)),
        out_axes=(0,) * len(series) + (None,) * len(constants),
    )(*drivers.values())
    return Hoisted(
        lambda pools, now, fixed: inner(*pools, *now, *fixed),
        list(values[: len(series)]),
        list(values[len(series) :]),
    )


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
