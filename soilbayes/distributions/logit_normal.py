"""A share whose logit is normal."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax.scipy.special import expit, logit
from jax.scipy.stats import norm
from jaxtyping import Array, ArrayLike, PRNGKeyArray
from numpyro.distributions import Distribution, constraints


class LogitNormal(Distribution):
    """The law of x, where ``log(x / (1 - x))`` is normal with the mean `loc` and the sd `scale`."""

    arg_constraints: ClassVar = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.unit_interval

    def __init__(
        self, loc: ArrayLike, scale: ArrayLike, *, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = loc, scale
        shape = jnp.broadcast_shapes(jnp.shape(loc), jnp.shape(scale))
        super().__init__(shape, validate_args=validate_args)

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw shares."""
        return expit(
            self.loc + self.scale * jax.random.normal(key, sample_shape + self.batch_shape)
        )

    def log_prob(self, value: ArrayLike) -> Array:
        """The log density, which is minus infinity outside 0 to 1."""
        share = jnp.asarray(value)
        density = norm.logpdf(logit(share), self.loc, self.scale) - jnp.log(share * (1 - share))
        return jnp.where((share > 0) & (share < 1), density, -jnp.inf)

    def cdf(self, value: ArrayLike) -> Array:
        """The probability of a smaller share."""
        return norm.cdf(logit(value), self.loc, self.scale)
