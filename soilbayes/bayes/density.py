"""The joint density of parameters and observations, as a pytree whose leaves are the data."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.priors import Priors
from soilbayes.bayes.streams import DenseStream, Values
from soilbayes.distributions.masking import finite_log_density, unless


class Observation(NamedTuple):
    """One stream of one record, with its distribution at some values of the parameters."""

    record: str
    stream: Any
    distribution: Any


class JointDensity(eqx.Module):
    """Priors times the likelihood of each record. Calling it gives the samplers' potential."""

    likelihoods: tuple[Likelihood, ...]
    records: tuple[str, ...] = eqx.field(static=True)
    priors: Priors

    def observations(self, values: Values) -> Iterator[Observation]:
        """Solve each record once, and give the distribution of each of its streams."""
        for record, likelihood in zip(self.records, self.likelihoods, strict=True):
            simulate = likelihood.simulator(self.priors.select(values, record, EFFLUX))
            for stream in likelihood.streams:
                selected = self.priors.select(values, record, stream.name)
                yield Observation(record, stream, stream.distribution(simulate, selected))

    def log_prob(self, values: Values) -> Float[Array, ""]:
        """The log prior plus each stream's weighted log likelihood; -inf if a solve fails."""
        return finite_log_density(
            self.priors.log_prob(values) + _weighed(self.observations(values))
        )

    def __call__(self, point: Float[Array, " free"]) -> Float[Array, ""]:
        """Minus the log density of the unconstrained coordinates; NaN if a solve fails."""
        return self.evaluate(point)[0]

    def evaluate(self, point: Float[Array, " free"]) -> tuple[Float[Array, ""], list[Observation]]:
        """The potential at a point, as a call gives it, and the distributions behind it."""
        values, log_prior = self.priors.at(point)
        observations = [*self.observations(values)]
        dense = [each.distribution for each in observations if isinstance(each.stream, DenseStream)]
        solved = jnp.array([jnp.isfinite(readings.simulated).all() for readings in dense]).all()
        potential = -finite_log_density(log_prior + _weighed(observations))
        return unless(~solved, potential, jnp.nan), observations


def _weighed(observations: Iterable[Observation]) -> Any:
    return sum(stream.weight * each.log_prob(stream.observed) for _, stream, each in observations)
