"""The efflux's level after the last fitted reading: where it starts, and how far it may stray."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy
from jaxtyping import Array, Float

from soilbayes.bayes.streams import reading_hours
from soilbayes.data.site import Site
from soilbayes.data.spacing import HOUR
from soilbayes.errors import ErrorModel
from soilbayes.errors.drift import Drift, Hours
from soilbayes.errors.level import LaterLevel
from soilbayes.errors.two_step import drift_of
from soilbayes.models.forcing import moisture_range

#: Within the record, the level's sd over its whole memory is this many times ``level_drift``.
_FULL_SWING = 2.1
#: This share of the mean efflux is added to both sides of a ratio, so that it is safe near zero.
_FLOOR = 0.05
#: A greater misfit than this factor is no level, and is carried no further.
_LARGEST_SHIFT = 4.0
#: Days lie one unit apart if they differ by so many °C, so much of the moisture's range, or so
#: many days of the year.
_KELVIN, _MOISTURE, _DAYS = 5.0, 0.3, 46.0
#: A day's distance is that to its third nearest. At the usual one the drift has its usual size.
_NEIGHBOURS, _USUAL_DISTANCE, _FARTHEST = 3, 1.5, 3.0
#: How much a log rise adds to a distance's effect, and the drift's largest size over its usual one.
_DOUBT_OF_RISE, _WIDEST = 1.25, 2.0


class Course(NamedTuple):
    """The level at some later times, given a member's simulation of them.

    Attributes:
        observed: The weighted mean of the last fitted readings.
        floor: What is added to an efflux before any ratio is taken.
        carried: The share of the log misfit at those readings that the level still has.
        usual: The share of the drift's variance that any weather has.
        novel: What the weather and the season add to that share.
        variance: Of the drift's paths, which is 0 at the last fitted reading.
    """

    observed: float
    floor: float
    carried: Float[Any, " time"]
    usual: float
    novel: Float[Any, " time"]
    variance: Float[Any, " time"]

    def levels(
        self, last: Any, simulated: Float[Any, "... time"], drift: Any, path: Float[Any, "... time"]
    ) -> tuple[Float[Array, "... time"], Float[Array, "... time"]]:
        """The expected level, and a random one with that mean.

        Args:
            last: The weighted mean of the member's simulation of the last fitted readings.
            simulated: Its simulation of the later times.
            drift: The usual sd of the log level.
            path: A draw of the drift, which `drift` scales.
        """
        last = jnp.abs(last) + self.floor
        misfit = jnp.clip((self.observed + self.floor) / last, 1 / _LARGEST_SHIFT, _LARGEST_SHIFT)
        expected = jnp.exp(self.carried * jnp.log(misfit))
        # A rise that is forecast for unseen weather is the least sure of all.
        rise = _DOUBT_OF_RISE * jnp.log(jnp.maximum((simulated + self.floor) / last, 1))
        sd = drift * jnp.sqrt(self.usual + self.novel * (1 + rise**2)).clip(max=_WIDEST)
        return expected, expected * jnp.exp(sd * path - sd**2 * self.variance / 2)


class Outlook:
    """What the readings of a `site` up to a `split` say of the level thereafter.

    The `values` are the error model's parameters, as numbers or draws, and its estimates.
    """

    def __init__(
        self, site: Site, split: pd.Timestamp, errors: ErrorModel, values: Mapping[str, Any]
    ) -> None:
        self._site, self._scale = site, errors.scale
        self._fitted = (site.observations["time"] <= split).to_numpy()
        self._typical = {name: float(np.median(value)) for name, value in values.items()}
        self._memory = 24 * self._typical.get("level_memory", 0.0)
        interval = site.observation_interval * (site.step / HOUR)
        #: The sd of the log level's drift, for each draw or for all.
        self.drift = errors.correlation.level_drift(values, interval)

    @cached_property
    def weights(self) -> Float[np.ndarray, " reading"]:
        """How much each reading says of the level at the last. They sum to 1, or are all 0."""
        return self._kriging / (self._kriging.sum() or 1.0)

    def course(
        self, hours: Hours, drivers: pd.DataFrame, steps: Any = slice(None)
    ) -> tuple[Course, LaterLevel]:
        """The course over some `hours` from the last fitted reading, and what draws its drift.

        The hours fall in these `steps` of some `drivers`. Up to hour 0 the level is 1.
        """
        observed, later = self._site.observations["efflux"].to_numpy(), hours > 0
        share, level = self._typical.get("level_novelty", 0.0), LaterLevel(hours, self._memory)
        distances = self.distances(drivers)[steps] if share else np.zeros(len(hours))
        course = Course(
            observed=np.maximum(self.weights @ observed, 0.0),
            floor=_FLOOR * np.abs(observed[self._fitted]).mean(),
            carried=later * self._kriging.sum() * self._fading(np.abs(hours)),
            usual=np.float64(1 - share),
            novel=share * (distances / _USUAL_DISTANCE) ** 2,
            variance=level.variance,
        )
        return course, level

    def distances(self, drivers: pd.DataFrame) -> Float[np.ndarray, " step"]:
        """How unlike the fitted days each step's day is, in its weather and its season."""
        site = self._site
        read = site.nearest_steps(site.observations["time"][self._fitted])
        known = self._days(site.drivers).loc[_dates(site.drivers)[read].unique()]
        days, tree = self._days(drivers), scipy.spatial.KDTree(known)
        distances = tree.query(days, [min(_NEIGHBOURS, len(known))])[0][:, 0].clip(max=_FARTHEST)
        return distances[days.index.get_indexer(_dates(drivers))]

    @cached_property
    def _kriging(self) -> Float[np.ndarray, " reading"]:
        """The readings' weights for the last level, which takes the place of the slow drift."""
        weights, variance = np.zeros(len(self._fitted)), (_FULL_SWING * np.median(self.drift)) ** 2
        if not (self._memory and variance):
            return weights
        hours = reading_hours(self._site)[self._fitted]
        size = self._site.observations["efflux"][self._fitted].abs().mean()
        noise = (self._scale.in_efflux(np.array(size), self._typical).item() / size) ** 2
        white, (fast, _), (fast_part, _) = drift_of(self._typical)
        relative = Drift(noise * white, (noise * fast, variance), (fast_part, (self._memory, 0)))
        with_last = variance * self._fading(hours[-1] - hours)
        weights[self._fitted] = relative.at(hours).apply_inverse(with_last)
        return weights

    def _fading(self, hours: Hours) -> Float[np.ndarray, " time"]:
        return np.exp(-hours / self._memory) if self._memory else np.zeros(len(hours))

    def _days(self, drivers: pd.DataFrame) -> pd.DataFrame:
        """Each day's weather and season, in units of their distance."""
        units = {"temperature": _KELVIN}
        if self._site.has_moisture:
            units["moisture"] = _MOISTURE * np.ptp(moisture_range(self._site.first_year))
        days = drivers[list(units)].groupby(_dates(drivers)).mean() / pd.Series(units)
        radius = 365.25 / (2 * np.pi)
        season = radius / _DAYS * np.exp(1j * pd.DatetimeIndex(days.index).day_of_year / radius)
        return days.assign(winter=np.real(season), spring=np.imag(season))


def _dates(drivers: pd.DataFrame) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(drivers.index).tz_localize(None).floor("D")
