"""Scores of ensemble forecasts."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import logsumexp, softmax

from soilbayes.diagnostics.statistics import distance_from_uniform

_VALUES_AT_ONCE = 500_000
_NARROWEST_KERNEL = 1e-6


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
    return pd.concat(chunks, ignore_index=True)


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
) -> pd.DataFrame:
    members = np.sort(np.ascontiguousarray(members)).astype(float)  # NaN goes last.
    present = ~np.isnan(members)
    count = np.maximum(present.sum(axis=1), 2)
    ranks = np.arange(1, members.shape[1] + 1)

    def mean(values: np.ndarray) -> np.ndarray:
        return values.sum(axis=1, where=present) / count

    def quantile(share: float) -> np.ndarray:
        # Ranks at share x (n + 1) give a band its stated coverage, however few the members.
        rank = np.clip(share * (count + 1) - 1, 0, count - 1)
        below = np.minimum(rank.astype(int), count - 2)
        low, high = (members[np.arange(len(members)), below + side] for side in (0, 1))
        return low + (rank - below) * (high - low)

    centre, misses = mean(members), members - observed[:, None]
    sd = np.sqrt(mean((members - centre[:, None]) ** 2) * count / (count - 1))
    bandwidth = np.maximum(sd * count**-0.2, _NARROWEST_KERNEL)
    kernels = np.where(present, -0.5 * (misses / bandwidth[:, None]) ** 2, -np.inf)
    half_spread = mean((2 * ranks - count[:, None] - 1) * members) / (count - 1)
    return pd.DataFrame(
        {
            "mean": centre,
            "lower": quantile((1 - level) / 2),
            "upper": quantile((1 + level) / 2),
            "crps": mean(np.abs(misses)) - half_spread,
            "pit": mean(misses < 0),
            "log_kernel": logsumexp(kernels, axis=1)
            - np.log(count * bandwidth * np.sqrt(2 * np.pi)),
        }
    )
