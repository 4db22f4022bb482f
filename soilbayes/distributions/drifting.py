"""A series whose errors are drifts of several speeds plus white noise, at any times."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray
from numpyro.distributions import Distribution, Normal, constraints

from soilbayes.distributions.logarithm import log
from soilbayes.distributions.quantiles import from_normal_scores
from soilbayes.native import scan


class DriftingSeries(Distribution):
    r"""Errors that are a sum of Ornstein-Uhlenbeck drifts and white noise.

    The scaled error :math:`(x_t - loc_t) / scale_t` has variance 1. Drift k holds the share
    :math:`s_k` of that, and white noise the rest, so two values have the correlation

    .. math:: \rho_{ij} = \sum_k s_k \exp\left(-\sum_{i < t \le j} r_{kt}\right).

    One drift with white noise is ARMA(1, 1). One drift alone is AR(1), and its rate may vary in
    time (Ammann et al. 2019). Times may be uneven, so gaps need no mask. Each value follows the
    `innovation` law, moved to the mean and variance that a Kalman filter gives it from the values
    before. With normal innovations that is the exact Gaussian process.

    Args:
        loc: The mean of each value.
        scale: The standard deviation, or one for each value.
        shares: The share of the variance in each drift. They sum to at most 1.
        fading: :math:`r_{kt}`: the time since the value before, over that drift's time scale.
        innovation: A law with mean 0 and variance 1. By default, normal.
        compiled: False takes the portable JAX path, which is tens of times slower.
    """

    arg_constraints: ClassVar = {
        "loc": constraints.real_vector,
        "scale": constraints.independent(constraints.positive, 1),
        "shares": constraints.independent(constraints.unit_interval, 1),
    }
    support = constraints.real_vector
    pytree_data_fields = ("loc", "scale", "shares", "fading", "innovation")
    pytree_aux_fields = ("compiled",)

    def __init__(
        self,
        loc: Float[ArrayLike, " time"],
        scale: Float[ArrayLike, " #time"],
        shares: Float[ArrayLike, " drift"],
        fading: Float[ArrayLike, "drift time"],
        innovation: Distribution | None = None,
        *,
        compiled: bool = True,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.scale = jnp.broadcast_arrays(jnp.atleast_1d(loc), jnp.asarray(scale, float))
        self.shares, self.fading = jnp.asarray(shares, float), jnp.asarray(fading, float)
        if self.fading.shape != self.shares.shape + self.loc.shape or self.fading.ndim != 2:
            raise ValueError("fading needs a row for each share and a column for each value.")
        self.innovation = Normal(0.0, 1.0) if innovation is None else innovation
        self.compiled = compiled
        super().__init__((), self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Float[Array, " time"]:
        """`loc`."""
        return self.loc

    @property
    def variance(self) -> Float[Array, " time"]:
        """The square of `scale`."""
        return self.scale**2

    def log_prob(self, value: Float[ArrayLike, "... time"]) -> Array:
        """The log density of the whole series."""
        mean, sd = self.one_step_ahead(value)
        return (self.innovation.log_prob((value - mean) / sd) - log(sd)).sum(axis=-1)

    def one_step_ahead(
        self, value: Float[ArrayLike, "... time"]
    ) -> tuple[Float[Array, "... time"], Float[Array, "... time"]]:
        """The mean and standard deviation of each value, given those before it."""
        run = jnp.vectorize(lambda errors: self._filter(errors, False), signature="(t)->(t),(t)")
        mean, sd = run((value - self.loc) / self.scale)
        return self.loc + self.scale * mean, self.scale * sd

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        """Run the filter forwards on drawn innovations."""
        shocks = self.innovation.sample(key, sample_shape + self.event_shape)
        return self.loc + self.scale * self._from_shocks(shocks)

    def sample_copula(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw series in which `innovation` is each value's own law, and normal scores drift."""
        # Single precision reaches as far into the tails as the table of quantiles does.
        shocks = jax.random.normal(key, sample_shape + self.event_shape, jnp.float32)
        scores = self._from_shocks(shocks.astype(float))
        return self.loc + self.scale * from_normal_scores(self.innovation, scores)

    def _from_shocks(self, shocks: Float[Array, "... time"]) -> Float[Array, "... time"]:
        run = jnp.vectorize(lambda series: self._filter(series, True), signature="(t)->(t),(t)")
        mean, sd = run(shocks)
        return mean + sd * shocks

    def _filter(self, given: Float[Array, " time"], are_shocks: bool) -> tuple[Array, Array]:
        """Each scaled error's mean and sd, given the errors, or the innovations, before it.

        The state is each drift's mean, and the covariance that the past has explained. Both fade
        to zero, which is the stationary state.
        """
        drifts = range(len(self.shares))
        pairs = list(combinations_with_replacement(drifts, 2))

        def predict(state: Sequence[Array], kept: Sequence[Array]) -> Any:
            means = [kept[k] * state[k] for k in drifts]
            explained = {
                (j, k): kept[j] * kept[k] * state[at] for at, (j, k) in enumerate(pairs, len(kept))
            }
            rows = [sum(explained[min(j, k), max(j, k)] for j in drifts) for k in drifts]
            return means, explained, rows, 1 - sum(rows)

        def step(state: Sequence[Array], now: Sequence[Array], shares: Sequence[Array]) -> Any:
            means, explained, rows, variance = predict(state, now[1:])
            surprise = now[0] * jnp.sqrt(variance) if are_shocks else now[0] - sum(means)
            gains = [(shares[k] - rows[k]) / variance for k in drifts]
            return [
                *(means[k] + gains[k] * surprise for k in drifts),
                *(explained[j, k] + gains[j] * gains[k] * variance for j, k in pairs),
            ], variance

        kept = list(jnp.exp(-self.fading))
        start = jnp.zeros(len(kept) + len(pairs))
        (states, _, variance), _ = scan(step, start, [given, *kept], [*self.shares], self.compiled)
        return jnp.asarray(sum(kept[k] * states[:-1, k] for k in drifts)), jnp.sqrt(variance)
