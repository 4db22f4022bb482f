"""The quantiles of any priors, found from their densities, since numpyro inverts few of them."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
import scipy
from jaxtyping import Array, Float

from soilbayes.bayes.priors import Priors

_NODES = 2**14


class Marginals(NamedTuple):
    """Each prior's distribution function and sd, on its unconstrained coordinate."""

    nodes: Float[np.ndarray, "node parameter"]
    probabilities: Float[np.ndarray, "node parameter"]
    sd: Float[np.ndarray, " parameter"]

    @classmethod
    def of(cls, priors: Priors, rng: np.random.Generator) -> "Marginals":
        """Integrate each density between draws of it, which lie closest where it is highest."""
        nodes = np.sort(priors.sample(rng, _NODES), axis=0)

        def log_densities(columns: Float[Array, "parameter node"]) -> list[Array]:
            found = []
            for variable, column in zip(priors.variables, columns, strict=True):
                values = variable.transform(column)
                log_jacobian = variable.transform.log_abs_det_jacobian(column, values)
                found.append(variable.parameter.prior.log_prob(values) + log_jacobian)
            return found

        logs = np.nan_to_num(np.transpose(jax.jit(log_densities)(nodes.T)), nan=-np.inf)
        density = np.exp(logs - logs.max(axis=0))
        integral = partial(scipy.integrate.cumulative_trapezoid, x=nodes, axis=0, initial=0)
        density /= integral(density)[-1]
        mean = integral(density * nodes)[-1]
        return cls(nodes, integral(density), np.sqrt(integral(density * (nodes - mean) ** 2)[-1]))

    def quantiles(
        self, shares: Float[np.ndarray, "*draw parameter"]
    ) -> Float[np.ndarray, "*draw parameter"]:
        """Return the coordinates below which the priors have these `shares` of their mass."""
        each = zip(np.moveaxis(shares, -1, 0), self.probabilities.T, self.nodes.T, strict=True)
        return np.stack([np.interp(*arguments) for arguments in each], axis=-1)
