"""A model declared as pools and the fluxes between them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from soilbayes.data.grid import HOUR
from soilbayes.data.site import Site
from soilbayes.exceptions import unknown
from soilbayes.models.base import Method, Model, Run, by_attribute, forcing
from soilbayes.solve import Forced, Network, integrate

INPUT = "input"
CO2 = "CO2"

#: µmol CO2 m-2 s-1 from 1 mg C cm-3 h-1 over 1 m of depth.
EFFLUX_PER_RESPIRATION = 1e3 / 12.011 * 1e6 / 3600

#: (pools, drivers, parameters), each read by attribute -> a rate
RateLaw: TypeAlias = Callable[[Any, Any, Any], ArrayLike]


@dataclass(frozen=True)
class Pool:
    """A stock of carbon in mg C cm-3. `initial` takes the first drivers and the parameters."""

    name: str
    meaning: str
    initial: Callable[[Any, Any], ArrayLike]


@dataclass(frozen=True)
class Flux:
    """Carbon that moves from a pool, or from `INPUT`, to a pool or to `CO2`.

    `rate` is per unit of the source, in h-1. For an input it is in mg C cm-3 h-1.
    """

    source: str
    destination: str
    rate: RateLaw
    process: str = ""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PoolModel(Model):
    """Pools and fluxes. The efflux is all that flows to CO2, over the parameter ``depth`` (m)."""

    pools: tuple[Pool, ...]
    fluxes: tuple[Flux, ...]

    def __post_init__(self) -> None:
        names = [pool.name for pool in self.pools]
        for flux in self.fluxes:
            if flux.source not in (sources := [*names, INPUT]):
                raise unknown("source", flux.source, sources)
            destinations = [name for name in names if name != flux.source]
            destinations += [CO2] * (flux.source != INPUT)
            if flux.destination not in destinations:
                raise unknown(f"way from {flux.source} to", flux.destination, destinations)

    def ode(
        self, site: Site, parameters: Mapping[str, ArrayLike] | None = None
    ) -> tuple[Float[Array, " pool+1"], Forced]:
        """``y0`` and ``args`` for ``diffrax.diffeqsolve`` with `soilbayes.solve.vector_field`.

        Time is in hours from the start of the first step. The state is the pools and, last, the
        carbon respired so far.
        """
        values = {**self.defaults, **(parameters or {})}
        start, problem = self._problem(forcing(site), site.step / HOUR, values, {})
        return jnp.append(start, 0.0), problem

    def _problem(
        self,
        drivers: Mapping[str, ArrayLike],
        step: float,
        values: Mapping[str, ArrayLike],
        initial: Mapping[str, Array],
    ) -> tuple[Float[Array, " pool"], Forced]:
        index = {pool.name: number for number, pool in enumerate(self.pools)}
        for name in initial.keys() - index.keys():
            raise unknown("pool", name, index)
        parameters = by_attribute(values)

        def rates(pools: Sequence[Array], now: Mapping[str, Array]) -> list[Array]:
            arguments = by_attribute(dict(zip(index, pools, strict=True))), by_attribute(now)
            return [jnp.asarray(flux.rate(*arguments, parameters), float) for flux in self.fluxes]

        series = {name: jnp.asarray(column) for name, column in drivers.items()}
        first = by_attribute({name: column[0] for name, column in series.items()})
        start = [initial.get(pool.name, pool.initial(first, parameters)) for pool in self.pools]
        edges = tuple((index.get(flux.source), index.get(flux.destination)) for flux in self.fluxes)
        return jnp.asarray(start, float), Forced(Network(edges, rates), series, step)

    def _solve(
        self,
        drivers: Mapping[str, Float[np.ndarray, " step"]],
        step: float,
        values: Mapping[str, Array],
        initial: Mapping[str, Array],
        method: Method,
    ) -> Run:
        return _solve(self, drivers, step, values, initial, vars(method))

    def _structure(self) -> list[str]:
        return [
            "Pools (mg C cm-3):",
            *(f"  {pool.name:<12}{pool.meaning}" for pool in self.pools),
            "Fluxes:",
            *(f"  {f.source:<12}-> {f.destination:<12}{f.process}" for f in self.fluxes),
        ]


@eqx.filter_jit
def _solve(
    model: PoolModel,
    drivers: Mapping[str, ArrayLike],
    step: float,
    values: Mapping[str, Array],
    initial: Mapping[str, Array],
    method: Mapping[str, Any],
) -> Run:
    start, problem = model._problem(drivers, step, values, initial)
    pools, respired, path = integrate(problem, start, **method)
    efflux = respired * (values["depth"] * EFFLUX_PER_RESPIRATION / step)
    return Run(efflux, {pool.name: pools[:, i] for i, pool in enumerate(model.pools)}, path)
