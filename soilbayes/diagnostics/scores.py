"""Scores of ensemble forecasts."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import softmax

from soilbayes.diagnostics.statistics import distance_from_uniform

#: So many doubles stay in a core's cache.
_VALUES_AT_ONCE = 65_000
_NARROWEST_KERNEL = 1e-6
_COLUMNS = ["mean", "lower", "upper", "crps", "pit", "log_kernel"]
#: The log of a term that is lost in rounding beside 1. Far smaller ones are slow to compute.
_NEGLIGIBLE = -60.0


def pointwise(
    ensemble: Float[np.ndarray, "member observation"],
    observed: Float[np.ndarray, " observation"],
    level: float,
) -> pd.DataFrame:
    """What an ensemble says of each observation. A member that is NaN there is left out.

    The columns are its ``mean``; the equal-tailed band of probability `level`, ``lower`` and
    ``upper``; ``crps``, which is ``E|X - observed| - E|X - X'| / 2`` over distinct members;
    ``pit``, the share of members below the observation; and ``log_kernel``, the log of their
    Gaussian kernel density at it, with Scott's bandwidth.
    """
    width = max(_VALUES_AT_ONCE // len(ensemble), 1)
    chunks = [
        _of_chunk(ensemble[:, first : first + width].T, observed[first : first + width], level)
        for first in range(0, len(observed), width)
    ]
    return pd.DataFrame(np.concatenate(chunks), columns=_COLUMNS)


def log_sum_exp(logs: np.ndarray, axis: int) -> np.ndarray:
    """``log sum exp(logs)`` along an axis, several times as fast as SciPy's. NaN is passed on."""
    largest = logs.max(axis, keepdims=True)
    with np.errstate(invalid="ignore"):  # As where all are minus infinity.
        terms = np.exp(np.fmax(logs - largest, _NEGLIGIBLE))
    return largest.squeeze(axis) + np.log(terms.sum(axis))


def score(rows: pd.DataFrame) -> dict[str, float]:
    """Sum up a `pointwise` table that also has the columns ``observed`` and ``log_density``.

    NSME is ``1 - sum (observed - mean)^2 / sum (observed - mean of observed)^2``, coverage the
    share of observations inside the band, and sharpness its mean width (Elshall et al. 2019,
    section 2.5). The log score is the mean log density, so higher is better. The PIT distance is
    Kolmogorov's, from the uniform law. RMSE, bias, sharpness and CRPS have the data's unit.
    If a forecast is missing, so is every score.
    """
    observed, count = rows["observed"], len(rows)
    error = rows["mean"] - observed
    variance = observed.var(ddof=0)
    scores = {
        "nsme": float(1 - (error**2).mean() / variance) if variance > 0 else np.nan,
        "rmse": float(np.sqrt((error**2).mean())),
        "bias": float(error.mean()),
        "coverage": float(observed.between(rows["lower"], rows["upper"]).mean()),
        "sharpness": float((rows["upper"] - rows["lower"]).mean()),
        "crps": float(rows["crps"].mean()),
        "log_score": float(rows["log_density"].mean()),
        "pit_distance": distance_from_uniform(rows["pit"].to_numpy()),
    }
    return {"n": count, **(dict.fromkeys(scores, np.nan) if error.isna().any() else scores)}


def point_scores(observed: pd.Series, predicted: pd.Series) -> dict[str, float]:
    """The four scores of Dou and Yang (2018), and NSME.

    ``squared_correlation`` is their R², which forgives a bias or a wrong slope. ``nsme`` is the
    coefficient of determination, which does not. ``agreement`` is Willmott's index,
    ``1 - sum (o - p)^2 / sum (|o - mean o| + |p - mean o|)^2``.
    """
    misses, centre = predicted - observed, observed.mean()
    reach = (observed - centre).abs() + (predicted - centre).abs()
    return {
        "squared_correlation": observed.corr(predicted) ** 2 if predicted.nunique() > 1 else 0.0,
        "agreement": 1 - (misses**2).sum() / (reach**2).sum(),
        "rmse": np.sqrt((misses**2).mean()),
        "mae": misses.abs().mean(),
        "nsme": 1 - (misses**2).mean() / observed.var(ddof=0),
    }


def relative_model_score(
    log_kernels: Float[np.ndarray, "model observation"],
) -> Float[np.ndarray, " model"]:
    """``100 x the mean over observations of p_j / sum_k p_k``, from each model's kernel density.

    This is Eq. 23 of Elshall et al. (2019), divided by the number of observations so that the
    scores sum to 100. It works in logarithms, since far from every ensemble all p underflow.
    """
    return 100 * softmax(log_kernels, axis=0).mean(axis=1)


def _of_chunk(
    members: Float[np.ndarray, "observation member"],
    observed: Float[np.ndarray, " observation"],
    level: float,
) -> Float[np.ndarray, "observation column"]:
    """The `_COLUMNS` of `pointwise`. Below, ``fmax`` also drops NaN, faster than a mask would."""
    members = np.sort(np.ascontiguousarray(members)).astype(float)  # NaN goes last.
    absent = np.isnan(members)
    count = np.maximum(members.shape[1] - np.count_nonzero(absent, axis=1), 2)

    def quantile(share: float) -> np.ndarray:
        # Ranks at share x (n + 1) give a band its stated coverage, however few the members.
        rank = np.clip(share * (count + 1) - 1, 0, count - 1)
        below = np.minimum(rank.astype(int), count - 2)
        low, high = (members[np.arange(len(members)), below + side] for side in (0, 1))
        return low + (rank - below) * (high - low)

    lower, upper = quantile((1 - level) / 2), quantile((1 + level) / 2)
    pit = np.count_nonzero(members < observed[:, None], axis=1) / count
    distances = np.abs(members - observed[:, None])

    members[absent] = 0
    mean = members.sum(axis=1) / count
    deviations = members - mean[:, None]
    deviations[absent] = 0
    # Of sorted members, E|X - X'| / 2 = 2 sum(rank x deviation) / (n (n - 1)).
    ranks = np.arange(members.shape[1], dtype=float)
    half_spread = 2 * np.vecdot(deviations, ranks) / (count * (count - 1))
    crps = np.fmax(distances, 0).sum(axis=1) / count - half_spread

    sd = np.sqrt(np.vecdot(deviations, deviations) / (count - 1))
    bandwidth = np.maximum(sd * count**-0.2, _NARROWEST_KERNEL)
    kernels = np.fmax(distances**2 * (-0.5 / bandwidth**2)[:, None], -np.inf)
    log_kernel = log_sum_exp(kernels, axis=1) - np.log(count * bandwidth * np.sqrt(2 * np.pi))
    return np.column_stack([mean, lower, upper, crps, pit, log_kernel])
