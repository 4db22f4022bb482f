"""The errors of long-term stocks, most of which last for decades.

A model that gains or loses carbon at the wrong rate is wrong by ``D``, with ``dD/dt = e - D / τ``:
the error of its balance piles up, and fades with the soil's turnover τ. Each site, each treatment
and each replicate plot has an e of its own, of which half is constant and half is noise. A site and
a treatment also keep more or less of what is added to them than the model does. The error of the
first stock fades likewise. All are normal, and so are integrated out of the likelihood.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpyro.distributions import Normal

from soilbayes.data.stocks.plots import Plots
from soilbayes.errors.correlations import Correlation, Marginals
from soilbayes.errors.scales import Values
from soilbayes.models.parameter import Parameter, within_factor

#: τ, in years: that of RothC's humus, at a rate factor of 1.
FADING = 50.0
#: The noise in the balance is drawn anew after so many years.
_SPELL = 5.0
#: The share of what is added that a soil usually keeps beyond the first years.
_KEPT = 0.25
SITE, TREATMENT, PLOT = "site_error", "treatment_error", "plot_error"
RESPONSE, CAMPAIGN, SAMPLING = "response_error", "campaign_error", "sigma1"
#: The size of the sources whose sd the data give.
STATED = "stated"
_SIZES = (SITE, TREATMENT, PLOT, RESPONSE, CAMPAIGN, SAMPLING, STATED)


class Source(NamedTuple):
    """One source of error at some points: ``size x loadings . z``, with z standard normal.

    Attributes:
        size: The name of the parameter that scales it.
        units: At each point, the number of the site, treatment or plot whose z it has.
        loadings: What each z adds there, in the stocks' unit.
    """

    size: str
    units: Int[np.ndarray, " point"]
    loadings: Float[np.ndarray, "point z"]


def sources(plots: Plots, points: pd.DataFrame, years: tuple[float, float]) -> list[Source]:
    """The lasting errors at points with a ``plot`` and a ``year``, which lie within the `years`."""
    table, plot, steps = plots.table, plots.numbers(points["plot"]), plots.steps(points)
    began, stock = plots.first_months[plot] / 12, table["stock"].to_numpy()[plot, None]
    balance = stock * piled_up(began, began + steps / 12, years)
    left = np.exp(-steps / 12 / FADING)[:, None]
    amounts = [plots.by_month(name, steps.max(initial=0) + 1, 0.0) for name in ("input", "manure")]
    amounts[0][plots.without_input] = 0
    piles = scipy.signal.lfilter([0, _KEPT], [1, -np.exp(-1 / 12 / FADING)], amounts)
    kept = piles[:, plot, steps].T / plots.tonnes / np.sqrt(2)

    def units(*labels: Any) -> np.ndarray:
        return table.groupby(list(labels), sort=False).ngroup().to_numpy()[plot]

    site, treatment = units("site"), units("site", "treatment")
    return [
        Source(SITE, site, balance),
        Source(TREATMENT, treatment, balance),
        Source(PLOT, plot, balance),
        Source(RESPONSE, site, kept),
        Source(RESPONSE, treatment, kept),
        Source(CAMPAIGN, units("site", plots.first_months), stock * left),
        Source(SAMPLING, plot, stock * left),
        Source(STATED, plot, table["se"].fillna(0).to_numpy()[plot, None] * left),
    ]


def piled_up(
    began: Float[np.ndarray, " point"], now: Float[np.ndarray, " point"], years: tuple[float, float]
) -> Float[np.ndarray, "point z"]:
    """The loadings of an error in the balance. Their sum of squares rises from 0 to 1."""
    spells = _SPELL * np.arange(years[0] // _SPELL, years[1] // _SPELL + 2)
    left = np.exp((spells.clip(began[:, None], now[:, None]) - now[:, None]) / FADING)
    noise = np.diff(left, axis=1) * np.sqrt(2 * FADING / _SPELL)
    return np.column_stack([left[:, -1] - left[:, 0], noise]) / np.sqrt(2)


def span_of(plots: Plots) -> tuple[float, float]:
    """The years that the plots' drivers span."""
    return plots.first_months.min() / 12, (plots.first_months + plots.n_months).max() / 12


