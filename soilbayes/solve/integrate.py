"""Integrate a system of pools over its drivers, by the fastest path that applies."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from soilbayes.native import scan
from soilbayes.native.compiled import native_scan
from soilbayes.native.translate import NotCompilable
from soilbayes.runtime.devices import is_parallel_in_time
from soilbayes.solve.hoist import hoist
from soilbayes.solve.network import Rates, Scalar, Series
from soilbayes.solve.ode import MPRK22, OdeProblem, diffrax_states
from soilbayes.solve.patankar import patankar_step

#: Solver steps: above the first a record is solved in blocks of the second.
_LONG, _BLOCK = 100_000, 4096


class Solution(NamedTuple):
    """The pools at the end of each driver step, the carbon respired in it, and the path run."""

    pools: Float[Array, "step pool"]
    respired: Series
    path: str


def integrate(
    problem: OdeProblem,
    initial: Float[Array, " pool"],
    *,
    substeps: int = 1,
    compiled: bool = True,
    solver: diffrax.AbstractSolver | None = None,
    options: Mapping[str, Any] | None = None,
) -> Solution:
    """Solve from the `initial` pools, with `substeps` steps of MPRK22 to each driver step.

    The path is that of `soilbayes.native.scan`. With another `solver`, or `options` for
    ``diffeqsolve``, it is ``"diffrax"``.
    """
    if options or not isinstance(solver, MPRK22 | None):
        states = diffrax_states(problem, initial, solver or MPRK22(), substeps, options or {})
        return Solution(states[1:, :-1], jnp.diff(states[:, -1]), "diffrax")

    if problem.n_steps * substeps > _LONG and not is_parallel_in_time():
        return _in_blocks(problem, initial, substeps, compiled)
    return _at_once(problem, initial, substeps, compiled)[0]


def uncompilable_operation(rates: Rates, n_pools: int, drivers: Mapping[str, Series]) -> str | None:
    """Name the first operation that keeps some rates out of the compiled loop, if any does."""

    def attempt() -> None:
        in_loop, series, constants = hoist(rates, n_pools, drivers)

        def step(pools: Sequence[Scalar], now: Sequence[Array], fixed: Sequence[Array]) -> Any:
            *coefficients, dt = fixed
            return pools, dt * sum(in_loop(pools, now, coefficients))

        native_scan(step, jnp.zeros(n_pools), series, [*constants, jnp.ones(())])

    try:
        jax.eval_shape(attempt)
    except NotCompilable as error:
        return str(error)
    return None


def _in_blocks(
    problem: OdeProblem, initial: Float[Array, " pool"], substeps: int, compiled: bool
) -> Solution:
    """Solve a block at a time, and keep only the states for the gradient.

    The rates' series then stay in the processor's cache, and the working memory stays small
    enough for the allocator to reuse, where it would otherwise map fresh pages on every call.
    """
    n_steps = problem.n_steps
    n_blocks = min(math.ceil(n_steps * substeps / _BLOCK), n_steps)
    blocks = {
        name: jnp.pad(values, (0, -n_steps % n_blocks), "edge").reshape(n_blocks, -1)
        for name, values in problem.drivers.items()
    }
    paths = []

    @partial(jax.checkpoint, prevent_cse=False, policy=_is_compiled_loop)
    def advance(start: Array, drivers: Mapping[str, Series]) -> tuple[Array, tuple[Array, Array]]:
        block, last = _at_once(problem._replace(drivers=drivers), start, substeps, compiled)
        paths.append(block.path)
        return last, (block.pools, block.respired)

    _, (pools, respired) = jax.lax.scan(advance, jnp.asarray(initial), blocks)
    return Solution(pools.reshape(-1, len(initial))[:n_steps], respired.ravel()[:n_steps], paths[0])


def _is_compiled_loop(primitive: Any, *_: Any, **__: Any) -> bool:
    return primitive.name == "compiled_scan"


def _at_once(
    problem: OdeProblem, initial: Float[Array, " pool"], substeps: int, compiled: bool
) -> tuple[Solution, Float[Array, " pool"]]:
    """Solve in one scan. Return the last pools apart too, so that the rest can go unstored."""
    rates, series, constants = hoist(problem.network.rates, len(initial), problem.drivers)
    series = [jnp.repeat(values, substeps, axis=0) for values in series]

    def step(pools: Sequence[Scalar], now: Sequence[Array], fixed: Sequence[Array]) -> Any:
        *coeffs, dt = fixed
        return patankar_step(problem.network.edges, lambda y: rates(y, now, coeffs), pools, dt)

    constants = [*constants, jnp.asarray(problem.step / substeps, float)]
    (states, last, respired), path = scan(step, initial, series, constants, compiled)
    respired = respired.reshape(-1, substeps).sum(axis=1)
    return Solution(states[substeps::substeps], respired, path), last
