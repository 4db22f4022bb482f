"""Measures of how far residuals are from independent, constant in spread, and well shaped."""

import numpy as np
from jaxtyping import Float, Int


def autocorrelation(
    residuals: Float[np.ndarray, " observation"],
    lags: Int[np.ndarray, " observation-1"],
    longest: int,
) -> tuple[Float[np.ndarray, " longest"], Int[np.ndarray, " longest"]]:
    """The correlation at lags 1 to `longest`, and how many pairs each rests on.

    `lags` counts the intervals from each residual to the next, so pairs follow elapsed time
    across gaps. A lag that no pair has gets NaN.
    """
    places = np.append(0, np.cumsum(np.minimum(lags, longest + 1)))

    def lagged_sums(values: np.ndarray) -> np.ndarray:
        series = np.bincount(places, values, minlength=places[-1] + 1 + longest)
        return np.correlate(series, series[:-longest], mode="valid")[1:]

    centred = residuals - residuals.mean()
    pairs = lagged_sums(np.ones(len(residuals))).round().astype(int)
    return lagged_sums(centred) / np.where(pairs, pairs, np.nan) / centred.var(), pairs


def distance_from_uniform(shares: Float[np.ndarray, " observation"]) -> float:
    """Kolmogorov's distance, ``max |F(u) - u|``, where F is the empirical distribution function."""
    count = len(shares)
    return float(np.abs(np.sort(shares) - (np.arange(count) + 0.5) / count).max() + 0.5 / count)


def spread_ratio(
    residuals: Float[np.ndarray, " observation"], simulated: Float[np.ndarray, " observation"]
) -> tuple[float, float]:
    """The residuals' sd in the highest third of `simulated` over that in the lowest third.

    Also returns the standard error of its logarithm, if the residuals are independent.
    """
    low, _, high = np.array_split(residuals[np.argsort(simulated, kind="stable")], 3)
    squares = [(part - part.mean()) ** 2 for part in (low, high)]
    variance = sum(part.var() / part.mean() ** 2 / len(part) for part in squares) / 4
    return float(np.sqrt(squares[1].mean() / squares[0].mean())), float(np.sqrt(variance))
