r"""Any small ODE under stepwise drivers, by the complex Rosenbrock scheme CROS.

A step of length h solves one linear system in the Jacobian J of the vector field f,

.. math:: \left(I - \tfrac{1 + i}{2} h J\right) w = h f(t + h/2, y), \quad y' = y + \Re w.

It is of second order and L-stable (Rosenbrock 1963; Alshin et al. 2006). It multiplies a mode of
rate z / h by 1 / (1 - z + z^2 / 2), as MPRK22 does, so a decay never overshoots. Nothing iterates,
so the step compiles. Any sum of states that the field conserves is conserved.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import lu_factor, lu_solve
from jaxtyping import Array, ArrayLike, Float

from soilbayes.native import scan
from soilbayes.native.scalarise import MOST_ELEMENTS
from soilbayes.solve.hoist import hoist
from soilbayes.solve.network import Rates, Scalar, Series

#: A step is refused if the field's curvature moves a state by more than this share of its size.
_GROSS_ERROR = 0.25
#: A state that grows counts as at least this share of the largest, since it may start from zero.
_SMALL = 1e-2
#: A step is refused if a mode grows more than e-fold in it, since the scheme would damp that.
_FASTEST_GROWTH = 1.0


class _Complex(NamedTuple):
    """A complex array as two real ones, which are all that a compiled loop has."""

    real: Any
    imag: Any

    def part(self, index: Any) -> "_Complex":
        return _Complex(self.real[index], self.imag[index])

    def minus(self, other: "_Complex") -> "_Complex":
        return _Complex(self.real - other.real, self.imag - other.imag)

    def times(self, other: "_Complex") -> "_Complex":
        (a, b), (c, d) = self, other
        return _Complex(a * c - b * d, a * d + b * c)

    def dot(self, other: "_Complex") -> "_Complex":
        (a, b), (c, d) = self, other
        return _Complex(a @ c - b @ d, a @ d + b @ c)

    def inverse(self) -> "_Complex":
        scale = 1 / (self.real**2 + self.imag**2)
        return _Complex(self.real * scale, -self.imag * scale)


class _System(NamedTuple):
    """A step's linear system: its solver, and about how many e-folds each mode grows by."""

    solve: Callable[[Float[Array, " state"]], _Complex]
    growth: Float[Array, " state"]


class _Elimination(NamedTuple):
    """One step of Gaussian elimination: the pivot, the row beside it over it, the column below."""

    pivot: _Complex
    inverse: _Complex
    row: _Complex
    column: _Complex


def rosenbrock_states(
    field: Rates,
    drivers: Mapping[str, Series],
    size: ArrayLike,
    initial: Float[Array, " state"],
    compiled: bool,
) -> tuple[Float[Array, "step state"], Series, str]:
    """Take a step of this `size` for each value of the drivers.

    `field` maps the states and the drivers to each state's rate of change and, last, a flux.

    Returns:
        The states after each step, the flux's integral over it, and the path that ran. They are
        NaN from the first step that is far too long for the field.
    """
    in_loop, series, constants = hoist(field, len(initial), drivers)

    def step(state: Sequence[Scalar], now: Sequence[Array], fixed: Sequence[Array]) -> Any:
        *coefficients, size = fixed
        following, integral = _step(
            lambda y: size * jnp.stack(in_loop(list(y), now, coefficients)), jnp.stack(state)
        )
        return list(following), integral

    constants = [*constants, jnp.asarray(size, float)]
    (states, _, integrals), path = scan(step, initial, series, constants, compiled)
    steps = np.arange(len(integrals), dtype=float)
    first_failure = jnp.where(jnp.isfinite(integrals), np.inf, steps).min()
    # A factor, so that derivatives are NaN too.
    valid = jnp.where(steps < first_failure, 1.0, jnp.nan)
    return states[1:] * valid[:, None], integrals * valid, path


