"""The drift of errors in time: one Gaussian process for fitting, gap filling and projection."""

from typing import NamedTuple, Protocol

import numpy as np
from celerite2 import GaussianProcess, terms
from jaxtyping import Bool, Float

Hours = Float[np.ndarray, " time"]


class Noise(Protocol):
    """A source of standard normal numbers, such as NumPy's generator."""

    def standard_normal(self, size: tuple[int, ...]) -> np.ndarray:
        """Draw an array of them."""


class Drift(NamedTuple):
    """A stationary Gaussian process, with ``cov(t) = sum of v exp(-t / scale) cos(2 pi n t / 24)``.

    Every method takes time linear in the series (Foreman-Mackey et al. 2017). Where a drift is part
    of a likelihood, its differentiable density is `soilbayes.distributions.DriftingSeries`.

    Attributes:
        white: The variance of the noise that is added to it.
        variances: Each part's v.
        parts: Each part's scale in hours, and its n.
    """

    white: float
    variances: tuple[float, ...]
    parts: tuple[tuple[float, int], ...]

    @property
    def kernel(self) -> terms.Term:
        """The covariance function, without the white noise."""
        return terms.TermSum(
            *(
                terms.ComplexTerm(a=variance, b=0.0, c=1 / scale, d=np.pi * cycles / 12)
                if cycles
                else terms.RealTerm(a=variance, c=1 / scale)
                for variance, (scale, cycles) in zip(self.variances, self.parts, strict=True)
            )
        )

    def at(self, hours: Hours) -> GaussianProcess:
        """Factor the covariance of the process at some times, which must be in order."""
        return GaussianProcess(self.kernel, hours, diag=self.white)

    def effective_count(self, hours: Hours) -> float:
        """``n^2 var / sum_ij cov_ij``: how many independent errors would give as sure a mean."""
        ones = np.ones(len(hours))
        total = self.kernel.dot(hours, self.white * ones, ones).sum()
        return float(len(hours) ** 2 * (self.white + sum(self.variances)) / total)

    def sampler(self, hours: Hours, measured: Bool[np.ndarray, " time"]) -> "Sampler":
        """Prepare to draw at some times, given values at those that were `measured`."""
        given = self.at(hours[measured]) if measured.any() else None
        return Sampler(hours, measured, self.at(hours), given)


class Sampler(NamedTuple):
    """A `Drift` whose covariance is factored at all times, and at the measured ones."""

    hours: Hours
    measured: Bool[np.ndarray, " time"]
    everywhere: GaussianProcess
    given: GaussianProcess | None

    def draw(
        self, known: Float[np.ndarray, "member measured"], rng: Noise
    ) -> Float[np.ndarray, "member time"]:
        """Draw series that pass through the `known` values.

        Free ones are corrected by the kriging of their misfit (Matheron's rule).
        """
        series = self.everywhere.dot_tril(rng.standard_normal((len(self.hours), len(known))))
        if self.given is not None:
            pulls = np.zeros_like(series)
            pulls[self.measured] = self.given.apply_inverse(known.T - series[self.measured])
            series += self.given.kernel.dot(self.hours, np.zeros(len(self.hours)), pulls)
            series[self.measured] = known.T
        return series.T
