"""A fit's errors, as far as they decide what a set of readings can teach."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from soilbayes.data.spacing import HOUR
from soilbayes.errors.drift import Drift
from soilbayes.errors.drift_estimation import likeliest_drift
from soilbayes.errors.two_step import drift_of, weight_for
from soilbayes.results.fit import Fit

Hours = Float[np.ndarray, " reading"]
Fisher = Float[np.ndarray, "draw parameter parameter"]


class Noise(NamedTuple):
    """Errors whose `drift` is counted as in a `joint` likelihood, or as in a weighted one."""

    drift: Drift
    joint: bool

    def weight(self, hours: Hours) -> float:
        """What a fit would multiply the log likelihood of these readings by."""
        return weight_for(self.drift, hours)

    def fisher(
        self,
        slopes: Float[np.ndarray, "draw reading parameter"],
        hours: Hours,
        weight: float | None = None,
    ) -> Fisher:
        """``J' R^-1 J`` if joint, and else ``weight J' J``, for slopes in units of the error."""
        if not len(hours):
            return np.swapaxes(slopes, 1, 2) @ slopes
        if self.joint:
            covariance = self.drift.at(hours)
            return np.array([draw.T @ covariance.apply_inverse(draw) for draw in slopes])
        return (weight or self.weight(hours)) * np.swapaxes(slopes, 1, 2) @ slopes


def calibration_hours(fit: Fit) -> Hours:
    """The time of each reading that the fit has seen."""
    return ((fit.best_residuals["time"] - fit.site.time[0]) / HOUR).to_numpy()


def noise_of(fit: Fit) -> Noise:
    """Take the drift that a fit found or, if it sought none, that of its residuals."""
    if fit.errors.two_step:
        return Noise(drift_of(fit.settings.fixed), False)
    drift = likeliest_drift(_residuals(fit), calibration_hours(fit))
    return Noise(drift, fit.errors.correlation.joint)


def error_size(fit: Fit, efflux: np.ndarray) -> np.ndarray:
    """The errors' sd at some effluxes, or for a t family the width of its core.

    They are taken as normal. A sharper family promises more than fits of real records deliver.
    """
    return fit.errors.scale.in_efflux(efflux, fit.best)


def _residuals(fit: Fit) -> Float[np.ndarray, " reading"]:
    simulated = fit.best_residuals["simulated"].to_numpy()
    misses = fit.fitted_site.observations["efflux"].to_numpy() - simulated
    return misses / error_size(fit, simulated)
