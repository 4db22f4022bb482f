"""Scores and residual diagnostics, against closed forms and SciPy."""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.distributions import Logistic
from scipy import special, stats
from scipy.signal import lfilter

import soilbayes as sb
from soilbayes.diagnostics.residuals import Residuals
from soilbayes.diagnostics.scores import log_sum_exp, pointwise, relative_model_score, score
from soilbayes.diagnostics.statistics import autocorrelation
from soilbayes.distributions import SkewExponentialPower
from tests.helpers import predictor_of, site_with


def test_scores_by_hand():
    table = pd.DataFrame({"observed": [1, 2, 3], "mean": [1, 2, 5], "lower": [0, 0, 4], "upper": 6})
    table = table.assign(crps=[1, 2, 6], log_density=[0, -1, -5], pit=[0.7, 0.1, 0.95])
    expected = {"n": 3, "nsme": -1, "rmse": np.sqrt(4 / 3), "bias": 2 / 3, "coverage": 2 / 3}
    expected |= {"sharpness": 14 / 3, "crps": 3, "log_score": -2}
    distance = stats.kstest(table["pit"], "uniform").statistic
    assert score(table) == pytest.approx({**expected, "pit_distance": distance})


@given(st.integers(0, 1000), st.integers(3, 60), st.floats(0.1, 0.99), st.integers(0, 5))
def test_an_ensemble_is_summed_up_as_the_definitions_say(seed, size, level, absent):
    rng = np.random.default_rng(seed)
    members, observed = rng.gamma(2, size=size), rng.gamma(2)
    with_gaps = rng.permutation(np.append(members, [np.nan] * absent))
    row = pointwise(with_gaps[:, None], np.array([observed]), level).iloc[0]
    apart = np.abs(members[:, None] - members).sum() / size / (size - 1)
    lower, upper = np.quantile(members, [(1 - level) / 2, (1 + level) / 2], method="weibull")
    expected = {"mean": members.mean(), "lower": lower, "upper": upper}
    expected["crps"] = np.abs(members - observed).mean() - apart / 2
    expected["pit"] = (members < observed).mean()
    expected["log_kernel"] = stats.gaussian_kde(members).logpdf(observed)[0]
    assert row.to_dict() == pytest.approx(expected)


def test_sums_of_exponentials_are_scipys_even_where_they_are_not_finite():
    logs = np.random.default_rng(0).normal(-900, 50, (6, 5))
    logs[0, 0], logs[:, 1], logs[2, 2], logs[3, 3] = -np.inf, -np.inf, np.nan, np.inf
    np.testing.assert_allclose(log_sum_exp(logs, 0), special.logsumexp(logs, 0), rtol=1e-14)


def test_relative_scores_share_100_even_where_every_density_underflows():
    log_kernels = np.array([[np.log(0.3), -5000], [np.log(0.1), -9000]])
    np.testing.assert_allclose(relative_model_score(log_kernels), [87.5, 12.5])


@pytest.fixture(scope="module")
def forecaster():
    """A constant efflux of 1, with known AR(1) errors whose sd is 1 and whose innovations' 0.6."""
    errors = lfilter([0.6], [1, -0.8], np.random.default_rng(0).normal(size=300))
    site = site_with(np.full(300, 20.0), 0.2, efflux=1 + errors)
    fixed = {"q10": 2.0, "moisture_power": 1.0, "sigma0": 0.6, "phi1": 0.8}
    predictor = predictor_of(site, "Q10", "SLS-AC", {"base_efflux": np.ones(999)}, fixed)
    return lambda **options: predictor.forecast(site.time[200], **options)


def test_free_running_errors_have_their_stationary_law(forecaster):
    rows = forecaster()
    z = (rows["observed"] - 1).to_numpy()
    crps = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi)
    error = 1 / np.sqrt(999)  # Of a mean over members; none of these has an sd above 1.
    np.testing.assert_allclose(rows["crps"], crps, atol=5 * error)
    np.testing.assert_allclose(rows["pit"], stats.norm.cdf(z), atol=5 * error / 2)
    np.testing.assert_allclose(rows["log_density"], stats.norm.logpdf(z), rtol=1e-5)
    np.testing.assert_allclose(rows["parameter_crps"], abs(z), atol=1e-6)


def test_one_step_ahead_conditions_on_the_last_observation(forecaster):
    rows = forecaster(one_step=True)
    expected = stats.norm(1 + 0.8 * (rows["observed"].to_numpy()[:-1] - 1), 0.6)
    np.testing.assert_allclose(rows["log_density"][1:], expected.logpdf(rows["observed"][1:]), 1e-5)
    np.testing.assert_allclose(rows["mean"][1:], expected.mean(), atol=5 * 0.6 / np.sqrt(999))


