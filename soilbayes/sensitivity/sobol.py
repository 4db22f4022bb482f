"""Sobol' indices of a function that returns a series, and that may fail at some points.

SciPy supplies the design. Its own estimator takes neither a series as one output, nor failures.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float

_RESAMPLES = 1000


class Terms(NamedTuple):
    """Each draw's term in the estimators of the whole variance, and of each parameter's parts."""

    variance: Float[np.ndarray, " draw"]
    first: Float[np.ndarray, "parameter draw"]
    total: Float[np.ndarray, "parameter draw"]


def design(
    n_parameters: int, n_draws: int, rng: np.random.Generator
) -> Float[np.ndarray, "parameter+2 draw parameter"]:
    """Lay out Saltelli's matrices in the unit cube: A, B, and A with each column in turn from B."""
    a, b = np.hsplit(scipy.stats.qmc.Sobol(2 * n_parameters, seed=rng).random(n_draws), 2)
    swapped = np.where(np.eye(n_parameters, dtype=bool)[:, None], b, a)
    return np.stack([a, b, *swapped])


def terms(outputs: Float[np.ndarray, "parameter+2 draw time"]) -> Terms:
    """Reduce the outputs on a `design` to Jansen's (1999) terms, averaged over time.

    Half the squared difference of two outputs estimates the variance that is due to whatever they
    do not share. Variances of a series add up over its times (Lamboni et al. 2011).
    """
    a, b, *swapped = outputs

    def half_square(difference: np.ndarray) -> Float[np.ndarray, " draw"]:
        return np.einsum("dt,dt->d", difference, difference) / (2 * difference.shape[1])

    variance = half_square(a - b)
    first = np.array([variance - half_square(each - b) for each in swapped])
    return Terms(variance, first, np.array([half_square(each - a) for each in swapped]))


def indices(found: Terms, rng: np.random.Generator) -> pd.DataFrame:
    """Tabulate each parameter's ``first`` and ``total`` index, with 95 % bootstrap intervals.

    They are NaN for an output that does not vary.
    """
    n_draws = len(found.variance)
    resampled = rng.multinomial(n_draws, np.full(n_draws, 1 / n_draws), _RESAMPLES)
    weights = np.vstack([np.ones(n_draws), resampled]).T / n_draws
    variances = found.variance @ weights
    variances[variances <= 0] = np.nan
    columns: dict[str, np.ndarray] = {}
    for order, parts in (("first", found.first), ("total", found.total)):
        shares = parts @ weights / variances
        lower, upper = np.quantile(shares[:, 1:], [0.025, 0.975], axis=1)
        columns |= {order: shares[:, 0], f"{order}_lower": lower, f"{order}_upper": upper}
    return pd.DataFrame(columns)
