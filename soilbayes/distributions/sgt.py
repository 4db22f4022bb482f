"""The skewed generalised t distribution."""

from functools import partial
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import betainc, gammaln
from jaxtyping import Array, ArrayLike, PRNGKeyArray
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import promote_shapes, validate_sample

from soilbayes.distributions.logarithm import log


class _Shape(NamedTuple):
    """The constants that give an SGT variable mean 0 and variance 1."""

    log_beta: Array
    width: Array
    shift: Array


class SkewedGeneralisedT(Distribution):
    r"""The skewed generalised t (SGT) of Theodossiou (1998), in the form of Vrugt et al. (2022).

    With :math:`z = (x - loc) / scale + m`,

    .. math::
        p(x) = \frac{p}{2 k\, scale\, B(1/p, q/p)}
               \left(1 + \left(\frac{|z|}{k (1 + \lambda\,\mathrm{sign}\,z)}\right)^p
               \right)^{-(q + 1) / p},

    where m and k give z - m mean 0 and variance 1. Its tails fall as a power, so they can be
    heavier than any SEP's. With `skew` 0 and `peak` 2 it is Student's t.

    Args:
        loc: The mean.
        scale: The standard deviation.
        df: q, above 2: the degrees of freedom. The fewer, the heavier the tails.
        skew: :math:`\lambda`, in (-1, 1). Above 0 the right tail is the longer.
        peak: p, the exponent near the mode: 2 is round and 1 is pointed.
    """

    arg_constraints: ClassVar = {
        "loc": constraints.real,
        "scale": constraints.positive,
        "df": constraints.greater_than(2.0),
        "skew": constraints.open_interval(-1.0, 1.0),
        "peak": constraints.positive,
    }
    support = constraints.real

    def __init__(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        df: ArrayLike = 5.0,
        skew: ArrayLike = 0.0,
        peak: ArrayLike = 2.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        given = loc, scale, df, skew, peak
        self.loc, self.scale, self.df, self.skew, self.peak = promote_shapes(*given)
        super().__init__(jnp.broadcast_shapes(*map(jnp.shape, given)), validate_args=validate_args)

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        """The log density. Its gradient is finite at the mode."""
        shape = self._shape()
        constant = jnp.log(self.peak / (2 * shape.width)) - shape.log_beta
        _, power = self._power(value, shape)
        return constant - log(self.scale) - (self.df + 1) / self.peak * log(1 + power)

    @partial(jax.jit, static_argnames="sample_shape")
    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw samples, each by choosing a side of the mode and then a distance from it."""
        size = sample_shape + self.batch_shape
        near_key, far_key, side_key = jax.random.split(key, 3)
        power = jax.random.gamma(near_key, 1 / self.peak, size)
        power /= jax.random.gamma(far_key, self.df / self.peak, size)
        return self._from_power(power, jax.random.uniform(side_key, size) > (1 - self.skew) / 2)

    def cdf(self, value: ArrayLike) -> Array:
        """The cumulative distribution function."""
        right, power = self._power(value, self._shape())
        tail = self._tail(power) / 2
        return jnp.where(right, 1 - (1 + self.skew) * tail, (1 - self.skew) * tail)

    @jax.jit
    def icdf(self, q: ArrayLike) -> Array:
        """The quantile function, by bisection. It has no gradient."""
        right = q > (1 - self.skew) / 2
        tail = 2 * jnp.where(right, (1 - q) / (1 + self.skew), q / (1 - self.skew))

        def halve(_: int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bracket
            middle = (low + high) / 2
            beyond = self._tail(jnp.exp(middle)) > tail
            return jnp.where(beyond, middle, low), jnp.where(beyond, high, middle)

        limit = jnp.full(jnp.broadcast_shapes(tail.shape, self.batch_shape), 100.0)
        log_power, _ = jax.lax.fori_loop(0, 55, halve, (-limit, limit))
        power = jnp.where(tail > 0, jnp.exp(log_power), jnp.where(tail == 0, jnp.inf, jnp.nan))
        return self._from_power(power, right)

    @property
    def mean(self) -> Array:
        """The mean, which is `loc`."""
        return jnp.broadcast_to(self.loc, self.batch_shape)

    @property
    def variance(self) -> Array:
        """The variance, which is the square of `scale`."""
        return jnp.broadcast_to(self.scale**2, self.batch_shape)

    @jax.jit
    def _shape(self) -> _Shape:
        p, q, skew = self.peak, self.df, self.skew
        first, second, third = (
            gammaln((n + 1) / p) + gammaln((q - n) / p) - gammaln((q + 1) / p) for n in range(3)
        )
        size, square = jnp.exp(second - first), jnp.exp(third - first)
        width = jax.lax.rsqrt((1 + 3 * skew**2) * square - (2 * skew * size) ** 2)
        return _Shape(first, width, 2 * width * skew * size)

    def _power(self, value: ArrayLike, shape: _Shape) -> tuple[Array, Array]:
        """Whether `value` is right of the mode, and its distance in widths to the power p."""
        z = (value - self.loc) / self.scale + shape.shift
        distance = z / jnp.where(z >= 0, self.skew + 1, self.skew - 1) / shape.width
        if isinstance(self.peak, float) and self.peak == 2:  # Spares a logarithm and a power.
            return z >= 0, distance**2
        away = distance > 0
        power = jnp.exp(self.peak * log(jnp.where(away, distance, 1.0)))
        return z >= 0, jnp.where(away, power, distance * 0)

    def _from_power(self, power: Array, right: ArrayLike) -> Array:
        shape = self._shape()
        z = power ** (1 / self.peak) * shape.width * jnp.where(right, self.skew + 1, self.skew - 1)
        return self.loc + self.scale * (z - shape.shift)

    def _tail(self, power: Array) -> Array:
        """The share of one side's mass that lies beyond a distance."""
        near, far = 1 / self.peak, self.df / self.peak
        # Each form loses its digits where the other keeps them.
        inner = 1 - betainc(near, far, power / (1 + power))
        return jnp.where(power < 1e-3, inner, betainc(far, near, 1 / (1 + power)))
