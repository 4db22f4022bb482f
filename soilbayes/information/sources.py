"""Where in a record the information lies."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from soilbayes.arguments import checked
from soilbayes.data.spacing import HOUR
from soilbayes.exceptions import unknown
from soilbayes.information.linear import Linearised, gain, linearise, sd_along
from soilbayes.information.noise import Fisher, calibration_hours
from soilbayes.models.wetting import check_wettings, shows_wettings, wetted
from soilbayes.results.fit import Fit

_SEASONS = np.array(["DJF", "MAM", "JJA", "SON"])
#: A pulse lasts from a wetting until this many hours after the day that follows it.
_PULSE_HOURS = 48


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivities:
    """How a fit's efflux answers to each soil parameter through time, and what that teaches."""

    linear: Linearised

    @property
    def fit(self) -> Fit:
        """The fit whose readings these are."""
        return self.linear.fit

    def through_time(self, *, in_errors: bool = False) -> pd.DataFrame:
        """The efflux's change at each reading, in µmol CO2 m-2 s-1, for one prior sd more.

        With `in_errors` it is a multiple of that reading's error instead.
        """
        linear, times = self.linear, pd.DatetimeIndex(self.fit.site.observations["time"])
        slopes = (
            linear.in_errors(linear.readings, slice(None)) if in_errors else linear.readings.slopes
        )
        return pd.DataFrame(slopes.mean(axis=0), times, linear.names)

    def by_period(self, by: str | None = None) -> pd.DataFrame:
        """The information by ``wetness`` (pulses and dry spells), ``season`` or ``month``.

        By default it is by wetness, or by month for a record with neither moisture nor rain.
        Each row has its ``readings``, the nats that it gives ``alone``, those ``lost`` without it,
        and the parameter that it tells ``most_about``. Rows overlap, so they do not add up.
        """
        by = by or ("wetness" if shows_wettings(self.fit.site) else "month")
        linear, hours, labels = self.linear, calibration_hours(self.fit), self._labels(by)
        weight, stocks = linear.noise.weight(hours), sum(linear.measured.values())

        def of(rows: np.ndarray) -> Fisher:
            return linear.noise.fisher(linear.seen[:, rows], hours[rows], weight)

        rows = {
            label: self._row((rows := labels == label).sum(), of(rows), of(~rows) + stocks)
            for label in pd.unique(labels)
        }
        return pd.DataFrame(rows.values(), pd.Index(rows, name=by))

    def by_stream(self) -> pd.DataFrame:
        """The same for the efflux and for each measured quantity."""
        streams, counts = self.linear.streams, self.linear.measurements["quantity"].value_counts()
        rows = {
            name: self._row(
                counts.get(name, len(self.fit.best_residuals)), fisher, self._whole - fisher
            )
            for name, fisher in streams.items()
        }
        return pd.DataFrame(rows.values(), pd.Index(rows, name="stream"))

    def __repr__(self) -> str:
        tables = (
            t.to_string(float_format="{:.2f}".format) for t in (self.by_period(), self.by_stream())
        )
        heading = "NOT CONVERGED: " * (not self.fit.converged) + self.fit.title
        return "\n\n".join([f"{heading}, in nats", *tables])

    @property
    def _whole(self) -> Fisher:
        return np.sum([*self.linear.streams.values()], axis=0)

    def _row(self, count: int, alone: Fisher, rest: Fisher) -> dict[str, object]:
        each = np.eye(len(self.linear.names))
        widening = (sd_along(rest, each) / sd_along(self._whole, each)).mean(axis=0)
        return {
            "readings": count,
            "alone": gain(alone).mean(),
            "lost": (gain(self._whole) - gain(rest)).mean(),
            "most_about": self.linear.names[widening.argmax()],
        }

    def _labels(self, by: str) -> np.ndarray:
        site, times = self.fit.site, self.fit.best_residuals["time"]
        if by == "season":
            return _SEASONS[times.dt.month % 12 // 3]
        if by == "month":
            return times.dt.strftime("%Y-%m").to_numpy()
        if by != "wetness":
            raise unknown("period", by, ["wetness", "season", "month"])
        check_wettings(site, "ask by season or by month")
        since = pd.Series(wetted(site)).rolling(round(_PULSE_HOURS * HOUR / site.step) + 1, 1).max()
        return np.where(since.to_numpy()[site.nearest_steps(times)], "pulses", "dry spells")


@checked
def sensitivities(fit: Fit) -> Sensitivities:
    """Linearise a fit's soil model at 24 of its draws. Results are their mean."""
    fit.warn_if_unconverged()
    return Sensitivities(linearise(fit))
