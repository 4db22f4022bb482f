"""The map's shortcuts, against automatic differentiation of the map itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import f, kstest, multivariate_t

from soilbayes.samplers.importance import efficiency, resample
from soilbayes.samplers.transport import _DEGREES_OF_FREEDOM, learn_transport


def potential(point):
    return jnp.sin(point).sum() + point[0] * point[-1] ** 2


@jax.jit
def differentiated(transport, normals):
    def pulled(normal):
        point, log_jacobian = transport.forward(normal)
        return potential(point) - log_jacobian

    def at(normal):
        jacobian, log_jacobian = jax.jacfwd(transport.forward, has_aux=True)(normal)
        point = transport.forward(normal)[0]
        quick = transport.pull_back(normal, point, *jax.value_and_grad(potential)(point))
        return point, jacobian, log_jacobian, quick, jax.value_and_grad(pulled)(normal)

    return jax.vmap(at)(normals)


@pytest.mark.parametrize("dim", [3, 24], ids=["few", "more than are paired"])
def test_the_map_inverts_and_knows_its_jacobian_density_and_pullback(dim):
    rng = np.random.default_rng(0)
    draws = rng.gamma(3, size=(300, dim)) / 3 - 1
    draws[:, 1:] += draws[:, :1] * draws[:, :-1] / 2
    bounds = np.tile([[0.2, 0, -np.inf], [0.8, np.inf, np.inf]], dim // 3)
    transport = learn_transport(draws, rng.normal(size=draws.shape), bounds)
    earlier = np.arange(transport.quadratic.shape[1]) < np.arange(dim)[:, None]
    pairs = earlier[:, None] & earlier[..., None]
    transport = transport._replace(quadratic=pairs * rng.normal(0, 0.1 / dim, pairs.shape))
    normals = rng.normal(size=(6, dim))
    points, jacobians, log_jacobians, quick, slow = jax.device_get(
        differentiated(transport, normals)
    )
    np.testing.assert_allclose(transport.points(normals), points, atol=1e-9)
    np.testing.assert_allclose(transport.inverse(points), normals, atol=1e-9)
    volumes = np.linalg.slogdet(jacobians)[1]
    assert np.ptp(volumes - log_jacobians) < 1e-9
    exact = multivariate_t(shape=np.eye(dim), df=_DEGREES_OF_FREEDOM).logpdf(normals) - volumes
    np.testing.assert_allclose(transport.log_density(points), exact, atol=1e-8)
    for found, expected in zip(quick, slow, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)
    squares = (transport.inverse(transport.propose(4000, rng)) ** 2).mean(axis=1)
    assert kstest(squares, f(dim, _DEGREES_OF_FREEDOM).cdf).pvalue > 1e-4


def test_resampling_keeps_the_order_and_gives_each_draw_its_share():
    log_weights = np.append(np.random.default_rng(0).normal(0, 0.5, 20_000), -np.inf)
    picks = resample(log_weights + 1000, 50_000)
    shares = np.exp(log_weights) / np.exp(log_weights).sum()
    assert (np.diff(picks) >= 0).all()
    assert abs(np.bincount(picks, minlength=len(shares)) - 50_000 * shares).max() < 1
    assert picks.max() < 20_000
    assert efficiency(log_weights) == pytest.approx(np.exp(-(0.5**2)), abs=0.015)
