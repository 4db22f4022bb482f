"""Deconvolution by Kalman filter and smoother, as statsmodels implements them."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.linalg import block_diag, hankel
from scipy.optimize import minimize_scalar
from threadpoolctl import threadpool_limits

from soilbayes.exceptions import InputError

MOST_STEPS = 2500
_MOST_STATES, _TOLERANCE = 80, 0.01


@threadpool_limits.wrap(1, "blas")  # Its matrices are small, and threads would only wait.
def deconvolve(
    weights: Float[np.ndarray, " step"],
    excess: Float[np.ndarray, " step"],
    sd: Float[np.ndarray, " step"],
    *,
    wander: float | None,
    first_sd: float,
    baseline_sd: float,
) -> tuple[pd.DataFrame, float]:
    """The random walk whose convolution with `weights` gives the `excess`, and its step's sd.

    The state is the source, the baseline's error, and what earlier sources have left.
    """
    from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother  # Slow to import.

    keeps, takes, gives = _memory(weights)
    size = len(keeps) + 2
    transition = block_diag(1.0, 1.0, keeps)
    transition[2:, 0] = takes
    model: Any = KalmanSmoother(1, size, 1, tolerance=0)  # It would freeze a variance that settles.
    model.bind(excess[:, None].copy())
    model["design"], model["obs_cov"] = np.r_[weights[0], 1, gives][None], sd[None, None] ** 2
    model["transition"], model["selection"] = transition, np.eye(size, 1)
    model.initialize_known(np.zeros(size), np.diag(np.r_[first_sd, baseline_sd, 0 * takes] ** 2))

    def cost(log_wander: float) -> float:
        model["state_cov"] = np.exp([[2 * log_wander]])
        return -model.loglike()

    if wander is None:
        top = np.log(10 * np.nanmax(np.abs(excess) + sd) / np.abs(weights).max())
        wander = np.exp(minimize_scalar(cost, bounds=(top - 16, top), options={"xatol": 0.02}).x)
    model["state_cov"] = [[wander**2]]
    model.set_smoother_output(0, smoother_state=True, smoother_state_cov=True)
    found, columns = model.smooth(), {}
    for name in ("filtered", "smoothed"):
        columns[name] = getattr(found, f"{name}_state")[0]
        columns[f"{name}_sd"] = np.sqrt(getattr(found, f"{name}_state_cov")[0, 0])
    return pd.DataFrame(columns), float(wander)


def _memory(weights: Float[np.ndarray, " step"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A, b and c of a small state with ``c A^k b = weights[k + 1]``, by balanced truncation.

    The last weight is what stays for good, and takes one state. The rest dies out.
    """
    fading = weights[1:] - weights[-1]
    sizes, shapes = np.linalg.eigh(hankel(fading))
    order = np.argsort(-np.abs(sizes))[:_MOST_STATES]
    shapes = shapes[:, order[np.abs(sizes[order]) > 1e-12 * np.abs(weights).max()]]
    keeps, takes, gives = shapes[:-1].T @ shapes[1:], shapes.T @ fading, shapes[0]
    state = takes
    for weight in fading:
        if abs(gives @ state - weight) > _TOLERANCE * np.abs(weights).max():
            raise InputError("The response is too rough for the filter's state; smooth it first.")
        state = keeps @ state
    return block_diag(keeps, 1.0), np.append(takes, 1.0), np.append(gives, weights[-1])
