"""A thinned posterior that stands in for the whole one, until its draws are reweighted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from soilbayes.bayes.density import JointDensity
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.target import Target
from soilbayes.optimise.bfgs import Points
from soilbayes.optimise.modes import Optimum, distinct
from soilbayes.samplers.importance import at_most

#: The weights learn from so many draws, under this ridge penalty on their relative changes.
_DRAWS, _RIDGE = 400, 0.05
#: A draw at which the two densities part by so many more log units than usual teaches nothing.
_OUTLYING = 15.0
#: At a mode they may part by as much, and by this for each reading that the record is worth.
_SLACK = 0.25
#: So many of the best distinct optima are checked against the whole record.
_CONFIRMED = 16


@dataclass(frozen=True, eq=False, kw_only=True)
class StandIn(Target):
    """A target whose `potential` is a thinned `JointDensity`.

    Attributes:
        finer: Builds a target that is nearer to that of the whole records, or is that.
        potentials: The exact potential at many points, without the cost of its gradient.
        first: The thinned density before it was `refined`.
    """

    finer: Callable[[], Target]
    potentials: Callable[[Points, Driver], Float[np.ndarray, " draw"]]
    first: JointDensity

    def refined(self, points: Points, driver: Driver) -> "StandIn":
        """Weigh the thinned readings anew, so that over these draws they sum to the whole.

        That makes them a coreset (Campbell and Broderick 2019). The change is a ridge regression of
        the exact log density on their terms, and no weight may become negative.
        """
        points = at_most(points, _DRAWS)

        def factors() -> Float[np.ndarray, " cell"]:
            kernel = replace(self, potential=self.first).batch_kernel
            own, _, terms = driver.in_batches(kernel, points, self.width)
            errors = own - self.potentials(points, driver)
            usable = np.isfinite(errors)
            if usable.any():
                usable &= abs(errors - np.median(errors[usable])) < _OUTLYING
            if not usable.any():
                return np.ones(terms.shape[1])
            terms, errors = (x[usable] - x[usable].mean(axis=0) for x in (terms, errors))
            duals = np.linalg.solve(terms @ terms.T + _RIDGE * np.eye(len(terms)), errors)
            return np.maximum(1 + duals @ terms, 0)

        counts, changes = self.first.counts(), driver.once("weights", factors, like=0)
        parts = np.split(changes, np.cumsum([each.size for each in counts])[:-1])
        weights = [old * new.reshape(old.shape) for old, new in zip(counts, parts, strict=True)]
        return replace(self, potential=eqx.tree_at(JointDensity.counts, self.first, weights))

    def confirmed(self, optima: list[Optimum], driver: Driver) -> list[Optimum]:
        """Give the exact potential to the optima that only the thinning made good."""
        groups = distinct(optima)[:_CONFIRMED]
        if not groups:
            return optima
        points = np.array([optima[group[0]].point for group in groups])
        exact = np.nan_to_num(self.potentials(points, driver), nan=np.inf, posinf=np.inf)
        streams = [likelihood.streams[0] for likelihood in self.first.likelihoods]
        worth = sum(stream.weight * stream.spacing.counted.sum() for stream in streams)
        checked = list(optima)
        for group, potential in zip(groups, exact.tolist(), strict=True):
            if potential > optima[group[0]].potential + _OUTLYING + _SLACK * worth:
                for index in group:
                    checked[index] = optima[index]._replace(potential=potential)
        return sorted(checked, key=lambda end: end.potential)

    def closer(self) -> Target:  # noqa: D102
        return self.finer()

    def log_weights(self, points: Points, lp: np.ndarray, driver: Driver) -> np.ndarray:  # noqa: D102
        exact = driver.once("exact", lambda: self.potentials(points, driver), like=0)
        return np.nan_to_num(-exact, nan=-np.inf, neginf=-np.inf) - lp

    @cached_property
    def batch_kernel(self) -> Any:
        """The potential, its gradient, and each reading's weighted term of the log likelihood."""
        return self.compile(_of_batch, np.zeros((self.width, self.dim)))


def _of_batch(density: JointDensity, points: Array) -> tuple[Array, Array, Array]:
    gradient = jax.value_and_grad(density.termwise, has_aux=True)
    (potentials, terms), gradients = jax.vmap(gradient)(points)
    return potentials, gradients, terms
