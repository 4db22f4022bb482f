"""A fit's errors, as far as they decide what a set of readings can teach."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from soilbayes.data.spacing import HOUR
from soilbayes.errors import error_model
from soilbayes.errors.drift import Persistence, estimate_persistence
from soilbayes.fitting.mode import FEWEST_EFFECTIVE
from soilbayes.results.fit import Fit

Hours = Float[np.ndarray, " reading"]
Fisher = Float[np.ndarray, "draw parameter parameter"]


class Noise(NamedTuple):
    """Errors whose `persistence` is counted as in a `joint` likelihood, or as in a weighted one."""

    persistence: Persistence
    joint: bool

    def weight(self, hours: Hours) -> float:
        """What a fit would multiply the log likelihood of these readings by."""
        return min(max(self.persistence.effective_count(hours), FEWEST_EFFECTIVE) / len(hours), 1.0)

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
            return np.array([one.T @ self._solve(one, hours) for one in slopes])
        return (weight or self.weight(hours)) * np.swapaxes(slopes, 1, 2) @ slopes

    def _solve(self, columns: np.ndarray, hours: Hours) -> np.ndarray:
        """``R^-1 columns``, by Woodbury's identity."""
        return (columns - self.persistence.smooth(columns, hours)) / self.persistence.white_share


def calibration_hours(fit: Fit) -> Hours:
    """The time of each reading that the fit has seen."""
    return ((fit.best_residuals["time"] - fit.site.time[0]) / HOUR).to_numpy()


def noise_of(fit: Fit) -> Noise:
    """With the persistence that the fit has found or, if it sought none, that of its residuals."""
    memory, fixed = error_model(fit.settings.errors).memory, fit.settings.fixed
    if memory.afterwards:
        return Noise(Persistence(*(fixed[name] for name in Persistence._fields)), False)
    return Noise(estimate_persistence(_residuals(fit), calibration_hours(fit)), memory.joint)


def error_size(fit: Fit, efflux: np.ndarray) -> np.ndarray:
    """The errors' sd at some effluxes, or for a t law the width of its core.

    They are taken as normal. A sharper law promises more than fits of real records deliver.
    """
    return error_model(fit.settings.errors).sizes.in_efflux(efflux, fit.best)


def _residuals(fit: Fit) -> Float[np.ndarray, " reading"]:
    simulated = fit.best_residuals["simulated"].to_numpy()
    misses = fit.prediction["observed"].to_numpy()[: len(simulated)] - simulated
    return misses / error_size(fit, simulated)
