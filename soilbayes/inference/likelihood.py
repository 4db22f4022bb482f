"""A soil model and an error model, joined on one record."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpyro.distributions import Distribution

from soilbayes.data.grid import HOUR
from soilbayes.data.site import Site
from soilbayes.distributions import AutoregressiveSeries
from soilbayes.inference.errors import ErrorModel
from soilbayes.models import Model, Run

Values: TypeAlias = Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The law of a site's observations, given the values of all parameters.

    Autocorrelated errors need a regular series, so the observations take places on a lattice of
    their typical interval, with empty places in the gaps. Independent errors need no empty ones.
    """

    site: Site
    model: Model
    errors: ErrorModel
    substeps: int = 1
    compiled: bool = True

    @cached_property
    def lags(self) -> Int[np.ndarray, " observation-1"]:
        """The whole number of typical intervals from each observation to the next."""
        spacing = np.diff(self.site.position(self.site.observations["time"]))
        return np.maximum(np.rint(spacing / self.site.observation_interval), 1).astype(int)

    @cached_property
    def places(self) -> Int[np.ndarray, " observation"]:
        """Where each observation lies on the lattice."""
        lags = self.lags if self.errors.order else np.ones_like(self.lags)
        return np.concatenate([[0], np.cumsum(lags)])

    def run(self, values: Values) -> Run:
        """The soil model on the site's grid."""
        own = {name: values[name] for name in self.model.defaults}
        return self.model.simulate(self.site, own, substeps=self.substeps, compiled=self.compiled)

    def simulated(self, values: Values) -> Float[Array, " place"]:
        """The model's efflux at each place: at its time, or its mean if the reading is one."""
        efflux, rows = self.run(values).efflux, self.site.observations
        lattice = np.arange(self.places[-1] + 1)
        positions = np.interp(lattice, self.places, self.site.position(rows["time"]))
        hours = rows["duration"].fillna(0) if "duration" in rows else np.zeros(len(rows))
        widths = np.interp(lattice, self.places, hours / (self.site.step / HOUR))
        # The mean over one step's width is the interpolation between the middles of two steps.
        if widths.max() <= 1.001:
            return _interpolate(efflux, positions)
        total = jnp.cumsum(jnp.append(0.0, efflux))
        middles, halves = positions.clip(0, len(efflux) - 1) + 0.5, np.maximum(widths, 1) / 2
        start, end = (middles - halves).clip(0), (middles + halves).clip(max=len(efflux))
        return (_interpolate(total, end) - _interpolate(total, start)) / (end - start)

    def law(self, simulated: Float[Array, " place"], values: Values) -> Distribution:
        """The distribution of the efflux on the lattice."""
        return self.errors.distribution(simulated, values, self._occupied)

    def log_density(self, values: Values) -> Float[Array, ""]:
        """The log likelihood. It is minus infinity where the solve fails."""
        simulated = self.simulated(values)
        total = self.law(simulated, values).log_prob(self._observed).sum()
        return jnp.where(jnp.isfinite(total), total, -jnp.inf)

    def one_step_ahead(self, simulated: Float[Array, " place"], values: Values) -> Distribution:
        """The law of each observation, given those before it."""
        law = self.law(simulated, values)
        if not isinstance(law, AutoregressiveSeries):
            return law
        return self.errors.innovation(*law.one_step_ahead(self._observed), values)

    def free_running(self, simulated: Float[Array, " place"], values: Values) -> Distribution:
        """The law of each observation given no other, which is the law after a long gap."""
        sd = jnp.sqrt(self.law(simulated, values).variance)
        return self.errors.innovation(simulated[self.places], sd[self.places], values)

    def pointwise(self, values: Values) -> Float[Array, " observation"]:
        """The log density of each observation, given those before it."""
        law = self.one_step_ahead(self.simulated(values), values)
        return law.log_prob(self._observed[self.places])

    def residuals(self, values: Values) -> Float[Array, " observation"]:
        """The standardised residuals, which the error model takes to be independent."""
        law = self.one_step_ahead(self.simulated(values), values)
        return (self._observed[self.places] - law.mean) / jnp.sqrt(law.variance)

    @property
    def _occupied(self) -> Bool[np.ndarray, " place"]:
        return np.bincount(self.places).astype(bool)

    @property
    def _observed(self) -> Float[np.ndarray, " place"]:
        return np.bincount(self.places, self.site.observations["efflux"].to_numpy())


def _interpolate(series: Array, positions: Float[np.ndarray, " place"]) -> Float[Array, " place"]:
    positions = positions.clip(0, len(series) - 1)
    before = np.minimum(positions.astype(int), len(series) - 2)
    weight = positions - before
    return (1 - weight) * series[before] + weight * series[before + 1]
