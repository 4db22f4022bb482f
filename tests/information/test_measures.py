import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

from soilbayes import InputError
from soilbayes.information import gains, gaussian_gain, kl_divergence, lindley_information
from soilbayes.information.combinations import Spread
from soilbayes.information.measures import JOINT

N = 4000


def normal_kl(mean, covariance, prior):
    ratio = np.linalg.solve(prior, covariance)
    offset = mean @ np.linalg.solve(prior, mean)
    return (np.trace(ratio) - len(mean) + offset - np.linalg.slogdet(ratio)[1]) / 2


@pytest.mark.parametrize(("size", "narrowest"), [(1, 3), (1, 500), (3, 300), (15, 1000)])
def test_normal_pairs(size, narrowest):
    rng = np.random.default_rng(size)
    axes = np.linalg.qr(rng.normal(size=(size, size)))[0]
    after = axes / np.geomspace(narrowest, 1.2, size) ** 2 @ axes.T
    before, mean = 0.7 * np.eye(size) + 0.3, rng.normal(size=size)
    draws = rng.multivariate_normal(mean, after, N), rng.multivariate_normal(0 * mean, before, N)
    shrinkage = np.linalg.slogdet(np.linalg.solve(after, before))[1] / 2
    assert kl_divergence(*draws) == pytest.approx(normal_kl(mean, after, before), rel=0.1)
    assert lindley_information(*draws) == pytest.approx(shrinkage, rel=0.1)
    assert gaussian_gain(*draws) == pytest.approx(shrinkage, rel=0.1)


PAIRS = {
    "far in the tail": (stats.norm(5, 0.003), stats.norm()),
    "beta in a uniform": (stats.beta(2000, 6000), stats.uniform()),
    "piled at a bound": (stats.beta(1, 300), stats.uniform()),
    "box in a box": (stats.uniform(0.4, 0.005), stats.uniform()),
    "gamma in an exponential": (stats.gamma(400, scale=0.005), stats.expon()),
    "exponentials": (stats.expon(scale=0.001), stats.expon()),
    "half-normals": (stats.halfnorm(scale=0.001), stats.halfnorm()),
    "log-normals": (stats.lognorm(0.01, scale=2e-5), stats.lognorm(2, scale=1e-6)),
    "log-uniform": (stats.lognorm(0.02, scale=30), stats.loguniform(1e-3, 1e3)),
    "heavy tails": (stats.t(3, 2, 0.01), stats.cauchy()),
    "laplace": (stats.laplace(1, 0.01), stats.t(4)),
    "beta in a beta": (stats.beta(300, 200), stats.beta(2, 5)),
}


def exact(after, before):
    return -after.entropy() - before.logpdf(after.ppf((np.arange(9999) + 0.5) / 9999)).mean()


@pytest.mark.parametrize("name", PAIRS)
def test_other_pairs(name):
    (after, before), rng = PAIRS[name], np.random.default_rng(1)
    found = gains(*(law.rvs(size=N, random_state=rng) for law in (after, before))).loc[JOINT]
    assert found["kl"] == pytest.approx(exact(after, before), rel=0.1)
    assert found["lindley"] == pytest.approx(before.entropy() - after.entropy(), rel=0.1)


def test_several_kinds_at_once():
    rng = np.random.default_rng(2)
    after, before = (
        {name: pair[side].rvs(size=N, random_state=rng) for name, pair in PAIRS.items()}
        for side in (0, 1)
    )
    expected = pd.Series({name: exact(*pair) for name, pair in PAIRS.items()})
    expected[JOINT] = expected.sum()
    found = gains(pd.DataFrame(after), dict(reversed(before.items())))
    np.testing.assert_allclose(found["kl"], expected, rtol=0.1)


def shapes(rng):
    """Posteriors whose entropy is known, under a standard normal prior."""
    x, z = rng.normal(size=(2, N))
    unit, angle = stats.norm.entropy(), rng.uniform(0, 2 * np.pi, N)
    return {
        "two modes": ([np.sign(np.sort(x)) + 0.01 * z], unit + np.log(2 * 0.01)),
        "banana": ([0.5 * x, 0.25 * x**2 + 0.01 * z], 2 * unit + np.log(0.5 * 0.01)),
        "ring": ((1 + 0.03 * z) * [np.cos(angle), np.sin(angle)], unit + np.log(0.06 * np.pi)),
        "funnel": ([0.5 * x, 0.02 * np.exp(x) * z], 2 * unit + np.log(0.5 * 0.02)),
    }


