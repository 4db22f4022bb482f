"""What a sampler knows of the distribution that it samples."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Float

from soilbayes.fitting.checkpoint import StaleJournal
from soilbayes.runtime.devices import LANES
from soilbayes.runtime.kernels import compile_kernel
from soilbayes.runtime.threads import batches, in_parallel

Point: TypeAlias = Float[np.ndarray, " dim"]
Points: TypeAlias = Float[np.ndarray, "draw dim"]

_CONFIRMED = 128


@dataclass(frozen=True, eq=False)
class Target:
    """A density on unconstrained coordinates.

    Attributes:
        potential: Minus the log density, as a JAX function. It is infinite where impossible.
            The arguments of a ``jax.tree_util.Partial`` can change without a new compilation.
        bounds: The range of the parameter behind each coordinate, which hints at its shape.
        parameters: The parameters at many points, on which convergence is judged.
        solves: Whether the model behind the density can be solved at a point.
        width: How many points to evaluate in one ``vmap``.
    """

    potential: Callable[[Float[Array, " dim"]], Float[Array, ""]]
    bounds: Float[np.ndarray, "2 dim"]
    parameters: Callable[[np.ndarray], np.ndarray] = lambda points: points
    solves: Callable[[Point], bool] = lambda point: True
    width: int = LANES
    _kernels: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def dim(self) -> int:
        """The number of coordinates."""
        return self.bounds.shape[1]

    def with_arguments(self, potential: Partial) -> "Target":
        """The same function with other arguments, on the same compiled code."""
        changed = replace(self, potential=potential)
        object.__setattr__(changed, "_kernels", self._kernels)
        return changed

    def compile(self, function: Callable[..., Any], *example: Any) -> Any:
        """``function(potential, ...)`` as compiled code that takes only the other arguments."""
        own = self.potential if isinstance(self.potential, Partial) else Partial(self.potential)
        key = function, *map(np.shape, jax.tree.leaves(example))
        if key not in self._kernels:
            self._kernels[key] = compile_kernel(function, own, *example)
        return partial(self._kernels[key], jax.device_put(own))

    def value_and_gradient(self, point: Point) -> tuple[float, Point]:
        """The potential and its gradient; infinity and zeros where either is not finite."""
        [value], [gradient] = self.values_and_gradients(np.asarray(point)[None])
        return float(value), gradient

    def values_and_gradients(
        self, points: Points, cores: int = 1
    ) -> tuple[Float[np.ndarray, " draw"], Points]:
        """`value_and_gradient` at many points, a batch at a time on each core."""
        compiled, groups = self.batch_kernel, batches(len(points), self.width)
        results = in_parallel(lambda rows, _: jax.device_get(compiled(points[rows])), groups, cores)
        values, gradients = (np.concatenate(r)[: len(points)] for r in zip(*results, strict=True))
        finite = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        return np.where(finite, values, np.inf), np.where(finite[:, None], gradients, 0.0)

    def confirm(self, points: Points, potentials: Float[np.ndarray, " draw"]) -> None:
        """Check that some points from a journal still have the potentials noted there."""
        some = np.flatnonzero(np.isfinite(potentials))[:: max(len(points) // _CONFIRMED, 1)]
        if len(some):
            now = self.values_and_gradients(points[some])[0]
            if not np.allclose(now, potentials[some], rtol=1e-6, atol=1e-4):
                raise StaleJournal

    @cached_property
    def batch_kernel(self) -> Any:
        """The potential and its gradient at `width` points."""
        return self.compile(_of_batch, np.zeros((self.width, self.dim)))


def _of_batch(potential: Partial, points: Array) -> Any:
    return jax.vmap(jax.value_and_grad(potential))(points)