class Places(eqx.Module):
    """The readings of a trial, laid out by site, since those of two sites are independent.

    Attributes:
        hours: Zeros; an error model takes the number of readings from them.
        counted: 1 for each reading, or 0 if it is hidden.
        rows: The reading in each place. A site with fewer than the most has spare places.
        places: The place of each reading, counted through all sites.
        lasting: For each parameter in `_SIZES`, the covariance that it adds when it is 1.
        together: Which readings are of one campaign.
    """

    hours: Float[np.ndarray, " reading"]
    counted: Float[np.ndarray, " reading"]
    rows: Int[np.ndarray, "site place"]
    places: Int[np.ndarray, " reading"]
    lasting: Float[np.ndarray, "size site place place"]
    together: Float[np.ndarray, "site place place"]
    occupied = None

    @classmethod
    def of(cls, plots: Plots, hidden: np.ndarray) -> "Places":
        """Lay out the plots' readings."""
        readings = plots.readings
        site = pd.factorize(readings["plot"].map(plots.table["site"]))[0]
        place = pd.Series(site).groupby(site).cumcount().to_numpy()
        rows = np.zeros((site.max() + 1, place.max() + 1), int)
        rows[site, place] = np.arange(len(readings))

        def same(labels: np.ndarray) -> np.ndarray:
            return labels[rows][:, :, None] == labels[rows][:, None, :]

        lasting = np.zeros((len(_SIZES), *rows.shape, rows.shape[1]))
        for size, units, loadings in sources(plots, readings, span_of(plots)):
            lasting[_SIZES.index(size)] += same(units) * (loadings[rows] @ loadings[rows].mT)
        stated = readings["se"].fillna(0).to_numpy()[rows] ** 2
        lasting[_SIZES.index(STATED)] += stated[..., None] * np.eye(rows.shape[1])
        months = plots.steps(readings) + plots.first_months[plots.numbers(readings["plot"])]
        places = site * rows.shape[1] + place
        return cls(np.zeros(len(site)), 1.0 - hidden, rows, places, lasting, 1.0 * same(months))

    def at_readings(self, series: Any) -> Any:
        """Return a series as it is, since it has a value for each reading."""
        return series

    def marked(self, marks: Any) -> Any:
        """Lay out a mark for each reading, with 0 in the spare places."""
        numbers = np.arange(self.rows.size).reshape(self.rows.shape)
        return marks[self.rows] * (self.places[self.rows] == numbers)

    def covariance(self, simulated: Any, sd: Any, values: Values, marks: Any) -> Any:
        """The covariance at each site, given the sampling `sd`, in NumPy or JAX.

        A place whose reading is not among the `marks` is independent, with a variance of 1.
        """
        xp = jnp if isinstance(simulated, jax.Array) else np
        sizes = xp.asarray([values.get(name, 1.0) for name in _SIZES]) ** 2
        shared, used = values[CAMPAIGN] * simulated[self.rows], self.marked(marks)
        total = sum(size * part for size, part in zip(sizes, self.lasting, strict=True))
        total += self.together * shared[:, :, None] * shared[:, None, :]
        own = used * sd[self.rows] ** 2 + 1 - used
        return total * used[:, :, None] * used[:, None, :] + own[..., None] * np.eye(own.shape[1])


