import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from soilbayes.distributions import DriftingSeries, SkewedGeneralisedT
from soilbayes.errors.drift import Drift
from soilbayes.errors.drift_estimation import likeliest_drift

RNG = np.random.default_rng(0)
TIMES = np.cumsum(RNG.choice([0.5, 1, 1, 1, 40], 30))
HOURS, SCALE = np.diff(TIMES, prepend=TIMES[0]), RNG.uniform(0.5, 2, 30)


def correlations(shares, scales, times=TIMES):
    apart = abs(times[:, None] - times)
    drifts = sum(
        share * np.exp(-apart / scale) for share, scale in zip(shares, scales, strict=True)
    )
    return drifts + (1 - sum(shares)) * np.eye(len(times))


def series(shares, scales, law=None, **options):
    fading = HOURS / jax.numpy.asarray(scales)[:, None]
    return DriftingSeries(np.ones(30), SCALE, shares, fading, law, validate_args=False, **options)


log_prob = jax.jit(lambda shares, scales, x: series(shares, scales).log_prob(x))


@given(st.floats(0, 0.6), st.floats(0, 0.4), st.floats(0.1, 10), st.floats(1, 1000))
def test_normal_innovations_give_the_dense_normal(fast, slow, short, long):
    x = np.sin(TIMES)
    dense = stats.multivariate_normal(
        np.ones(30), correlations([fast, slow], [short, long]) * np.outer(SCALE, SCALE)
    )
    found = log_prob(np.array([fast, slow]), np.array([short, long]), x)
    assert found == pytest.approx(dense.logpdf(x), rel=1e-8)


def test_both_paths_give_one_gradient():
    def slope(compiled):
        return jax.jit(
            jax.grad(lambda x: series(x[:2], x[2:], compiled=compiled).log_prob(np.sin(TIMES)))
        )(np.array([0.5, 0.3, 2, 50]))

    np.testing.assert_allclose(slope(True), slope(False), rtol=1e-10)


def test_samples_have_the_correlation_and_a_copula_keeps_the_law():
    n, law = 4000, SkewedGeneralisedT(df=3.0, skew=0.5)
    expected, key = correlations([0.5, 0.3], [2, 50]), jax.random.key(0)
    drawn = jax.jit(lambda: series([0.5, 0.3], [2, 50]).sample(key, (n,)))()
    np.testing.assert_allclose(np.cov(((drawn - 1) / SCALE).T), expected, atol=5 * np.sqrt(2 / n))
    drawn = jax.jit(lambda: series([0.5, 0.3], [2, 50], law).sample_copula(key, (n,)))()
    errors = (drawn - 1) / SCALE
    knots = np.sinh(np.linspace(*np.arcsinh([errors.min(), errors.max()]), 2000))  # cdf is slow.
    scores = np.interp(errors, knots, stats.norm.ppf(law.cdf(knots)))
    np.testing.assert_allclose(np.cov(scores.T), expected, atol=5 * np.sqrt(2 / n))
    assert stats.kstest(scores[:, 7], "norm").pvalue > 1e-4


def test_the_effective_count_is_that_of_the_dense_matrix():
    expected = 30**2 / correlations([0.5, 0.3], [2, 50]).sum()
    drift = Drift(0.2, (0.5, 0.3), ((2, 0), (50, 0)))
    assert drift.effective_count(TIMES) == pytest.approx(expected)


def test_persistence_is_recovered_through_skew_and_gaps():
    rng, times = np.random.default_rng(1), np.flatnonzero(np.arange(1500) % 300 < 200) * 1.0
    truth = correlations([0.9], [5], times)
    records = np.linalg.cholesky(truth) @ rng.standard_normal((len(times), 12))
    counts = [likeliest_drift(np.exp(x), times).effective_count(times) for x in records.T]
    misses = np.log(np.array(counts) * truth.sum() / len(times) ** 2)
    assert abs(misses.mean()) < 4 * stats.sem(misses) < 0.5
