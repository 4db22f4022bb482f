"""Any distribution of one number, restricted to a range. numpyro truncates only a few families."""

from contextlib import suppress

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray
from numpyro.distributions import Distribution, constraints


def within(low: float, high: float) -> constraints.Constraint:
    """The constraint to a range, either end of which may be infinite."""
    if np.isfinite(high):
        return constraints.interval(low, high) if np.isfinite(low) else constraints.less_than(high)
    return constraints.greater_than(low) if np.isfinite(low) else constraints.real


def ends_of(distribution: Distribution) -> tuple[float, float]:
    """The lower and the upper end of a distribution's support."""
    support = distribution.support
    low, high = getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)
    return float(low), float(high)


def restricted(base: Distribution, low: float, high: float) -> Distribution:
    """The `base`, truncated if it reaches beyond the range."""
    return base if ends_of(base) == (low, high) else Truncated(base, low, high)


class Truncated(Distribution):
    """A `base` distribution between `low` and `high`. It is normalised if the base has a cdf."""

    pytree_data_fields = ("base", "log_mass")
    pytree_aux_fields = ("low", "high")

    def __init__(self, base: Distribution, low: float, high: float) -> None:
        self.base, self.low, self.high, self.log_mass = base, low, high, 0.0
        with jax.ensure_compile_time_eval(), suppress(NotImplementedError):
            least, most = ends_of(base)
            below = base.cdf(low) if low > least else 0.0
            self.log_mass = float(np.log((base.cdf(high) if high < most else 1.0) - below))
        super().__init__(validate_args=False)

    @property
    def support(self) -> constraints.Constraint:
        """The range."""
        return within(self.low, self.high)

    def log_prob(self, value: ArrayLike) -> Array:
        """The log density, which is minus infinity outside the range."""
        return jnp.where(self._holds(value), self.base.log_prob(value) - self.log_mass, -jnp.inf)

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw from the base until every value lies within the range."""

        def redraw(state: tuple[Array, Array]) -> tuple[Array, Array]:
            following, used = jax.random.split(state[0])
            fresh = self.base.sample(used, sample_shape)
            return following, jnp.where(self._holds(state[1]), state[1], fresh)

        start = key, jnp.full(sample_shape, jnp.nan)
        return jax.lax.while_loop(lambda state: ~self._holds(state[1]).all(), redraw, start)[1]

    def _holds(self, value: ArrayLike) -> Array:
        return jnp.logical_and(jnp.greater_equal(value, self.low), jnp.less_equal(value, self.high))
