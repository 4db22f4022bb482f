"""What a sampler knows of the distribution that it samples."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from threading import Event
from typing import Any, TypeAlias, TypeVar

import jax
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int

Point: TypeAlias = Float[np.ndarray, " dim"]
Points: TypeAlias = Float[np.ndarray, "draw dim"]

#: Points evaluated in one ``vmap``: what the compiled solver's SIMD lanes hold.
BATCH = 8

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


@dataclass(frozen=True, eq=False)
class Target:
    """A density on unconstrained coordinates.

    Attributes:
        potential: Minus the log density, as a JAX function. It is infinite where impossible.
            The arguments of a ``jax.tree_util.Partial`` can change without a new compilation.
        bounds: The range of the parameter behind each coordinate, which hints at its shape.
        parameters: The parameters at many points, on which convergence is judged.
        solves: Whether the model behind the density can be solved at a point.
    """

    potential: Callable[[Float[Array, " dim"]], Float[Array, ""]]
    bounds: Float[np.ndarray, "2 dim"]
    parameters: Callable[[np.ndarray], np.ndarray] = lambda points: points
    solves: Callable[[Point], bool] = lambda point: True
    _kernels: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def with_arguments(self, potential: Partial) -> "Target":
        """The same function with other arguments, on the same compiled code."""
        changed = replace(self, potential=potential)
        object.__setattr__(changed, "_kernels", self._kernels)
        return changed

    def compile(self, function: Callable[..., Any], *example: Any) -> Any:
        """``function(potential, ...)`` as compiled code that takes only the other arguments."""
        own = self.potential if isinstance(self.potential, Partial) else Partial(self.potential)
        if function not in self._kernels:
            self._kernels[function] = compile_for_threads(function, own, *example)
        return partial(self._kernels[function], jax.device_put(own))

    def value_and_gradient(self, point: Point) -> tuple[float, Point]:
        """The potential and its gradient; infinity and zeros where either is not finite."""
        [value], [gradient] = self.values_and_gradients(np.asarray(point)[None])
        return float(value), gradient

    def values_and_gradients(
        self, points: Points, cores: int = 1
    ) -> tuple[Float[np.ndarray, " draw"], Points]:
        """`value_and_gradient` at many points, a batch at a time on each core."""
        compiled = self._compiled_batch
        results = in_parallel(
            lambda rows, _: jax.device_get(compiled(points[rows])), batches(len(points)), cores
        )
        values, gradients = (np.concatenate(r)[: len(points)] for r in zip(*results, strict=True))
        finite = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
        return np.where(finite, values, np.inf), np.where(finite[:, None], gradients, 0.0)

    @cached_property
    def _compiled_batch(self) -> Any:
        return self.compile(_of_batch, np.zeros((BATCH, self.bounds.shape[1])))


def _of_batch(potential: Partial, points: Array) -> Any:
    return jax.vmap(jax.value_and_grad(potential))(points)


def batches(count: int, size: int = BATCH) -> Int[np.ndarray, "batch member"]:
    """The numbers below `count` in rows of one size. The last number fills up the last row."""
    return np.minimum(np.arange(count + -count % size), count - 1).reshape(-1, size)


def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def compile_for_threads(function: Callable[..., Any], *example: Any) -> Any:
    """Compile a function that `in_parallel` will call on every core at once."""
    options = {
        # Splitting one operation among cores that are all busy only makes threads wait.
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
        # YNNPACK splits too, and is slow to sum rows of doubles.
        "xla_cpu_experimental_ynn_fusion_type": "",
    }
    return jax.jit(function, compiler_options=options).lower(*example).compile()


def in_parallel(
    work: Callable[[_Job, Event], _Result], jobs: Iterable[_Job], threads: int
) -> list[_Result]:
    """Run compiled work on threads, which needs no devices set up before JAX starts.

    Each job is handed an event that tells it to stop early, as after Ctrl-C.
    """
    stop = Event()
    with ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(lambda job: work(job, stop), jobs))
        finally:
            stop.set()
