"""A correlated normal, and DREAM's customary targets with their known expectations."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from soilbayes.diagnostics.convergence import parameter_table
from soilbayes.samplers import dream

#: A long run repays the optimisation that the tests otherwise leave out.
OPTIMISED = {"xla_backend_optimization_level": 1}
MEAN, COVARIANCE = np.array([1.0, -2.0]), np.array([[1.0, 1.2], [1.2, 4.0]])


def quadratic(points):
    """That normal's potential and gradient at many points."""
    gradients = (points - MEAN) @ np.linalg.inv(COVARIANCE)
    return ((points - MEAN) * gradients).sum(axis=1) / 2, gradients


class Case(NamedTuple):
    log_density: Any
    dim: int
    start: tuple[float, float]
    known: dict[str, tuple[Any, float]]


def gaussian(dim):
    """Coordinate j has variance j, and all correlations are 0.5."""

    def log_density(x):
        z = x / np.sqrt(np.arange(1, dim + 1))
        return -(z @ z - z.sum() ** 2 / (dim + 1))

    known = {
        "first": (lambda x: x[..., 0], 0),
        "last": (lambda x: x[..., -1], 0),
        "first squared": (lambda x: x[..., 0] ** 2, 1),
        "last squared": (lambda x: x[..., -1] ** 2, dim),
        "product": (lambda x: x[..., 0] * x[..., -1], 0.5 * np.sqrt(dim)),
    }
    return Case(log_density, dim, (-5, 15), known)


BIMODAL = Case(
    lambda x: jnp.logaddexp(-((x + 5) ** 2).sum() / 2, np.log(2) - ((x - 5) ** 2).sum() / 2),
    10,
    (-10, 10),
    {
        "upper mode": (lambda x: 1.0 * (x[..., 0] > 0), 2 / 3),
        "variance within": (lambda x: ((abs(x) - 5) ** 2).mean(axis=-1), 1),
    },
)

BANANA = Case(
    lambda x: -(x[0] ** 2 / 100 + (x[1] + 0.1 * x[0] ** 2 - 10) ** 2 + x[2:] @ x[2:]) / 2,
    10,
    (-15, 15),
    {
        "first": (lambda x: x[..., 0], 0),
        "second": (lambda x: x[..., 1], 0),
        "first squared": (lambda x: x[..., 0] ** 2, 100),
        "across the ridge": (lambda x: (x[..., 1] + 0.1 * x[..., 0] ** 2 - 10) ** 2, 1),
    },
)


def estimates(case, chains, generations, generator="threefry2x32"):
    """The second half's estimates, beside the ``exact`` values."""
    points = np.random.default_rng(0).uniform(*case.start, (chains + 10 * case.dim, case.dim))

    def ten_steps(state, inputs):
        key, adapt = inputs
        state, _ = jax.lax.scan(
            lambda state, key: dream.step(key, state, case.log_density, adapt=adapt),
            state,
            jax.random.split(key, 10),
        )
        return state, state.positions

    count = generations // 10
    inputs = (
        jax.random.split(jax.random.key(0, impl=generator), count),
        np.arange(count) < count / 5,
    )

    @partial(jax.jit, compiler_options=OPTIMISED)
    def run(points, inputs):
        start = dream.init(case.log_density, points[:chains], points[chains:], 2000 + len(points))
        return jax.lax.scan(ten_steps, start, inputs)[1]

    draws = np.asarray(run(points, inputs))[count // 2 :].swapaxes(0, 1)
    table = parameter_table({name: of(draws) for name, (of, _) in case.known.items()})
    return table.assign(exact=[value for _, value in case.known.values()])
