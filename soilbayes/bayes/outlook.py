"""The efflux's level after the last fitted reading: where it starts, and how far it may stray."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
import scipy
from jaxtyping import Array, ArrayLike, Float

from soilbayes.bayes.streams import reading_hours
from soilbayes.data.site import Site
from soilbayes.data.spacing import HOUR
from soilbayes.errors import ErrorModel
from soilbayes.errors.drift import Drift, Hours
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


class Anchor(NamedTuple):
    """How far the last fitted readings lay from a simulation of them.

    Attributes:
        weights: Of each reading. They sum to 1, and are 0 after the last fitted one.
        observed: The weighted mean of the readings.
        floor: What is added to both means.
        gain: The share of the misfit that is the level's, and not noise.
    """

    weights: Float[Any, "... reading"]
    observed: Any
    floor: Any
    gain: Any

    def shift(self, simulated: Float[ArrayLike, "... reading"]) -> Float[Array, "..."]:
        """The logarithm of the level at the last fitted reading."""
        ratio = (self.observed + self.floor) / (jnp.abs(simulated @ self.weights) + self.floor)
        return self.gain * jnp.log(ratio.clip(1 / _LARGEST_SHIFT, _LARGEST_SHIFT))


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

    def anchor(self) -> Anchor:
        """Weigh the fitted readings by kriging: the slow drift of their errors is the level."""
        weights, variance = np.zeros(len(self._fitted)), (_FULL_SWING * np.median(self.drift)) ** 2
        if not (self._memory and variance and self._fitted.any()):
            return Anchor(weights, 1.0, 1.0, 0.0)
        hours = reading_hours(self._site)[self._fitted]
        observed = self._site.observations["efflux"].to_numpy()[self._fitted]
        size = np.abs(observed).mean(keepdims=True)
        noise = (self._scale.in_efflux(size, self._typical) / size).item() ** 2
        white, (fast, _), (fast_part, _) = drift_of(self._typical)
        relative = Drift(noise * white, (noise * fast, variance), (fast_part, (self._memory, 0)))
        kriging = relative.at(hours).apply_inverse(variance * self.fading(hours[-1] - hours))
        weights[self._fitted] = kriging / kriging.sum()
        mean = max(weights[self._fitted] @ observed, 0.0)
        return Anchor(weights, mean, _FLOOR * size.item(), kriging.sum())

    def fading(self, hours: Hours) -> Float[np.ndarray, " time"]:
        """The share of the last log level that is left after some `hours`."""
        return np.exp(-hours / self._memory) if self._memory else np.zeros(len(hours))

    def widening(self, drivers: pd.DataFrame) -> Float[np.ndarray, " step"]:
        """The drift's size over its usual one: greater, the less a day is like any fitted one."""
        share = self._typical.get("level_novelty", 0.0)
        if not (share and self._fitted.any()):
            return np.ones(len(drivers))
        site = self._site
        read = site.nearest_steps(site.observations["time"][self._fitted])
        known = self._days(site.drivers).loc[_dates(site.drivers)[read].unique()]
        days = self._days(drivers)
        tree = scipy.spatial.KDTree(known)
        distances = tree.query(days, [min(_NEIGHBOURS, len(known))])[0][:, 0].clip(max=_FARTHEST)
        widening = np.sqrt(1 - share + share * (distances / _USUAL_DISTANCE) ** 2)
        return widening[days.index.get_indexer(_dates(drivers))]

    def _days(self, drivers: pd.DataFrame) -> pd.DataFrame:
        """Each day's weather and season, in units of their distance."""
        units = {"temperature": _KELVIN}
        if self._site.has_moisture:
            units["moisture"] = _MOISTURE * np.ptp(moisture_range(self._site.first_year))
        days = drivers[list(units)].groupby(_dates(drivers)).mean() / pd.Series(units)
        radius = 365.25 / (2 * np.pi)
        season = radius / _DAYS * np.exp(1j * pd.DatetimeIndex(days.index).dayofyear / radius)
        return days.assign(winter=np.real(season), spring=np.imag(season))


def _dates(drivers: pd.DataFrame) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(drivers.index).tz_localize(None).floor("D")
