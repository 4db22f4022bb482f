"""The GPU's solve, run on the CPU, against plain loops."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import jaxprs_in_params
from jax.flatten_util import ravel_pytree

import soilbayes as sb
from soilbayes.distributions import DriftingSeries
from soilbayes.native import scan
from soilbayes.native.fold import fold
from soilbayes.native.parallel import parallel_scan
from soilbayes.native.shooting import CHUNK, MAX_ITERATIONS, in_chunks, shoot
from soilbayes.runtime.devices import CPU, Device
from tests.helpers import site_with
from tests.solve.test_paths import loss

BATCHED = Device("cpu-batched")


def logistic(state, now, fixed):
    """Calm at a growth below 3, chaotic near 4, and not finite after a negative input."""
    following = fixed[0] * state[0] * (1 - state[0]) * jnp.sqrt(now[0])
    return [following], following


def sequential(step, *arguments):
    return scan(step, *arguments, compiled=False)[0]


def on_both(function, *arguments):
    for device in (CPU, BATCHED):
        with device.active():
            yield jax.jit(function)(*arguments)


def test_a_pool_model_has_the_sequential_value_and_gradient_across_the_prior():
    model = sb.model("pulse")
    function, at = loss(model, {name: value for name, value in model.defaults.items() if value})
    points = at + np.random.default_rng(0).normal(0, 0.5, (8, len(at)))
    (value, gradient), ours = on_both(jax.vmap(jax.value_and_grad(function)), points)
    np.testing.assert_allclose(ours[0], value, rtol=1e-10)
    np.testing.assert_allclose(ours[1], gradient, rtol=1e-8, atol=1e-8)


def test_the_filter_of_a_drift_has_the_sequential_density():
    rng = np.random.default_rng(0)
    hours, errors = rng.exponential(2.0, 50), rng.normal(size=50)

    def log_prob(share_and_time):
        share, time = share_and_time
        return DriftingSeries(np.zeros(50), 1.0, share[None], hours[None] / time).log_prob(errors)

    cases = np.array([[0.5, 1.0], [0.99, 500.0], [1.0, 20.0]])
    np.testing.assert_allclose(*on_both(jax.vmap(log_prob), cases), rtol=1e-10)


def test_only_a_member_that_newton_cannot_solve_falls_back():
    growth = np.array([2.5, 3.99, np.nan, 2.5])
    inputs = np.ones((4, 40 * CHUNK - 3))
    inputs[3, 100] = -1.0

    def solve(growth, inputs):
        arguments = jnp.array([0.3]), [inputs], [growth]
        found = shoot(logistic, arguments[0], [in_chunks(inputs)], [growth])
        return parallel_scan(logistic, *arguments)[0][:, 0], found.iterations

    states, iterations = jax.jit(jax.vmap(solve))(growth, inputs)
    assert list(iterations > MAX_ITERATIONS) == [False, True, False, False]
    # Chaos magnifies any rounding, so each state is held against the one before it.
    before = np.asarray(states)[:, :-1]
    with np.errstate(invalid="ignore"):
        expected = growth[:, None] * before * (1 - before) * np.sqrt(inputs)
    np.testing.assert_allclose(states[:, 1:], expected, rtol=1e-9)
    assert list(np.isfinite(states).sum(axis=1)) == [inputs.shape[1] + 1] * 2 + [1, 101]


def test_derivatives_of_a_step_with_arrays_and_truth_values():
    drive = np.random.default_rng(1).normal(size=2 * CHUNK + 1)

    def derivatives(run):
        def total(angle):
            weights = jnp.array([0.9, angle])  # The step closes over this.

            def step(state, now, fixed):
                mixed = (weights * jnp.stack(state)).sum()
                return [jnp.where(now[1], mixed, -mixed) + now[0], jnp.sin(state[0])], mixed

            series = [angle * drive, drive > 0]
            states, last, outputs = run(step, jnp.array([angle, 1.0]), series, [])
            return states[::3].sum() + last[0] + outputs @ drive

        return jax.jit(lambda at: jax.jvp(jax.value_and_grad(total), (at,), (1.0,)))(0.3)

    ours, theirs = (ravel_pytree(derivatives(run))[0] for run in (parallel_scan, sequential))
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def test_a_fold_takes_its_steps_in_order():
    digits = np.array([[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]])

    def append(state, now, fixed):
        return [fixed[0] * state[0] + now[0]]

    [number] = fold(append, [jnp.array([7.0, 0.0])], [digits], [jnp.array(10.0)])
    assert list(number) == [7123, 456]


@pytest.mark.parametrize("n_steps", [1, CHUNK])
def test_a_single_chunk(n_steps):
    arguments = logistic, jnp.array([0.3]), [np.ones(n_steps)], [2.5]
    ours = jax.jit(lambda: parallel_scan(*arguments))()
    np.testing.assert_allclose(ours[0], sequential(*arguments)[0], rtol=1e-14)


def test_no_loop_runs_over_a_long_record(monkeypatch):
    monkeypatch.setattr(sys.modules["soilbayes.solve.integrate"], "_LONG", 100)
    monkeypatch.setattr(sys.modules["soilbayes.solve.integrate"], "_BLOCK", 10)
    model, site = sb.model("ICBM"), site_with(np.full(244, 20.0), 0.2)

    def lengths(program):
        for equation in program.eqns:
            yield equation.params.get("length", 0)
            for inner in jaxprs_in_params(equation.params):
                yield from lengths(inner)

    function, at = loss(model, dict([next(iter(model.defaults.items()))]), site)
    with BATCHED.active():
        assert max(lengths(jax.make_jaxpr(jax.grad(function))(at).jaxpr)) == CHUNK
