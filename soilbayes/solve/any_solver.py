"""Any diffrax solver and step-size controller, under drivers that jump from step to step."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any, TypeAlias

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import optimistix as optx
from jaxtyping import Array, ArrayLike, Float

from soilbayes.exceptions import InputError
from soilbayes.solve.network import Scalar, Series

#: (time, state, drivers) -> each state's rate of change and, last, a flux
Field: TypeAlias = Callable[[Any, Float[Array, " state"], Any], Float[Array, " state+1"]]

_RTOL, _ATOL = 1e-7, 1e-10


def default_controller() -> diffrax.PIDController:
    """Return the step-size control of an adaptive solver that was given none."""
    return diffrax.PIDController(rtol=_RTOL, atol=_ATOL)


def check_controller(solver: diffrax.AbstractSolver | None, controller: Any) -> None:
    """Refuse what is no step-size controller, or an adaptive one without an adaptive solver."""
    if not isinstance(controller, diffrax.AbstractStepSizeController | None):
        raise InputError(
            f"stepsize_controller is {controller!r}; give a diffrax controller, such as "
            "diffrax.PIDController(rtol=1e-6, atol=1e-9)."
        )
    is_adaptive = isinstance(controller, diffrax.AbstractAdaptiveStepSizeController)
    if is_adaptive and not isinstance(solver, diffrax.AbstractAdaptiveSolver):
        raise InputError(
            f"{type(controller).__name__} needs an adaptive solver; give one too, such as "
            "solver=diffrax.Tsit5()."
        )


def describe_controller(controller: diffrax.AbstractStepSizeController) -> str:
    """Name a controller, with any tolerances."""
    name = type(controller).__name__
    if isinstance(controller, diffrax.AbstractAdaptiveStepSizeController):
        return f"{name}(rtol={controller.rtol}, atol={controller.atol})"
    return name


def drivers_at(drivers: Mapping[str, Series], step: Any, time: Any) -> dict[str, Scalar]:
    """Return the drivers in force at `time`, counted from the start of the first `step`."""
    # Compared with the nearest jump time itself, since time / step may round across it.
    nearest = jnp.rint(time / step)
    index = nearest.astype(int) - (time < step * nearest)
    return {name: values[jnp.clip(index, 0, len(values) - 1)] for name, values in drivers.items()}


def field_states(
    field: Field,
    drivers: Mapping[str, Series],
    step: ArrayLike,
    initial: Float[Array, " state"],
    solver: diffrax.AbstractSolver,
    substeps: int,
    options: Mapping[str, Any],
) -> tuple[Float[Array, "step state"], Series]:
    """Solve a field under drivers that each hold for one `step`, with `options` for diffeqsolve.

    Returns:
        The states after each step of the drivers, and the flux's integral over it. They are not
        finite from where the solver failed.
    """
    how = drivers, step, solver, substeps, options
    inner = solver.solver if isinstance(solver, diffrax.AbstractWrappedSolver) else solver
    if "adjoint" in options or not isinstance(inner, diffrax.AbstractImplicitSolver):
        return _field_states(field, initial, *how)

    def solve(is_on: Array) -> tuple[Array, Array]:
        def switched(time: Any, state: Array, now: Any) -> Array:
            # Twice, so that no NaN of the field reaches the state's derivative in either mode.
            return jnp.where(is_on, field(time, jnp.where(is_on, state, 0.0), now), 0.0)

        return _field_states(switched, jnp.where(is_on, initial, 0.0), *how)

    return _failing_quietly(eqx.filter_closure_convert(solve, jnp.array(True)))


@eqx.filter_custom_vjp
def _failing_quietly(solve: Callable[[Array], Any]) -> Any:
    """Run a solve that can be switched off. Where it fails, its gradient is NaN.

    The adjoint of an implicit solver raises an error at any NaN, which would end a whole fit for
    one bad draw. So that adjoint runs with the field switched off.
    """
    return solve(jnp.array(True))


@_failing_quietly.def_fwd
def _failing_quietly_forward(perturbed: Any, solve: Callable[[Array], Any]) -> tuple[Any, Any]:
    results = solve(jnp.array(True))
    return results, results


@_failing_quietly.def_bwd
def _failing_quietly_backward(results: Any, cotangents: Any, perturbed: Any, solve: Any) -> Any:
    pairs = zip(results, cotangents, strict=True)
    dense = tuple(jnp.zeros_like(result) if given is None else given for result, given in pairs)
    is_finite = jnp.stack([jnp.isfinite(values).all() for values in (*results, *dense)]).all()
    varied, fixed = eqx.partition(solve, perturbed)
    _, pull = jax.vjp(lambda varied: eqx.combine(varied, fixed)(is_finite), varied)
    [gradient] = pull(tuple(jnp.where(is_finite, values, 0.0) for values in dense))
    return jax.tree.map(lambda values: jnp.where(is_finite, values, jnp.nan), gradient)


def _field_states(
    field: Field,
    initial: Float[Array, " state"],
    drivers: Mapping[str, Series],
    step: ArrayLike,
    solver: diffrax.AbstractSolver,
    substeps: int,
    options: Mapping[str, Any],
) -> tuple[Float[Array, "step state"], Series]:
    start = jnp.append(initial, 0.0)
    edges = jnp.arange(len(next(iter(drivers.values()))) + 1) * step
    if options:
        states = solve_across_jumps(
            lambda time, y, series: field(time, y[:-1], drivers_at(series, step, time)),
            drivers,
            start,
            edges,
            solver,
            substeps,
            options,
        )
        return states[1:, :-1], jnp.diff(states[:, -1])

    # Equal steps need none of diffeqsolve's bookkeeping, which would take most of the time.
    terms = _terms(lambda time, y, now: field(time, y[:-1], now), solver)
    solver, size = _with_tolerances(solver), step / substeps

    def advance(state: Array, inputs: Any) -> tuple[Array, Array]:
        time, now = inputs
        arguments = terms, time, time + size, state.at[-1].set(0.0), now
        # The drivers jump, so a solver must not reuse its last stage.
        following, *_, result = solver.step(*arguments, solver.init(*arguments), True)
        following = following * jnp.where(result == diffrax.RESULTS.successful, 1.0, jnp.nan)
        return following, following

    fine = {name: jnp.repeat(values, substeps) for name, values in drivers.items()}
    _, states = jax.lax.scan(advance, start, (_subdivided(edges, substeps).ravel(), fine))
    return states[substeps - 1 :: substeps, :-1], states[:, -1].reshape(-1, substeps).sum(axis=1)


def solve_across_jumps(
    vector_field: Callable[..., Array],
    args: Any,
    initial: Float[Array, " state"],
    edges: Float[Array, " step+1"],
    solver: diffrax.AbstractSolver,
    substeps: int,
    options: Mapping[str, Any],
) -> Float[Array, "step+1 state"]:
    """Call ``diffrax.diffeqsolve`` on a field that jumps at the `edges`, and save at each of them.

    Between two edges it takes `substeps` equal steps, or at least that many under an adaptive
    ``stepsize_controller`` among the `options`.
    """
    controller = options.get("stepsize_controller")
    n_steps, starts = len(edges) - 1, _subdivided(edges, substeps)
    max_steps = 4096 + (256 + substeps) * n_steps
    if isinstance(controller, diffrax.AbstractAdaptiveStepSizeController):
        between = starts[:, 1:].ravel() if substeps > 1 else None
        controller = diffrax.ClipStepSizeController(controller, between, jump_ts=edges[1:-1])
    else:
        solver = _with_tolerances(solver)
    if isinstance(controller, diffrax.ConstantStepSize | None):
        # A stage at a step's end would read the next step's drivers, unless it stops just short.
        short = edges[1:, None] - 1e-9 * edges[1]
        controller = diffrax.StepTo(jnp.append(jnp.hstack([starts, short]).ravel(), edges[-1]))
        max_steps = (substeps + 1) * n_steps
    solution = diffrax.diffeqsolve(
        _terms(vector_field, solver),
        solver,
        edges[0],
        edges[-1],
        None,
        initial,
        args,
        saveat=diffrax.SaveAt(ts=edges),
        **{"max_steps": max_steps, "throw": False, **options, "stepsize_controller": controller},
    )
    return jnp.asarray(solution.ys)


def _subdivided(edges: Float[Array, " step+1"], substeps: int) -> Float[Array, "step substep"]:
    return edges[:-1, None] + edges[1] * jnp.arange(substeps) / substeps


def _terms(vector_field: Callable[..., Array], solver: diffrax.AbstractSolver) -> Any:
    """Build the solver's terms. One that splits the field takes all of it implicitly."""
    term = diffrax.ODETerm(vector_field)
    if isinstance(getattr(solver, "tableau", None), diffrax.MultiButcherTableau):
        return diffrax.MultiTerm(diffrax.ODETerm(lambda time, y, args: jnp.zeros_like(y)), term)
    return term


def _with_tolerances(solver: Any) -> Any:
    """Fill in what an implicit solver's root finder would take from an adaptive controller."""
    if isinstance(solver, diffrax.AbstractWrappedSolver):
        return eqx.tree_at(lambda outer: outer.solver, solver, _with_tolerances(solver.solver))
    if not isinstance(solver, diffrax.AbstractImplicitSolver):
        return solver
    unset = diffrax.ImplicitEuler().root_finder.rtol
    for name, value in {"rtol": _RTOL, "atol": _ATOL, "norm": optx.rms_norm}.items():
        if getattr(solver.root_finder, name) is unset:
            solver = eqx.tree_at(attrgetter(f"root_finder.{name}"), solver, value)
    return solver
