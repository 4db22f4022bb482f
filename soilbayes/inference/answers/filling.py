"""Errors at every step of the grid: free, or tied to the readings on either side of a gap.

They take their law and their persistence from the fit's own residuals, so a budget's interval
allows for correlated errors even where the likelihood did not.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.signal import lfilter

from soilbayes.errors.persistence import Persistence, estimate_persistence
from soilbayes.evaluate.residuals import normal_scores

Members = Float[np.ndarray, "member step"]


class ErrorProcess(NamedTuple):
    """Scaled errors, whose normal `scores` drift and map onto the sorted `residuals`."""

    residuals: Float[np.ndarray, " observation"]
    scores: Float[np.ndarray, " observation"]
    persistence: Persistence

    @classmethod
    def of(cls, residuals: np.ndarray, hours: np.ndarray) -> "ErrorProcess":
        """From the residuals at some times."""
        ordered = np.sort(residuals)
        return cls(ordered, normal_scores(ordered), estimate_persistence(residuals, hours))

    def free(self, shape: tuple[int, int], step: float, rng: np.random.Generator) -> Members:
        """Series with mean zero that have seen no reading."""
        scores = np.add(*self._drifts(shape, step, rng)) + self._white(shape, rng)
        return np.interp(scores, self.scores, self.residuals) - self.residuals.mean()

    def between(
        self,
        known: Members,
        measured: Bool[np.ndarray, " step"],
        step: float,
        rng: np.random.Generator,
    ) -> Members:
        """The `known` errors at the `measured` steps, and draws given them at the others.

        Free drifts are corrected by the smoother of their misfit (Matheron's rule).
        """
        drifts, white = np.add(*self._drifts(known.shape, step, rng)), self._white(known.shape, rng)
        misfit = np.interp(known, self.residuals, self.scores) - drifts - white
        correction = self.persistence.smooth(misfit.T, step * np.arange(len(measured)), measured)
        scores = drifts + white + correction.T
        return np.where(measured, known, np.interp(scores, self.scores, self.residuals))

    def _parts(self, step: float) -> list[tuple[float, float]]:
        shares, times = self.persistence[:2], self.persistence[2:]
        return [(share, np.exp(-step / time)) for share, time in zip(shares, times, strict=True)]

    def _white(self, shape: tuple[int, ...], rng: np.random.Generator) -> Members:
        return np.sqrt(self.persistence.white_share) * rng.standard_normal(shape)

    def _drifts(
        self, shape: tuple[int, ...], step: float, rng: np.random.Generator
    ) -> list[Members]:
        drifts = []
        for share, kept in self._parts(step):
            shocks = np.sqrt(share) * rng.standard_normal(shape)
            shocks[:, 1:] *= np.sqrt(1 - kept**2)
            drifts.append(lfilter([1], [1, -kept], shocks))
        return drifts
