"""A network under stepwise drivers as a diffrax problem, and MPRK22 as a diffrax solver."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import diffrax
import jax.numpy as jnp
from jaxtyping import Array, Float

from soilbayes.solve.network import Network, Scalar, Series
from soilbayes.solve.patankar import patankar_step


class Forced(NamedTuple):
    """The ``args`` of the ODE: a network, and drivers that each hold for one `step`."""

    network: Network
    drivers: Mapping[str, Series]
    step: float

    @property
    def n_steps(self) -> int:
        """The length of the drivers."""
        return len(next(iter(self.drivers.values())))

    def drivers_at(self, time: Any) -> dict[str, Scalar]:
        """The drivers in force at `time`, counted from the start of the first step."""
        # Compared with the nearest jump time itself, since time / step may round across it.
        nearest = jnp.rint(time / self.step)
        index = jnp.clip(nearest.astype(int) - (time < self.step * nearest), 0, self.n_steps - 1)
        return {name: values[index] for name, values in self.drivers.items()}


def vector_field(
    time: Any, state: Float[Array, " pool+1"], args: Forced
) -> Float[Array, " pool+1"]:
    """For ``diffrax.ODETerm``. The state is the pools and, last, the carbon respired so far."""
    return args.network.tendency(state, args.drivers_at(time))


class MPRK22(diffrax.AbstractSolver):
    """A positive, carbon-conserving solver of second order (Burchard et al. 2003).

    It takes fixed steps, and holds the drivers at their values in the middle of each. The term
    is ``ODETerm(vector_field)`` and ``args`` is a `Forced`, from which it reads the fluxes.
    """

    term_structure: ClassVar = diffrax.ODETerm
    interpolation_cls: ClassVar[Callable[..., Any]] = diffrax.LocalLinearInterpolation

    def order(self, terms: Any) -> int:
        """Two."""
        return 2

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any) -> None:
        """The scheme keeps no state."""

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any, solver_state: Any, made_jump: Any
    ) -> Any:
        """Advance from `t0` to `t1`."""
        edges, rates = args.network
        drivers = args.drivers_at(0.5 * (t0 + t1))
        pools, respired = patankar_step(edges, lambda y: rates(y, drivers), list(y0[:-1]), t1 - t0)
        y1 = jnp.stack([*pools, y0[-1] + respired])
        return y1, None, {"y0": y0, "y1": y1}, None, diffrax.RESULTS.successful

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> Any:
        """The vector field."""
        return terms.vf(t0, y0, args)


def diffrax_states(
    problem: Forced,
    initial: Float[Array, " pool"],
    solver: diffrax.AbstractSolver,
    substeps: int,
    options: Mapping[str, Any],
) -> Float[Array, "step+1 pool+1"]:
    """Solve with any diffrax solver, and save at every edge of the driver grid.

    An adaptive solver gets PID control that knows where the drivers jump. Any other takes
    `substeps` equal steps within each driver step. `options` go to ``diffrax.diffeqsolve``.
    """
    edges = problem.step * jnp.arange(problem.n_steps + 1)
    controller: diffrax.AbstractStepSizeController
    if isinstance(solver, diffrax.AbstractAdaptiveSolver):
        controller = diffrax.ClipStepSizeController(
            diffrax.PIDController(rtol=1e-7, atol=1e-10), jump_ts=edges[1:-1]
        )
        max_steps = 4096 + 256 * problem.n_steps
    else:
        # A stage at a step's end would read the next step's drivers, unless it stops just short.
        within = edges[:-1, None] + problem.step * jnp.arange(substeps) / substeps
        short = edges[1:, None] - 1e-9 * problem.step
        controller = diffrax.StepTo(jnp.append(jnp.hstack([within, short]).ravel(), edges[-1]))
        max_steps = (substeps + 1) * problem.n_steps
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(vector_field),
        solver,
        edges[0],
        edges[-1],
        None,
        jnp.append(initial, 0.0),
        problem,
        saveat=diffrax.SaveAt(ts=edges),
        **{"stepsize_controller": controller, "max_steps": max_steps, "throw": False, **options},
    )
    return jnp.asarray(solution.ys)
