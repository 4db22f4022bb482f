"""MPRK22 against closed forms and SciPy."""

import diffrax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm

from soilbayes import InputError
from soilbayes.solve import MPRK22, OdeProblem, PoolSystem, integrate, vector_field
from soilbayes.solve.patankar import _implicit_update

EDGES = ((None, 0), (0, 1), (1, 0), (1, 2), (2, 0), (0, None), (2, None))
RATES = np.array([0.3, 0.8, 0.2, 0.5, 0.1, 0.4, 0.05])
START = np.array([1.0, 0.2, 3.0])


def linear(rates, n_steps, step, edges=EDGES):
    network = PoolSystem(edges, lambda pools, drivers: [rate * drivers["x"] for rate in rates])
    return OdeProblem(network, {"x": jnp.ones(n_steps)}, step)


def generator(edges, rates, n):
    """d/dt of (pools, respired, 1)."""
    matrix = np.zeros((n + 2, n + 2))
    for (source, destination), rate in zip(edges, rates, strict=True):
        matrix[n if destination is None else destination, -1 if source is None else source] += rate
        if source is not None:
            matrix[source, source] -= rate
    return matrix


def exact(time, rates=RATES, edges=EDGES, start=START):
    return (expm(generator(edges, rates, len(start)) * time) @ [*start, 0, 1])[:-1]


def test_second_order_against_the_matrix_exponential():
    counts = np.array([320, 640, 1280, 2560])
    errors = []
    for count in counts:
        pools, respired, _ = integrate(linear(RATES, count, 4 / count), START)
        errors.append(np.abs(np.append(pools[-1], respired.sum()) - exact(4)).max())
    assert np.polyfit(np.log(counts), np.log(errors), 1)[0] == pytest.approx(-2, abs=0.1)


@given(st.integers(0, 10**6), st.integers(1, 7))
def test_elimination_solves_any_network_positively(seed, n):
    rng = np.random.default_rng(seed)
    pairs = [(s, d) for s in [None, *range(n)] for d in [None, *range(n)] if s != d]
    edges = [pairs[i] for i in rng.integers(len(pairs), size=3 * n)]
    rates, pools = 10 ** rng.uniform(-4, 4, len(edges)), rng.random(n)

    new = np.array(_implicit_update(edges, list(rates), list(pools), 2.0))

    dense = np.linalg.solve(np.eye(n + 2) - 2 * generator(edges, rates, n), [*pools, 0, 1])
    assert (new > 0).all()
    np.testing.assert_allclose(new, dense[:n], rtol=1e-7)


def test_carbon_closes_with_rates_twelve_orders_apart():
    rates = np.array([0.3, 1e9, 1e8, 1e-3, 1e7, 1e-3, 1e-2])
    pools, respired, _ = integrate(linear(rates, 500, 1.0), START)
    assert pools.min() > 0
    assert pools[-1].sum() + respired.sum() == pytest.approx(START.sum() + 150, rel=1e-12)


def test_the_unit_of_time_does_not_matter():
    results = [
        integrate(linear(RATES / unit, 100, 0.1 * unit), START) for unit in (86400, 1, 1 / 365.25)
    ]
    for other in results[1:]:
        np.testing.assert_allclose(other.pools, results[0].pools, rtol=1e-9)
        np.testing.assert_allclose(other.respired, results[0].respired, rtol=1e-9)


def test_a_millennial_pool_keeps_its_turnover():
    problem = linear([1 / (1000 * 8760)], 17_520, 0.5, edges=((0, None),))
    pools, respired, _ = integrate(problem, np.array([5000.0]))
    assert 5000 - pools[-1, 0] == pytest.approx(-5000 * np.expm1(-1e-3), rel=1e-8)
    assert respired.sum() == pytest.approx(4.9975, abs=1e-5)


def test_a_one_minute_pool_beside_a_century_pool():
    edges, rates = ((0, 1), (1, None)), [1 / (100 * 8760), 60.0]
    start = np.array([100.0, 100 * rates[0] / 60])
    pools, respired, _ = integrate(linear(rates, 48, 1.0, edges), start)
    expected = np.array([exact(hour, rates, edges, start) for hour in range(49)])
    np.testing.assert_allclose(pools, expected[1:, :2], rtol=1e-3)
    np.testing.assert_allclose(respired, np.diff(expected[:, 2]), rtol=1e-3)


def test_mprk22_is_a_diffrax_solver():
    problem = linear(RATES, 20, 0.25)
    edges = 0.25 * jnp.arange(21)
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(vector_field),
        MPRK22(),
        0.0,
        5.0,
        None,
        jnp.append(START, 0),
        problem,
        stepsize_controller=diffrax.StepTo(edges),
        saveat=diffrax.SaveAt(ts=edges[1:]),
    )
    np.testing.assert_allclose(solution.ys[:, :3], integrate(problem, START).pools, rtol=1e-12)


def test_mprk22_refuses_another_vector_field():
    still = diffrax.ODETerm(lambda t, y, args: 0 * y)
    with pytest.raises(InputError, match="solves only"):
        diffrax.diffeqsolve(still, MPRK22(), 0, 1, 1, jnp.append(START, 0), linear(RATES, 4, 0.25))


def test_mprk22_runs_backwards_when_asked_to():
    problem = linear([0.1], 1, 1.0, edges=((0, None),))
    term = diffrax.ODETerm(vector_field)
    solution = diffrax.diffeqsolve(term, MPRK22(), 1, 0, -0.01, jnp.array([1.0, 0.0]), problem)
    assert solution.ys[-1, 0] == pytest.approx(np.exp(0.1), rel=1e-5)


@pytest.mark.parametrize(
    "solver", [diffrax.Euler(), diffrax.Ralston(), diffrax.Heun(), diffrax.Tsit5()]
)
def test_stock_solvers_never_read_the_next_steps_drivers(solver):
    network = PoolSystem(((None, 0),), lambda pools, drivers: [drivers["x"]])
    problem = OdeProblem(network, {"x": jnp.array([1.0, 2.0, 3.0, 0.0])}, 0.1)
    pools = integrate(problem, np.zeros(1), solver=solver).pools
    np.testing.assert_allclose(pools[:, 0], [0.1, 0.3, 0.6, 0.6], rtol=1e-7)