class LastingSeries(NamedTuple):
    """The joint normal distribution of a trial's readings."""

    marginals: Marginals
    values: Values
    places: Places

    @property
    def mean(self) -> Float[Array, " reading"]:
        """The model's value at each reading."""
        return self.marginals.mean

    @property
    def variance(self) -> Float[Array, " reading"]:
        """The variance of each reading, given no other."""
        covariance = self._covariance(np.ones(len(self.mean)))
        return jnp.diagonal(covariance, axis1=1, axis2=2).ravel()[self.places.places]

    @property
    def innovation(self) -> Normal:
        """The distribution of each standardised innovation."""
        return Normal(0.0, 1.0)

    def log_prob(self, value: Float[Any, "... reading"]) -> Array:
        """The log density of the readings that are not hidden."""
        counted = self.places.counted
        covariance = self._covariance(counted)

        def of_one(readings: Array) -> Array:
            errors = self.places.marked(counted * (readings - self.mean))
            return _log_normal(covariance, errors) - counted.sum() * np.log(2 * np.pi) / 2

        return jnp.vectorize(of_one, signature="(n)->()")(value)

    def one_step_ahead(self, value: Float[Any, " reading"]) -> tuple[Array, Array]:
        """The mean and the sd of each reading, given the earlier ones of its site."""
        root = jnp.linalg.cholesky(self._covariance(np.ones(len(self.mean))))
        errors = self.places.marked(value - self.mean)
        innovations = solve_triangular(root, errors[..., None], lower=True).ravel()
        sd = jnp.diagonal(root, axis1=1, axis2=2).ravel()[self.places.places]
        return value - sd * innovations[self.places.places], sd

    def sample(self, key: PRNGKeyArray, shape: tuple[int, ...] = ()) -> Array:
        """Draw readings that might have followed the first stocks."""
        root = jnp.linalg.cholesky(self._covariance(np.ones(len(self.mean))))
        shocks = jax.random.normal(key, shape + root.shape[:2])
        errors = jnp.einsum("sij,...sj->...si", root, shocks).reshape(*shape, -1)
        return self.mean + errors[..., self.places.places]

    def _covariance(self, marks: Any) -> Float[Array, "site place place"]:
        places = jax.tree.map(jnp.asarray, self.places)
        mean, sd, _ = self.marginals
        return places.covariance(jnp.asarray(mean), sd, self.values, jnp.asarray(marks))


@jax.custom_jvp
def _log_normal(covariance: Array, errors: Array) -> Array:
    return _with_root(jnp.linalg.cholesky(covariance), errors)


def _with_root(root: Array, errors: Array) -> Array:
    white = solve_triangular(root, errors[..., None], lower=True)
    return -(white**2).sum() / 2 - jnp.log(jnp.diagonal(root, axis1=1, axis2=2)).sum()


@_log_normal.defjvp
def _log_normal_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """One inverse gives the derivative, at a third of the cost of differentiating the root."""
    (covariance, errors), (d_covariance, d_errors) = primals, tangents
    root = jnp.linalg.cholesky(covariance)
    inverse = cho_solve((root, True), jnp.broadcast_to(np.eye(root.shape[1]), root.shape))
    weights = (inverse * errors[:, None, :]).sum(axis=-1)
    slope = (weights[:, :, None] * weights[:, None, :] - inverse) / 2
    return _with_root(root, errors), (slope * d_covariance).sum() - (weights * d_errors).sum()


class Lasting(Correlation):
    """The errors of long-term stocks: of sites, treatments, plots and sampling campaigns."""

    name = "LASTING"
    joint = widens = True

    @property
    def parameters(self) -> tuple[Parameter, ...]:  # noqa: D102
        lasting = "lasting error of a {}, as a share of the first stock"
        sizes: Mapping[str, tuple[float, float, str]] = {
            SITE: (0.15, 3, lasting.format("site")),
            TREATMENT: (0.06, 5, lasting.format("treatment")),
            PLOT: (0.04, 5, lasting.format("replicate plot")),
            RESPONSE: (0.2, 3, "relative error of the response to what is added"),
            CAMPAIGN: (0.02, 5, "relative error that the stocks of one site and date share"),
        }
        return tuple(
            Parameter(name, usual, "-", meaning, prior=within_factor(usual, factor))
            for name, (usual, factor, meaning) in sizes.items()
        )

    def series(self, marginals: Marginals, values: Values, spacing: Any) -> LastingSeries:  # noqa: D102
        return LastingSeries(marginals, values, spacing)
