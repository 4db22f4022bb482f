"""NUTS as a bare machine that asks for gradients, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from soilbayes.samplers import leapfrog, nuts
from soilbayes.samplers.leapfrog import Phase
from tests.samplers.targets import COVARIANCE, MEAN, OPTIMISED, quadratic

CHAINS = 1000
AFAR = np.full((CHAINS, 2), 4.0)

init = jax.jit(jax.vmap(nuts.init))


def _tick(*arguments):
    states, outcomes = jax.vmap(nuts.told, (0, 0, 0, 0, None))(*arguments)
    return states, jax.vmap(nuts.asked)(states), outcomes


tick = jax.jit(_tick, compiler_options=OPTIMISED)


def funnel(points):
    """Neal's: v ~ N(0, 4), and x ~ N(0, exp v)."""
    v, x = points.T
    with np.errstate(all="ignore"):
        pull = x * np.exp(-v)
        return v**2 / 8 + (v + x * pull) / 2, np.stack([v / 4 + (1 - x * pull) / 2, pull], axis=1)


def draw_number(number, evaluate, points, *settings):
    """Each chain's outcome at its draw of that number, whenever it gets there."""
    rng, made, kept = np.random.default_rng(0), np.zeros(CHAINS, int), None
    states = jax.device_get(init(points))
    while made.min() < number:
        noise = nuts.draw_noise(rng, CHAINS, 2)
        told = tick(states, *evaluate(points), noise, nuts.Settings(*settings))
        states, points, outcome = jax.device_get(told)
        kept, due = kept or jax.tree.map(np.copy, outcome), made < number
        for whole, part in zip(jax.tree.leaves(kept), jax.tree.leaves(outcome), strict=True):
            whole[due] = part[due]
        made += outcome.ended
    return kept


@pytest.mark.parametrize(("step_size", "halvings"), [(0.7, 0), (1.7, 4)])
def test_it_reaches_a_correlated_normal_and_knows_where_it_is(step_size, halvings):
    _, points, potentials, info = draw_number(
        30, quadratic, AFAR, step_size, nuts.MAX_DEPTH, halvings
    )
    np.testing.assert_allclose(potentials, quadratic(points)[0], atol=1e-12)
    white = (points - MEAN) @ np.linalg.cholesky(np.linalg.inv(COVARIANCE))
    assert stats.kstest(white.ravel(), "norm").pvalue > 1e-4
    np.testing.assert_allclose(np.cov(white.T), np.eye(2), atol=4 * np.sqrt(2 / CHAINS))
    # Two positions and two momenta each add half a squared normal.
    assert stats.kstest(info.energy, stats.gamma(2).cdf).pvalue > 1e-4
    assert not info.diverging.any()
    assert not info.reached_max_treedepth.any()


def test_divided_steps_keep_a_funnel_and_move_in_its_neck():
    """Whole steps of this size are unstable in the lowest third of it."""
    v, x = np.random.default_rng(1).normal(0, [[2], [1]], (2, CHAINS))
    starts, neck = np.stack([v, x * np.exp(v / 2)], axis=1), v < -3
    whole, divided = (draw_number(1, funnel, starts, 1.2, 4, halvings) for halvings in (0, 4))
    assert (whole.position == starts).all(axis=1)[neck].mean() > 0.9
    assert (divided.position == starts).all(axis=1)[neck].mean() < 0.5
    v, x = draw_number(20, funnel, starts, 1.2, 4, 4).position.T
    for normal in (v / 2, x * np.exp(-v / 2)):
        assert stats.kstest(normal, "norm").pvalue > 1e-4
        assert normal.var() == pytest.approx(1, abs=4 * np.sqrt(2 / CHAINS))


def test_it_says_when_a_tree_is_cut_and_when_it_diverges():
    cut = draw_number(1, quadratic, AFAR, 1e-5, 3, 0).info
    assert cut.reached_max_treedepth.all()
    assert ({*cut.tree_depth}, {*cut.n_steps}) == ({3}, {7})
    np.testing.assert_allclose(cut.acceptance_rate, 1, atol=1e-6)
    wild = draw_number(1, quadratic, AFAR, 100.0, 3, 0)
    assert wild.info.diverging.all()
    assert not wild.info.reached_max_treedepth.any()
    np.testing.assert_array_equal(wild.position, AFAR)


def test_a_step_that_stands_is_undone_by_the_step_back():
    evaluate = jax.value_and_grad(lambda u: (u**4).sum() * 5)

    def take(start, size):
        def substep(carry):
            step, *_, spent = carry
            return *leapfrog.told(step, *evaluate(leapfrog.asked(step)), 4), spent + 1

        first = leapfrog.begin(start, size), jnp.array(False), jnp.array(True), 0
        step, _, stands, spent = jax.lax.while_loop(lambda carry: ~carry[1], substep, first)
        return step.end, stands, spent

    @jax.jit
    @jax.vmap
    def there_and_back(position, momentum):
        there, stands, spent = take(Phase.of(position, momentum, *evaluate(position)), 0.5)
        back, stands_too, _ = take(there, -0.5)
        return spent, stands, stands_too, back.vectors[:2]

    starts = np.random.default_rng(0).normal(0, [[0.5], [1.5]], (500, 2, 3))
    spent, stands, stands_too, back = jax.device_get(there_and_back(*starts.swapaxes(0, 1)))
    assert not stands.all()
    assert {1, 4, 10} <= set(spent[stands])
    assert stands_too[stands].all()
    np.testing.assert_allclose(back[stands], starts[stands], atol=1e-8)
