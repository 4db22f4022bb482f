"""The ten trainers behind one interface, and the loop that stops them early."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import lineax
import optax
import optimistix as optx
from jaxtyping import Array, Float

from soilbayes.learn.estimators import optimisers

Vector = Float[Array, " weight"]
#: A trainer that has not moved for so many tries has converged.
_STUCK = 40


class Problem(NamedTuple):
    """The residuals of `count` rows, as a function of the weights."""

    residuals: Callable[[Vector], Array]
    count: Any

    def loss(self, weights: Vector) -> Array:
        """Return the mean squared residual at these weights."""
        return (self.residuals(weights) ** 2).sum() / self.count


def _from_optimistix(solver: Any) -> Callable[[Problem, Vector], Any]:
    def init(problem: Problem, start: Vector) -> Any:
        least_squares = isinstance(solver, optx.AbstractLeastSquaresSolver)

        def fn(weights: Vector, _: None) -> tuple[Array, None]:
            return problem.residuals(weights) if least_squares else problem.loss(weights), None

        tags = frozenset[object]()
        state = solver.init(fn, start, None, {}, *jax.eval_shape(fn, start, None), tags)
        return state, lambda weights, now: solver.step(fn, weights, None, {}, now, tags)[:2]

    return init


def _from_optax(build: Callable[[Problem], Any]) -> Callable[[Problem, Vector], Any]:
    def init(problem: Problem, start: Vector) -> Any:
        optimiser = build(problem)

        def step(weights: Vector, state: Any) -> Any:
            value, grad = jax.value_and_grad(problem.loss)(weights)
            update, state = optimiser.update(
                grad, state, weights, value=value, grad=grad, value_fn=problem.loss
            )
            return weights + update, state

        return optimiser.init(start), step

    return init


def _conjugate(method: Any) -> Any:
    search: Any = optx.BacktrackingArmijo(0.5, 0.3, 64.0)
    return _from_optimistix(optx.NonlinearCG(0, 0, method=method, search=search))


def _wolfe(curvature: float) -> Any:
    return optax.scale_by_zoom_linesearch(20, curv_rtol=curvature, initial_guess_strategy="one")


def trainers() -> dict[str, Callable[[Problem, Vector], Any]]:
    """Return the trainers by name. Each maps a problem and a start to a first state and a step."""
    normal = lineax.Normal(lineax.Cholesky())  # Several times faster than QR on so tall a Jacobian.
    return {
        "lm": _from_optimistix(optx.LevenbergMarquardt(0, 0, linear_solver=normal)),
        "br": _from_optax(lambda problem: optimisers.bayesian_regularisation(*problem)),
        "bfg": _from_optimistix(optx.BFGS(0, 0)),
        "cgb": _from_optax(lambda _: optax.chain(optimisers.powell_beale(), _wolfe(0.1))),
        "cgf": _conjugate(optx.fletcher_reeves),
        "cgp": _conjugate(optx.polak_ribiere),
        "gdx": _from_optax(lambda _: optimisers.adaptive_momentum()),
        # Battiti's (1992) one-step secant is BFGS from the identity, with a memory of one step.
        "oss": _from_optax(lambda _: optax.lbfgs(None, 1, False, _wolfe(0.5))),
        "rp": _from_optax(lambda _: optimisers.resilient()),
        "scg": _from_optax(lambda _: optimisers.scaled_conjugate_gradient()),
    }


class Descent(NamedTuple):
    """The progress of one training run.

    It holds the best weights, their validation loss, and counts of accepted steps (`epochs`), of
    those since the best (`since_best`), and of tries in a row that did not move (`idle`).
    """

    weights: Vector
    loss: Array
    epochs: Array
    since_best: Array
    idle: Array


def descend(
    name: str, training: Problem, validation: Problem, start: Vector, epochs: Any, patience: Any
) -> Descent:
    """Train until the validation loss has not fallen for `patience` accepted steps."""
    state, step = trainers()[name](training, start)
    state, fixed = eqx.partition(state, eqx.is_array)

    def advance(carry: Any) -> Any:
        weights, state, best = carry
        moved, state = step(weights, eqx.combine(state, fixed))
        loss = validation.loss(moved)
        changed = jnp.any(moved != weights)
        better = loss < best.loss
        best = Descent(
            weights=jnp.where(better, moved, best.weights),
            loss=jnp.where(better, loss, best.loss),
            epochs=best.epochs + changed,
            since_best=jnp.where(better, 0, best.since_best + changed),
            idle=jnp.where(jnp.isfinite(loss), jnp.where(changed, 0, best.idle + 1), _STUCK),
        )
        return moved, eqx.filter(state, eqx.is_array), best

    def continues(carry: Any) -> Array:
        *_, best = carry
        return (best.epochs < epochs) & (best.since_best < patience) & (best.idle < _STUCK)

    first = Descent(start, validation.loss(start), *jnp.zeros(3, int))
    return jax.lax.while_loop(continues, advance, (start, state, first))[2]
