"""The drift of a soil's whole level after the calibration period, which no residual can show.

Within that period the parameters absorb it. Its size therefore comes from forecasts at other
sites: benchmarks/choice.py.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from soilbayes.distributions import DriftingSeries
from soilbayes.models.parameter import Parameter

#: The time scale of the drift.
LEVEL_HOURS = 60 * 24.0


def level_parameter() -> Parameter:
    """Its size, which is fixed."""
    meaning = "sd of the log efflux's drift in forecasts"
    return Parameter("level_drift", 0.3, "-", meaning, "rolling origins", estimated=False)


def level_factors(
    key: PRNGKeyArray, hours: Float[np.ndarray, " time"], sd: ArrayLike
) -> Float[Array, " time"]:
    """Log-normal factors with mean 1, which are 1 up to hour 0 and wander from there."""
    since = np.append(0.0, hours.clip(0)) / LEVEL_HOURS
    # The tiny floor keeps two values at one time from having no variance between them.
    fading = np.diff(since, prepend=0.0).clip(1e-12)[None]
    path = DriftingSeries(0 * since, 1.0, jnp.ones(1), fading, validate_args=False).sample(key)
    from_zero = jnp.where(since > 0, path - np.exp(-since) * path[0], 0.0)
    return jnp.exp(sd * from_zero + sd**2 * np.expm1(-2 * since) / 2)[1:]
