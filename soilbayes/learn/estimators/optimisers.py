"""The trainers that optax and optimistix lack, as optax transformations of one flat vector.

Each update also gets the loss as ``value``, and its function as ``value_fn``.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array
from optax import GradientTransformationExtraArgs as Transformation


def adaptive_momentum(rate: float = 0.01, momentum: float = 0.9) -> Transformation:
    """Return gradient descent with momentum and the adaptive rate of Vogl et al. (1988).

    The rate grows by 5 % after a gain. A step that loses over 4 % is dropped, with its momentum,
    and the rate falls by 30 %.
    """

    def update(
        gradient: Array, state: Any, params: Array, *, value: Array, value_fn: Any, **_: Any
    ) -> Any:
        size, last_step = state
        step = momentum * last_step - (1 - momentum) * size * gradient
        new_value = value_fn(params + step)
        accepted = new_value <= 1.04 * value
        step = jnp.where(accepted, step, 0.0)
        size = size * jnp.where(accepted, jnp.where(new_value < value, 1.05, 1.0), 0.7)
        return step, (size, step)

    return Transformation(lambda params: (jnp.array(rate, float), 0 * params), update)


class _Beale(NamedTuple):
    gradient: Array
    direction: Array
    restart: Array  # The direction at the last restart,
    change: Array  # and the gradient's change along it.
    steps: Array


def powell_beale() -> Transformation:
    """Return Beale's three-term conjugate directions, restarted by the tests of Powell (1977)."""

    def update(gradient: Array, state: _Beale, params: Any = None, **_: Any) -> Any:
        change = gradient - state.gradient
        square = gradient @ gradient
        two_term = -gradient + (gradient @ change) / (state.direction @ change) * state.direction
        gamma = (gradient @ state.change) / (state.restart @ state.change)
        three_term = two_term + gamma * state.restart
        orthogonal = jnp.abs(gradient @ state.gradient) < 0.2 * square
        downhill = jnp.abs(three_term @ gradient + square) < 0.2 * square
        keep = orthogonal & downhill & (state.steps < len(gradient))
        direction = jnp.select([keep, two_term @ gradient < 0], [three_term, two_term], -gradient)
        restart = jnp.where(keep, state.restart, state.direction)
        along = jnp.where(keep, state.change, change)
        steps = jnp.where(keep, state.steps + 1, 1)
        return direction, _Beale(gradient, direction, restart, along, steps)

    return Transformation(lambda params: _Beale._make([*[0 * params] * 4, jnp.array(0)]), update)


def scaled_conjugate_gradient() -> Transformation:
    """Return Møller's (1993) scaled conjugate gradient: damped curvature, and no line search."""

    def update(
        gradient: Array, state: Any, params: Array, *, value: Array, value_fn: Any, **_: Any
    ) -> Any:
        direction, damping, count = state
        restart = (count % len(gradient) == 0) | (direction @ gradient >= 0)
        direction = jnp.where(restart, -gradient, direction)
        slope, square = -direction @ gradient, direction @ direction
        curvature = direction @ jax.jvp(jax.grad(value_fn), (params,), (direction,))[1]
        damping = jnp.where(curvature + damping * square > 0, damping, -2 * curvature / square)
        damped = curvature + damping * square
        step = slope / damped * direction
        new_value, new_gradient = jax.value_and_grad(value_fn)(params + step)
        agreement = 2 * damped * (value - new_value) / slope**2
        raised = damping + damped * (1 - agreement) / square
        damping = jnp.select([agreement < 0.25, agreement < 0.75], [raised, damping], damping / 4)
        conjugate = (new_gradient @ (new_gradient - gradient)) / slope * direction - new_gradient
        accepted = agreement >= 0
        direction = jnp.where(accepted, conjugate, direction)
        return jnp.where(accepted, step, 0.0), (direction, damping, count + accepted)

    return Transformation(lambda params: (0 * params, jnp.array(1e-6, float), jnp.array(0)), update)


def bayesian_regularisation(residuals: Any, count: Any) -> Transformation:
    """Return Levenberg-Marquardt on ``|residuals|^2 + decay |weights|^2``, for `count` rows.

    After each gain the decay is set from MacKay's (1992) effective number of parameters g, to
    ``g |residuals|^2 / ((count - g) |weights|^2)`` (Foresee and Hagan 1997).
    """

    def update(_: Array, state: Any, params: Array, **__: Any) -> Any:
        decay, damping = state
        old = residuals(params)
        jacobian = jax.jacfwd(residuals)(params)
        eigenvalues, axes = jnp.linalg.eigh(jacobian.T @ jacobian)
        gradient = jacobian.T @ old + decay * params
        step = -axes @ (axes.T @ gradient / (eigenvalues + decay + damping))
        moved = params + step
        new = residuals(moved)
        accepted = new @ new + decay * moved @ moved < old @ old + decay * params @ params
        effective = (eigenvalues / (eigenvalues + decay)).sum()
        renewed = effective * (new @ new) / (jnp.maximum(count - effective, 1) * (moved @ moved))
        damping = (damping * jnp.where(accepted, 0.1, 10.0)).clip(1e-12, 1e12)
        decay = jnp.where(accepted, renewed.clip(1e-12), decay)
        return jnp.where(accepted, step, 0.0), (decay, damping)

    return Transformation(lambda _: (jnp.array(1e-6, float), jnp.array(1.0, float)), update)


def resilient() -> Transformation:
    """Return optax's RPROP with this step's update; optax 0.2.9 gives the previous step's."""
    rprop = optax.scale_by_rprop(0.01, min_step_size=1e-12)

    def update(gradient: Array, state: Any, params: Any = None, **_: Any) -> Any:
        state = rprop.update(gradient, state)[1]
        return -state.prev_updates, state

    return Transformation(rprop.init, update)
