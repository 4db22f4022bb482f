"""The joint density of parameters and observations, as a pytree whose leaves are the data."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.priors import Priors
from soilbayes.bayes.streams import Values

#: Beyond this many extra solver steps, a fit's gradients take longer than compiling again.
_WORTH_PADDING = 3000


class Observation(NamedTuple):
    """One stream of one record, with its distribution at some values of the parameters."""

    record: str
    stream: Any
    distribution: Any


class JointDensity(eqx.Module):
    """Priors times the likelihood of each record. Calling it gives the samplers' potential."""

    likelihoods: tuple[Likelihood, ...]
    records: tuple[str, ...] = eqx.field(static=True)
    priors: Priors = eqx.field(static=True)

    def observations(self, values: Values) -> Iterator[Observation]:
        """Solve each record once, and give the distribution of each of its streams."""
        for record, likelihood in zip(self.records, self.likelihoods, strict=True):
            simulate = likelihood.simulator(self.priors.select(values, record, EFFLUX))
            for stream in likelihood.streams:
                selected = self.priors.select(values, record, stream.name)
                yield Observation(record, stream, stream.distribution(simulate, selected))

    def log_prob(self, values: Values) -> Float[Array, ""]:
        """The log prior plus each stream's weighted log likelihood; -inf if a solve fails."""
        total = self.priors.log_prob(values)
        for _, stream, distribution in self.observations(values):
            total += stream.weight * distribution.log_prob(stream.observed)
        return jnp.where(jnp.isfinite(total), total, -jnp.inf)

    def __call__(self, point: Float[Array, " free"]) -> Float[Array, ""]:
        """Minus the log density of the unconstrained coordinates."""
        values, log_jacobian = self.priors.constrain(point)
        return -(self.log_prob(values) + log_jacobian)

    def padded_like(self, longer: "JointDensity") -> "JointDensity":
        """The same density with arrays as long as another's, so that the two share kernels.

        The last drivers are repeated and the added readings count for nothing, so no datum of the
        `longer` one enters. It is left as it is where padding is impossible or would not pay.
        """
        if jax.tree.structure(self) != jax.tree.structure(longer):  # type: ignore[operator]
            return self
        steps = [sum(each.n_steps for each in joint.likelihoods) for joint in (self, longer)]
        pairs = zip(jax.tree.leaves(self), jax.tree.leaves(longer), strict=True)
        if (
            steps[1] - steps[0] > _WORTH_PADDING
            or self.likelihoods[0].streams[0].errors.correlation.joint
            or any(np.size(short) > np.size(long) for short, long in pairs)
        ):
            return self

        def pad(path: Any, short: np.ndarray, long: np.ndarray) -> np.ndarray:
            mode: Any = "constant" if path[-1] == jax.tree_util.GetAttrKey("counted") else "edge"
            return np.pad(short, (0, len(long) - len(short)), mode) if np.ndim(short) else short

        return jax.tree.map_with_path(pad, self, longer)
