"""Scores of a prediction, and what is left in the residuals."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int


def score(prediction: pd.DataFrame) -> dict[str, float]:
    """Score a table with the columns ``observed``, ``mean``, ``lower`` and ``upper``.

    NSME is ``1 - sum (observed - mean)^2 / sum (observed - mean of observed)^2``, coverage the
    share of observations inside the band, and sharpness its mean width (Elshall et al. 2019,
    section 2.5). RMSE, bias and sharpness are in the unit of the observations.
    """
    observed = prediction["observed"]
    error = prediction["mean"] - observed
    variance = observed.var(ddof=0)
    return {
        "n": len(observed),
        "nsme": float(1 - (error**2).mean() / variance) if variance > 0 else np.nan,
        "rmse": float(np.sqrt((error**2).mean())),
        "bias": float(error.mean()),
        "coverage": float(observed.between(prediction["lower"], prediction["upper"]).mean()),
        "sharpness": float((prediction["upper"] - prediction["lower"]).mean()),
    }


def neighbour_correlation(
    residuals: Float[np.ndarray, " observation"], lags: Int[np.ndarray, " observation-1"]
) -> float:
    """The lag-1 autocorrelation, from the pairs that no gap separates."""
    centred = residuals - residuals.mean()
    return float((centred[:-1] * centred[1:])[lags == 1].mean() / centred.var())
