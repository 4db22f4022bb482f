"""Put one value in the place of a density that failed, at no cost to its gradient."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike


@jax.custom_jvp
def unless(failed: ArrayLike, value: Array, fallback: ArrayLike) -> Array:
    """``where(failed, fallback, value)``, with the derivative of the value everywhere.

    Masking the derivative too would make each of its terms depend on the whole value, and XLA
    repeats that in every loop of the gradient.
    """
    return jnp.where(failed, fallback, value)


unless.defjvps(None, lambda tangent, *_: tangent, None)


def finite_log_density(total: Array) -> Array:
    """A log density, or minus infinity where it is not finite."""
    return unless(~jnp.isfinite(total), total, -jnp.inf)
