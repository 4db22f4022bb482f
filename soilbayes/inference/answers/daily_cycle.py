"""The daily cycle of the efflux, as far as the readings leave it unknown.

Readings at one time of day fix the model at that time alone. Each member of an ensemble therefore
gets a cycle like those of real records, moved towards whatever the readings show of their own.
"""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes.data.grid import HOUR, SHORT_GAP
from soilbayes.data.site import Site

#: The mean cycle over the mean efflux, as the factors of cos t, sin t, cos 2t and sin 2t, with t
#: the angle of the local solar time. From COSORE (Bond-Lamberty et al. 2020; CC BY 4.0), by
#: benchmarks/daily_cycles.py.
CYCLES = {
    "Santa Rita": (-0.09, -0.16, 0.00, 0.10),
    "Kendall": (-0.19, -0.29, 0.01, 0.08),
    "Harvard Forest": (0.09, -0.05, -0.03, -0.01),
    "El Eden": (0.00, 0.00, 0.01, 0.00),
    "Lochristi": (0.02, -0.01, 0.01, 0.00),
    "Yanqing": (-0.08, -0.07, 0.10, -0.01),
    "Haibei": (-0.31, -0.20, 0.15, 0.09),
    "Palangkaraya, burnt": (-0.11, -0.08, 0.09, 0.03),
    "Palangkaraya, drained": (-0.22, -0.36, 0.01, 0.06),
    "Palangkaraya, undrained": (0.02, -0.14, 0.03, -0.02),
    "James Reserve": (0.01, -0.09, -0.01, -0.02),
    "El Tallonal": (0.03, -0.08, -0.04, 0.00),
    "Shale Hills": (0.11, -0.02, -0.04, -0.04),
    "Fairbanks": (-0.14, -0.03, 0.00, -0.06),
    "Teshio": (-0.02, -0.05, 0.02, 0.01),
    "Llano de los Juanes": (-0.37, -0.60, -0.03, 0.23),
}
#: Another site differs from those by this sd in the log of its swing, in hours, and in each factor.
_SWING, _HOURS, _SHAPE = 0.25, 1.5, 0.04
#: With a logger, the model follows part of the cycle. This share is left, at an unknown hour.
_LEFT_BY_A_LOGGER = 0.8
#: Where the hour of a visit is not known: its mean and its sd.
_USUAL_VISIT = 12.5, 3.0
#: The efflux at no hour is below this share of its day's.
_LEAST = 0.1

Hours = Float[np.ndarray, "*time"]


class DailyCycles(NamedTuple):
    """Each member's cycle, as a factor on a model that was fitted at the hours of the readings.

    Attributes:
        factors: Those of the four harmonics.
        at_visits: The cycle's mean over the readings.
        to_step_means: What turns each reading into the mean of the steps that it stands for.
        unseen: Whether so little of the cycle was seen that it widens a budget.
    """

    factors: Float[np.ndarray, "member 4"]
    at_visits: Float[np.ndarray, "member 1"]
    to_step_means: Float[np.ndarray, "member #reading"]
    unseen: bool

    def over(self, times: pd.DatetimeIndex, rows: np.ndarray) -> Float[np.ndarray, "row step"]:
        """The factor on the model's efflux at each step of a grid, for some `rows` of members."""
        waves = _waves(_hour_of_day(times), (times[1] - times[0]) / HOUR)
        return (1 + self.factors[rows] @ waves.T).clip(_LEAST) / self.at_visits[rows]


