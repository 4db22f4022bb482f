"""Take a traced program apart by what its equations depend on."""

from collections.abc import Callable, Sequence
from typing import Any

from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var, jaxpr_as_fun
from jaxtyping import Array


def dependents(equations: Sequence[JaxprEqn], sources: Sequence[Var]) -> set[Var]:
    """The `sources`, and every variable that is computed from one."""
    reached = set(sources)
    for equation in equations:
        if reached.intersection(variables(equation.invars)):
            reached.update(equation.outvars)
    return reached


def variables(atoms: Sequence[Any]) -> list[Var]:
    """The distinct variables among some operands, without the literals."""
    return list(dict.fromkeys(atom for atom in atoms if not isinstance(atom, Literal)))


def as_function(
    inputs: list[Var], equations: list[JaxprEqn], outputs: list[Any], origin: Jaxpr
) -> Callable[..., list[Array]]:
    """Make a function of some equations of the program `origin`."""
    info = origin.debug_info.with_unknown_names()
    return jaxpr_as_fun(ClosedJaxpr(Jaxpr([], inputs, outputs, equations, debug_info=info), []))
