"""A model given as a raw diffrax vector field, for what pools and fluxes cannot say."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from soilbayes.data.notation.units import Conversion, conversion
from soilbayes.data.site import Site
from soilbayes.data.spacing import HOUR
from soilbayes.exceptions import InputError, check_distinct
from soilbayes.models.base import Method, Run, check_solver
from soilbayes.models.declaration import (
    Named,
    Pool,
    RateLaw,
    as_array,
    as_scalar,
    check_function,
    explaining,
    not_finite,
)
from soilbayes.models.dynamic import DynamicModel, Failure
from soilbayes.models.forcing import Forcing
from soilbayes.models.parameter import Parameter


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OdeModel(DynamicModel):
    """Any ODE, on the portable path. Nothing keeps its states positive or its carbon conserved.

    Attributes:
        states: Their names and initial values, in the order of ``y``.
        vector_field: ``f(t, y, args)`` as for ``diffrax.ODETerm``. Time is in `time_unit`, and
            ``args`` is the pair of the drivers and the parameters, each read by attribute.
        efflux: In µmol CO2 m-2 s-1, as a function of ``y``, the drivers and the parameters.
        solver: A diffrax solver. It takes `substeps` equal steps in each step of the drivers.
    """

    states: Sequence[Pool]
    vector_field: Callable[[Any, Float[Array, " state"], tuple[Any, Any]], ArrayLike]
    efflux: RateLaw
    solver: diffrax.AbstractSolver = field(default_factory=diffrax.Heun)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_distinct("state", self.state_names)
        check_function(self.vector_field, "the vector field", "t, y, args")
        check_function(self.efflux, "the efflux", "y, d, p")
        check_solver(self.solver)

    @property
    def choices(self) -> dict[str, str]:
        """All that decides a simulation and that `equations` does not show, as text."""
        return {**super().choices, "the solver": type(self.solver).__name__}

    @property
    def _states(self) -> Sequence[Pool]:
        return self.states

    def _unit_to_check(self, parameter: Parameter) -> str:
        # States have no stated unit, so one may store an efflux as it is, to release it later.
        return "-" if conversion("efflux", parameter.unit) == Conversion() else parameter.unit

    def _change_and_efflux(
        self, hours: Any, state: Array, now: Forcing, values: Mapping[str, Array]
    ) -> tuple[Array, Array]:
        """The states' change per `time_unit`, and the efflux."""
        d = self._named_drivers(now)
        p = Named("parameter", values)
        with explaining("the vector field"):
            change = as_array(self.vector_field(hours / self.hours_per_unit, state, (d, p)))
            if change.shape != state.shape:
                raise InputError(f"It has the shape {change.shape}; return a value for each state.")
        with explaining("the efflux"):
            return change, as_scalar(as_array(self.efflux(state, d, p)).squeeze())

    def _rates_and_efflux(
        self, hours: Array, state: Sequence[Array], now: Forcing, values: Mapping[str, Array]
    ) -> tuple[dict[str, Array], Array]:
        change, efflux = self._change_and_efflux(hours, jnp.stack(state), now, values)
        return {"the vector field": change}, efflux

    def _solve(
        self,
        drivers: Forcing,
        first_year: Forcing | None,
        step: float,
        values: Mapping[str, Array],
        initial: Mapping[str, Array],
        method: Method,
    ) -> Run:
        if method.options:
            raise InputError(
                f"{self.name} takes fixed steps; leave out {', '.join(method.options)}."
            )
        solver = method.solver or self.solver
        return _solve(self, solver, drivers, step, method.substeps, values, initial)

    def _explain(self, failure: Failure, site: Site, drivers: Forcing, values: Any) -> None:
        step, state, _ = failure
        now: Forcing = {name: jnp.asarray(column)[step] for name, column in drivers.items()}
        change, efflux = self._change_and_efflux(step * (site.step / HOUR), state, now, values)
        names = [*(f"the rate of change of {name}" for name in self.state_names), "the efflux"]
        for name, value in zip(names, np.append(change, efflux), strict=True):
            if not np.isfinite(value):
                raise not_finite(site.time[step], name, value)
        raise self._diverged(site.time[step])

    def _structure(self) -> list[str]:
        states = [f"  {state.name:<20}{state.meaning}" for state in self.states]
        return [f"States (time in {self.time_unit}):", *states]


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
        change, efflux = model._change_and_efflux(time, state[:-1], now, values)
        return jnp.append(model._per_hour(change), efflux)

    term, size = diffrax.ODETerm(with_efflux), step / substeps

    def advance(state: Array, inputs: Any) -> tuple[Array, Array]:
        time, now = inputs
        arguments = term, time, time + size, jnp.append(state, 0.0), now
        # The drivers jump, so a solver must not reuse its last stage.
        following = solver.step(*arguments, solver.init(*arguments), True)[0]
        return following[:-1], following

    start = model.starting_states(drivers, values, initial)
    fine = {name: jnp.repeat(jnp.asarray(column), substeps) for name, column in drivers.items()}
    _, states = jax.lax.scan(advance, start, (size * jnp.arange(len(fine["step"])), fine))
    names = [state.name for state in model.states]
    return Run(
        states[:, -1].reshape(-1, substeps).sum(axis=1) / step,
        {name: states[substeps - 1 :: substeps, index] for index, name in enumerate(names)},
        dict(zip(names, start, strict=True)),
        "diffrax",
    )
