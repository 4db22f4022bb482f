"""Streams of observations: their values, the operator that predicts them, and their errors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, Int
from numpyro.distributions import Distribution, Normal

from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.measurements import predict_measured
from soilbayes.data.site import Site
from soilbayes.data.spacing import HOUR
from soilbayes.errors import ErrorModel, Spacing
from soilbayes.errors.distribution import ReadingsDistribution
from soilbayes.exceptions import InputError
from soilbayes.models import Model, Parameter, Run
from soilbayes.models.observing import observer
from soilbayes.models.wetting import wetted

Values: TypeAlias = Mapping[str, Any]
#: ``simulate()`` gives the record's run, and ``simulate(name=value)`` one with other parameters.
Simulate: TypeAlias = Callable[..., Run]
Operator: TypeAlias = Callable[[Simulate, Values], Float[Array, " step"]]

MEASUREMENTS = "measurements"
_FEWEST_READINGS = 10


@dataclass(frozen=True, eq=False)
class Stream:
    """A second series of readings of the same soil, such as Rh beside Rs.

    It has the problem's error model, with its own error scale and, for two-step errors, its own
    weight. Its errors are taken as independent of the efflux's.

    Attributes:
        name: What its numpyro site, its predictions and its error scale are called.
        readings: From `soilbayes.read`; for several records, one for each by name. Only the times
            and the efflux are used, and only within the record's own period.
        operator: ``operator(simulate, values)`` gives the stream's mean over each step of the
            record's grid. ``simulate()`` is the model's `Run`, and ``simulate(root_ratio=0)`` a run
            with that parameter changed; ``values`` holds the parameters by name.
        parameters: Any that only the operator reads, such as a bias from trenching.
    """

    name: str
    readings: Site | Mapping[str, Site]
    operator: Operator
    parameters: Sequence[Parameter] = ()

    def site_for(self, label: str, site: Site) -> Site:
        """Return a record's `site` with this stream's readings in place of its own."""
        given = self.readings
        source = (
            {str(k): v for k, v in given.items()}.get(label)
            if isinstance(given, Mapping)
            else given
        )
        if not isinstance(source, Site) or (label and source is given):
            raise InputError(
                f"The stream {self.name} has no readings for {label or site.name}; give a site "
                "from sb.read, or for several records a dictionary with one for each."
            )
        times = site.record["time"]
        if (source.record["time"].dt.tz is None) != (times.dt.tz is None):
            raise InputError(f"Only one of {self.name} and {site.name} has a time zone; give both.")
        rows = source.record.filter(["time", "efflux", "duration"])
        inside = rows[rows["time"].between(times.min(), times.max())]
        joined = replace(site, name=source.name, record=inside, measurements=None)
        if len(joined.observations) < _FEWEST_READINGS:
            raise InputError(
                f"Only {len(joined.observations)} readings of {self.name} fall within the fitted "
                f"period of {site.name}, of {_FEWEST_READINGS} needed; check their dates."
            )
        return joined


def total_efflux(simulate: Simulate, values: Values) -> Float[Array, " step"]:
    """The operator of a chamber: all that the soil respires."""
    return simulate().efflux


def reading_hours(site: Site) -> Float[np.ndarray, " reading"]:
    """The time of each observation, from the middle of the first step."""
    return site.position(site.observations["time"]) * (site.step / HOUR)


def reading_lags(site: Site) -> Int[np.ndarray, " reading-1"]:
    """The whole number of typical intervals from each observation to the next."""
    spacing = np.diff(site.position(site.observations["time"]))
    return np.maximum(np.rint(spacing / site.observation_interval), 1).astype(int)


class DenseStream(eqx.Module):
    """Readings under an error model, as arrays that compiled code can take as arguments.

    Attributes:
        observed: The readings.
        observer: Takes a series on the grid to each place: at its time, or as its mean.
        spacing: When the readings fall.
        estimates: What a two-step correlation has found from the residuals.
    """

    observed: Float[np.ndarray, " reading"]
    observer: Any
    spacing: Spacing
    estimates: dict[str, Any]
    errors: ErrorModel = eqx.field(static=True)
    name: str = eqx.field(static=True, default=EFFLUX)
    operator: Operator = eqx.field(static=True, default=total_efflux)

    @classmethod
    def of(
        cls,
        site: Site,
        errors: ErrorModel,
        estimates: Mapping[str, float],
        compiled: bool,
        *name_and_operator: Any,
    ) -> "DenseStream":
        """Take the observations of a site. Estimates that are not given get their first guess."""
        rows, hours, step = site.observations, reading_hours(site), site.step / HOUR
        on_lattice = errors.correlation.on_lattice
        places = np.append(0, reading_lags(site).cumsum()) if on_lattice else np.arange(len(rows))
        lattice = np.arange(places[-1] + 1)
        durations = rows["duration"].fillna(0) if "duration" in rows else np.zeros(len(rows))
        positions = np.interp(lattice, places, site.position(rows["time"]))
        widths = np.interp(lattice, places, durations / step)
        nearest = np.rint(hours / step).astype(int).clip(0, len(site.time) - 1)
        spacing = Spacing(
            hours=np.diff(hours, prepend=hours[0]),
            wet=wetted(site)[nearest],
            counted=np.ones(len(rows)),
            lattice=np.isin(lattice, places).tobytes() if on_lattice else None,
            compiled=compiled,
        )
        first = errors.correlation.first_estimates(hours)
        known = {name: np.float64(estimates.get(name, guess)) for name, guess in first.items()}
        sampling = observer(positions, widths, len(site.time))
        return cls(rows["efflux"].to_numpy(), sampling, spacing, known, errors, *name_and_operator)

    @property
    def weight(self) -> Any:
        """What the stream's log likelihood is multiplied by."""
        return self.estimates.get("weight", 1.0)

    def distribution(self, simulate: Simulate, values: Values) -> ReadingsDistribution:
        """The distribution of the readings, around the model's value."""
        series = self.operator(simulate, values)
        is_the_users = self.name != EFFLUX
        if is_the_users and getattr(series, "shape", None) != simulate().efflux.shape:
            raise InputError(
                f"The operator of {self.name} must give a value for each step of the grid, such as "
                "simulate().efflux."
            )
        return ReadingsDistribution(
            self.errors, self.observer(series), {**self.estimates, **values}, self.spacing
        )


class MeasuredStream(eqx.Module):
    """A site's occasional stocks and radiocarbon, each normal with its own sd."""

    observed: Float[np.ndarray, " measurement"]
    site: Site = eqx.field(static=True)
    model: Model = eqx.field(static=True)
    name = MEASUREMENTS
    weight = 1.0

    def distribution(self, simulate: Simulate, values: Values) -> Distribution:
        """The distribution of all the measurements, as one event."""
        assert self.site.measurements is not None
        predicted = predict_measured(self.site, self.model, simulate(), values)
        sd = self.site.measurements["sd"].to_numpy()
        return Normal(predicted, sd, validate_args=False).to_event()
