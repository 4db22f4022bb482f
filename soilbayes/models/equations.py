"""A model's functions taken apart from its solver, and the parameters that each depends on."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import jax
import numpy as np
from jax.extend.core import Literal
from jaxtyping import Array, ArrayLike, Float

Series: TypeAlias = Float[ArrayLike, " point"]

_Entry = TypeVar("_Entry")


class Equations(NamedTuple, Generic[_Entry]):
    """An entry for each function of a model, such as its values.

    Attributes:
        rates: The entry of each flux or vector field, by what messages call it.
        efflux: The entry of the efflux; in a pool model, of the factor from respired carbon to it.
        starts: The entry of each pool's or state's initial size, by its name.
    """

    rates: dict[str, _Entry]
    efflux: _Entry
    starts: dict[str, _Entry]


def parameters_read(
    evaluate: Callable[[Mapping[str, Array]], Equations[Array]], names: Sequence[str]
) -> Equations[frozenset[str]]:
    """Find the parameters from which each equation is computed. It is traced, and not run."""
    traced, shapes = jax.make_jaxpr(
        lambda numbers: evaluate(dict(zip(names, numbers, strict=True))), return_shape=True
    )([np.ones(())] * len(names))
    jaxpr = traced.jaxpr
    sources = {var: frozenset([name]) for var, name in zip(jaxpr.invars, names, strict=True)}

    def sources_of(atom: Any) -> frozenset[str]:
        return frozenset() if isinstance(atom, Literal) else sources.get(atom, frozenset())

    for equation in jaxpr.eqns:
        read = frozenset[str]().union(*map(sources_of, equation.invars))
        sources.update(dict.fromkeys(equation.outvars, read))
    return jax.tree.unflatten(jax.tree.structure(shapes), map(sources_of, jaxpr.outvars))