def _step(increments: Any, state: Float[Array, " state"]) -> tuple[Float[Array, " state"], Scalar]:
    """Advance the state, given h f as its function. The integral is NaN if the step is refused."""
    start, linear = jax.linearize(increments, state)
    jacobian = jax.vmap(linear, out_axes=1)(np.eye(len(state)))
    system = _unrolled if jacobian.size <= MOST_ELEMENTS else _dense
    solve, growth = system(jacobian[:-1])
    change = solve(start[:-1])
    # The flux's own row of the system. No rate depends on its integral.
    integral = start[-1] + jacobian[-1] @ (change.real - change.imag) / 2
    following = state + change.real

    # Saturating uptake looks linear again beyond its pole, so a state is tested where it ran out.
    end = jnp.where(state * following < 0, 0.0, following)
    remainder = increments(end) - start - jacobian @ (end - state)
    error = jnp.abs(solve(remainder[:-1] / 2).real)
    is_sound = (error <= _GROSS_ERROR * _sizes(state, end)) & (growth <= _FASTEST_GROWTH)
    return following, integral + jnp.where(is_sound.all(), 0.0, jnp.nan)


def _sizes(before: Array, after: Array) -> Float[Array, " state"]:
    """The size of each state over a step, against which its error is judged."""
    first, last = jnp.abs(before), jnp.abs(after)
    return jnp.where(last >= first, jnp.maximum(last, _SMALL * last.max()), first)


def _unrolled(jacobian: Float[Array, "state state"]) -> _System:
    """Prepare a step's system in operations that a compiled loop has."""
    matrix = _Complex(np.eye(len(jacobian)) - jacobian / 2, -jacobian / 2)
    factors = _factorise(matrix)
    return _System(
        lambda right: _solve(matrix, factors, _Complex(right, jnp.zeros_like(right))),
        # A mode of rate z / h has the pivot 1 - z / 2 - i z / 2.
        jnp.stack([-2 * factor.pivot.imag for factor in factors]),
    )


def _dense(jacobian: Float[Array, "state state"]) -> _System:
    """Prepare a system that is too large to compile, and would take minutes to unroll."""
    factors = lu_factor(np.eye(len(jacobian)) - (0.5 + 0.5j) * jacobian)

    def solve(right: Array) -> _Complex:
        solution = lu_solve(factors, right.astype(complex))
        return _Complex(solution.real, solution.imag)

    return _System(solve, jnp.diag(jacobian))


def _factorise(matrix: _Complex) -> list[_Elimination]:
    """Eliminate without pivoting. No real rate makes a complex pivot vanish."""
    factors = []
    while matrix.real.size:
        pivot = matrix.part(np.s_[0, 0])
        inverse = pivot.inverse()
        row, column = matrix.part(np.s_[0, 1:]).times(inverse), matrix.part(np.s_[1:, 0])
        factors.append(_Elimination(pivot, inverse, row, column))
        matrix = matrix.part(np.s_[1:, 1:]).minus(column.part(np.s_[:, None]).times(row))
    return factors


@jax.custom_jvp
def _solve(matrix: _Complex, factors: Sequence[_Elimination], right: _Complex) -> _Complex:
    """Solve a linear system. Its derivative takes one more solve, and none of the `factors`."""
    return _substitute(factors, right)


@_solve.defjvp
def _solve_jvp(primals: Any, tangents: Any) -> tuple[_Complex, _Complex]:
    _, factors, _ = primals
    d_matrix, _, d_right = tangents
    solution = _solve(*primals)
    return solution, _substitute(factors, d_right.minus(d_matrix.dot(solution)))


def _substitute(factors: Sequence[_Elimination], right: _Complex) -> _Complex:
    remaining = right
    leads = []
    for factor in factors:
        leads.append(remaining.part(0).times(factor.inverse))
        remaining = remaining.part(np.s_[1:]).minus(factor.column.times(leads[-1]))
    solution = remaining
    for lead, factor in zip(reversed(leads), reversed(factors), strict=True):
        first = lead.minus(factor.row.dot(solution))
        solution = _Complex(*map(jnp.append, first, solution))
    return solution
