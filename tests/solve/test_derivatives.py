"""Derivatives of the compiled loop in every mode, and the small arrays that it takes apart."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import soilbayes as sb
from soilbayes.native import scan
from soilbayes.solve.hoist import hoist
from tests.helpers import one_pool, site_with, stormy_site

RNG = np.random.default_rng(0)
MATRIX, AT = RNG.normal(size=(3, 3)), RNG.uniform(0.5, 1, 4)


def through_loop(step, compiled, n_states=2):
    """A function of a start, a series and a constant, through all that the loop returns."""

    def function(x):
        series = [x[2] * jnp.cos(np.arange(7.0)), np.arange(7.0)]
        results, path = scan(step, x[:n_states], series, [x[3], 0.1], compiled)
        assert path == ("compiled" if compiled else "portable")
        return sum(jnp.sin(values).sum() for values in results)

    return function


def coupled(state, now, fixed):
    a, b = state
    return [a + fixed[1] * b * now[0], b * jnp.exp(-fixed[0] * a)], a * b * now[1] * now[0]


def batch(x):
    return x * np.array([[1.0], [1.1], [0.9]])


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: lambda x: jax.vmap(jax.hessian(f))(batch(x)),
        lambda f: jax.jacrev(jax.jacrev(f)),
        lambda f: jax.jacrev(jax.jacfwd(f)),
        lambda f: jax.hessian(jax.checkpoint(f)),
        lambda f: jax.hessian(lambda x: jax.vmap(lambda u: f(x.at[0].set(u)))(AT).sum()),
    ],
    ids=["batched Hessian", "reverse twice", "mixed", "checkpointed", "Hessian of a batch"],
)
def test_every_mode_equals_that_of_lax_scan(transform):
    ours, theirs = (jax.jit(transform(through_loop(coupled, flag)))(AT) for flag in (True, False))
    np.testing.assert_allclose(ours, theirs, rtol=1e-10)


def test_small_arrays_in_the_step_equal_those_of_lax_scan():
    def step(state, now, fixed):
        y = jnp.stack(state)
        first, *rest = y
        matrix = jnp.diag(y) + jnp.outer(y, y).T * MATRIX + jnp.eye(3, k=1) * now[0]
        parts = [
            matrix @ y + jnp.einsum("ij,ij->j", matrix, MATRIX) + y @ matrix,
            y[::-1] * y[np.array([2, 0, 0])] + jnp.roll(y, 1) + jnp.tile(y[:1], 3),
            y.at[1].set(first).at[np.array([0, 0])].add(y[1:]) * y.prod() + y.max() * y.mean(),
            jnp.where(~(y > 0.7), y**2, jax.nn.relu(y - 0.8)) * (y > 0.6).sum(),
            jnp.concatenate([jnp.array(rest), matrix.ravel()[4:8:5]]) * jnp.arange(3),
            jnp.pad(jnp.diff(y), (1, 0)) + jnp.cumsum(y) + jnp.clip(y, 0.6, 0.9),
        ]
        return list(jnp.tanh(fixed[0] * sum(parts) / 20) + 0.3), jnp.linalg.norm(y)

    both = [jax.jit(jax.value_and_grad(through_loop(step, flag, 3)))(AT) for flag in (True, False)]
    np.testing.assert_allclose(*(ravel_pytree(each)[0] for each in both), rtol=1e-10)


def test_a_matrix_enters_the_loop_as_the_few_series_in_it():
    def rates(pools, now):
        warm = jnp.exp(now["temperature"])
        matrix = jnp.diag(jnp.array([warm, 0, 2.0])).at[1, 0].set(warm)
        return list(matrix @ jnp.stack(pools) + jnp.sin(now["temperature"] * np.arange(1, 4)))

    in_loop, series, constants = hoist(rates, 3, {"temperature": AT})
    assert np.shape(series) == (1 + 3, len(AT))
    found = in_loop(list(AT[:3]), [values[1] for values in series], constants)
    np.testing.assert_allclose(found, rates(list(AT[:3]), {"temperature": AT[1]}))


def test_the_hessian_of_a_log_posterior_with_a_periodic_start_matches_central_differences():
    model = one_pool(lambda c, d, p: p.k * d.moisture * c.carbon, k=0.1)
    site = stormy_site(48)
    site = site_with(20.0, site.drivers["moisture"].to_numpy(), efflux=RNG.uniform(2, 3, 48))
    problem = sb.problem(site, sb.model(model, start="periodic"), "SLS")
    at, unravel = ravel_pytree({k: v[0] for k, v in problem.prior_draws(1).items()})

    def density(steps):
        return problem.log_density(unravel(at * (1 + steps)))

    gradient, steps = jax.jit(jax.vmap(jax.grad(density))), 1e-5 * np.eye(len(at))
    differences = (gradient(steps) - gradient(-steps)) / 2e-5
    hessian = jax.jit(jax.hessian(density))(np.zeros(len(at)))
    np.testing.assert_allclose(hessian, differences, rtol=1e-5, atol=1e-7 * abs(hessian).max())
