"""Errors at every step of the grid: free, or tied to the readings on either side of a gap.

They take their distribution and their correlation from the fit's own residuals, so a budget's
interval allows for correlated errors even where the likelihood did not.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from soilbayes.distributions.quantiles import normal_scores
from soilbayes.errors.drift import Drift, Noise, Sampler
from soilbayes.errors.drift_estimation import variogram_drift

Members = Float[np.ndarray, "member step"]
Steps = Float[np.ndarray, " step"]
Mask = Bool[np.ndarray, " step"]

#: In normal scores.
_KNOT_SPACING = 0.02


class ErrorProcess(NamedTuple):
    """Scaled errors whose normal `scores` follow a `process`, and map onto the `residuals`."""

    residuals: Float[np.ndarray, " knot"]
    scores: Float[np.ndarray, " knot"]
    process: Drift
    mean: float

    @classmethod
    def of(cls, residuals: Steps, measured: Mask, step: float) -> "ErrorProcess":
        """Fit the process to the residuals at the `measured` steps, `step` hours apart."""
        seen = residuals[measured]
        scores = np.zeros(len(residuals))
        scores[measured] = normal_scores(seen)
        knots, firsts = np.unique(seen, return_index=True)
        ranked = scores[measured][firsts]
        # Knots that lie closer tell nothing more, and are slow to search.
        _, kept = np.unique(ranked // _KNOT_SPACING, return_index=True)
        kept = np.union1d(kept, len(knots) - 1)
        knots, ranked = knots[kept], ranked[kept]
        # Errors may go beyond the worst residual, at the pace of the others.
        reach = 1e3 * np.array([-1, 1])
        ends = knots[[0, -1]] + reach * max(seen.std(), 1e-9), ranked[[0, -1]] + reach
        knots, ranked = (
            np.r_[end[0], mid, end[1]] for end, mid in zip(ends, (knots, ranked), strict=True)
        )
        return cls(knots, ranked, variogram_drift(scores, measured, step), float(seen.mean()))

    def draw(
        self,
        sampler: Sampler,
        known: Float[np.ndarray, "member measured"],
        rng: Noise,
    ) -> Members:
        """Errors at every step, given the `known` ones at the sampler's measured steps."""
        scores = sampler.draw(np.interp(known, self.residuals, self.scores), rng)
        errors = np.empty_like(scores)
        errors[:, sampler.measured] = known
        errors[:, ~sampler.measured] = np.interp(
            scores[:, ~sampler.measured], self.scores, self.residuals
        )
        return errors
