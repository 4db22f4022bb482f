"""A model given as a raw diffrax vector field, for what pools and fluxes cannot say."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from soilbayes.data.grid import HOUR
from soilbayes.data.site import Site
from soilbayes.exceptions import InputError, check_distinct
from soilbayes.models.base import Method, Model, Run
from soilbayes.models.declaration import Named, Pool, RateLaw, explaining
from soilbayes.models.forcing import Forcing
from soilbayes.models.pools import starting_pools


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OdeModel(Model):
    """Any ODE, on the portable path. Nothing keeps its states positive or its carbon conserved.

    Attributes:
        states: Their names and initial values, in the order of ``y``.
        vector_field: ``f(t, y, args)`` as for ``diffrax.ODETerm``. Time is in hours, and ``args``
            is the pair of the drivers and the parameters, each read by attribute.
        efflux: In µmol CO2 m-2 s-1, as a function of ``y``, the drivers and the parameters.
        solver: A diffrax solver. It takes `substeps` equal steps in each step of the drivers.
    """

    states: Sequence[Pool]
    vector_field: Callable[[Any, Float[Array, " state"], tuple[Any, Any]], ArrayLike]
    efflux: RateLaw
    solver: diffrax.AbstractSolver = field(default_factory=diffrax.Heun)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_distinct("state", [state.name for state in self.states])

    def _solve(
        self, site: Site, values: Mapping[str, Array], initial: Mapping[str, Array], method: Method
    ) -> Run:
        if method.options:
            raise InputError(
                f"{self.name} takes fixed steps; leave out {', '.join(method.options)}."
            )
        drivers, solver = self.forcing(site, values), method.solver or self.solver
        return _solve(self, solver, drivers, site.step / HOUR, method.substeps, values, initial)

    def _structure(self) -> list[str]:
        return ["States:", *(f"  {state.name:<20}{state.meaning}" for state in self.states)]


@eqx.filter_jit
def _solve(
    model: OdeModel,
    solver: diffrax.AbstractSolver,
    drivers: Forcing,
    step: float,
    substeps: int,
    values: Mapping[str, Array],
    initial: Mapping[str, Array],
) -> Run:
    def with_efflux(time: Any, state: Array, now: Forcing) -> Array:
        d, p = Named("driver", now), Named("parameter", values)
        with explaining("the vector field"):
            change = jnp.asarray(model.vector_field(time, state[:-1], (d, p)), float)
            if change.shape != state[:-1].shape:
                raise InputError(f"It has the shape {change.shape}; return a value for each state.")
        with explaining("the efflux"):
            return jnp.append(change, model.efflux(state[:-1], d, p))

    term, size = diffrax.ODETerm(with_efflux), step / substeps

    def advance(state: Array, inputs: Any) -> tuple[Array, Array]:
        time, now = inputs
        arguments = term, time, time + size, jnp.append(state, 0.0), now
        # The drivers jump, so a solver must not reuse its last stage.
        following = solver.step(*arguments, solver.init(*arguments), True)[0]
        return following[:-1], following

    start = starting_pools(model.states, drivers, values, initial)
    fine = {name: jnp.repeat(jnp.asarray(column), substeps) for name, column in drivers.items()}
    _, states = jax.lax.scan(advance, start, (size * jnp.arange(len(fine["step"])), fine))
    names = [state.name for state in model.states]
    return Run(
        states[:, -1].reshape(-1, substeps).sum(axis=1) / step,
        {name: states[substeps - 1 :: substeps, index] for index, name in enumerate(names)},
        dict(zip(names, start, strict=True)),
        "diffrax",
    )
