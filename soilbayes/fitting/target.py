"""What the search and the chains know of the distribution that they explore."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Float

from soilbayes.optimise.bfgs import Points
from soilbayes.optimise.modes import Optimum
from soilbayes.runtime.devices import LANES
from soilbayes.runtime.kernels import compile_with_data
from soilbayes.samplers.gate import Confined, Gate


@dataclass(frozen=True, eq=False)
class Target:
    """A density on unconstrained coordinates.

    Attributes:
        potential: Minus the log density, as a JAX function. It is infinite where impossible,
            and NaN where the model behind it cannot be solved. If it is a pytree, then its arrays
            can change without a new compilation.
        bounds: The range of the parameter behind each coordinate, which hints at its shape.
        parameters: The parameters at many points, on which convergence is judged.
        width: How many points to evaluate in one ``vmap``.
        cost: How many ordinary gradients one of its own counts as.
    """

    potential: Callable[[Float[Array, " dim"]], Float[Array, ""]]
    bounds: Float[np.ndarray, "2 dim"]
    parameters: Callable[[np.ndarray], np.ndarray] = lambda points: points
    width: int = LANES
    cost: float = 1.0

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return self.bounds.shape[1]

    def compile(self, function: Callable[..., Any], *example: Any) -> Any:
        """``function(potential, ...)`` as compiled code that takes only the other arguments."""
        return compile_with_data(function, self._pytree, *example)

    def confined(self, gate: Gate, region: int) -> "Target":
        """One region's share of this target."""
        potential = Confined(self._pytree, gate, np.int64(region))
        return Target(potential, self.bounds, self.parameters, self.width, self.cost)

    def refined(self, points: Points, driver: Any) -> "Target":
        """The target to go on with, after these draws. Only a stand-in has anything to learn."""
        return self

    def confirmed(self, optima: list[Optimum], driver: Any) -> list[Optimum]:
        """The sorted optima, with any put down that are a stand-in's alone."""
        return optima

    def closer(self) -> "Target":
        """A target that is nearer to the one that this stands in for, or else itself."""
        return self

    def log_weights(
        self, points: Points, lp: np.ndarray, driver: Any
    ) -> Float[np.ndarray, " draw"]:
        """The exact log density at some draws, less this target's, which is `lp`."""
        return np.zeros(len(points))

    @cached_property
    def batch_kernel(self) -> Any:
        """The potential and its gradient at `width` points."""
        return self.compile(_of_batch, np.zeros((self.width, self.dim)))

    @property
    def _pytree(self) -> Any:
        is_leaf = jax.tree_util.all_leaves([self.potential])
        return Partial(self.potential) if is_leaf else self.potential


def _of_batch(potential: Any, points: Array) -> Any:
    return jax.vmap(jax.value_and_grad(potential))(points)