@pytest.mark.parametrize("name", ["two modes", "banana", "ring", "funnel"])
def test_shapes_that_a_covariance_misses(name):
    rng = np.random.default_rng(3)
    columns, entropy = shapes(rng)[name]
    after = np.column_stack(columns)
    expected = -entropy - stats.norm.logpdf(after).sum(axis=1).mean()
    assert kl_divergence(after, rng.normal(size=after.shape)) == pytest.approx(expected, rel=0.1)


def test_the_error_is_the_spread_between_repeats_of_a_sticky_chain():
    rng, rows = np.random.default_rng(4), []
    for _ in range(30):
        chain = lfilter([np.sqrt(1 - 0.8**2)], [1, -0.8], rng.normal(size=1050))[50:]
        rows.append(gains(np.repeat(2 + 0.01 * chain, 2), rng.normal(size=1000)).loc[JOINT])
    table = pd.DataFrame(rows)
    truths = {"kl": np.log(100) + 1.5, "lindley": np.log(100), "gaussian": np.log(100)}
    for name, truth in truths.items():
        spread = table[name].std()
        assert abs(table[name].mean() - truth) < 3 * spread / np.sqrt(30)
        assert abs(np.log(table[f"{name}_error"].mean() / spread)) < 3.5 / np.sqrt(2 * 29)


@settings(max_examples=8)
@given(st.floats(1e-9, 1e9), st.floats(-100, 100))
def test_units_change_nothing(factor, shift):
    after, before = np.random.default_rng(5).normal([[0.5], [0]], [[0.02], [1]], (2, 1000))
    moved = (factor * (draws + shift) for draws in (after, before))
    assert kl_divergence(*moved) == pytest.approx(kl_divergence(after, before), abs=0.02)


def test_a_vector_variable_has_a_row_for_each_component():
    after, before = np.random.default_rng(8).normal(0, [[[[0.01]]], [[[1]]]], (2, 4, 500, 3))
    named = xr.Dataset({"b": (("chain", "draw", "depth"), after)})
    found = gains(named, {"b": before.reshape(-1, 3)})["kl"]
    assert list(found.index) == ["b[0]", "b[1]", "b[2]", JOINT]
    assert found[JOINT] == pytest.approx(3 * (np.log(100) - 0.5), rel=0.1)


def test_nothing_learnt_and_less_sure():
    after, before = np.random.default_rng(6).lognormal(size=(2, N, 5))
    assert 0 <= kl_divergence(after, before) < 0.03
    resampled = np.random.default_rng(6).choice(after[:200], N)
    assert kl_divergence(resampled, before) < 0.3
    assert lindley_information(2 * after, before) == pytest.approx(-5 * np.log(2), rel=0.1)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x: x.T, "a row for each draw"),
        (lambda x: x[:, :1], "give both the same"),
        (lambda x: np.where(x > 2, np.nan, x), "not finite"),
        (lambda x: x * [1, 0], "few values"),
        (lambda x: x[:, [0, 0]], "derived"),
        (lambda x: "draws", "not a table"),
    ],
)
def test_bad_draws_are_refused(spoil, cause):
    draws = np.random.default_rng(7).normal(size=(500, 2))
    with pytest.raises(InputError, match=cause):
        kl_divergence(spoil(draws), draws)


def test_combinations_are_named():
    names = ["rate", "biomass", "q10", "idle", "supply", "depth"]
    prior = np.diag([1.0, 2.0, 0.5, 1.0, 1.0, 1.5]) ** 2
    seen = np.array([[100, 100, 0, 0, 0, 0], [0, 0, 40, 0, 0, 0], [0, 0, 0, 0, 10, -5]])
    posterior = np.linalg.inv(np.linalg.inv(prior) + seen.T @ seen)
    spread = Spread(names, np.ones(6, bool), prior, posterior)
    assert [known.text.split(" is known")[0] for known in spread.resolved()] == [
        "Only rate x biomass",
        "q10",
        "Only supply / depth^0.5",
    ]
    assert "a factor of 1.02: 220 times" in spread.resolved()[0].text
    idle, *pairs = spread.unresolved()
    assert idle.text == "The data say little of idle."
    moves = sorted([[move.weights.get(name, 0) for name in names] for move in pairs])
    np.testing.assert_allclose(seen @ np.transpose(moves), np.zeros((3, 2)))
