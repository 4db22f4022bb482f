"""Two-step estimation: fit the soil model as if errors were independent, then their drift.

This is all of the strategy behind ``-2S`` and the default ``-EFF`` (Evin et al. 2014). A fit only
asks a correlation for its `first_estimates` and its `estimates`, and whether they have `settled`.
"""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from soilbayes.distributions import DriftingSeries
from soilbayes.errors.correlations import Correlation, Estimates, Marginals, Spacing
from soilbayes.errors.drift import Drift, Hours
from soilbayes.errors.drift_estimation import likeliest_drift
from soilbayes.errors.level import level_parameters
from soilbayes.errors.scales import Values
from soilbayes.models.parameter import Parameter

#: However long the errors last, a record counts for this many independent observations.
FEWEST_EFFECTIVE = 10
_SHARES, _TIMES = ("fast_share", "slow_share"), ("fast_time", "slow_time")


@dataclass(frozen=True)
class TwoStep(Correlation):
    """A fast and a slow drift plus white noise, estimated from the residuals at the best mode.

    If `weighted`, the log likelihood is multiplied by ``weight = n_eff / n``, where n_eff is the
    number of independent errors that would give as sure a mean.
    """

    weighted: bool = False

    @property
    def name(self) -> str:  # noqa: D102
        return "EFF" if self.weighted else "2S"

    @property
    def parameters(self) -> tuple[Parameter, ...]:  # noqa: D102
        return level_parameters() if self.weighted else ()

    def first_estimates(self, hours: Hours) -> Estimates:
        """No drift, and a weight that counts one observation for each day."""
        weight = {"weight": len(np.unique(hours // 24)) / len(hours)} if self.weighted else {}
        return weight | dict.fromkeys(_SHARES, 0.0) | dict.fromkeys(_TIMES, 1.0)

    def estimates(self, residuals: Float[np.ndarray, " time"], hours: Hours) -> Estimates:
        """The drifts' shares of the variance and their times in hours, and any weight."""
        drift = likeliest_drift(residuals, hours)
        weight = {"weight": weight_for(drift, hours)} if self.weighted else {}
        numbers = [*drift.variances, *(scale for scale, _ in drift.parts)]
        return weight | dict(zip(_SHARES + _TIMES, numbers, strict=True))

    def settled(self, before: Estimates, after: Estimates) -> bool:
        """Whether the weight has not doubled.

        If it has, the prior may have held the fit back, and so made the errors look persistent.
        """
        return not self.weighted or after["weight"] < 2 * before["weight"]

    def level_drift(self, values: Any, interval: float) -> Any:
        """The parameter ``level_drift``, of which errors that last under a day earn a share."""
        lasting = (1 / values.get("weight", 1.0) - 1) * interval
        return values.get("level_drift", 0.0) * min(lasting / 24, 1.0)

    def series(  # noqa: D102
        self, marginals: Marginals, values: Values, spacing: Spacing
    ) -> DriftingSeries:
        fading = [spacing.hours / values[name] for name in _TIMES]
        return spacing.drifting(marginals, [values[name] for name in _SHARES], fading)

    def sample(self, key: Any, series: Any, shape: tuple[int, ...]) -> jnp.ndarray:
        """Draw errors that follow the family, with normal scores that drift."""
        return series.sample_copula(key, shape)


def weight_for(drift: Drift, hours: Hours) -> float:
    """What the log likelihood of readings at these `hours` is multiplied by, under a drift."""
    return min(max(drift.effective_count(hours), FEWEST_EFFECTIVE) / len(hours), 1.0)


def drift_of(estimates: Estimates) -> Drift:
    """Rebuild the drift that `TwoStep.estimates` describes."""
    shares = tuple(estimates[name] for name in _SHARES)
    parts = tuple((estimates[name], 0) for name in _TIMES)
    return Drift(max(1 - sum(shares), 1e-4), shares, parts)
