"""An ensemble of the efflux at every step, and its sums."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from soilbayes.data.grid import HOUR
from soilbayes.data.site import Site
from soilbayes.data.units import GRAMS_PER_HOUR
from soilbayes.exceptions import InputError, unknown

_SEASONS = {1: "DJF", 2: "MAM", 3: "JJA", 4: "SON"}
_PERIODS = {"year": "Y", "season": "Q-NOV", "month": "M", "day": "D", "total": "Y"}


@dataclass(frozen=True, eq=False, repr=False)
class Projection:
    """Possible effluxes, each from one posterior draw and one series of correlated errors.

    Attributes:
        title: What it shows.
        converged: Whether the fit behind it did.
        site: The drivers.
        members: In µmol CO2 m-2 s-1.
        measured: The steps at which every member follows a reading.
        reference: For a scenario, the same members under the record's own drivers.
    """

    title: str
    converged: bool
    site: Site
    members: Float[np.ndarray, "member step"]
    measured: Bool[np.ndarray, " step"]
    reference: "Projection | None" = None

    def efflux(self, level: float = 0.95) -> pd.DataFrame:
        """By step: the mean and the band, and whether efflux was measured and drivers were."""
        table = summarise(self.members, level).set_axis(self.site.time).drop(columns="sd")
        return table.assign(measured=self.measured, drivers_filled=self.site.drivers["filled"])

    def totals(self, by: str = "year") -> pd.DataFrame:
        """Each member's g C m-2 in each period. Its rows keep the correlation between periods."""
        labels, firsts = self._periods(by)
        sums = np.add.reduceat(self.members, firsts, axis=1, dtype=float)
        return pd.DataFrame(sums * GRAMS_PER_HOUR * (self.site.step / HOUR), columns=labels)

    def budget(self, by: str = "year", level: float = 0.95) -> pd.DataFrame:
        """The carbon respired in each ``year``, ``season``, ``month`` or ``day``, or in ``total``.

        ``mean``, ``sd``, ``lower`` and ``upper`` are in g C m-2, over the ``days`` of the period
        that the record spans. ``measured`` and ``drivers_filled`` are shares of those days. A
        scenario adds its ``change`` in percent.
        """
        totals, (labels, firsts) = self.totals(by), self._periods(by)
        table = summarise(totals.to_numpy(), level).set_axis(labels)
        if self.reference is not None:
            change = summarise(100 * (totals / self.reference.totals(by) - 1).to_numpy(), level)
            table[["change", "change_lower", "change_upper"]] = change.drop(columns="sd").to_numpy()
        steps = np.diff(firsts, append=len(self.site.time))
        table["days"] = steps * (self.site.step / HOUR) / 24
        shares = {"measured": self.measured, "drivers_filled": self.site.drivers["filled"]}
        for name, flags in shares.items():
            table[name] = np.add.reduceat(np.asarray(flags, float), firsts) / steps
        return table

    def __repr__(self) -> str:
        table = self.budget().to_string(float_format="{:.4g}".format)
        return f"{'NOT CONVERGED: ' * (not self.converged)}{self.title}, in g C m-2\n{table}"

    def _periods(self, by: str) -> tuple[pd.Index, np.ndarray]:
        if by not in _PERIODS:
            raise unknown("period", by, _PERIODS)
        if by == "total":
            return pd.Index(["total"], name=by), np.zeros(1, int)
        periods = self.site.time.tz_localize(None).to_period(_PERIODS[by])
        firsts = np.flatnonzero(np.diff(periods.asi8, prepend=periods.asi8[0] - 1))
        labels = [
            f"{period.qyear} {_SEASONS[period.quarter]}" if by == "season" else str(period)
            for period in periods[firsts]
        ]
        return pd.Index(labels, name=by), firsts


def summarise(members: Float[np.ndarray, "member value"], level: float) -> pd.DataFrame:
    """The mean, the sd and the equal-tailed interval of each value."""
    if not 0 < level < 1:
        raise InputError(f"level is {level!r}; give a probability such as 0.9.")
    lower, upper = np.quantile(members, [(1 - level) / 2, (1 + level) / 2], 0, method="weibull")
    mean, sd = members.mean(axis=0, dtype=float), members.std(axis=0, ddof=1)
    return pd.DataFrame({"mean": mean, "sd": sd, "lower": lower, "upper": upper}, dtype=float)
