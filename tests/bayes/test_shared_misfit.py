"""The likelihood of treatments that share their misfit."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.distributions import Normal
from numpyro.infer.util import log_density
from scipy import linalg, stats

import soilbayes as sb
from soilbayes.bayes.density import JointDensity
from soilbayes.bayes.estimates import estimates_from
from soilbayes.bayes.resizing import padded_density, thinned
from soilbayes.bayes.shared_misfit import SharedMisfit
from tests.helpers import regression_table
from tests.simulated_experiment import simulate

log_prob = jax.jit(JointDensity.log_prob)


@pytest.fixture(scope="module")
def plots():
    made = simulate(0, blocks=2, days=70, every=5)
    late = (made.survey["treatment"] == "heated") & (made.survey["time"] < "2021-01-10")
    return sb.read(made.survey[~late], drivers=made.logger[::2], port="all")


def test_a_round_has_a_normal_mean_and_students_departures():
    rng, share = np.random.default_rng(0), 0.7
    read = np.array([[1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 0, 1]], float)
    errors, log_scales = rng.normal(size=(2, *read.shape))
    shared = SharedMisfit(
        np.indices(read.shape)[1], read, np.ones((2, 4)), np.ones(2), np.full(4, 3.0)
    )
    terms = shared.terms(list(errors), list(log_scales), Normal(), share).sum(axis=0)
    for term, there, own, logs in zip(terms, read.T > 0, errors.T, log_scales.T, strict=True):
        count = there.sum()
        first, *others = linalg.helmert(count, full=True) @ own[there]
        expected = stats.norm(0, np.sqrt(count * share + 1 - share)).logpdf(first)
        if others:
            shape = 3 * (1 - share) * 4 / 6 * np.eye(count - 1)
            expected += stats.multivariate_t(shape=shape, df=6).logpdf(others)
        assert term == pytest.approx(expected - logs[there].sum())


def test_treatments_are_not_drawn_together_by_their_priors(plots):
    problem = sb.problem(plots, "pulse", "WLS")
    draws = problem.prior_draws(4000)
    for name in ("soil_efflux", "sensitivity"):
        assert abs(np.corrcoef(np.log(draws[name]).T)[0, 1]) < 4 / np.sqrt(4000)
    assert draws["sigma1"].ndim == draws["root_time"].ndim == 1


def test_every_form_of_the_density_is_the_same(plots):
    problem = sb.problem(plots, "Q10", "WLS")
    values = {name: draws[0] for name, draws in problem.prior_draws(1).items()}
    of_numpyro = jax.jit(lambda: log_density(problem.numpyro_model, (), {}, values)[0])()
    density = problem.density
    longer = padded_density(density)
    assert longer.likelihoods[1].observed.size > density.likelihoods[1].observed.size
    exact, padded = (float(log_prob(each, values)) for each in (density, longer))
    assert float(of_numpyro) == pytest.approx(exact, rel=1e-12) == padded
    # With a cell for each visit and a model without pools, thinning loses only the interpolation.
    rough = thinned(density, 200)
    assert rough.shared.counted[0].sum() == density.shared.rows.shape[1]
    assert float(log_prob(rough, values)) == pytest.approx(exact, rel=0.01)


def test_a_pooled_copy_of_a_record_adds_no_weight():
    site, rng = sb.read(regression_table(200, 0, "6h")), np.random.default_rng(0)
    problem = sb.problem([site, replace(site, name="copy")], "Q10", "WLS")
    problem = replace(problem, errors=sb.error_model("WLS-EFF"))
    first, second = rng.normal(size=(2, len(site.observations)))

    def weight(*residuals):
        estimates = estimates_from(problem, dict(zip(problem.series, residuals, strict=True)))
        return next(iter(estimates.values()))["weight"]

    # The correlation of 200 days' means has a standard error of 0.07.
    assert weight(first, second) / weight(first, first) == pytest.approx(2, abs=0.45)


def test_a_treatment_that_is_twice_another_has_the_same_standardised_errors():
    made = simulate(0, blocks=2, days=70, every=5)
    control = made.survey.query("treatment == 'control'")
    double = control.assign(treatment="double", efflux=2 * control["efflux"])
    plots = sb.read(pd.concat([control, double]), drivers=made.logger[::2], port="all")
    problem = sb.problem(plots, "Q10", "WLS", vary="base_efflux")
    values = {name: draws[0] for name, draws in problem.prior_draws(1).items()}
    values |= {"base_efflux": np.array([1.0, 2.0]), "sigma0": 0.5}
    first, second = (
        readings.residuals(stream.observed, readings.factors(stream.observed))
        for _, stream, readings in problem.density.observations(values)
    )
    np.testing.assert_allclose(first, second, rtol=0.01)