def daily_cycles(
    site: Site,
    readings: pd.DataFrame,
    simulated: Float[np.ndarray, " reading"],
    n_members: int,
    rng: np.random.Generator,
) -> DailyCycles:
    """Draw cycles for the `readings` of a site, given what the model `simulated` for them."""
    times, step = pd.DatetimeIndex(readings["time"]), site.step / HOUR
    hours, widths = _hour_of_day(times), _durations(site, readings)
    factors = np.array(list(CYCLES.values()))[rng.permutation(n_members) % len(CYCLES)]
    factors *= rng.lognormal(-(_SWING**2) / 2, _SWING, (n_members, 1))
    factors += rng.normal(0, _SHAPE, factors.shape)
    factors = _delayed(factors, rng.normal(0, _HOURS, n_members))
    visits = rng.normal(*_USUAL_VISIT, n_members)
    if site.dated_visits:
        at_visits = 1 + (factors * _waves(visits, 0.0)).sum(axis=1, keepdims=True)
        at_visits = at_visits.clip(2 * _LEAST)
        return DailyCycles(0 * factors, at_visits, 1 / at_visits, True)

    waves, weights = _waves(hours, widths), simulated.clip(1e-6) / simulated.clip(1e-6).sum()
    usual = weights @ waves
    usual_hour = np.arctan2(usual[1], usual[0]) * 12 / np.pi % 24
    if _drivers_span_the_day(site):
        factors = _LEFT_BY_A_LOGGER * _delayed(factors, rng.uniform(0, 24, n_members))
    elif times[0].utcoffset() == timedelta(0) or not 6 < usual_hour < 20:
        # This clock is not the sun's, but people visit by day.
        factors = _delayed(factors, usual_hour - visits + rng.normal(0, 3, n_members))
    factors += _learnt(factors, readings, simulated, waves - usual, rng)

    at_visits = (1 + factors @ usual).clip(2 * _LEAST)[:, None]
    to_step_means = np.ones((n_members, 1))
    if step > SHORT_GAP:
        of_steps = (1 + factors @ _waves(hours, np.maximum(widths, step)).T).clip(_LEAST)
        to_step_means = of_steps / (1 + factors @ waves.T).clip(2 * _LEAST)
    return DailyCycles(factors, at_visits, to_step_means, bool(at_visits.std() > 0.03))


def _learnt(
    factors: Float[np.ndarray, "member 4"],
    readings: pd.DataFrame,
    simulated: Float[np.ndarray, " reading"],
    waves: Float[np.ndarray, "reading 4"],
    rng: np.random.Generator,
) -> Float[np.ndarray, "member 4"]:
    """The ensemble Kalman update of the factors, by the model's misfit at each hour of the day."""
    times, observed = readings["time"].dt, readings["efflux"].to_numpy()
    scaled = simulated.clip(1e-6) * max(observed.sum(), 1e-6) / simulated.clip(1e-6).sum()
    sums = pd.DataFrame(np.column_stack([scaled, observed - scaled, scaled[:, None] * waves]))
    sums = sums.groupby(times.hour.to_numpy()).sum().to_numpy()
    misfit, design = sums[:, 1] / sums[:, 0], sums[:, 2:] / sums[:, :1]
    days = times.day_of_year.groupby(times.hour).nunique().to_numpy()
    # The hours of one day share much of their error, which the factor allows for.
    noise = 3 * ((observed - scaled) ** 2).sum() / (scaled**2).sum() / days + 1e-6
    spread = np.cov(factors.T) @ design.T
    gain = np.linalg.solve(design @ spread + np.diag(noise), spread.T)
    surprise = misfit + rng.normal(0, np.sqrt(noise), (len(factors), len(noise)))
    return (surprise - factors @ design.T) @ gain


def _hour_of_day(times: pd.DatetimeIndex) -> Hours:
    return (times.hour + times.minute / 60).to_numpy()


def _durations(site: Site, readings: pd.DataFrame) -> Hours:
    """The hours that each reading averages. A flux with only a date is that day's mean."""
    if "duration" in readings:
        return readings["duration"].fillna(0).to_numpy()
    only_dates = not _hour_of_day(pd.DatetimeIndex(readings["time"])).any()
    return np.full(len(readings), 24.0 * only_dates)


def _drivers_span_the_day(site: Site) -> bool:
    read = site.record.loc[site.record["temperature"].notna(), "time"].dt.hour // 6
    counts = np.bincount(read, minlength=4)
    return bool(site.step <= SHORT_GAP * HOUR and counts.min() > counts.max() / 4)


def _waves(hours: Hours, widths: Hours | float) -> Float[np.ndarray, "*time 4"]:
    """The mean of each harmonic over so many hours around each time."""
    angles, days = np.pi * hours / 12, np.asarray(widths) / 24
    columns = [wave(n * angles) * np.sinc(n * days) for n in (1, 2) for wave in (np.cos, np.sin)]
    return np.stack(columns, axis=-1)


def _delayed(factors: Float[np.ndarray, "member 4"], hours: Hours) -> Float[np.ndarray, "member 4"]:
    """The same cycles, so many hours later."""
    turned = (factors[:, ::2] + 1j * factors[:, 1::2]) * np.exp(
        1j * np.pi / 12 * np.outer(hours, [1, 2])
    )
    return np.stack([turned.real, turned.imag], axis=-1).reshape(-1, 4)
