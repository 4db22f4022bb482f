"""The posterior, as the log density that samplers see."""

from dataclasses import replace
from functools import cached_property

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from soilbayes.inference.likelihood import Likelihood
from soilbayes.inference.priors import Priors
from soilbayes.samplers import Point, Target

#: The first starts are drawn in towards the middle of the prior. The rest are thrown far out, since
#: a long record can outweigh the prior, and put the best mode where a process is switched off.
_NEAR_STARTS, _NEAR_SPREAD, _FAR_SPREAD = 16, 0.7, 2.5


class Posterior:
    """Priors times likelihood, on unconstrained coordinates."""

    def __init__(self, priors: Priors, likelihood: Likelihood) -> None:
        self.priors, self.likelihood = priors, likelihood

        def simulated_and_residuals(point: Array) -> tuple[Array, Array]:
            values = priors.constrain(point)[0]
            return likelihood.simulated(values)[likelihood.places], likelihood.residuals(values)

        self._run = jax.jit(simulated_and_residuals)

    def potential(self, point: Float[Array, " free"]) -> Float[Array, ""]:
        """Minus the log density, up to a constant."""
        values, log_prior = self.priors.constrain(point)
        return -(log_prior + self.likelihood.log_density(values))

    def residuals(self, point: Point) -> Float[np.ndarray, " observation"]:
        """The standardised residuals."""
        return np.asarray(self._run(point)[1])

    def residual_table(self, point: Point) -> pd.DataFrame:
        """The table that `Residuals` holds."""
        simulated, residuals = map(np.asarray, self._run(point))
        times, lags = self.likelihood.site.observations["time"], np.append(0, self.likelihood.lags)
        return pd.DataFrame(
            {"time": times.array, "simulated": simulated, "residual": residuals, "lag": lags}
        )

    @cached_property
    def target(self) -> Target:
        """All that a sampler may know."""
        return Target(
            self.potential,
            self.priors.bounds,
            parameters=lambda points: np.stack([*self.priors.values(points).values()], axis=-1),
            solves=lambda point: bool(np.isfinite(self.residuals(point)).all()),
        )

    @cached_property
    def finer(self) -> "Posterior":
        """The same posterior with the solver's step halved."""
        return Posterior(
            self.priors, replace(self.likelihood, substeps=2 * self.likelihood.substeps)
        )

    @cached_property
    def path(self) -> str:
        """How the model is solved."""
        point = np.zeros(len(self.priors.free))
        return jax.eval_shape(
            lambda u: self.likelihood.run(self.priors.constrain(u)[0]), point
        ).path

    def step_error(self, point: Point) -> float:
        """The solver's error, as a bound on how far it moves any estimate, in posterior sd.

        That bound is the length of the error in the standardised residuals. At second order,
        halving the step removes three quarters of the error.
        """
        return 4 / 3 * float(np.linalg.norm(self.finer.residuals(point) - self.residuals(point)))

    def starts(self, prior_draws: Float[np.ndarray, "draw free"]) -> Float[np.ndarray, "draw free"]:
        """Starting points: soil parameters spread over the prior, and errors that start wide."""
        middle = np.median(prior_draws, axis=0)
        near = np.arange(len(prior_draws))[:, None] < _NEAR_STARTS
        starts = middle + np.where(near, _NEAR_SPREAD, _FAR_SPREAD) * (prior_draws - middle)
        wide = self.priors.points(np.array([p.default for p in self.priors.free]))
        of_errors = ~np.isin(self.priors.names, list(self.likelihood.model.defaults))
        return np.where(of_errors & np.isfinite(wide), wide, starts)

    def without_gradient(self, point: Point) -> list[str]:
        """The estimated parameters in which the likelihood's gradient is exactly zero."""
        of_prior = jax.jit(jax.grad(lambda u: -self.priors.constrain(u)[1]))(point)
        of_data = self.target.value_and_gradient(point)[1] - np.asarray(of_prior)
        return [
            name
            for name, slope in zip(self.priors.names, of_data, strict=True)
            if abs(slope) < 1e-12
        ]

    def explain_failure(self, point: Point) -> str:
        """Say when and where the model first fails at a point."""
        values = {name: float(value) for name, value in self.priors.values(point).items()}
        run = self.likelihood.run({**self.priors.fixed, **values})  # type: ignore[dict-item]
        broken = {
            name: ~np.isfinite(series)
            for name, series in {**run.pools, "efflux": run.efflux}.items()
        }
        first = {name: int(steps.argmax()) for name, steps in broken.items() if steps.any()}
        what = "the likelihood is zero or has no gradient"
        if first:
            step = min(first.values())
            names = ", ".join(name for name in first if first[name] == step)
            what = f"{names} stopped being finite on {self.likelihood.site.time[step]}"
        given = ", ".join(f"{name}={value:.3g}" for name, value in values.items())
        return (
            f"No start gave a usable solution: with {given}, {what}; "
            "check the rate laws, the fixed values and the priors' units."
        )
