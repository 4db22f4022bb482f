"""The posterior, as the log density that samplers see."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax.tree_util import Partial
from jaxtyping import Array, Float

from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.priors import Priors, labelled, of_record, unlabelled
from soilbayes.exceptions import InputError
from soilbayes.fitting.target import Point, Target
from soilbayes.runtime.devices import CPU, Device
from soilbayes.runtime.kernels import compile_kernel

#: The first starts are drawn in towards the middle of the prior. The rest are thrown far out, since
#: a long record can outweigh the prior, and put the best mode where a process is switched off.
_NEAR_STARTS, _NEAR_SPREAD, _FAR_SPREAD = 16, 0.7, 2.5


class Posterior:
    """Priors times the likelihood of each record, on unconstrained coordinates.

    Attributes:
        priors: Of all records' parameters.
        likelihoods: By the records' labels. A record fitted alone has the label "".
        device: Where it is to be evaluated.
        target: All that a sampler may know.
    """

    def __init__(
        self, priors: Priors, likelihoods: Mapping[str, Likelihood], device: Device = CPU
    ) -> None:
        self.priors, self.likelihoods, self.device = priors, likelihoods, device
        constrain = jax.jit(priors.constrain)  # Traced once, for all that follows.
        fixed = priors.fixed  # As plain numbers, which jit would turn into traced ones.

        def simulated_and_residuals(point: Array) -> dict[str, tuple[Array, Array]]:
            values = constrain(point)[0] | fixed
            return {
                label: (
                    one.simulated(own := of_record(values, label))[one.places],
                    one.residuals(own),
                )
                for label, one in likelihoods.items()
            }

        def potential(weights: Mapping[str, Array], point: Array) -> Array:
            values, log_prior = constrain(point)
            values |= {**fixed, **weights}
            terms = [one.log_density(of_record(values, k)) for k, one in likelihoods.items()]
            return -(log_prior + sum(terms))

        origin = np.zeros(len(priors.free))
        # Traced now, since its first caller may be a chain's thread, which must not trace.
        self._runner = compile_kernel(simulated_and_residuals, origin)
        self._constrain, self._potential = constrain, potential
        self.target = Target(
            Partial(potential, self._weights),
            priors.bounds,
            parameters=lambda points: np.stack([*priors.values(points).values()], axis=-1),
            solves=lambda point: bool(np.isfinite(self.residuals(point)).all()),
            width=device.width(sum(one.n_steps for one in likelihoods.values())),
        )

    @property
    def likelihood(self) -> Likelihood:
        """The first record's. All share their model, errors and substeps."""
        return next(iter(self.likelihoods.values()))

    def weight(self, label: str) -> float:
        """What a record's log likelihood is multiplied by."""
        return self.priors.fixed.get(labelled("weight", label), 1.0)

    def given(self, found: Mapping[str, float]) -> "Posterior":
        """With other weights and persistences, which needs no new compilation."""
        changed = copy.copy(self)
        changed.priors = replace(self.priors, fixed={**self.priors.fixed, **found})
        changed.target = self.target.with_arguments(Partial(self._potential, changed._weights))
        vars(changed).pop("finer", None)
        return changed

    def residuals(self, point: Point) -> Float[np.ndarray, " observation"]:
        """The standardised residuals, one record after another."""
        results = self._runner(point)
        return np.concatenate([results[label][1] for label in self.likelihoods])

    def residual_table(self, point: Point, label: str) -> pd.DataFrame:
        """The table that `Residuals` holds."""
        simulated, residuals = map(np.asarray, self._runner(point)[label])
        one = self.likelihoods[label]
        times, lags = one.site.observations["time"], np.append(0, one.lags)
        return pd.DataFrame(
            {"time": times.array, "simulated": simulated, "residual": residuals, "lag": lags}
        )

    @cached_property
    def finer(self) -> "Posterior":
        """The same posterior with the solver's step halved."""
        halved = {k: replace(one, substeps=2 * one.substeps) for k, one in self.likelihoods.items()}
        return Posterior(self.priors, halved, self.device)

    @cached_property
    def path(self) -> str:
        """How the model is solved."""
        point = np.zeros(len(self.priors.free))
        return jax.eval_shape(
            lambda u: self.likelihood.run(self._of_first(self._constrain(u)[0])), point
        ).path

    def step_error(self, point: Point) -> float:
        """The solver's error, as a bound on how far it moves any estimate, in posterior sd.

        That bound is the length of the error in the weighted, standardised residuals. At second
        order, halving the step removes three quarters of the error.
        """
        counts = [len(one.observed) for one in self.likelihoods.values()]
        weights = np.repeat([self.weight(label) for label in self.likelihoods], counts)
        change = self.finer.residuals(point) - self.residuals(point)
        return 4 / 3 * float(np.sqrt(weights @ change**2))

    def starts(self, prior_draws: Float[np.ndarray, "draw free"]) -> Float[np.ndarray, "draw free"]:
        """Starting points: soil parameters spread over the prior, and errors that start wide."""
        middle = np.median(prior_draws, axis=0)
        near = np.arange(len(prior_draws))[:, None] < _NEAR_STARTS
        starts = middle + np.where(near, _NEAR_SPREAD, _FAR_SPREAD) * (prior_draws - middle)
        wide = self.priors.points(np.array([p.default for p in self.priors.free]))
        names = [unlabelled(name) for name in self.priors.names]
        of_soil = np.isin(names, list(self.likelihood.model.defaults))
        return np.where(~of_soil & np.isfinite(wide), wide, starts)

    def without_gradient(self, point: Point) -> list[str]:
        """The model's estimated parameters in which the likelihood's gradient is exactly zero."""
        of_prior = compile_kernel(jax.grad(lambda u: -self._constrain(u)[1]), point)(point)
        of_data = self.target.value_and_gradient(point)[1] - np.asarray(of_prior)
        parents = {name for pair in self.priors.parents.values() for name in pair}
        return [
            name
            for name, slope in zip(self.priors.names, of_data, strict=True)
            if abs(slope) < 1e-12 and name not in parents
        ]

    def explain_failure(self, point: Point) -> str:
        """Word the error for a search that could not use any start, such as this point."""
        return f"No start gave a usable solution. {self.failure_at(point)}"

    def failure_at(self, point: Point) -> str:
        """Say which values a point stands for, and when and where the model fails with them."""
        values = {name: float(value) for name, value in self.priors.values(point).items()}
        given = ", ".join(f"{name}={value:.3g}" for name, value in values.items())
        for label, one in self.likelihoods.items():
            try:
                one.run(of_record({**self.priors.fixed, **values}, label))
            except InputError as error:
                return f"With {given}: {error}"
        return (
            f"With {given}, the likelihood is zero or has no gradient; check the rate laws, the "
            "fixed values and the priors' units."
        )

    @property
    def _weights(self) -> dict[str, np.float64]:
        return {labelled("weight", k): np.float64(self.weight(k)) for k in self.likelihoods}

    def _of_first(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return of_record(values, next(iter(self.likelihoods)))
