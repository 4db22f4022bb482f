"""Turn draws from one density into draws from another, given their log importance weights."""

import numpy as np
from jaxtyping import Float, Int


def normalised(log_weights: Float[np.ndarray, "*draw"]) -> Float[np.ndarray, "*draw"]:
    """The weights, scaled to a sum of one. They are equal if none is positive."""
    most = log_weights.max()
    weights = np.exp(log_weights - most) if np.isfinite(most) else np.ones_like(log_weights)
    return weights / weights.sum()


def efficiency(log_weights: Float[np.ndarray, "*draw"]) -> float:
    """Kish's effective sample size, ``(sum w)^2 / sum w^2``, as a share of the draws."""
    return float(1 / (normalised(log_weights) ** 2).sum() / log_weights.size)


def resample(log_weights: Float[np.ndarray, " draw"], count: int) -> Int[np.ndarray, " pick"]:
    """Pick so many draws systematically. They keep their order, so a chain stays a chain."""
    cumulative = normalised(log_weights).cumsum()
    return np.searchsorted(cumulative, (np.arange(count) + 0.5) / count)


def at_most(draws: Float[np.ndarray, "draw ..."], count: int) -> Float[np.ndarray, "some ..."]:
    """Thin some draws evenly, to no more than so many."""
    return draws[:: -(-len(draws) // count)]
