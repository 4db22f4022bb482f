import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from soilbayes.distributions import SkewedGeneralisedT, SkewExponentialPower

POINTS = np.array([-1.0, 0.0, 2.0])
shapes = st.tuples(st.floats(3.5, 30), st.floats(-0.9, 0.9), st.floats(1, 4))


@jax.jit
def density(x, df, skew, peak):
    return jax.numpy.exp(SkewedGeneralisedT(0.0, 1.0, df, skew, peak).log_prob(x))


def test_reference_values_and_special_cases():
    skewed = SkewedGeneralisedT(df=6.0, skew=0.5, peak=1.2).log_prob(POINTS)
    np.testing.assert_allclose(skewed, [-1.614188576, -0.804460331, -3.200596725], atol=1e-9)
    student, ours = stats.t(5, 1, 2 * np.sqrt(3 / 5)), SkewedGeneralisedT(1.0, 2.0, df=5.0)
    np.testing.assert_allclose(ours.log_prob(POINTS), student.logpdf(POINTS))
    np.testing.assert_allclose(ours.cdf(POINTS), student.cdf(POINTS))
    shares = np.array([1e-6, 0.3, 0.5, 0.99])
    np.testing.assert_allclose(ours.icdf(shares), student.ppf(shares))
    limit = SkewedGeneralisedT(df=1e7, skew=0.6, peak=4 / 3).log_prob(POINTS)
    np.testing.assert_allclose(limit, SkewExponentialPower(xi=2, beta=0.5).log_prob(POINTS), 1e-5)


@given(shapes)
def test_mass_one_mean_zero_and_variance_one(shape):
    x = np.sinh(np.linspace(-25, 25, 50_001))
    densities = np.asarray(density(x, *shape))
    moments = [integrate.simpson(x**n * densities, x=x) for n in range(3)]
    np.testing.assert_allclose(moments, [1, 0, 1], atol=1e-5)


def test_samples_and_quantiles_follow_the_density():
    law, x = SkewedGeneralisedT(df=4.0, skew=-0.4, peak=1.3), np.sinh(np.linspace(-12, 12, 20_001))
    cdf = integrate.cumulative_simpson(density(x, 4.0, -0.4, 1.3), x=x, initial=0)
    np.testing.assert_allclose(jax.jit(law.cdf)(x[::500]), cdf[::500], atol=1e-6)
    round_trip = jax.jit(lambda at: law.icdf(law.cdf(at)))
    np.testing.assert_allclose(round_trip(POINTS), POINTS, atol=1e-9)
    drawn = law.sample(jax.random.key(0), (20_000,))
    assert stats.kstest(drawn, lambda at: np.interp(at, x, cdf)).pvalue > 1e-4


@pytest.mark.parametrize("peak", [1.0, 2.0])
def test_the_gradient_is_finite_at_the_mode(peak):
    assert np.isfinite(jax.grad(density, (0, 1, 2, 3))(0.0, 5.0, 0.0, peak)).all()
