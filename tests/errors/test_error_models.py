"""The remedies for autocorrelation and heavy tails, each against a direct calculation."""

import numpy as np
import pytest
from scipy import stats

import soilbayes as sb
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.errors.families import FAMILIES
from soilbayes.errors.level import Level
from soilbayes.errors.model import CORRELATIONS
from soilbayes.errors.scales import SCALES
from tests.helpers import log_likelihood, predictor_of, regression_site, site_with

Q10 = sb.model("Q10")
VALUES = {**Q10.defaults, "sigma0": 0.3, "sigma1": 0.2, "df": 4.0}
SITE = sb.read(regression_site(6).to_dataframe().drop(index=[3, 10, 11, *range(30, 50)]))
HOURS = 2.0 * np.delete(np.arange(72), [3, 10, 11, *range(30, 50)])
OBSERVED = SITE.observations["efflux"].to_numpy()


def density(name, site=SITE, **values):
    likelihood = Likelihood.of(site, Q10, sb.error_model(name), estimates=values)
    found = log_likelihood(likelihood, {**VALUES, **values})
    return found, np.asarray(likelihood.simulated(VALUES))


def test_every_combination_has_a_name_that_builds_it():
    every = [sb.ErrorModel(s, f, c) for s in SCALES for f in FAMILIES for c in CORRELATIONS]
    assert [sb.error_model(errors.name.lower()) for errors in every] == every
    with pytest.raises(sb.InputError, match="no family 'cauchy'"):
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


def test_the_level_drifts_as_an_ornstein_uhlenbeck_process_from_a_pin():
    n, days = 4000, np.array([0.0, 10.0, 60.0, 600.0])
    factors = Level(24 * days, days == 0).factors(0.3, n, np.random.default_rng(0))
    variances = 0.09 * -np.expm1(-2 * days / 60)
    np.testing.assert_allclose(np.log(factors).var(axis=0), variances, rtol=4 * np.sqrt(2 / n))
    np.testing.assert_allclose(factors.mean(axis=0), 1, atol=4 * 0.31 / np.sqrt(n))


def test_only_lasting_errors_move_the_level_and_only_after_the_split():
    fixed = {**VALUES, "sigma0": 1e-9, "sigma1": 0.0, "level_drift": 0.3}
    since, n = (HOURS - 24).clip(0) / 24, 1000
    for weight, size in {1: 0, 1 / 7: 0.15, 0.01: 0.3}.items():
        values = fixed | {"weight": weight}
        assert sb.error_model().correlation.level_drift(values, 2.0) == pytest.approx(size)
        predictor = predictor_of(SITE, Q10, "WLS-EFF", {"q10": np.full(n, 2.0)}, values)
        rows = predictor.forecast(SITE.time[12], level=2 * stats.norm.cdf(1) - 1)
        sd = size * np.sqrt(-np.expm1(-2 * since / 60))
        found = np.log(rows["upper"] / rows["lower"]) / 2
        np.testing.assert_allclose(found, sd, rtol=4 / np.sqrt(n), atol=1e-6)


def test_a_restricted_autoregression_cannot_near_one():
    [phi] = sb.error_model("WLS-ACR").correlation.parameters
    assert phi.prior.cdf(0.4) == 1
