import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit
from scipy.special import expit
from sklearn.utils.estimator_checks import check_estimator

from soilbayes import InputError
from soilbayes.learn import ANFISRegressor, ANNRegressor, ELMRegressor, SVMRegressor
from soilbayes.learn.estimators import optimisers
from soilbayes.learn.estimators.ann import TRAINERS
from soilbayes.learn.estimators.clustering import c_means, subtractive
from soilbayes.learn.estimators.memberships import MEMBERSHIPS


@pytest.mark.parametrize(
    "estimator",
    [
        ANNRegressor("rp", starts=1),
        ELMRegressor(),
        ANFISRegressor(epochs=5),
        SVMRegressor(grid={"C": [1, 3]}),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_a_tuned_svm_repeats_the_winner_of_the_search():
    x = np.random.default_rng(0).uniform(size=(90, 1))
    y = np.sin(9 * x[:, 0])
    searched = SVMRegressor(grid={"gamma": [0.01, 30]}).fit(x, y)
    assert searched.tuned().grid == {"gamma": [30]}
    np.testing.assert_array_equal(searched.tuned().fit(x, y).predict(x), searched.predict(x))


@pytest.mark.parametrize("trainer", TRAINERS)
def test_every_trainer_reaches_the_optimum(trainer):
    x = np.linspace(-2, 2, 60)
    y = 1 + 2 * np.tanh(1.5 * x - 0.5) + np.random.default_rng(0).normal(0, 0.02, 60)

    def unit(x, a, b, c, d):
        return a + b * np.tanh(c * x + d)

    least = ((unit(x, *curve_fit(unit, x, y, [1, 2, 1.5, -0.5])[0]) - y) ** 2).sum()
    found = ANNRegressor(trainer, 1, epochs=20_000, patience=500, validation_fraction=0).fit(
        x[:, None], y
    )
    # Bayesian regularisation stops a little short of it, by design.
    assert ((found.predict(x[:, None]) - y) ** 2).sum() == pytest.approx(
        least, rel=1e-3 if trainer == "br" else 1e-6
    )


@pytest.mark.parametrize("name", ["powell_beale", "scaled_conjugate_gradient"])
def test_conjugate_directions_finish_a_quadratic_in_as_many_steps_as_it_has_axes(name):
    curvature, weights = jnp.array([1.0, 3.0, 10.0, 50.0]), jnp.ones(4)

    def loss(w):
        return curvature @ w**2 / 2

    optimiser = getattr(optimisers, name)()
    state = optimiser.init(weights)
    for _ in range(4):
        gradient = curvature * weights
        step, state = optimiser.update(gradient, state, weights, value=loss(weights), value_fn=loss)
        weights += step * (
            -gradient @ step / (curvature @ step**2) if name == "powell_beale" else 1
        )
    np.testing.assert_allclose(weights, 0, atol=1e-4)


def test_rprop_and_adaptive_descent_take_their_published_steps():
    rprop, steps = optimisers.resilient(), []
    state = rprop.init(jnp.zeros(1))
    for gradient in (5.0, 0.1, -2.0, -2.0):
        step, state = rprop.update(jnp.array([gradient]), state)
        steps.append(step.item())
    assert steps == pytest.approx([-0.01, -0.012, 0, 0.006])
    for rate, expected in ((1.0, (-0.2, 1.05)), (20.0, (0.0, 14.0))):
        descent, one = optimisers.adaptive_momentum(rate), jnp.ones(())
        step, (after, _) = descent.update(
            2 * one, descent.init(one), one, value=1.0, value_fn=jnp.square
        )
        assert (step, after) == pytest.approx(expected)


def test_the_validation_rows_stop_the_training_and_set_no_scale():
    x = np.linspace(-2, 2, 60)[:, None]
    agreeing, opposed = (
        ANNRegressor("rp", 1).fit(x, x[:, 0], 9 * x, sign * 9 * x[:, 0]) for sign in (1, -1)
    )
    assert opposed.epochs_ < agreeing.epochs_
    assert (opposed.inputs_.data_max_, opposed.span_) == (2, 4)


@pytest.mark.parametrize("activation", ["sigmoid", "sine", "hardlim"])
def test_an_extreme_machine_is_least_squares_on_its_random_layer(activation):
    x, y = np.random.default_rng(0).uniform(0, 1, (2, 80))
    x[:2], y[:2] = [0, 1], [0, 1]
    found = ELMRegressor(activation, 3, ridge=0).fit(x[:, None], y)
    sums = found.layer_[:, 0] + np.outer(2 * x - 1, found.layer_[:, 1])
    units = {"sigmoid": expit(sums), "sine": np.sin(sums), "hardlim": 1.0 * (sums >= 0)}[activation]
    np.testing.assert_allclose(
        found.predict(x[:, None]), units @ np.linalg.pinv(units) @ y, atol=1e-7
    )


@pytest.mark.parametrize("name", MEMBERSHIPS)
def test_each_set_starts_whole_at_its_centre_and_half_where_its_neighbour_meets_it(name):
    shape = MEMBERSHIPS[name]
    degrees = shape.degree(jnp.array([-1.0, 0.2, 0.5, 0.8, 2.0]), *shape.around(0.5, 0.3))
    np.testing.assert_allclose(degrees, [0, 0.5, 1, 0.5, 0], atol=0.04)


def test_anfis_recovers_a_sugeno_system():
    x = np.linspace(0, 10, 200)
    low, high = np.exp(-(((x - 1) / 2.5) ** 2) / 2), np.exp(-(((x - 8) / 2.5) ** 2) / 2)
    y = (low * (1 + 2 * x) + high * (30 - 3 * x)) / (low + high)
    options = {"epochs": 600, "ridge": 1e-9, "validation_fraction": 0}
    found = ANFISRegressor("grid", **options).fit(pd.DataFrame({"warmth": x}), y)
    np.testing.assert_allclose(found.predict(pd.DataFrame({"warmth": x})), y, atol=0.01)
    lines = found.rules().splitlines()
    assert lines[0].startswith("1. If warmth is low, near ")
    outputs = [[float(line.split()[3]), float("".join(line.split()[4:6]))] for line in lines[1::2]]
    np.testing.assert_allclose(outputs, [[1, 2], [30, -3]], rtol=0.02, atol=0.05)


def test_clusters_are_found():
    rng, centres = np.random.RandomState(0), np.array([[0.1, 0.2], [0.5, 0.9], [0.9, 0.1]])
    points = rng.normal(np.repeat(centres, 100, axis=0), 0.03)
    for found, _ in (c_means(points, 3, rng), subtractive(points, 0.3, 256)):
        np.testing.assert_allclose(found[found[:, 0].argsort()], centres, atol=0.02)


def test_an_extreme_machine_stays_level_beyond_its_training():
    x = np.linspace(0, 1, 100)[:, None]
    found = ELMRegressor(hidden=40).fit(x, np.sin(9 * x[:, 0]))
    assert found.predict([[5.0]]) == pytest.approx(found.predict([[1.0]]))


def test_too_many_rules_are_refused():
    rows = np.random.default_rng(0).normal(size=(50, 12))
    with pytest.raises(InputError, match="4,096 rules, over the limit of 256"):
        ANFISRegressor("grid").fit(rows, rows[:, 0])
