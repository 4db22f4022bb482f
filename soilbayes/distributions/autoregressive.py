"""A series with autoregressive, heteroscedastic errors, and gaps."""

from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray
from numpyro.distributions import Distribution, Normal, constraints

from soilbayes.distributions import kalman
from soilbayes.distributions.logarithm import log
from soilbayes.distributions.sep import SkewExponentialPower


class AutoregressiveSeries(Distribution):
    r"""A series on a regular grid, whose errors :math:`e_t = x_t - loc_t` follow an AR(p) process.

    By default, as in Schoups and Vrugt (2010) and Elshall et al. (2019, Eqs. 4, 5, 10, 11),
    `scale` is the standard deviation of the innovation:

    .. math:: e_t = \sum_i \phi_i e_{t-i} + scale_t\, a_t .

    With `scale_first`, as in Evin et al. (2013), it is the standard deviation of the error:

    .. math:: n_t = e_t / scale_t, \quad n_t = \sum_i \phi_i n_{t-i} + v\, a_t, \quad
              \mathrm{Var}\, n_t = 1 .

    The innovations :math:`a_t` have mean 0 and variance 1. The process starts in the stationary
    state of its first scale. At the start and after a gap, a value has the innovations'
    distribution, moved to the exact conditional mean and variance. That is exact for normal
    innovations; for others, which have no closed form there, it matches those two moments.

    Args:
        loc: The mean at each step. Time is the last axis.
        scale: A scale, or one for each step.
        partial_correlations: The p partial autocorrelations, on the last axis. Any values in
            (-1, 1) give a stationary process. For p = 1 this is :math:`\phi_1`.
        xi: The skew of SEP innovations. Without `xi` and `beta` the innovations are normal.
        beta: The kurtosis of SEP innovations.
        innovation: Any other distribution with mean 0 and variance 1, in place of those.
        observed: Which steps have a value; a concrete array. The others never reach the density.
        scale_first: Whether `scale` is that of the error, and not of the innovation.
    """

    arg_constraints: ClassVar = {
        "loc": constraints.real_vector,
        "scale": constraints.independent(constraints.positive, 1),
        "partial_correlations": constraints.independent(constraints.open_interval(-1, 1), 1),
    }
    support = constraints.real_vector
    pytree_data_fields = ("loc", "scale", "partial_correlations", "innovation")
    pytree_aux_fields = ("_observed", "scale_first")

    def __init__(
        self,
        loc: Float[ArrayLike, "*#batch time"],
        scale: Float[ArrayLike, "*#batch #time"],
        partial_correlations: Float[ArrayLike, "*#batch order"],
        xi: Float[ArrayLike, "*#batch"] | None = None,
        beta: Float[ArrayLike, "*#batch"] | None = None,
        *,
        innovation: Distribution | None = None,
        observed: Bool[np.ndarray, " time"] | None = None,
        scale_first: bool = False,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.scale = jnp.broadcast_arrays(jnp.atleast_1d(loc), jnp.asarray(scale, float))
        self.partial_correlations = jnp.atleast_1d(jnp.asarray(partial_correlations, float))
        self.scale_first = scale_first
        self.innovation = Normal(0.0, 1.0) if innovation is None else innovation
        if xi is not None or beta is not None:
            self.innovation = SkewExponentialPower(
                xi=jnp.expand_dims(1.0 if xi is None else xi, -1),
                beta=jnp.expand_dims(0.0 if beta is None else beta, -1),
                validate_args=validate_args,
            )
        n_steps = self.loc.shape[-1]
        mask = np.ones(n_steps, bool) if observed is None else np.asarray(observed, bool)
        if mask.shape != (n_steps,) or not mask.any():
            raise ValueError(f"observed must have {n_steps} entries, at least one of them true.")
        self._observed = mask.tobytes()  # Static data must be hashable.
        batch_shape = jnp.broadcast_shapes(
            self.loc.shape[:-1],
            self.partial_correlations.shape[:-1],
            self.innovation.batch_shape[:-1],
        )
        super().__init__(batch_shape, (n_steps,), validate_args=validate_args)

    @property
    def observed(self) -> Bool[np.ndarray, " time"]:
        """A mask of the steps that have a value."""
        return np.frombuffer(self._observed, bool)

    @property
    def coefficients(self) -> Float[Array, "*batch order"]:
        r"""The autoregressive coefficients :math:`\phi_i`, from the partial autocorrelations."""
        return ar_coefficients(self.partial_correlations)

    @property
    def mean(self) -> Float[Array, "*batch time"]:
        """The mean at each step, which is `loc`."""
        return jnp.broadcast_to(self.loc, self.shape())

    @property
    def variance(self) -> Float[Array, "*batch time"]:
        """The marginal variance at each step."""
        if self.scale_first:
            return jnp.broadcast_to(self.scale**2, self.shape())
        run = jnp.vectorize(kalman.variances, signature="(t),(p)->(t)")
        return jnp.broadcast_to(run(self.scale, self.partial_correlations), self.shape())

    def log_prob(self, value: Float[ArrayLike, "... time"]) -> Array:
        """The log density of the observed steps, whatever the others hold."""
        return self._terms(value).sum(axis=-1)

    def step_log_prob(self, value: Float[ArrayLike, "... time"]) -> Float[Array, "... time"]:
        """The log density of each value given those before it, and 0 at the missing steps."""
        terms = self._terms(value)
        return jnp.zeros(terms.shape[:-1] + self.event_shape).at[..., self.observed].set(terms)

    def innovations(self, value: Float[ArrayLike, "... time"]) -> Float[Array, "... observed"]:
        """The standardised innovations of the observed steps, uncorrelated if the model holds."""
        return self._standardise(value)[0]

    def one_step_ahead(
        self, value: Float[ArrayLike, "... time"]
    ) -> tuple[Float[Array, "... observed"], Float[Array, "... observed"]]:
        """The mean and standard deviation of each observed step, given those before it."""
        standardised, sd = self._standardise(value)
        return jnp.asarray(value)[..., self.observed] - standardised * sd, sd

    @partial(jax.jit, static_argnames="sample_shape")
    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw series by running the process over every step, the missing ones included."""
        shocks = self.innovation.expand(self.shape()).sample(key, sample_shape)
        outer, inner = self._scales()
        run = jnp.vectorize(kalman.simulate, signature="(t),(t),(p)->(t)")
        return self.loc + outer * run(shocks, inner, self.partial_correlations)

    def _scales(self) -> tuple[Array, Array]:
        """Return the errors' divisor before the AR filter, and the scale of its innovations."""
        ones = jnp.ones(self.event_shape)
        if not self.scale_first:
            return ones, self.scale
        unexplained = jnp.prod(1 - self.partial_correlations**2, axis=-1, keepdims=True)
        return self.scale, jnp.sqrt(unexplained) * ones

    @jax.jit
    def _standardise(self, value: Float[ArrayLike, "... time"]) -> tuple[Array, Array]:
        steps = np.flatnonzero(self.observed)
        outer, inner = self._scales()
        outer = outer[..., steps]
        errors = (jnp.asarray(value)[..., steps] - self.loc[..., steps]) / outer
        run = jnp.vectorize(partial(kalman.one_step_ahead, steps), signature="(n),(t),(p)->(n),(n)")
        mean, sd = run(errors, inner, self.partial_correlations)
        return (errors - mean) / sd, outer * sd

    def _terms(self, value: Float[ArrayLike, "... time"]) -> Float[Array, "... observed"]:
        standardised, sd = self._standardise(value)
        return self.innovation.log_prob(standardised) - log(sd)


@jax.jit
def ar_coefficients(correlations: Float[ArrayLike, "*batch order"]) -> Float[Array, "*batch order"]:
    """Convert partial autocorrelations to AR coefficients, by the Levinson-Durbin recursion."""
    return jnp.vectorize(lambda row: kalman.levinson(row)[0], signature="(p)->(p)")(correlations)
