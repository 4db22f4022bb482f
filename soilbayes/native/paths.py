"""Run a step over its series by the fastest path that applies."""

from contextlib import suppress

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from soilbayes.native.compiled import Scalar, Scanned, Step, native_scan
from soilbayes.native.parallel import parallel_scan
from soilbayes.native.translate import NotCompilable
from soilbayes.runtime.devices import is_parallel_in_time


def scan(
    step: Step,
    initial: Float[Array, " state"],
    series: list[Array],
    constants: list[Array],
    compiled: bool = True,
) -> tuple[Scanned, str]:
    """Run `step` over the series, and return the result with the name of the path that ran.

    The path is ``"parallel"`` on a GPU. On a CPU it is ``"compiled"`` where it can be, and
    ``"portable"``, the same step under ``lax.scan``, for a step outside the table of primitives or
    if not `compiled`.
    """
    if is_parallel_in_time():
        return parallel_scan(step, initial, series, constants), "parallel"
    if compiled:
        with suppress(NotCompilable):
            return native_scan(step, initial, series, constants), "compiled"

    def advance(state: Array, now: list[Array]) -> tuple[Array, tuple[Array, Scalar]]:
        following, output = step(list(state), now, constants)
        return jnp.stack(following), (jnp.stack(following), output)

    _, (states, outputs) = jax.lax.scan(jax.checkpoint(advance, prevent_cse=False), initial, series)
    return (jnp.vstack([initial, states]), states[-1], outputs), "portable"
