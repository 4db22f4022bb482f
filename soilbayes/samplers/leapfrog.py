"""A leapfrog step that divides itself where the density is too stiff for it.

One step size must otherwise suit a posterior's narrowest corner, or chains stick there. This is the
deterministic rule of WALNUTS (arXiv 2506.18746): take the fewest of 1, 2, 4, ... substeps that
keep the energy within a tolerance. The step stands only if the way back would choose the same.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int
from numpyro.infer.hmc_util import IntegratorState

#: The change in energy that a step may make. Usual steps stay far below it.
TOLERANCE = 2.0


class Position(NamedTuple):
    """A position, with what numpyro does not hand on: its potential, and the gradients spent."""

    point: Float[Array, " dim"]
    potential: Float[Array, ""]
    spent: Float[Array, ""]


class _Trial(NamedTuple):
    """Of a run of 2^level substeps, out from the start or `back` from the `end` that was found."""

    state: IntegratorState
    taken: Int[Array, ""]
    level: Int[Array, ""]
    back: Bool[Array, ""]
    end: IntegratorState
    spent: Float[Array, ""]
    over: Bool[Array, ""]
    stands: Bool[Array, ""]


def dividing_leapfrog(
    potential: Callable[[Array], Array], most_halvings: Array
) -> Callable[[Array, Any, IntegratorState], IntegratorState]:
    """The integrator that ``numpyro.infer.hmc_util.build_tree`` takes, for unit masses.

    A step that does not stand gets infinite energy, which ends the trajectory, and an infinite
    gradient, which tells it from a divergence. All trials share one call of the gradient, so that
    it is compiled once.
    """

    def update(size: Array, _: Any, given: IntegratorState) -> IntegratorState:
        (position, height, spent), momentum, _, gradient = given
        start = IntegratorState(position, momentum, height, gradient)

        def substep(trial: _Trial) -> _Trial:
            count = 1 << trial.level
            state = _leapfrog(potential, jnp.where(trial.back, -size, size) / count, trial.state)
            origin = _choose(trial.back, trial.end, start)
            error = jnp.abs(_energy(state) - _energy(origin))
            arrived, good = trial.taken + 1 == count, error <= TOLERANCE

            found = arrived & ~trial.back & (good | (trial.level >= most_halvings))
            end, back = _choose(found, state, trial.end), trial.back | found
            level = trial.level + arrived * jnp.where(back, -1, 1)
            refuted = arrived & trial.back & good
            return _Trial(
                _choose(arrived, _choose(back, end, start), state),
                jnp.where(arrived, 0, trial.taken + 1),
                level,
                back,
                end,
                trial.spent + 1,
                refuted | (level < 0) | (found & ~jnp.isfinite(error)),
                ~refuted,
            )

        no, zero = jnp.array(False), jnp.array(0)
        first = _Trial(start, zero, zero, no, start, spent, no, ~no)
        last = jax.lax.while_loop(lambda trial: ~trial.over, substep, first)
        irreversible = last.end._replace(potential_energy=jnp.inf, z_grad=jnp.inf)
        end = _choose(last.stands, last.end, irreversible)
        return end._replace(z=Position(end.z, end.potential_energy, last.spent))

    return update


def was_irreversible(gradient: Float[Array, " dim"]) -> Bool[Array, ""]:
    """Whether a trajectory's tip is a step that did not stand."""
    return jnp.isposinf(gradient).all()


def _leapfrog(
    potential: Callable[[Array], Array], size: Array, state: IntegratorState
) -> IntegratorState:
    momentum = state.r - size / 2 * state.z_grad
    position = state.z + size * momentum
    value, gradient = jax.value_and_grad(potential)(position)
    return IntegratorState(position, momentum - size / 2 * gradient, value, gradient)


def _energy(state: IntegratorState) -> Array:
    return state.potential_energy + state.r @ state.r / 2


def _choose(which: Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(which, a, b), if_true, if_false)
