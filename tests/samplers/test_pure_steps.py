"""NUTS and BFGS as bare ``init`` and ``step``, against closed forms."""

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.optimize import rosen, rosen_der

from soilbayes.optimise import bfgs
from soilbayes.samplers import nuts

MEAN, COVARIANCE = np.array([1.0, -2.0]), np.array([[1.0, 1.2], [1.2, 4.0]])
PRECISION = np.linalg.inv(COVARIANCE)
CHAINS = 2000


def log_density(x):
    return -(x - MEAN) @ PRECISION @ (x - MEAN) / 2


def quadratic(points):
    gradients = (points - MEAN) @ PRECISION
    return ((points - MEAN) * gradients).sum(axis=1) / 2, gradients


nuts_init = jax.jit(jax.vmap(lambda position: nuts.init(log_density, position)))


@jax.jit
def nuts_step(seed, states, *settings):
    keys = jax.random.split(jax.random.key(seed), CHAINS)
    return jax.lax.map(lambda chain: nuts.step(*chain, log_density, *settings), (keys, states))


def from_afar():
    return nuts_init(np.full((CHAINS, 2), 4.0))


@pytest.mark.parametrize(("step_size", "halvings"), [(0.7, 0), (1.7, 4)])
def test_nuts_reaches_a_correlated_normal_and_knows_where_it_is(step_size, halvings):
    state = from_afar()
    np.testing.assert_allclose(state.potential, quadratic(np.array(state.position))[0])
    for seed in range(30):
        state, info = jax.device_get(nuts_step(seed, state, step_size, nuts.MAX_DEPTH, halvings))
    for found, exact in zip(state[1:], quadratic(state.position), strict=True):
        np.testing.assert_allclose(found, exact, atol=1e-12)
    white = (state.position - MEAN) @ np.linalg.cholesky(PRECISION)
    assert stats.kstest(white.ravel(), "norm").pvalue > 1e-4
    np.testing.assert_allclose(np.cov(white.T), np.eye(2), atol=4 * np.sqrt(2 / CHAINS))
    # Two positions and two momenta each add half a squared normal.
    assert stats.kstest(info.energy, stats.gamma(2).cdf).pvalue > 1e-4
    assert not info.diverging.any()
    assert not info.reached_max_treedepth.any()


def test_nuts_says_when_a_tree_is_cut_and_when_it_diverges():
    start = from_afar()
    _, cut = jax.device_get(nuts_step(0, start, 1e-5, 3, 0))
    assert cut.reached_max_treedepth.all()
    assert ({*cut.tree_depth}, {*cut.n_steps}) == ({3}, {7})
    np.testing.assert_allclose(cut.acceptance_rate, 1, atol=1e-6)
    state, wild = jax.device_get(nuts_step(0, start, 100.0, 3, 0))
    assert wild.diverging.all()
    assert not wild.reached_max_treedepth.any()
    np.testing.assert_array_equal(state.position, start.position)


def descended(evaluate, starts, steps):
    state = bfgs.init(evaluate, starts)
    for _ in range(steps):
        before = jax.tree.map(np.copy, state)
        following, info = bfgs.step(state, evaluate)
        np.testing.assert_equal(state, before)
        np.testing.assert_array_equal(info.values, evaluate(info.tried)[0])
        assert (following.values <= state.values).all()
        state = following
    return state


def test_bfgs_finds_the_mean_and_the_covariance_of_a_normal():
    state = descended(quadratic, np.random.default_rng(0).normal(0, 5, (8, 2)), 60)
    np.testing.assert_allclose(state.points - MEAN, 0, atol=1e-8)
    np.testing.assert_allclose(np.median(state.covariances, axis=0), COVARIANCE, rtol=0.05)


def test_bfgs_follows_rosenbrocks_valley_beside_a_wall_and_runs_do_not_meet():
    def walled(points):
        possible = points[:, 0] < 1.05
        return np.where(possible, rosen(points.T), np.inf), (rosen_der(points.T) * possible).T

    starts = np.array([[-1.2, 1], [-1.5, 3], [0, -2]])
    state = descended(walled, starts, 200)
    np.testing.assert_allclose(state.points, 1, atol=1e-6)
    together, alone = (descended(walled, some, 20) for some in (starts, starts[:1]))
    np.testing.assert_allclose(together.points[:1], alone.points, rtol=1e-9)


def test_bfgs_settles_in_a_kink():
    def laplace(points):
        return abs(points - MEAN) @ [1, 10], np.sign(points - MEAN) * [1, 10]

    state = descended(laplace, np.random.default_rng(0).normal(0, 3, (8, 2)), 1000)
    np.testing.assert_allclose(state.points - MEAN, 0, atol=1e-4)
