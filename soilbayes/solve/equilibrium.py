"""Pools that a stretch of weather leaves unchanged, on average or from end to end.

Both are roots in the logarithms of the pools, which keeps the pools positive and makes power laws
linear. Derivatives follow from the implicit function theorem. Without a root they are NaN.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optimistix as optx
from jaxtyping import Array, Float

from soilbayes.solve.hoist import hoist
from soilbayes.solve.integrate import integrate
from soilbayes.solve.ode import OdeProblem

Pools = Float[Array, " pool"]

_EMPTY = 1e-30
_LONGEST_STEP = 2.0  # Of Newton's method, in the logarithm of a pool.
_MAX_STEPS = 100


def mean_system(
    problem: OdeProblem, n_pools: int
) -> Callable[[Pools], tuple[Float[Array, "pool pool"], Pools]]:
    """Build the map from pools to ``A`` and ``u`` of ``dx/dt = A x + u``, at time-mean rates."""
    rates, series, constants = hoist(problem.network.rates, n_pools, problem.drivers)
    edges = problem.network.edges
    leaves, enters = (
        np.array([[edge[end] == pool for edge in edges] for pool in range(n_pools)], float)
        for end in (0, 1)
    )

    def system(pools: Pools) -> tuple[Array, Array]:
        stepwise = jax.vmap(lambda *now: tuple(rates(list(pools), now, constants)))(*series)
        means = jnp.stack([rate.mean() for rate in stepwise])
        return ((enters - leaves) * means) @ leaves.T, enters @ (means * (1 - leaves.sum(axis=0)))

    return system


def steady_state(problem: OdeProblem, guess: Pools) -> Pools:
    """Solve ``A x + u = 0`` for the pools whose mean inflows and outflows balance."""
    system = mean_system(problem, len(guess))

    def imbalance(logs: Pools) -> Pools:
        pools = jnp.exp(logs)
        matrix, inputs = system(pools)
        outflow = -jnp.diag(matrix)
        inflow = (matrix + jnp.diag(outflow)) @ pools + inputs
        return jnp.log(inflow + _EMPTY) - jnp.log(outflow + _EMPTY) - logs

    return _root(imbalance, problem, guess, inert=guess)


def periodic_state(problem: OdeProblem, guess: Pools, substeps: int, compiled: bool) -> Pools:
    """Solve for the pools that one pass through the drivers brings back to where they began."""

    def drift(logs: Pools) -> Pools:
        end = integrate(problem, jnp.exp(logs), substeps=substeps, compiled=compiled).pools[-1]
        return jnp.log(end + _EMPTY) - logs

    return _root(drift, problem, jax.lax.stop_gradient(steady_state(problem, guess)), inert=guess)


def active_pools(problem: OdeProblem, n_pools: int) -> np.ndarray:
    """Return a mask of the pools that some flux touches. The others are inert."""
    touched = {pool for edge in problem.network.edges for pool in edge}
    return np.array([pool in touched for pool in range(n_pools)])


def _root(
    residual: Callable[[Pools], Pools], problem: OdeProblem, guess: Pools, inert: Pools
) -> Pools:
    """Find the pools that zero a `residual` of their logarithms, by damped Newton steps.

    Inert pools take their values from `inert`.
    """
    active = active_pools(problem, len(guess))
    start = jnp.log(jax.lax.stop_gradient(jnp.where(guess == 0, 1.0, guess)))
    function = eqx.filter_closure_convert(
        lambda logs: jnp.where(active, residual(logs), start - logs), start
    )
    arrays, static = eqx.partition(function, eqx.is_array)
    frozen = eqx.combine(jax.lax.stop_gradient(arrays), static)

    def newton(logs: Pools, function: Callable[[Pools], Pools]) -> Pools:
        jacobian, value = jax.jacrev(lambda x: (function(x),) * 2, has_aux=True)(logs)
        change = jnp.linalg.solve(jacobian, value)
        return logs - change / jnp.maximum(jnp.abs(change).max() / _LONGEST_STEP, 1)

    solver: Any = optx.FixedPointIteration(rtol=0.0, atol=1e-7)
    search: Any = optx.fixed_point(newton, solver, start, frozen, max_steps=_MAX_STEPS, throw=False)
    root = _implicit(function, jax.lax.stop_gradient(search.value))
    exists = (search.result == optx.RESULTS.successful) & (root.max() < -np.log(_EMPTY) / 2)
    return jnp.where(active, jnp.where(exists, jnp.exp(root), jnp.nan), inert)


@eqx.filter_custom_jvp
def _implicit(function: Callable[[Pools], Pools], root: Pools) -> Pools:
    """Return a function's root, with derivatives of every order in the arrays that it holds."""
    return root


@_implicit.def_jvp
def _implicit_jvp(primals: Any, tangents: Any) -> tuple[Pools, Pools]:
    function, root = primals[0], _implicit(*primals)
    _, change = eqx.filter_jvp(lambda varied: varied(root), (function,), tangents[:1])
    if change is None:
        return root, jnp.zeros_like(root)
    return root, -jnp.linalg.solve(jax.jacrev(function)(root), change)
