"""The remedies for autocorrelation and heavy tails, each against a direct calculation."""

import jax
import numpy as np
import pytest
from scipy import stats

import soilbayes as sb
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.errors.correlations import CORRELATIONS
from soilbayes.errors.families import LAWS
from soilbayes.errors.level import level_factors
from soilbayes.errors.scales import SCALES
from tests.helpers import regression_site, site_with

Q10 = sb.model("Q10")
VALUES = {**Q10.defaults, "sigma0": 0.3, "sigma1": 0.2, "df": 4.0}
SITE = sb.read(regression_site(6).to_dataframe().drop(index=[3, 10, 11, *range(30, 50)]))
HOURS = 2.0 * np.delete(np.arange(72), [3, 10, 11, *range(30, 50)])
OBSERVED = SITE.observations["efflux"].to_numpy()


def density(name, site=SITE, **values):
    likelihood = Likelihood(site, Q10, sb.error_model(name))
    found = jax.jit(likelihood.log_density)({**VALUES, **values})
    return found, np.asarray(likelihood.simulated(VALUES))


def test_every_combination_has_a_name_that_builds_it():
    every = [sb.ErrorModel(s, law, c) for s in SCALES for law in LAWS for c in CORRELATIONS]
    assert [sb.error_model(errors.name.lower()) for errors in every] == every
    with pytest.raises(sb.InputError, match="no law 'cauchy'"):
        sb.ErrorModel("linear", "cauchy")


def test_a_weighted_student_likelihood():
    found, mean = density("WT-EFF", weight=0.1)
    assert found == pytest.approx(0.1 * stats.t.logpdf(OBSERVED, 4, mean, 0.3 + 0.2 * mean).sum())


def test_a_slow_discrepancy_plus_white_noise():
    found, mean = density("WLS-ARMA", drift_share=0.7, drift_time=9.0)
    correlation = 0.7 * np.exp(-abs(HOURS[:, None] - HOURS) / 9) + 0.3 * np.eye(len(HOURS))
    covariance = correlation * np.outer(0.3 + 0.2 * mean, 0.3 + 0.2 * mean)
    assert found == pytest.approx(stats.multivariate_normal(mean, covariance).logpdf(OBSERVED))


def test_errors_forget_faster_after_wetting():
    observed = np.random.default_rng(0).normal(1, 0.3, 30)
    site = site_with(20, np.where(np.arange(30) < 20, 0.1, 0.2), efflux=observed)
    found, mean = density("SLS-WD", site, wet_time=1.0, dry_time=10.0)
    kept, errors = np.exp(-1 / np.where(np.arange(1, 30) < 20, 10, 1)), observed - mean
    later = stats.norm.logpdf(errors[1:], kept * errors[:-1], 0.3 * np.sqrt(1 - kept**2))
    assert found == pytest.approx(stats.norm.logpdf(errors[0], 0, 0.3) + later.sum())


def test_transformed_residuals_carry_their_jacobian():
    found, mean = density("BLS", power=0.3, offset=1.0)
    errors = stats.yeojohnson(OBSERVED.clip(0), 0.3) - stats.yeojohnson(mean, 0.3)
    errors -= stats.yeojohnson(-OBSERVED.clip(max=0), 0.3)
    expected = stats.norm.logpdf(errors, 0, 0.3) - 0.7 * np.log1p(abs(OBSERVED))
    assert found == pytest.approx(expected.sum())
    values, fluxes = {"power": 0.3, "offset": 0.2}, np.array([-2.0, 0.0, 5.0])
    there = SCALES["box-cox"].transform(fluxes, values)
    np.testing.assert_allclose(SCALES["box-cox"].inverse(there, values), fluxes)


def test_the_level_drifts_as_an_ornstein_uhlenbeck_process_from_the_split():
    n, days = 4000, np.array([-5.0, 0.0, 10.0, 60.0, 600.0])
    keys = jax.random.split(jax.random.key(0), n)
    factors = jax.jit(jax.vmap(lambda key: level_factors(key, 24 * days, 0.3)))(keys)
    variances = 0.09 * -np.expm1(-2 * days.clip(0) / 60)
    np.testing.assert_allclose(np.log(factors).var(axis=0), variances, rtol=4 * np.sqrt(2 / n))
    np.testing.assert_allclose(factors.mean(axis=0), 1, atol=4 * 0.31 / np.sqrt(n))
    likelihood = Likelihood(SITE, Q10, sb.error_model())
    sizes = [likelihood.level_drift({"level_drift": 0.3, "weight": w}) for w in (1, 1 / 7, 0.01)]
    assert sizes == pytest.approx([0, 0.15, 0.3])


def test_a_restricted_autoregression_cannot_near_one():
    [phi] = sb.error_model("WLS-ACR").memory.parameters()
    assert phi.prior.cdf(0.4) == 1
