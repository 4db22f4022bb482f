"""The priors' coordinates, against numpyro's transforms and densities."""

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpyro import distributions as dist
from numpyro.distributions import biject_to

from soilbayes.bayes.priors import Priors, Variable
from soilbayes.models import Parameter

#: A prior, the range in force, and what numpyro calls those two together.
CASES = [
    (dist.Normal(1.0, 2.0), (-np.inf, np.inf), None),
    (dist.StudentT(3.0, 1.0, 2.0), (-np.inf, np.inf), None),
    (dist.LogNormal(-1.0, 0.5), (0.0, np.inf), None),
    (dist.Gamma(2.0, 3.0), (0.0, np.inf), None),
    (dist.Uniform(-2.0, 5.0), (-2.0, 5.0), None),
    (dist.Beta(2.0, 5.0), (0.0, 1.0), None),
    (dist.Normal(1.0, 2.0), (0.5, np.inf), dist.TruncatedNormal(1.0, 2.0, low=0.5)),
    (dist.Normal(1.0, 2.0), (-np.inf, 2.0), dist.TruncatedNormal(1.0, 2.0, high=2.0)),
    (dist.Normal(1.0, 2.0), (0.5, 2.0), dist.TruncatedNormal(1.0, 2.0, low=0.5, high=2.0)),
]
PRIORS = Priors(
    tuple(
        Variable(f"p{n}", Parameter(f"p{n}", 0.7, prior=prior, bounds=bounds))
        for n, (prior, bounds, _) in enumerate(CASES)
    ),
    {},
)


def by_numpyro(point):
    values, total = [], 0.0
    for (prior, _, truncated), coordinate in zip(CASES, point, strict=True):
        transform = biject_to((truncated or prior).support)
        values.append(value := transform(coordinate))
        total += (truncated or prior).log_prob(value)
        total += transform.log_abs_det_jacobian(coordinate, value)
    return total, values


@jax.jit
def both_ways(priors, point):
    ours = jax.value_and_grad(lambda point: priors.at(point)[::-1], has_aux=True)(point)
    return ours, jax.value_and_grad(by_numpyro, has_aux=True)(point)


@given(arrays(float, len(CASES), elements=st.floats(-8, 8)))
def test_every_kind_of_bound_has_numpyros_values_density_and_gradient(point):
    ((density, values), slopes), ((exact, expected), exact_slopes) = both_ways(PRIORS, point)
    close = {"rtol": 1e-8, "atol": 1e-9}
    np.testing.assert_allclose([values[name] for name in PRIORS.names], expected, **close)
    np.testing.assert_allclose([density, *slopes], [exact, *exact_slopes], **close)
    np.testing.assert_allclose(PRIORS.constrained(point), expected, **close)
    np.testing.assert_allclose(PRIORS.unconstrained(np.array(expected)), point, **close)


def test_a_value_outside_its_range_has_no_coordinate():
    for ends, outwards in zip(PRIORS.bounds, (-0.1, 0.1), strict=True):
        assert not np.isfinite(PRIORS.unconstrained(ends + outwards)).any()
