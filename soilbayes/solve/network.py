"""A pool model as the solvers see it: numbered pools, joined by fluxes."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
from jaxtyping import Array, Float

Scalar: TypeAlias = Float[Array, ""]
Series: TypeAlias = Float[Array, " step"]

#: (source pool, destination pool). No source is an input; no destination is respiration.
Edge: TypeAlias = tuple[int | None, int | None]

#: (pools, drivers) -> a rate per edge: per unit of its source, or absolute for an input.
Rates: TypeAlias = Callable[[Sequence[Scalar], Mapping[str, Scalar]], Sequence[Scalar]]


class PoolSystem(NamedTuple):
    """A compartmental system: the `edges` along which carbon flows, and their `rates`."""

    edges: tuple[Edge, ...]
    rates: Rates

    def tendency(
        self, state: Float[Array, " pool+1"], drivers: Mapping[str, Scalar]
    ) -> Float[Array, " pool+1"]:
        """Return the time derivative of the pools and, last, of the carbon respired so far."""
        pools = list(state[:-1])
        change = [jnp.zeros(())] * len(state)
        for (source, destination), rate in zip(self.edges, self.rates(pools, drivers), strict=True):
            flux = rate if source is None else rate * pools[source]
            if source is not None:
                change[source] -= flux
            change[-1 if destination is None else destination] += flux
        return jnp.stack(change)
