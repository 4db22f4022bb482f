"""Errors at every step of the grid: free, or tied to the readings on either side of a gap.

They take their distribution and their correlation from the fit's own residuals, so a budget's
interval allows for correlated errors even where the likelihood did not.
"""

from typing import NamedTuple

import numpy as np
from celerite2 import GaussianProcess, terms
from jaxtyping import Bool, Float
from scipy.optimize import minimize
from scipy.signal import correlate

from soilbayes.diagnostics.statistics import normal_scores

Members = Float[np.ndarray, "member step"]
Steps = Float[np.ndarray, " step"]
Mask = Bool[np.ndarray, " step"]

#: Each part of the errors, as its time scale in hours and its cycles in a day: five drifts, and
#: two harmonics of a daily cycle whose shape drifts too.
PARTS = ((1.0, 0), (6.0, 0), (36.0, 0), (240.0, 0), (1440.0, 0), (240.0, 1), (240.0, 2))
_LONGEST_LAG = 120 * 24
#: The prior sd of each part's log variance, around an equal share for all.
_LEEWAY = 1.5


class Process(NamedTuple):
    """A stationary Gaussian process, with ``cov(t) = sum of v exp(-t / scale) cos(2 pi n t / 24)``.

    Attributes:
        white: The variance of the noise that is added to it.
        variances: Each part's v.
        parts: Each part's scale in hours, and its n.
    """

    white: float
    variances: tuple[float, ...]
    parts: tuple[tuple[float, int], ...] = PARTS

    @classmethod
    def fitted(cls, scores: Steps, measured: Mask, step: float) -> "Process":
        """Fit the variances to the variogram of `scores`, which are `step` hours apart."""
        lags, pairs, semivariance = _variogram(scores, measured, round(_LONGEST_LAG / step))
        hours = lags * step
        rises = [1 - np.exp(-hours / scale) * np.cos(np.pi * n * hours / 12) for scale, n in PARTS]
        design = np.column_stack([np.ones(len(lags)), *rises])
        # Pairs that lie far apart overlap, and so each of them says less.
        interval = np.mean(np.diff(np.flatnonzero(measured)))
        weights = pairs / np.maximum(lags / interval, 1) ** 1.5 / 2
        usual = np.full(design.shape[1], -np.log(design.shape[1]))

        def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
            """Minus the log of the pairs' composite likelihood and the prior, and its gradient."""
            expected, pull = design @ np.exp(logs), (logs - usual) / _LEEWAY
            value = weights @ (semivariance / expected + np.log(expected)) + pull @ pull / 2
            slopes = design.T @ (weights * (expected - semivariance) / expected**2)
            return value, slopes * np.exp(logs) + pull / _LEEWAY

        found = minimize(cost, usual, method="L-BFGS-B", jac=True, bounds=[(-12, 2)] * len(usual))
        white, *variances = np.exp(found.x).tolist()
        return cls(white, tuple(variances))

    def sampler(self, hours: Steps, measured: Mask) -> "Sampler":
        """Prepare to draw at some times, given values at those that were `measured`."""
        kernel = terms.TermSum(
            *(
                terms.ComplexTerm(a=variance, b=0.0, c=1 / scale, d=np.pi * n / 12)
                if n
                else terms.RealTerm(a=variance, c=1 / scale)
                for variance, (scale, n) in zip(self.variances, self.parts, strict=True)
            )
        )
        everywhere = GaussianProcess(kernel, hours, diag=self.white)
        given = (
            GaussianProcess(kernel, hours[measured], diag=self.white) if measured.any() else None
        )
        return Sampler(kernel, hours, measured, everywhere, given)


class Sampler(NamedTuple):
    """A `Process` whose covariance has been factored, in time linear in the steps."""

    kernel: terms.Term
    hours: Steps
    measured: Mask
    everywhere: GaussianProcess
    given: GaussianProcess | None

    def draw(
        self, known: Float[np.ndarray, "member measured"], rng: np.random.Generator
    ) -> Members:
        """Series that pass through the `known` values.

        Free ones are corrected by the kriging of their misfit (Matheron's rule).
        """
        series = self.everywhere.dot_tril(rng.standard_normal((len(self.hours), len(known))))
        if self.given is not None:
            pulls = np.zeros_like(series)
            pulls[self.measured] = self.given.apply_inverse(known.T - series[self.measured])
            series += self.kernel.dot(self.hours, np.zeros(len(self.hours)), pulls)
            series[self.measured] = known.T
        return series.T


class ErrorProcess(NamedTuple):
    """Scaled errors whose normal `scores` follow a `process`, and map onto the `residuals`."""

    residuals: Float[np.ndarray, " knot"]
    scores: Float[np.ndarray, " knot"]
    process: Process
    mean: float

    @classmethod
    def of(cls, residuals: Steps, measured: Mask, step: float) -> "ErrorProcess":
        """From the residuals at the `measured` steps, which are `step` hours apart."""
        seen = residuals[measured]
        scores = np.zeros(len(residuals))
        scores[measured] = normal_scores(seen)
        knots, firsts = np.unique(seen, return_index=True)
        ranked = scores[measured][firsts]
        # Errors may go beyond the worst residual, at the pace of the others.
        reach = 1e3 * np.array([-1, 1])
        ends = knots[[0, -1]] + reach * max(seen.std(), 1e-9), ranked[[0, -1]] + reach
        knots, ranked = (
            np.r_[end[0], mid, end[1]] for end, mid in zip(ends, (knots, ranked), strict=True)
        )
        return cls(knots, ranked, Process.fitted(scores, measured, step), float(seen.mean()))

    def draw(
        self,
        sampler: Sampler,
        known: Float[np.ndarray, "member measured"],
        rng: np.random.Generator,
    ) -> Members:
        """Errors at every step, given the `known` ones at the sampler's measured steps."""
        scores = sampler.draw(np.interp(known, self.residuals, self.scores), rng)
        errors = np.empty_like(scores)
        errors[:, sampler.measured] = known
        errors[:, ~sampler.measured] = np.interp(
            scores[:, ~sampler.measured], self.scores, self.residuals
        )
        return errors


def _variogram(values: Steps, measured: Mask, longest: int) -> tuple[np.ndarray, ...]:
    """The lags that some pair of measured steps has, their pairs, and their semivariance."""
    present, values = measured.astype(float), np.where(measured, values, 0.0)

    def lagged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return correlate(first, second)[len(values) :][:longest]

    pairs = lagged(present, present).round()
    squares = lagged(values**2, present) + lagged(present, values**2) - 2 * lagged(values, values)
    some = np.flatnonzero(pairs)
    return some + 1, pairs[some], squares[some].clip(0) / (2 * pairs[some])
