"""Normal scores, and the quantiles of any distribution from a table of its density."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy.special import ndtri
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray
from numpyro.distributions import Distribution, constraints
from scipy import special

#: Standardised values, dense near zero and reaching 800, and the normal scores of a table.
_VALUES, _SCORES = 0.2 * np.sinh(np.linspace(-9, 9, 4001)), np.linspace(-5.5, 5.5, 1101)


def normal_scores(values: Float[np.ndarray, " value"]) -> Float[np.ndarray, " value"]:
    """The normal quantile at each value's rank."""
    return special.ndtri((pd.Series(values).rank().to_numpy() - 0.5) / len(values))


class DensityTable(NamedTuple):
    """A standardised distribution as its density on a fine grid, from which all else follows.

    The methods are NumPy's, and need nothing compiled. Probabilities are good to about 1e-5.
    """

    density: Float[Any, " value"]

    @classmethod
    def of(cls, standard: Distribution) -> "DensityTable":
        """Tabulate a distribution with mean 0 and variance 1."""
        return cls(jnp.exp(standard.log_prob(_VALUES)))

    @property
    def cumulative(self) -> Float[Any, " value-1"]:
        """The distribution function at all but the first of the grid's values, by trapezoids."""
        mass = ((self.density[1:] + self.density[:-1]) * np.diff(_VALUES)).cumsum()
        return mass / mass[-1]

    def pdf(self, values: np.ndarray) -> np.ndarray:
        """The density at each value."""
        return np.interp(values, _VALUES, self.density)

    def cdf(self, values: np.ndarray) -> np.ndarray:
        """The probability below each value."""
        return np.interp(values, _VALUES[1:], self.cumulative)

    def icdf(self, probabilities: np.ndarray) -> np.ndarray:
        """The quantile at each probability."""
        return np.interp(probabilities, self.cumulative, _VALUES[1:])


def from_normal_scores(standard: Distribution, scores: Array) -> Array:
    """The quantiles of a standardised distribution at normal scores.

    They come from a table, since exact ones cost a thousand times more.
    """
    table = jnp.interp(special.ndtr(_SCORES), DensityTable.of(standard).cumulative, _VALUES[1:])
    place = ((scores - _SCORES[0]) / (_SCORES[1] - _SCORES[0])).clip(0, len(table) - 1.001)
    below = place.astype(int)
    return table[below] + (place - below) * (table[below + 1] - table[below])


class Standardised(Distribution):
    """Any distribution of one real number, moved to mean 0 and variance 1.

    It needs only the ``log_prob`` of the `base`. Moments that the base lacks are integrated.
    """

    support = constraints.real
    pytree_data_fields = ("base", "centre", "sd")

    def __init__(self, base: Distribution) -> None:
        self.base = base
        try:
            self.centre, self.sd = base.mean, jnp.sqrt(base.variance)
        except NotImplementedError:
            mass = jax.nn.softmax(base.log_prob(_VALUES) + np.log(np.gradient(_VALUES)))
            self.centre = mass @ _VALUES
            squares = mass * (_VALUES - self.centre) ** 2
            # A variance that is still growing at the table's ends is infinite.
            diverges = squares[abs(_VALUES) > _VALUES[-1] / 2].sum() > 0.05 * squares.sum()
            self.sd = jnp.where(diverges, jnp.inf, jnp.sqrt(squares.sum()))
        super().__init__(validate_args=False)

    @property
    def mass(self) -> Array:
        """The integral of the density, which is 1 if the base is normalised."""
        return jnp.trapezoid(jnp.exp(self.log_prob(_VALUES)), _VALUES)

    def log_prob(self, value: ArrayLike) -> Array:
        """The log density of standardised values."""
        return self.base.log_prob(self.centre + self.sd * value) + jnp.log(self.sd)

    def cdf(self, value: ArrayLike) -> Array:
        """The probability below each value."""
        return jnp.interp(value, _VALUES[1:], DensityTable.of(self).cumulative)

    def icdf(self, q: ArrayLike) -> Array:
        """The quantile at each probability."""
        return from_normal_scores(self, ndtri(q))

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw by inverting the distribution function."""
        return from_normal_scores(self, jax.random.normal(key, sample_shape))
