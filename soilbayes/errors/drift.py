"""How long errors last, as the residuals of a fit show it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from scipy.linalg import solveh_banded
from scipy.optimize import minimize

from soilbayes.diagnostics.statistics import normal_scores
from soilbayes.distributions import DriftingSeries

#: Weak normal priors on the log odds of each drift against white noise, and on its log hours.
_USUAL, _LEEWAY = np.array([0.0, -1.0, np.log(4.0), np.log(120.0)]), np.array([3, 3, 1.5, 1.0])


class Persistence(NamedTuple):
    """A fast and a slow drift: their shares of the error variance, and their times in hours."""

    fast_share: float
    slow_share: float
    fast_time: float
    slow_time: float

    @property
    def white_share(self) -> float:
        """What the drifts leave, kept above zero."""
        return max(1 - self.fast_share - self.slow_share, 1e-4)

    def smooth(
        self,
        errors: Float[np.ndarray, "time series"],
        times: Float[np.ndarray, " time"],
        seen: Bool[np.ndarray, " time"] | bool = True,
    ) -> Float[np.ndarray, "time series"]:
        """The two drifts' expected sum, given the `errors` that were `seen`.

        Their joint precision is banded, so the cost is linear in the record.
        """
        shares, scales = np.reshape(self, (2, 2))
        kept = np.exp(-np.diff(times).clip(1e-3)[:, None] / scales)
        links, pull = 1 / (shares * (1 - kept**2)), np.reshape(seen, (-1, 1)) / self.white_share
        bands = np.zeros((3, len(times), 2))  # The two drifts alternate along the diagonal.
        bands[0] = np.vstack([1 / shares, links]) + pull
        bands[0, :-1] += kept**2 * links
        bands[1, :, :1], bands[2, :-1] = pull, -kept * links
        drifts = solveh_banded(bands.reshape(3, -1), np.repeat(pull * errors, 2, 0), lower=True)
        return drifts[0::2] + drifts[1::2]

    def effective_count(self, times: Float[np.ndarray, " observation"]) -> float:
        """``n^2 / sum_ij rho_ij``: how many independent errors would give as sure a mean."""
        total = float(len(times))
        for share, scale in zip(self[:2], self[2:], strict=True):
            scaled = (times - times[0]) / scale
            total += 2 * share * np.exp(np.logaddexp.accumulate(scaled[:-1]) - scaled[1:]).sum()
        return float(len(times) ** 2 / total)


def estimate_persistence(
    residuals: Float[np.ndarray, " observation"], times: Float[np.ndarray, " observation"]
) -> Persistence:
    """The likeliest drifts in the residuals' normal scores, which no outlier sways."""
    data = normal_scores(residuals), np.diff(times, prepend=times[0])
    bounds = np.stack([_USUAL - 4 * _LEEWAY, _USUAL + 4 * _LEEWAY], axis=-1)
    ends = [
        minimize(_cost, _USUAL + shift, data, "L-BFGS-B", jac=True, bounds=bounds)
        for shift in ([0, 0, 0, 0], [1, 1, -1, -1.5], [1, -1, 1, 1.5])
    ]
    shares, scales = jax.device_get(_drifts(min(ends, key=lambda end: end.fun).x))
    order = np.argsort(scales)
    return Persistence(*map(float, (*shares[order], *scales[order])))


@jax.jit
def _drifts(point: Array) -> tuple[Array, Array]:
    return jax.nn.softmax(jnp.append(point[:2], 0.0))[:2], jnp.exp(point[2:])


@jax.jit
@jax.value_and_grad
def _cost(point: Array, scores: Array, hours: Array) -> Array:
    shares, scales = _drifts(point)
    law = DriftingSeries(0 * scores, 1.0, shares, hours / scales[:, None], validate_args=False)
    return (((point - _USUAL) / _LEEWAY) ** 2).sum() / 2 - law.log_prob(scores)
