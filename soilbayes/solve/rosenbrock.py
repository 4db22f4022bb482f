r"""Any small ODE under stepwise drivers, by the complex Rosenbrock scheme CROS.

A step of length h solves one linear system in the Jacobian J of the vector field f,

.. math:: \left(I - \tfrac{1 + i}{2} h J\right) w = h f(t + h/2, y), \quad y' = y + \Re w.

It is of second order and L-stable (Rosenbrock 1963; Alshin et al. 2006). It multiplies a mode of
rate z / h by 1 / (1 - z + z^2 / 2), as MPRK22 does, so a decay never overshoots. Nothing iterates,
so the step compiles. Any sum of states that the field conserves is conserved.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from soilbayes.native import scan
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


def _real(values: Array) -> _Complex:
    return _Complex(values, jnp.zeros_like(values))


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
    half = jacobian[:-1] / 2
    matrix = _Complex(np.eye(len(state)) - half, -half)
    factors = _factorise(matrix)
    change = _solve(matrix, factors, _real(start[:-1]))
    # The flux's own row of the system. No rate depends on its integral.
    integral = start[-1] + jacobian[-1] @ (change.real - change.imag) / 2
    following = state + change.real
    is_sound = _is_sound(increments, start, jacobian, factors, state, following)
    return following, integral + jnp.where(is_sound, 0.0, jnp.nan)


def _is_sound(
    increments: Any,
    start: Float[Array, " state+1"],
    jacobian: Float[Array, "state+1 state"],
    factors: Sequence[_Elimination],
    before: Float[Array, " state"],
    after: Float[Array, " state"],
) -> Bool[Array, ""]:
    """Whether the field was near enough to linear over a step, and nothing grew too fast."""
    # Saturating uptake looks linear again beyond its pole, so a state is tested where it ran out.
    end = jnp.where(before * after < 0, 0.0, after)
    remainder = increments(end) - start - jacobian @ (end - before)
    error = jnp.abs(_substitute(factors, _real(remainder[:-1] / 2)).real)
    first, last = jnp.abs(before), jnp.abs(end)
    sizes = jnp.where(last >= first, jnp.maximum(last, _SMALL * last.max()), first)
    # A mode of rate z / h has the pivot 1 - z / 2 - i z / 2.
    growth = jnp.stack([-2 * factor.pivot.imag for factor in factors])
    return ((error <= _GROSS_ERROR * sizes) & (growth <= _FASTEST_GROWTH)).all()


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