def test_the_positive_restriction_truncates(forecaster):
    rows, truncated = forecaster(positive=True), stats.truncnorm(-1, np.inf, loc=1)
    np.testing.assert_allclose(rows["mean"], truncated.mean(), atol=5 / np.sqrt(800))
    density = truncated.pdf(rows["observed"])
    np.testing.assert_allclose(np.exp(rows["log_density"]), density, atol=5 / 3 / np.sqrt(800))
    assert (density == 0).any()
    assert rows["lower"].min() > 0


LONG_RECORD = """
import re, numpy as np, soilbayes as sb
from tests.helpers import predictor_of, site_with

site, soil = site_with(np.full(17_520, 20.0), 0.2, "30min"), sb.model("6C")
draws = {"cue": np.linspace(0.2, 0.4, 4000)}
fixed = {**soil.defaults, "sigma0": 0.1}
rows = predictor_of(site, soil, "SLS", draws, fixed).forecast(site.time[9000])
assert len(rows) == 17_520 and (rows["upper"] > rows["lower"]).all()
# ru_maxrss would count the process that started this one.
print(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads Linux's /proc.")
def test_4000_draws_of_a_year_stay_under_2_gb():
    command, root = [sys.executable, "-c", LONG_RECORD], Path(__file__).parents[2]
    assert int(subprocess.check_output(command, cwd=root)) < 2e6


@given(st.lists(st.integers(1, 9), min_size=5, max_size=30), st.integers(1, 6))
def test_autocorrelation_pairs_residuals_by_elapsed_time(lags, longest):
    values = np.random.default_rng(0).normal(size=len(lags) + 1)
    times, centred = np.append(0, np.cumsum(lags)), values - values.mean()
    found, counts = autocorrelation(values, np.array(lags), longest)
    for lag, (correlation, count) in enumerate(zip(found, counts, strict=True), 1):
        products = np.outer(centred, centred)[times[:, None] - times == lag]
        expected = products.mean() / values.var() if len(products) else np.nan
        assert (correlation, count) == pytest.approx((expected, len(products)), nan_ok=True)


SIMULATED = np.linspace(0.2, 3, 3000)
NOISE = np.random.default_rng(0).normal(size=3000)
DAILY = stats.zscore(lfilter([1], np.r_[1, np.zeros(23), -0.6], NOISE))
NORMAL = {"xi": 1.0, "beta": 0.0, "skew": 0.0, "df": 1e4, "peak": 2.0}


def skewed():
    return np.asarray(SkewExponentialPower(0, 1, 2.0, 0.8).sample(jax.random.key(0), (3000,)))


@pytest.mark.parametrize(
    ("errors", "values", "failed", "following"),
    [
        ("SLS", lambda: NOISE, [], None),
        ("SLS", lambda: NOISE * np.sqrt(SIMULATED / 1.6), ["spread"], "WLS"),
        ("SLS-AC", lambda: NOISE * np.sqrt(SIMULATED / 1.6), ["spread"], "WLS-AC+"),
        ("WLS", skewed, ["shape"], "WSEP"),
        ("WLS", lambda: NOISE + 4 * (np.arange(3000) % 150 == 0), ["shape"], "WSEP"),
        ("WSEP", lambda: DAILY, ["independence"], "WSEP-EFF"),
        ("SEP-AC", lambda: DAILY, ["independence"], "SEP-EFF"),
        ("WSEP", skewed, ["shape"], "WST"),
        ("WSGT", skewed, ["shape"], None),
    ],
)
def test_advice_names_the_assumption_that_fails(errors, values, failed, following):
    table = pd.DataFrame({"simulated": SIMULATED, "residual": values(), "lag": 1})
    residuals = Residuals(table, sb.error_model(errors), NORMAL, interval=1.0)
    assert [a.name for a in residuals.assumptions if not a.holds][:1] == failed
    assert residuals.next_errors == following
    assert (following or ("soil model" if failed else "meet")) in residuals.advice
    assert ("at 24 h" in repr(residuals)) == (failed == ["independence"])


@pytest.mark.parametrize(
    ("errors", "values", "exact"),
    [
        ("WSEP", {"xi": 1.0, "beta": 1.0}, stats.laplace(scale=0.5**0.5)),
        ("WT", {"df": 2.5}, stats.t(2.5, scale=0.2**0.5)),
        (sb.ErrorModel("linear", Logistic(3.0, 2.0)), {}, stats.logistic(scale=3**0.5 / np.pi)),
    ],
)
def test_the_assumed_quantiles_and_density_are_scipys(errors, values, exact):
    found = exact.ppf((np.arange(3000) + 0.5) / 3000)
    residuals = Residuals(pd.DataFrame({"residual": found}), sb.error_model(errors), values, 1.0)
    table = residuals.quantiles()
    np.testing.assert_allclose(table["assumed"], table["found"], rtol=1e-3, atol=1e-5)
    np.testing.assert_allclose(residuals.assumed_density(found), exact.pdf(found), rtol=1e-3)
