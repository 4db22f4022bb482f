"""A system of pools under stepwise drivers as a diffrax problem, and the solver MPRK22."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import diffrax
import jax.numpy as jnp
from jaxtyping import Array, Float

from soilbayes.exceptions import InputError
from soilbayes.solve.any_solver import (
    check_controller,
    default_controller,
    drivers_at,
    solve_across_jumps,
)
from soilbayes.solve.network import PoolSystem, Scalar, Series
from soilbayes.solve.patankar import patankar_step

#: The keywords of ``diffrax.diffeqsolve`` that `diffrax_states` leaves to its caller.
DIFFRAX_OPTIONS = (
    "stepsize_controller",
    "adjoint",
    "event",
    "max_steps",
    "throw",
    "progress_meter",
)


class OdeProblem(NamedTuple):
    """The ``args`` of the ODE: a system of pools, and drivers that each hold for one `step`."""

    network: PoolSystem
    drivers: Mapping[str, Series]
    step: float

    @property
    def n_steps(self) -> int:
        """The number of driver steps."""
        return len(next(iter(self.drivers.values())))

    def drivers_at(self, time: Any) -> dict[str, Scalar]:
        """Return the drivers in force at `time`, counted from the start of the first step."""
        return drivers_at(self.drivers, self.step, time)


def vector_field(
    time: Any, state: Float[Array, " pool+1"], args: OdeProblem
) -> Float[Array, " pool+1"]:
    """Return the time derivative of a pool model's state, for ``diffrax.ODETerm``.

    The state is the pools and, last, the carbon respired so far.
    """
    return args.network.tendency(state, args.drivers_at(time))


class MPRK22(diffrax.AbstractSolver):
    """A positive, carbon-conserving solver of second order (Burchard et al. 2003).

    It takes fixed steps, and holds the drivers at their values in the middle of each. It needs
    each flux apart, and reads them from ``args``, which is an `OdeProblem`. So the only term that
    it accepts is ``ODETerm(vector_field)``, which is the sum of those fluxes.
    """

    term_structure: ClassVar = diffrax.ODETerm
    interpolation_cls: ClassVar[Callable[..., Any]] = diffrax.LocalLinearInterpolation

    def order(self, terms: Any) -> int:
        """Return the scheme's order of convergence, which is 2."""
        return 2

    def init(self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any) -> None:
        """Return no solver state, since the scheme keeps none."""

    def step(
        self, terms: Any, t0: Any, t1: Any, y0: Any, args: Any, solver_state: Any, made_jump: Any
    ) -> Any:
        """Advance the pools and the respired carbon by one Patankar step, from `t0` to `t1`."""
        _check_problem(terms, args)
        edges, rates = args.network
        # To solve backwards in time, diffrax negates the times and the term's control.
        dt = terms.contr(t0, t1)
        drivers = args.drivers_at(jnp.sign(dt) * 0.5 * (t0 + t1))
        pools, respired = patankar_step(edges, lambda y: rates(y, drivers), list(y0[:-1]), dt)
        y1 = jnp.stack([*pools, y0[-1] + respired])
        return y1, None, {"y0": y0, "y1": y1}, None, diffrax.RESULTS.successful

    def func(self, terms: Any, t0: Any, y0: Any, args: Any) -> Any:
        """Evaluate the vector field at the time `t0` and the state `y0`."""
        return terms.vf(t0, y0, args)


def _check_problem(terms: Any, args: Any) -> None:
    """Refuse a problem whose vector field is not the one that MPRK22 would solve."""
    term = getattr(terms, "term", terms)  # diffeqsolve wraps it.
    is_ours = type(term) is diffrax.ODETerm and term.vector_field is vector_field
    if not (is_ours and isinstance(args, OdeProblem)):
        raise InputError(
            "MPRK22 solves only ODETerm(soilbayes.solve.vector_field), with the args from a "
            "PoolModel's ode(); for any other vector field choose a solver such as diffrax.Heun()."
        )


def check_options(
    solver: diffrax.AbstractSolver | None, substeps: int, options: Mapping[str, Any]
) -> None:
    """Refuse `substeps` under step-size control, or such control without an adaptive solver."""
    controller = options.get("stepsize_controller")
    adaptive = isinstance(solver, diffrax.AbstractAdaptiveSolver)
    if substeps > 1 and (adaptive or controller is not None):
        chooser = type(solver if controller is None else controller).__name__
        raise InputError(f"{chooser} chooses the steps itself; leave out substeps.")
    check_controller(solver, controller)


def diffrax_states(
    problem: OdeProblem,
    initial: Float[Array, " pool"],
    solver: diffrax.AbstractSolver,
    substeps: int,
    options: Mapping[str, Any],
) -> Float[Array, "step+1 pool+1"]:
    """Solve with any diffrax solver, and save at every edge of the driver grid.

    An adaptive solver gets PID control that knows where the drivers jump. Any other takes
    `substeps` equal steps within each driver step. `options` go to ``diffrax.diffeqsolve``.
    """
    if isinstance(solver, diffrax.AbstractAdaptiveSolver):
        options = {"stepsize_controller": default_controller(), **options}
    edges = problem.step * jnp.arange(problem.n_steps + 1)
    start = jnp.append(initial, 0.0)
    return solve_across_jumps(vector_field, problem, start, edges, solver, substeps, options)
