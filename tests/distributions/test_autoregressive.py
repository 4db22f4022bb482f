import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, signal, stats

from soilbayes.distributions import AutoregressiveSeries, SkewExponentialPower, ar_coefficients

N = 40
LOC, SCALE = np.sin(np.arange(N)), 0.5 + np.arange(N) % 7 / 5
GAPPY = ~np.isin(np.arange(N), [0, 4, 6, 7, *range(12, 25), 26, 39])


def dense_covariance(phi, scale, scale_first):
    """From the process's own definition, run in for 3000 steps at the first scale."""
    sizes = np.ones(3000 + N) if scale_first else np.concatenate([np.full(3000, scale[0]), scale])
    response = signal.lfilter([1], [1, *-phi], signal.unit_impulse(len(sizes)))
    weights = linalg.toeplitz(response[-N:], response[-N::-1].tolist() + [0] * (N - 1)) * sizes
    covariance = weights @ weights.T
    return covariance / covariance[0, 0] * np.outer(scale, scale) if scale_first else covariance


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(1, 4), st.booleans())
def test_gaussian_equals_the_dense_normal_across_gaps(seed, order, scale_first):
    rng = np.random.default_rng(seed)
    partial, value = rng.uniform(-0.6, 0.85, order), rng.normal(size=N)
    seen = [GAPPY, rng.random(N) < 0.6, np.ones(N, bool)][seed % 3]

    @jax.jit
    def log_prob(partial):
        law = AutoregressiveSeries(LOC, SCALE, partial, observed=seen, scale_first=scale_first)
        return law.log_prob(value), law.coefficients, law.variance

    ours, phi, variance = log_prob(partial)
    covariance = dense_covariance(np.asarray(phi), SCALE, scale_first)[np.ix_(seen, seen)]
    assert ours == pytest.approx(
        stats.multivariate_normal(LOC[seen], covariance).logpdf(value[seen]), 1e-7
    )
    np.testing.assert_allclose(variance[seen], np.diag(covariance), rtol=1e-7)


@given(st.lists(st.floats(-0.99, 0.99), min_size=3, max_size=3))
def test_any_partial_correlations_are_stationary(partial):
    phi = np.asarray(ar_coefficients(np.array(partial)))
    assert np.abs(np.roots([1, *-phi])).max() < 1


@pytest.mark.parametrize("scale_first", [False, True])
def test_terms_equal_the_published_ones_after_the_first_p(scale_first):
    value = np.random.default_rng(0).normal(size=N)
    law = AutoregressiveSeries(LOC, SCALE, [0.8, -0.3], 1.5, 0.6, scale_first=scale_first)
    phi1, phi2 = 0.8 * 1.3, -0.3
    e, sd = value - LOC, SCALE[2:]
    if scale_first:
        v = np.sqrt(1 + phi1**2 - phi2**2 - 2 * phi1**2 / (1 - phi2))
        e = e / SCALE
        a, sd = (e[2:] - phi1 * e[1:-1] - phi2 * e[:-2]) / v, sd * v
    else:
        a = (e[2:] - phi1 * e[1:-1] - phi2 * e[:-2]) / sd
    expected = jax.jit(SkewExponentialPower(xi=1.5, beta=0.6).log_prob)(a) - np.log(sd)
    terms, total = jax.jit(lambda x: (law.step_log_prob(x), law.log_prob(x)))(value)
    np.testing.assert_allclose(np.asarray(terms)[2:], expected, rtol=1e-11)
    assert np.asarray(terms).sum() == pytest.approx(total)


def test_sep_after_a_gap_has_the_conditional_mean_and_variance():
    seen = np.array([True, False, False, True])
    law = AutoregressiveSeries(np.zeros(4), 2.0, 0.9, 1.5, 0.6, observed=seen)
    matched = SkewExponentialPower(0.9**3 * 1.5, 2 * np.sqrt(1 + 0.9**2 + 0.9**4), 1.5, 0.6)
    terms = jax.jit(law.step_log_prob)(np.array([1.5, np.nan, np.nan, -1.0]))
    np.testing.assert_allclose(terms[1:], [0, 0, jax.jit(matched.log_prob)(-1.0)])


@pytest.mark.parametrize("partial", [[0.7], [0.7, 0.2]])
def test_fillers_reach_neither_density_nor_gradient(partial):
    rng = np.random.default_rng(0)
    seen, value = rng.random(N) > 0.3, rng.normal(size=N)

    @jax.jit
    @jax.value_and_grad
    def log_prob(parameters, value):
        return AutoregressiveSeries(*parameters, observed=seen).log_prob(value)

    results = [
        jax.tree.leaves(
            log_prob((LOC, SCALE, np.array(partial), 1.3, 0.5), np.where(seen, value, fill))
        )
        for fill in (0.0, np.nan, -9999.0)
    ]
    assert all(np.isfinite(leaf).all() for leaf in results[0])
    for other in results[1:]:
        np.testing.assert_equal(jax.device_get(other), jax.device_get(results[0]))


@pytest.mark.parametrize("scale_first", [False, True])
def test_gaussian_samples_have_the_dense_covariance(scale_first):
    law = AutoregressiveSeries(LOC, SCALE, [0.8, -0.4, 0.3], scale_first=scale_first)
    draws = np.asarray(law.sample(jax.random.key(0), (4000,)))
    root = np.linalg.cholesky(dense_covariance(np.asarray(law.coefficients), SCALE, scale_first))
    white = np.linalg.solve(root, (draws - LOC).T)
    assert stats.kstest((white**2).sum(axis=0), stats.chi2(N).cdf).pvalue > 1e-4
    assert np.abs(np.cov(white) - np.eye(N)).max() < 5 * np.sqrt(2 / 4000)


def test_skewed_samples_follow_their_own_density():
    law = AutoregressiveSeries(LOC, SCALE, [0.9, 0.2], xi=2.0, beta=0.8)
    shocks = law.innovations(law.sample(jax.random.key(0), (500,)))
    uniform = jax.jit(SkewExponentialPower(xi=2.0, beta=0.8).cdf)(shocks)
    assert stats.kstest(np.ravel(uniform), "uniform").pvalue > 1e-4


def test_batches_equal_their_members_and_cross_jit():
    partial, xi, value = jnp.array([[0.2, 0.1], [0.9, -0.5]]), jnp.array([0.7, 2.0]), np.cos(LOC)
    law = AutoregressiveSeries(LOC, SCALE, partial, xi, observed=GAPPY)

    @jax.jit
    def member(partial, xi):
        return AutoregressiveSeries(LOC, SCALE, partial, xi, observed=GAPPY).log_prob(value)

    members = [*map(member, partial, xi)]
    assert law.sample(jax.random.key(0), (3,)).shape == (3, 2, N)
    np.testing.assert_allclose(jax.jit(lambda d: d.log_prob(value))(law), members)


def test_an_explosive_process_is_refused():
    with pytest.raises(ValueError, match="partial_correlations"):
        AutoregressiveSeries(LOC, SCALE, [1.0])
