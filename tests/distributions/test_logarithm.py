"""The vectorised logarithm, against the C library's."""

import jax
import numpy as np

from soilbayes.distributions.logarithm import log


def test_it_is_accurate_over_all_normal_doubles():
    rng = np.random.default_rng(0)
    near = [centre + 1e-9 * rng.normal(size=1000) for centre in (0.5**0.5, 1, 2**0.5)]
    limits = [np.finfo(float).tiny, np.finfo(float).max]
    values = np.hstack(
        [np.exp(rng.uniform(-708, 709, 10**5)), 3 * rng.random(10**5), *near, limits]
    )
    np.testing.assert_allclose(jax.jit(log)(values), np.log(values), rtol=1e-15)


def test_special_values_and_derivatives():
    special = jax.jit(log)(np.array([1, 0, np.inf, -1, -np.inf, np.nan]))
    np.testing.assert_array_equal(special, [0, -np.inf, np.inf, np.nan, np.nan, np.nan])
    assert (jax.jit(jax.grad(log))(4.0), jax.jit(jax.hessian(log))(4.0)) == (1 / 4, -1 / 16)
