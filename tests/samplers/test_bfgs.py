"""BFGS as bare ``init`` and ``step``, against closed forms."""

import jax
import numpy as np
from scipy.optimize import rosen, rosen_der

from soilbayes.optimise import bfgs
from tests.samplers.targets import COVARIANCE, MEAN, quadratic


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
