"""The drift of a soil's whole level far from the fitted readings, which no residual can show.

Near them the parameters absorb it. Its size therefore comes from forecasts at other sites:
benchmarks/panel.py.
"""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from soilbayes.errors.drift import Drift, Hours, Noise
from soilbayes.models.parameter import Parameter

#: The usual sd of the drift, and its time scale.
LEVEL_DRIFT, LEVEL_HOURS = 0.3, 60 * 24.0


def level_parameters() -> tuple[Parameter, ...]:
    """Declare how the level drifts in forecasts. All are fixed."""
    fixed: Any = {"source": "rolling origins", "estimated": False}
    return (
        Parameter("level_drift", LEVEL_DRIFT, "-", "sd of the log efflux's drift", **fixed),
        Parameter("level_memory", 500.0, "d", "how long the last fitted level lasts", **fixed),
        Parameter(
            "level_novelty", 0.5, "-", "share of the drift that unseen weather and seasons bring",
            bounds=(0.0, 1.0), **fixed,
        ),
    )  # fmt: skip


class Level:
    """A log-normal factor with mean 1 that wanders over some `hours`, and is 1 where `pinned`."""

    def __init__(self, hours: Hours, pinned: Bool[np.ndarray, " time"]) -> None:
        self._sampler = Drift(1e-9, (1.0,), ((LEVEL_HOURS, 0),)).sampler(hours, pinned)
        pins = np.r_[-np.inf, hours[pinned], np.inf]
        later = np.searchsorted(pins, hours, "right")
        left = -np.expm1(-2 * (hours - pins[later - 1]) / LEVEL_HOURS)
        right = -np.expm1(-2 * (pins[later] - hours) / LEVEL_HOURS)
        self._variance = left * right / (left + right - left * right)

    @classmethod
    def after(cls, hours: Hours) -> "Level":
        """The level at hour 0, where it is pinned, and then at some later `hours`."""
        return cls(np.append(-1e-3, hours), np.arange(len(hours) + 1) == 0)

    def factors(
        self, sd: Float[np.ndarray, "#member #time"] | float, count: int, rng: Noise
    ) -> Float[np.ndarray, "member time"]:
        """Draw `count` series, whose logarithm has that `sd` far from any pin."""
        pinned = self._sampler.measured
        if pinned.all():
            return np.ones((count, len(pinned)))
        path = self._sampler.draw(np.zeros((count, pinned.sum())), rng)
        return np.exp(sd * path - sd**2 * self._variance / 2)
