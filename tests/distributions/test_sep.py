import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from soilbayes.distributions import SkewExponentialPower as SEP
from tests.samplers.targets import OPTIMISED

SHAPES = list(itertools.product([-0.9, 0.0, 0.5, 1.0], [0.1, 1.0, 10.0]))

cdf = jax.jit(SEP.cdf, compiler_options=OPTIMISED)
log_prob = jax.jit(SEP.log_prob)


@pytest.mark.parametrize(
    ("beta", "xi", "log_densities", "skewness"),
    [
        (0, 1, [-1.4189385, -0.9189385, -2.9189385], 0),
        (1, 1, [-1.7607872, -0.3465736, -3.1750007], 0),
        (0.5, 2, [-0.9640583, -0.9725985, -2.8744008], 1.28599),
        (-0.5, 0.5, [-1.4088693, -1.1253518, -6.5678817], -0.31067),
        (0.998, 0.933, [-1.7988885, -0.4744969, -3.2409548], -0.29171),
    ],
)
def test_reference_values(beta, xi, log_densities, skewness):
    law = SEP(xi=xi, beta=beta)
    np.testing.assert_allclose(law.log_prob(np.array([-1, 0, 2])), log_densities, atol=1e-7)
    assert law.skewness == pytest.approx(skewness, abs=1e-5)


@pytest.mark.parametrize(
    ("beta", "reference"), [(0.0, stats.norm(1, 2)), (1.0, stats.laplace(1, np.sqrt(2)))]
)
def test_special_cases_equal_scipy(beta, reference):
    law, x, q = SEP(1.0, 2.0, beta=beta), np.linspace(-9, 9, 37), np.array([1e-12, 0.1, 0.5, 0.99])
    np.testing.assert_allclose(law.log_prob(x), reference.logpdf(x), rtol=1e-12)
    np.testing.assert_allclose(law.cdf(x), reference.cdf(x), rtol=1e-9)
    np.testing.assert_allclose(law.icdf(q), reference.ppf(q), rtol=1e-9)
    assert law.kurtosis == pytest.approx(reference.stats("k"), abs=1e-9)


@pytest.mark.parametrize(("beta", "xi"), SHAPES)
def test_quadrature_gives_the_moments_and_the_cdf(beta, xi):
    law = SEP(xi=xi, beta=beta)
    reach = np.geomspace(1e-9, 60, 20_001)
    x = float(law.mode) + np.concatenate([-reach[::-1], [0], reach])
    density = np.exp(log_prob(law, x))
    moments = [integrate.simpson(x**k * density, x=x) for k in range(5)]
    np.testing.assert_allclose(moments, [1, 0, 1, law.skewness, law.kurtosis + 3], atol=1e-6)
    np.testing.assert_allclose(
        cdf(law, x), integrate.cumulative_simpson(density, x=x, initial=0), atol=1e-6
    )


@pytest.mark.parametrize(("beta", "xi"), [*SHAPES, (-0.999, 2.0)])
def test_samples_follow_the_cdf(beta, xi):
    law = SEP(3.0, 0.5, xi, beta)
    draws = law.sample(jax.random.key(0), (20_000,))
    assert stats.kstest(np.asarray(cdf(law, draws)), "uniform").pvalue > 1e-4


@given(st.floats(-0.99, 1), st.floats(0.1, 10), st.floats(1e-9, 1 - 1e-9))
def test_icdf_inverts_cdf(beta, xi, q):
    round_trip = jax.jit(_round_trip)(beta, xi, q)
    assert round_trip == pytest.approx(q, rel=1e-7)


def _round_trip(beta, xi, q):
    law = SEP(2.0, 3.0, xi, beta)
    return law.cdf(law.icdf(q))


def test_icdf_has_the_right_ends_and_gradient():
    law = SEP(xi=2.0, beta=0.5)
    np.testing.assert_array_equal(law.icdf(np.array([0, 1, 1.5])), [-np.inf, np.inf, np.nan])
    quantile, slope = jax.jit(jax.value_and_grad(law.icdf))(0.8)
    assert slope == pytest.approx(np.exp(-float(log_prob(law, quantile))))

    @jax.jit
    @jax.value_and_grad
    def in_beta(beta):
        return SEP(xi=2.0, beta=beta).icdf(0.8)

    difference = float(in_beta(0.5001)[0] - in_beta(0.4999)[0]) / 2e-4
    assert in_beta(0.5)[1] == pytest.approx(difference, 1e-5)


@jax.jit
@jax.grad
def _gradient(point):
    return SEP(*point[1:]).log_prob(point[0])


@pytest.mark.parametrize("beta", [-0.9, 0.0, 0.5, 1.0])
def test_gradients_are_finite_at_the_mode(beta):
    assert np.isfinite(_gradient(np.array([0, 0, 1, 1, beta]))).all()


def test_it_broadcasts_and_crosses_jit():
    law = SEP(jnp.zeros((3, 1)), 2.0, xi=jnp.array([0.5, 2.0]), beta=0.3)
    assert law.sample(jax.random.key(0), (4,)).shape == (4, 3, 2)
    assert law.variance.shape == law.mean.shape == (3, 2)
    np.testing.assert_allclose(jax.jit(lambda d: d.log_prob(1.0))(law), law.log_prob(1.0))


@pytest.mark.parametrize("bad", [{"scale": -1.0}, {"xi": 0.0}, {"beta": -1.0}, {"beta": 1.1}])
def test_bad_parameters_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        SEP(**bad)
