"""A proposed set of measurements."""

import re
from calendar import month_abbr
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real

import numpy as np
import pandas as pd
from jaxtyping import Int

from soilbayes.arguments import checked
from soilbayes.data.measurements import RADIOCARBON
from soilbayes.data.site import Site
from soilbayes.data.spacing import HOUR, typical_interval
from soilbayes.exceptions import InputError

_NO_TIME = "The record has no time for the campaign '{}'; choose other months."


@dataclass(frozen=True, kw_only=True)
class Campaign:
    """A proposed campaign: readings of the efflux, samples of the soil, or both.

    Attributes:
        every: The time between readings, such as ``"6h"`` or ``"7d"``. By default the record's
            own, or no readings if there are `samples` and one collar.
        months: The months to read in, from 1 to 12; by default, all. Samples fall in their middle.
        hour: The time of day of the first reading, which intervals of whole days keep.
        collars: How many collars are read at once.
        shared: The correlation between the collars' errors. One weather makes it seldom low.
        samples: For each quantity, such as ``biomass``, ``soc`` or ``radiocarbon``, the sd of one
            measurement: a share of a stock, or per mil of Δ14C.
    """

    every: str | pd.Timedelta | None = None
    months: Sequence[int] = ()
    hour: float = 10
    collars: int = 1
    shared: float = 0.5
    samples: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        months = self.months if np.iterable(self.months) else [self.months]
        object.__setattr__(self, "months", tuple(months))
        checks = {
            "every": (self.every is None or self._interval >= HOUR / 60, "a time such as 6h or 7d"),
            "months": (set(self.months) <= set(range(1, 13)), "numbers from 1 to 12"),
            "hour": (isinstance(self.hour, Real) and 0 <= self.hour <= 24, "a number from 0 to 24"),
            "collars": (isinstance(self.collars, Integral) and self.collars > 0, "1 or more"),
            "shared": (isinstance(self.shared, Real) and 0 <= self.shared <= 1, "0 to 1"),
            "samples": (
                isinstance(self.samples, Mapping) and all(map(_is_sd, self.samples.items())),
                "each quantity's sd: a share below 1 of a stock, or 1 per mil or more of Δ14C",
            ),
        }
        for name, (valid, remedy) in checks.items():
            if not valid:
                raise InputError(
                    f"The campaign's {name} is {getattr(self, name)!r}; give {remedy}."
                )

    @property
    def reads(self) -> bool:
        """Whether the campaign reads the efflux."""
        return bool(self.every or self.collars > 1 or not self.samples)

    @property
    def effective_collars(self) -> float:
        """The equivalent number of independent collars, ``n / (1 + (n - 1) shared)``."""
        return self.collars / (1 + (self.collars - 1) * self.shared)

    @checked
    def thin(self, site: Site) -> Site:
        """Return the site with only the readings that this campaign would have taken."""
        times = site.observations["time"]
        kept = site.record["time"].isin(times.iloc[self.picks(site, pd.DatetimeIndex(times))])
        record = site.record.assign(efflux=site.record["efflux"].where(kept))
        return replace(site, name=f"{site.name}, {self}", record=record)

    def picks(self, site: Site, times: pd.DatetimeIndex) -> Int[np.ndarray, " reading"]:
        """Return the indices of the `times` that lie nearest to the campaign's schedule."""
        if not self.reads:
            return np.zeros(0, int)
        record_interval = site.observation_interval * site.step
        interval = record_interval if self.every is None else self._interval
        finest = typical_interval(((times - times[0]) / HOUR).to_numpy())
        if interval < 0.9 * finest * HOUR:
            raise InputError(
                f"The record has a value every {finest:.3g} h, so readings every {self.every} "
                "cannot be told apart; give that interval or a longer one."
            )
        clock = times.tz_localize(None)
        position = ((clock - clock[0].normalize() - self.hour * HOUR) / interval).to_numpy()
        slot = np.floor(position + 0.5)
        distance = np.abs(position - slot)
        near = (distance * interval <= record_interval) & self._in_months(times)
        nearest = pd.Series(distance)[near].groupby(slot[near]).idxmin().to_numpy(int)
        if not len(nearest):
            raise InputError(_NO_TIME.format(self))
        return nearest

    def sampling_time(self, site: Site) -> pd.Timestamp:
        """Return the time, in the site's first year, at which the soil is sampled."""
        times = site.first_year.index
        times = times[self._in_months(times)]
        if times.empty:
            raise InputError(_NO_TIME.format(self))
        return times[len(times) // 2]

    def __str__(self) -> str:
        parts = [f"every {self.every}" if self.every else "as now"] * self.reads
        parts += [f"at {self.hour:g} h"] * (self.hour != Campaign.hour)
        parts += ["in " + " ".join(month_abbr[int(m)] for m in self.months)] * bool(self.months)
        parts += [f"{self.collars} collars"] * (self.collars > 1)
        parts += [f"sharing {self.shared:g}"] * (self.shared != Campaign.shared)
        for name, sd in self.samples.items():
            parts.append(f"{name} to {sd:g} ‰" if is_dated(name) else f"{name} to {100 * sd:g} %")
        return ", ".join(parts)

    def _in_months(self, times: pd.DatetimeIndex) -> np.ndarray:
        return np.isin(times.month, self.months or range(1, 13))

    @property
    def _interval(self) -> pd.Timedelta:
        # pandas would take a bare number for nanoseconds, which the check then refuses.
        text = re.sub(r"(?<=[\d ])[dw]$", lambda unit: unit[0].upper(), str(self.every).lower())
        text = "a month has no fixed length" if str(self.every).endswith("M") else text
        return pd.to_timedelta(text, errors="coerce")


def is_dated(quantity: str) -> bool:
    """Return whether a quantity is radiocarbon rather than a stock."""
    return quantity.lower().startswith(RADIOCARBON)


def _is_sd(sample: tuple[str, float]) -> bool:
    quantity, sd = sample
    return isinstance(sd, Real) and (1 <= sd < np.inf if is_dated(str(quantity)) else 0 < sd < 1)
