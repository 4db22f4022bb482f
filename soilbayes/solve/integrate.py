"""Run a network over its drivers, by the fastest path that applies."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from soilbayes.solve.hoist import hoist
from soilbayes.solve.native import NotCompilable, Step, native_scan
from soilbayes.solve.network import Scalar, Series
from soilbayes.solve.ode import MPRK22, Forced, diffrax_states
from soilbayes.solve.patankar import patankar_step


class Solution(NamedTuple):
    """The pools at the end of each driver step, the carbon respired in it, and the path run."""

    pools: Float[Array, "step pool"]
    respired: Series
    path: str


def integrate(
    problem: Forced,
    initial: Float[Array, " pool"],
    *,
    substeps: int = 1,
    compiled: bool = True,
    solver: diffrax.AbstractSolver | None = None,
    options: Mapping[str, Any] | None = None,
) -> Solution:
    """Solve from the `initial` pools, with `substeps` steps of MPRK22 to each driver step.

    The path is ``"compiled"`` where it can be. It is ``"portable"``, the same step under
    ``lax.scan``, on a GPU, for a rate outside the table of primitives, or if not `compiled`.
    With another `solver`, or `options` for ``diffeqsolve``, it is ``"diffrax"``.
    """
    if options or not isinstance(solver, MPRK22 | None):
        states = diffrax_states(problem, initial, solver or MPRK22(), substeps, options or {})
        return Solution(states[1:, :-1], jnp.diff(states[:, -1]), "diffrax")

    rates, series, constants = hoist(problem.network.rates, len(initial), problem.drivers)
    series = [jnp.repeat(values, substeps, axis=0) for values in series]

    def step(pools: Sequence[Scalar], now: Sequence[Array], fixed: Sequence[Array]) -> Any:
        *read, size = fixed
        return patankar_step(problem.network.edges, lambda y: rates(y, now, read), pools, size)

    arguments = step, initial, series, [*constants, jnp.asarray(problem.step / substeps, float)]
    path, result = "portable", None
    if compiled and jax.default_backend() == "cpu":
        with suppress(NotCompilable):
            path, result = "compiled", native_scan(*arguments)
    states, respired = result or _portable_scan(*arguments)
    return Solution(states[substeps::substeps], respired.reshape(-1, substeps).sum(axis=1), path)


def _portable_scan(
    step: Step, initial: Float[Array, " state"], series: list[Array], constants: list[Array]
) -> tuple[Float[Array, "step+1 state"], Series]:
    def advance(state: Array, now: list[Array]) -> tuple[Array, tuple[Array, Scalar]]:
        following, output = step(list(state), now, constants)
        return jnp.stack(following), (jnp.stack(following), output)

    _, (states, outputs) = jax.lax.scan(jax.checkpoint(advance, prevent_cse=False), initial, series)
    return jnp.vstack([initial, states]), outputs
