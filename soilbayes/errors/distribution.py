"""The numpyro distribution that an error model gives a series of readings."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray
from numpyro.distributions import Distribution, constraints

from soilbayes.distributions.logarithm import log
from soilbayes.distributions.masking import finite_log_density
from soilbayes.errors.correlations import Marginals, Spacing
from soilbayes.errors.model import ErrorModel
from soilbayes.errors.scales import Values


class ReadingsDistribution(Distribution):
    """The joint distribution of a stream's readings, as one event.

    Its log density is that of the correlation's series if that is fitted jointly, and otherwise the
    sum of the family's at each reading. It is minus infinity where the model could not be solved.

    Args:
        errors: The error model.
        simulated: The model's value at each place of the series; see `Spacing`.
        values: The error model's parameters, and any estimates of a two-step correlation.
        spacing: When the readings fall.
    """

    support = constraints.real_vector
    pytree_data_fields = ("simulated", "values", "spacing")
    pytree_aux_fields = ("errors",)

    def __init__(
        self,
        errors: ErrorModel,
        simulated: Float[Any, " place"],
        values: Values,
        spacing: Spacing,
    ) -> None:
        self.errors, self.simulated, self.values, self.spacing = errors, simulated, values, spacing
        super().__init__((), spacing.hours.shape, validate_args=False)

    @property
    def centre(self) -> Float[Array, " reading"]:
        """The model's value at each reading."""
        return self.spacing.at_readings(self.simulated)

    @property
    def series(self) -> Any:
        """The distribution of the transformed readings at every place; None if independent."""
        return self.errors.correlation.series(self._at_places, self.values, self.spacing)

    def log_prob(self, value: Float[ArrayLike, "... reading"]) -> Array:
        """The log density of all the readings, before any weight."""
        if self.errors.correlation.joint:
            slopes = self.errors.scale.log_slope(jnp.asarray(value), self.values)
            total = self.series.log_prob(self._on_lattice(value))
            total += jnp.broadcast_to(slopes, np.shape(value)).sum(axis=-1)
        else:
            total = self.counted_terms(value).sum(axis=-1)
        return finite_log_density(total)

    def counted_terms(self, value: Float[ArrayLike, "... reading"]) -> Float[Array, "... reading"]:
        """The terms of `log_prob`, where no correlation is fitted jointly."""
        return self.spacing.counted * self.log_terms(value, self._at_places)

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw records that might have been observed, with errors that run freely."""
        series = self.series
        if series is None:
            return self.sample_each(key, self._at_places, sample_shape)
        drawn = self.errors.correlation.sample(key, series, sample_shape)
        return self.errors.scale.inverse(self.spacing.at_readings(drawn), self.values)

    def free_running(self) -> Marginals:
        """The distribution of each reading given no other, as after a long gap."""
        mean, sd, family = self._at_places
        if self.errors.correlation.on_lattice or self.errors.correlation.widens:
            sd = jnp.sqrt(self.series.variance)
        return Marginals(self.spacing.at_readings(mean), self.spacing.at_readings(sd), family)

    def one_step_ahead(self, value: Float[ArrayLike, " reading"]) -> Marginals:
        """The distribution of each reading, given the `value` of those before it."""
        series = self.series
        if series is None:
            return self._at_places
        mean, sd = series.one_step_ahead(self._on_lattice(value))
        return Marginals(mean, sd, series.innovation)

    def factors(self, value: Float[ArrayLike, " reading"]) -> Marginals:
        """The distributions, one for each reading, whose densities multiply to `log_prob`."""
        return self.one_step_ahead(value) if self.errors.correlation.joint else self._at_places

    def residuals(self, value: Any, marginals: Marginals) -> Float[Array, " reading"]:
        """Standardise the readings, so that they follow the family if the model is right."""
        return (self.errors.scale.transform(value, self.values) - marginals.mean) / marginals.sd

    def log_terms(self, value: Any, marginals: Marginals) -> Float[Array, " reading"]:
        """The log density of each reading under some `marginals`."""
        density = marginals.family.log_prob(self.residuals(value, marginals))
        return density - log(marginals.sd) + self.errors.scale.log_slope(value, self.values)

    def sample_each(
        self, key: PRNGKeyArray, marginals: Marginals, shape: tuple[int, ...] = ()
    ) -> Array:
        """Draw each reading from some `marginals`, independently of the others."""
        shocks = marginals.family.sample(key, shape + marginals.mean.shape)
        return self.errors.scale.inverse(marginals.mean + marginals.sd * shocks, self.values)

    @property
    def _at_places(self) -> Marginals:
        family, sd_per_scale = self.errors.family.standardised(self.values)
        mean = self.errors.scale.transform(self.simulated, self.values)
        sd = self.errors.scale.sd(self.simulated, self.values) * sd_per_scale
        return Marginals(mean, jnp.broadcast_to(sd, mean.shape), family)

    def _on_lattice(self, value: ArrayLike) -> Array:
        """Transform the readings, and put each in its place. The gaps repeat the one before."""
        transformed = self.errors.scale.transform(jnp.asarray(value), self.values)
        occupied = self.spacing.occupied
        return transformed if occupied is None else transformed[..., occupied.cumsum() - 1]


def error_signature(errors: ErrorModel, values: Values | None = None) -> dict[str, Any]:
    """Summarise an error model by its density of one made-up record, to know it again.

    Returns that ``density``, and the ``values`` of the parameters at which it was taken.
    """
    steps = np.arange(40.0)
    simulated, occupied = 0.05 * 1.2**steps, np.ones(len(steps), bool).tobytes()
    spacing = Spacing(steps % 3 + 1, steps % 7 < 2, np.ones(len(steps)), occupied, False)
    at = {p.name: (values or {}).get(p.name, p.default) for p in errors.parameters}
    known = at | errors.correlation.first_estimates(steps)
    observed = simulated + np.sin(steps) * steps / 4
    density = jax.jit(
        lambda: ReadingsDistribution(errors, simulated, known, spacing).log_prob(observed)
    )
    return {"values": at, "density": float(density())}
