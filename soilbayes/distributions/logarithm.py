"""A logarithm that XLA can vectorise.

On a CPU, ``jnp.log`` calls the C library once for each double, and keeps all that is fused with it
scalar too. In a likelihood that takes as long as solving the soil model.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

_MANTISSA_BITS = 52
_ROOT_HALF = int(np.sqrt(0.5).view(np.int64))
_TERMS = 10  # The next is below 3e-17 of the sum.


@jax.custom_jvp
def _log(value: ArrayLike) -> Array:
    """The natural logarithm, to a relative 1e-15.

    With ``value = m 2^e`` and m within a factor of sqrt 2 of 1, it is
    ``e log 2 + 2 artanh((m - 1) / (m + 1))``, and the series of artanh converges fast.
    """
    value = jnp.asarray(value, float)
    if value.dtype != jnp.float64:  # XLA vectorises single precision itself.
        return jnp.log(value)
    bits = value.view(jnp.int64)
    exponent = (bits - _ROOT_HALF) >> _MANTISSA_BITS
    mantissa = (bits - (exponent << _MANTISSA_BITS)).view(jnp.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = jnp.zeros_like(value)
    for term in reversed(range(_TERMS)):
        series = series * ratio**2 + 2 / (2 * term + 1)
    finite = exponent.astype(jnp.int32) * np.log(2) + ratio * series
    otherwise = jnp.where(value == 0, -jnp.inf, jnp.where(value > 0, jnp.inf, jnp.nan))
    return jnp.where((value > 0) & (value < jnp.inf), finite, otherwise)


_log.defjvps(lambda tangent, _, value: tangent / value)
# Under jit two calls on one value trace to equal equations, of which a solver keeps one.
log = jax.jit(_log)
