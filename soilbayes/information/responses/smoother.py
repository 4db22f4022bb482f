"""Deconvolution by Kalman filter and smoother, as statsmodels implements them."""

from collections.abc import Callable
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
_ESTIMATES = ("filtered", "smoothed")


@threadpool_limits.wrap(1, "blas")  # Its matrices are small, and threads would only wait.
def deconvolve(
    weights: Float[np.ndarray, " step"],
    excess: Float[np.ndarray, " step"],
    sd: Float[np.ndarray, " step"],
    *,
    wander: float | None,
    first_sd: float,
    baseline_sd: float,
    departures: Callable[[np.ndarray], Float[np.ndarray, "member step"]],
) -> tuple[pd.DataFrame, float]:
    """Estimate the random walk whose convolution with `weights` is `excess`, and its step's sd.

    The state is the source, the baseline's error, and what earlier sources have left. `departures`
    gives how much other responses would change the excess that a source leaves. What the smoother
    makes of those changes is added to the source's variance.
    """
    from statsmodels.tsa.statespace.kalman_smoother import (  # Slow to import.
        SMOOTHER_STATE,
        SMOOTHER_STATE_COV,
        KalmanSmoother,
    )

    decay, inflow, readout = _state_space(weights)
    size = len(decay) + 2
    transition = block_diag(1.0, 1.0, decay)
    transition[2:, 0] = inflow

    def filter_of(series: np.ndarray, wander: float) -> Any:
        # With a tolerance it would freeze a variance that settles.
        model: Any = KalmanSmoother(1, size, 1, tolerance=0)
        model.bind(series[:, None].copy())
        model["design"] = np.r_[weights[0], 1, readout][None]
        model["obs_cov"] = sd[None, None] ** 2
        model["transition"] = transition
        model["selection"] = np.eye(size, 1)
        model["state_cov"] = [[wander**2]]
        start = np.diag(np.r_[first_sd, baseline_sd, 0 * inflow] ** 2)
        model.initialize_known(np.zeros(size), start)
        return model

    def cost(log_wander: float) -> float:
        return -filter_of(excess, np.exp(log_wander)).loglike()

    if wander is None:
        top = np.log(10 * np.nanmax(np.abs(excess) + sd) / np.abs(weights).max())
        wander = np.exp(minimize_scalar(cost, bounds=(top - 16, top), options={"xatol": 0.02}).x)
    smoothed = filter_of(excess, wander).smooth(smoother_output=SMOOTHER_STATE | SMOOTHER_STATE_COV)
    columns = {}
    shifts = []
    for departure in departures(smoothed.smoothed_state[0]):
        model = filter_of(np.where(np.isnan(excess), np.nan, departure), wander)
        shifted = model.smooth(smoother_output=SMOOTHER_STATE)
        shifts.append({name: getattr(shifted, f"{name}_state")[0].copy() for name in _ESTIMATES})
    for name in _ESTIMATES:
        variance = getattr(smoothed, f"{name}_state_cov")[0, 0]
        variance = variance + sum(shift[name] ** 2 for shift in shifts) / max(len(shifts), 1)
        columns[name] = getattr(smoothed, f"{name}_state")[0]
        columns[f"{name}_sd"] = np.sqrt(variance)
    return pd.DataFrame(columns), float(wander)


def _state_space(weights: Float[np.ndarray, " step"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find a small A, b and c with ``c A^k b = weights[k + 1]``, by balanced truncation.

    The last weight is what stays for good, and takes one state. The rest dies out.
    """
    fading = weights[1:] - weights[-1]
    eigenvalues, modes = np.linalg.eigh(hankel(fading))
    order = np.argsort(-np.abs(eigenvalues))[:_MOST_STATES]
    modes = modes[:, order[np.abs(eigenvalues[order]) > 1e-12 * np.abs(weights).max()]]
    decay = modes[:-1].T @ modes[1:]
    inflow = modes.T @ fading
    readout = modes[0]
    state = inflow
    for weight in fading:
        if abs(readout @ state - weight) > _TOLERANCE * np.abs(weights).max():
            raise InputError("The response is too rough for the filter's state; smooth it first.")
        state = decay @ state
    return block_diag(decay, 1.0), np.append(inflow, 1.0), np.append(readout, weights[-1])
