"""A soil model and an error model, joined on one record."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpyro.distributions import Distribution

from soilbayes.bayes.measurements import log_measured
from soilbayes.data.site import Site
from soilbayes.data.spacing import HOUR
from soilbayes.distributions.logarithm import log
from soilbayes.errors import ErrorModel, Spacing
from soilbayes.errors.level import level_factors
from soilbayes.exceptions import InputError
from soilbayes.models import Model, Run
from soilbayes.models.forcing import trailing_mean
from soilbayes.models.observing import at_positions

Values: TypeAlias = Mapping[str, Any]

#: The soil counts as wetted while its moisture is this far above the last day's, in m3 m-3.
_WETTED = 0.01


def wetted(site: Site) -> Bool[np.ndarray, " step"]:
    """Whether the soil was wetted, or 1 mm of rain fell, in the day up to each step."""
    drivers, step = site.drivers, site.step / HOUR
    wet = np.zeros(len(drivers), bool)
    if site.has_moisture:
        moisture = drivers["moisture"].to_numpy()
        wet |= moisture - trailing_mean(moisture, 24, step) > _WETTED
    if "rain" in drivers:
        wet |= 24 * trailing_mean(drivers["rain"].to_numpy(), 24, step) > 1
    return wet


def shows_wettings(site: Site) -> bool:
    """Whether the site has a driver from which `wetted` can tell."""
    return site.has_moisture or "rain" in site.drivers


def check_wettings(site: Site, alternative: str) -> None:
    """Refuse a site that shows no wettings, and offer the `alternative`."""
    if not shows_wettings(site):
        raise InputError(
            f"{site.name} has neither moisture nor rain to tell when the soil was wetted; give "
            f"one of them with --drivers (drivers=), or {alternative}."
        )


class Marginals(NamedTuple):
    """The law of each observation: its transform is `law`, moved to a `mean` and an `sd`."""

    mean: Float[Array, " observation"]
    sd: Float[Array, " observation"]
    law: Distribution
    errors: ErrorModel
    values: Values

    def standardise(self, efflux: Any) -> Float[Array, " observation"]:
        """The residuals, which follow `law` if the model is right."""
        return (self.errors.sizes.transform(efflux, self.values) - self.mean) / self.sd

    def log_prob(self, efflux: Any) -> Float[Array, " observation"]:
        """The log density of each flux."""
        slope = self.errors.sizes.log_slope(efflux, self.values)
        return self.law.log_prob(self.standardise(efflux)) - log(self.sd) + slope

    def sample(self, key: PRNGKeyArray) -> Float[Array, " observation"]:
        """A flux from each, independently."""
        drawn = self.mean + self.sd * self.law.sample(key, self.mean.shape)
        return self.errors.sizes.inverse(drawn, self.values)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The law of a site's observations, given the values of all parameters.

    An autoregression needs a regular series, so for it the observations take places on a lattice
    of their typical interval, with empty places in the gaps. Other errors need no empty ones.
    """

    site: Site
    model: Model
    errors: ErrorModel
    substeps: int = 1
    compiled: bool = True

    @property
    def n_steps(self) -> int:
        """The solver's steps over the whole record."""
        return len(self.site.time) * self.substeps

    @cached_property
    def hours(self) -> Float[np.ndarray, " observation"]:
        """The time of each observation, from the middle of the first step."""
        return self.site.position(self.site.observations["time"]) * (self.site.step / HOUR)

    @cached_property
    def lags(self) -> Int[np.ndarray, " observation-1"]:
        """The whole number of typical intervals from each observation to the next."""
        spacing = np.diff(self.site.position(self.site.observations["time"]))
        return np.maximum(np.rint(spacing / self.site.observation_interval), 1).astype(int)

    @cached_property
    def places(self) -> Int[np.ndarray, " observation"]:
        """Where each observation lies on the lattice."""
        lags = self.lags if self.errors.memory.on_lattice else np.ones_like(self.lags)
        return np.concatenate([[0], np.cumsum(lags)])

    @cached_property
    def observed(self) -> Float[np.ndarray, " observation"]:
        """The efflux."""
        return self.site.observations["efflux"].to_numpy()

    def run(self, values: Values) -> Run:
        """The soil model on the site's grid."""
        own = {name: values[name] for name in self.model.defaults}
        return self.model.simulate(self.site, own, substeps=self.substeps, compiled=self.compiled)

    def simulated(self, values: Values, run: Run | None = None) -> Float[Array, " place"]:
        """The model's efflux at each place: at its time, or its mean if the reading is one."""
        rows, lattice = self.site.observations, np.arange(self.places[-1] + 1)
        positions = np.interp(lattice, self.places, self.site.position(rows["time"]))
        hours = rows["duration"].fillna(0) if "duration" in rows else np.zeros(len(rows))
        widths = np.interp(lattice, self.places, hours / (self.site.step / HOUR))
        return at_positions((run or self.run(values)).efflux, positions, widths)

    def log_density(self, values: Values) -> Float[Array, ""]:
        """The log likelihood, its fluxes' part times any ``weight``. A failed solve gives -inf."""
        run = self.run(values)
        terms = self.in_likelihood(self.simulated(values, run), values).log_prob(self.observed)
        total = values.get("weight", 1.0) * terms.sum()
        total += log_measured(self.site, self.model, run, values)
        return jnp.where(jnp.isfinite(total), total, -jnp.inf)

    def free_running(self, simulated: Float[Array, " place"], values: Values) -> Marginals:
        """The law of each observation given no other, which is the law after a long gap."""
        mean, sd, law = self._moments(simulated, values)
        if self.errors.memory.on_lattice:
            sd = jnp.sqrt(self._series(simulated, values).variance)
            mean, sd = mean[self.places], sd[self.places]
        return Marginals(mean, sd, law, self.errors, values)

    def one_step_ahead(self, simulated: Float[Array, " place"], values: Values) -> Marginals:
        """The law of each observation, given those before it."""
        series = self._series(simulated, values)
        if series is None:
            return self.free_running(simulated, values)
        seen = jnp.zeros_like(simulated).at[self.places].set(self.observed)
        seen = self.errors.sizes.transform(seen, values)
        mean, sd = series.one_step_ahead(seen)
        return Marginals(mean, sd, series.innovation, self.errors, values)

    def in_likelihood(self, simulated: Float[Array, " place"], values: Values) -> Marginals:
        """The laws whose product is the likelihood."""
        laws = self.one_step_ahead if self.errors.memory.joint else self.free_running
        return laws(simulated, values)

    def sample(
        self, key: PRNGKeyArray, simulated: Float[Array, " place"], values: Values
    ) -> Float[Array, " observation"]:
        """A record that might have been observed, with errors that run freely."""
        drawn = self.errors.memory.sample(
            key, *self._moments(simulated, values), values, self._spacing
        )
        return self.errors.sizes.inverse(drawn[self.places], values)

    def level_drift(self, values: Values) -> Any:
        """The sd of the log level in forecasts. Errors that last under a day earn less of it."""
        interval = self.site.observation_interval * (self.site.step / HOUR)
        lasting = (1 / values.get("weight", 1.0) - 1) * interval
        return values.get("level_drift", 0.0) * min(lasting / 24, 1.0)

    def drifted(
        self,
        key: PRNGKeyArray,
        simulated: Float[Array, " place"],
        values: Values,
        end: pd.Timestamp,
    ) -> Float[Array, " place"]:
        """The simulated efflux, with a level that wanders from the `end` of the calibration."""
        if "level_drift" not in values:
            return simulated
        since = self.hours - (end - self.site.time[0]) / HOUR
        return simulated * level_factors(key, since, self.level_drift(values))

    def pointwise(self, values: Values) -> Float[Array, " observation"]:
        """Each observation's term of the likelihood, before any weight."""
        return self.in_likelihood(self.simulated(values), values).log_prob(self.observed)

    def residuals(self, values: Values) -> Float[Array, " observation"]:
        """The standardised residuals, which the likelihood takes to be independent."""
        return self.in_likelihood(self.simulated(values), values).standardise(self.observed)

    def _moments(self, simulated: Array, values: Values) -> tuple[Array, Array, Distribution]:
        sizes, shape = self.errors.sizes, self.errors.shape
        sd = sizes.sd(simulated, values) * shape.sd_per_scale(values)
        mean = sizes.transform(simulated, values)
        return mean, jnp.broadcast_to(sd, mean.shape), shape.standard(values)

    def _series(self, simulated: Array, values: Values) -> Any:
        return self.errors.memory.series(*self._moments(simulated, values), values, self._spacing)

    @cached_property
    def _spacing(self) -> Spacing:
        wet, step = wetted(self.site), self.site.step / HOUR
        nearest = np.rint(self.hours / step).astype(int).clip(0, len(wet) - 1)
        since = np.diff(self.hours, prepend=self.hours[0])
        return Spacing(since, wet[nearest], self.places, self.compiled)
