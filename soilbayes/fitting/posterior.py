"""A problem's posterior, compiled for a device."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.density import JointDensity
from soilbayes.bayes.problem import Problem
from soilbayes.bayes.streams import DenseStream, reading_lags
from soilbayes.exceptions import InputError
from soilbayes.fitting.target import Target
from soilbayes.optimise.bfgs import Point, Points
from soilbayes.runtime.devices import CPU, Device
from soilbayes.runtime.kernels import compile_with_data, precomputed

#: The first starts are drawn in towards the middle of the prior. The rest are thrown far out, since
#: a long record can outweigh the prior, and put the best mode where a process is switched off.
_NEAR_STARTS, _NEAR_SPREAD, _FAR_SPREAD = 16, 0.7, 2.5


@dataclass(frozen=True, eq=False)
class Posterior:
    """The kernels of a problem, on unconstrained coordinates. Use it while its device is active.

    Attributes:
        problem: What is to be fitted.
        device: Where it is to be evaluated.
        longer: The same problem on longer records, whose kernels it should share if it can.
    """

    problem: Problem
    device: Device = CPU
    longer: Problem | None = None

    def changed(self, **fields: Any) -> "Posterior":
        """The posterior of the problem with some of its fields changed."""
        longer = self.longer and replace(self.longer, **fields)
        return Posterior(replace(self.problem, **fields), self.device, longer)

    @cached_property
    def target(self) -> Target:
        """All that an optimiser or a sampler may know."""
        # Traced now, since its first caller may be a chain's thread, which must not trace.
        self._residual_kernel  # noqa: B018
        return Target(
            precomputed(self._density, np.zeros(len(self.problem.priors.free))),
            self.problem.priors.bounds,
            parameters=self.problem.priors.constrained,
            solves=lambda point: bool(np.isfinite(self.residuals(point)).all()),
            width=self.device.width(sum(each.n_steps for each in self._density.likelihoods)),
        )

    @cached_property
    def finer(self) -> "Posterior":
        """The same posterior with the solver's step halved."""
        return self.changed(substeps=2 * self.problem.substeps)

    @cached_property
    def path(self) -> str:
        """How the model is solved."""
        likelihood = self._density.likelihoods[0]
        return jax.eval_shape(type(likelihood).run, likelihood, likelihood.model.defaults).path

    def residuals(self, point: Point) -> Float[np.ndarray, " reading"]:
        """The standardised residuals at a point, one stream after another."""
        return np.concatenate([residuals for _, residuals in self._by_stream(point)])

    def residual_tables(self, point: Point) -> dict[tuple[str, str], pd.DataFrame]:
        """By record and stream, the table that `Residuals` holds."""
        series = self.problem.series
        return {
            key: pd.DataFrame(
                {
                    "time": site.observations["time"].array,
                    "simulated": simulated,
                    "residual": residuals,
                    "lag": np.append(0, reading_lags(site)),
                }
            )
            for (key, site), (simulated, residuals) in zip(
                series.items(), self._by_stream(point), strict=True
            )
        }

    def step_error(self, point: Point) -> float:
        """The solver's error, as a bound on how far it moves any estimate, in posterior sd.

        That bound is the length of the error in the weighted, standardised residuals. At second
        order, halving the step removes three quarters of the error.
        """
        weights = np.concatenate([np.full(len(s.observed), s.weight) for s in self.dense_streams])
        change = self.finer.residuals(point) - self.residuals(point)
        return 4 / 3 * float(np.sqrt(weights @ change**2))

    @cached_property
    def dense_streams(self) -> list[DenseStream]:
        """The streams that have an error model, in the order of the problem's `series`."""
        streams = [s for each in self.problem.likelihoods.values() for s in each.streams]
        return [stream for stream in streams if isinstance(stream, DenseStream)]

    def starts(self, prior_points: Points) -> Points:
        """Starting points: soil parameters spread over the prior, and errors that start wide."""
        priors, middle = self.problem.priors, np.median(prior_points, axis=0)
        near = np.arange(len(prior_points))[:, None] < _NEAR_STARTS
        starts = middle + np.where(near, _NEAR_SPREAD, _FAR_SPREAD) * (prior_points - middle)
        wide = priors.unconstrained(np.array([parameter.default for parameter in priors.free]))
        of_errors = np.isin(
            [p.name for p in priors.free], [p.name for p in self.problem.errors.parameters]
        )
        return np.where(of_errors & np.isfinite(wide), wide, starts)

    def failure_at(self, point: Point) -> str:
        """Say which values a point stands for, and when and where the model fails with them."""
        problem, priors = self.problem, self.problem.priors
        pairs = zip(priors.names, priors.constrained(point), strict=True)
        given = ", ".join(f"{name}={value:.3g}" for name, value in pairs)
        method: Any = {"substeps": problem.substeps, "compiled": problem.compiled}
        for label, site in problem.sites.items():
            values = priors.select(priors.values(point), label, EFFLUX)
            try:
                problem.model.simulate(
                    site, {n: values[n] for n in problem.model.defaults}, **method
                )
            except InputError as error:
                return f"With {given}: {error}"
        return (
            f"With {given}, the likelihood is zero or has no gradient; check the rate laws, the "
            "fixed values and the priors' units."
        )

    @cached_property
    def _density(self) -> JointDensity:
        density = self.problem.density
        return density.padded_like(self.longer.density) if self.longer else density

    @cached_property
    def _residual_kernel(self) -> Any:
        origin = np.zeros(len(self.problem.priors.free))
        return compile_with_data(_simulated_and_residuals, self._density, origin)

    def _by_stream(self, point: Point) -> list[np.ndarray]:
        pairs = zip(self._residual_kernel(point), self.dense_streams, strict=True)
        return [np.asarray(rows)[:, : len(stream.observed)] for rows, stream in pairs]


def _simulated_and_residuals(density: JointDensity, point: Array) -> list[Array]:
    found = []
    for _, stream, readings in density.observations(density.priors.constrain(point)[0]):
        if isinstance(stream, DenseStream):
            residuals = readings.residuals(stream.observed, readings.factors(stream.observed))
            found.append(jax.numpy.stack([readings.centre, residuals]))
    return found
