"""The comparison of forecasts, against SciPy's tests, dense matrices and simulated scores."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize_scalar

import soilbayes as sb
from soilbayes.diagnostics import blocks
from soilbayes.diagnostics.selection import compare_forecasts, stacking_weights
from soilbayes.errors.drift import Drift
from tests.simulated_experiment import wandering

HOURS = 24.0 * np.arange(120)
FOLDS = np.arange(120) // 20


def rows(crps, errors=0.0, fold=FOLDS, hours=HOURS, record=""):
    columns = {"record": record, "fold": fold, "hours": hours, "observed": 2.0, "crps": crps}
    return pd.DataFrame(columns).assign(mean=2 - errors, lower=0, upper=4, log_density=-crps)


@pytest.fixture
def lasting(monkeypatch):
    """Take the errors to last for so many hours, in place of estimating that."""

    def take(hours):
        drift = Drift(1e-6, (1.0,), ((hours, 0),))
        monkeypatch.setattr(blocks, "likeliest_drift", lambda *_: drift)

    return take


@pytest.mark.parametrize(("n_models", "level"), [(2, 0.95), (3, 0.975)])
def test_independent_blocks_give_the_paired_t_interval_of_log_scores(lasting, n_models, level):
    lasting(0.1)
    scores = np.random.default_rng(0).lognormal(size=(n_models, 120))
    found = compare_forecasts({str(k): rows(crps) for k, crps in enumerate(scores)})
    logs = np.log(scores.reshape(n_models, 6, 20).mean(axis=2))
    expected = stats.ttest_rel(logs[0], logs[1]).confidence_interval(level)
    assert found.lower.at["0", "1"] == pytest.approx(expected.low)
    assert -found.lower.at["1", "0"] == pytest.approx(expected.high)


def test_blocks_are_joined_and_widened_as_dense_matrices_say(lasting):
    lasting(400.0)
    covariance = np.exp(-abs(HOURS - HOURS[:, None]) / 400)
    assert 3 < 1 / covariance.mean() < 5  # So few independent errors allow three blocks.
    found = blocks.blocks_of(rows(1.0))
    np.testing.assert_array_equal(found.labels, FOLDS // 2)
    of_means = covariance.reshape(3, 40, 3, 40).mean(axis=(1, 3))
    shown = (np.trace(of_means) - 3 * of_means.mean()) / 2 / 3
    assert found.inflation == pytest.approx(np.sqrt(of_means.mean() / shown), 1e-4)


def test_errors_that_persist_widen_the_interval():
    rng = np.random.default_rng(0)
    brief, long = (blocks.blocks_of(rows(1.0, wandering(rng, days, 120))) for days in (0.1, 40))
    assert brief.inflation < 1.1 < 1.3 < long.inflation


def test_one_origin_is_cut_into_parts_that_skip_a_gap(lasting):
    lasting(0.1)
    found = blocks.blocks_of(rows(1.0, fold=0, hours=9000 + HOURS + 3000 * (FOLDS > 0)))
    np.testing.assert_array_equal(found.labels, FOLDS)


def test_the_error_of_a_single_fit_is_in_the_standard_error(lasting):
    lasting(0.1)
    series = np.random.default_rng(0).standard_normal((2000, 180))
    misses = series[:, 60:] - series[:, :60].mean(axis=1, keepdims=True)
    shown = misses.reshape(-1, 6, 20).mean(axis=2).var(axis=1, ddof=1).mean() / 6
    found = blocks.blocks_of(rows(1.0, fold=0, hours=24 * 60 + HOURS))
    assert found.inflation == pytest.approx(misses.mean(axis=1).std() / np.sqrt(shown), 0.06)


def test_of_equal_models_with_persistent_scores_a_winner_is_seldom_named(lasting):
    lasting(24 * 20.0)
    rng, trials = np.random.default_rng(1), 60
    scores = np.exp(0.3 * wandering(rng, 20, (trials, 2, 120)))
    named = sum(
        len(compare_forecasts({"a": rows(a), "b": rows(b)}).unbeaten) == 1 for a, b in scores
    )
    assert named <= stats.binom.isf(0.01, trials, 0.05)


def test_a_site_counts_no_more_for_its_size_or_its_readings(lasting):
    lasting(0.1)
    large = rows(10.0, record="large").assign(observed=20.0)
    small = rows(1.0, fold=FOLDS[::10], hours=HOURS[::10], record="small")
    halved = [
        pd.concat([large.assign(crps=5.0), small], ignore_index=True),
        pd.concat([large, small.assign(crps=0.5)], ignore_index=True),
    ]
    found = compare_forecasts(dict(zip("ab", halved, strict=True)))
    assert found.excess.at["a", "b"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(("least", "unbeaten"), [(2.1, ["sound"]), (1.9, ["sound", "wild"])])
def test_a_forecast_that_runs_away_is_beaten_however_wide_its_interval(lasting, least, unbeaten):
    wild = np.where(FOLDS.max() == FOLDS, 1e6, least)
    found = compare_forecasts({"wild": rows(wild), "sound": rows(np.ones(len(FOLDS)))})
    assert found.margins.at["wild", "sound"] > found.excess.at["wild", "sound"]
    assert found.unbeaten == unbeaten


def test_other_readings_are_refused():
    with pytest.raises(sb.InputError, match="different readings"):
        compare_forecasts({"a": rows(1.0), "b": rows(1.0, hours=HOURS + 1)})


def test_stacking_maximises_the_penalised_log_score():
    logs, counts = np.random.default_rng(0).normal([0, -1], size=(60, 2)), np.full(60, 0.1)
    best = minimize_scalar(
        lambda w: -counts @ np.log(np.exp(logs) @ [w, 1 - w]) - np.log(w * (1 - w)), bounds=(0, 1)
    )
    assert stacking_weights(logs, counts)[0] == pytest.approx(best.x, abs=1e-4)
    logs[:, 1], logs[0] = -np.inf, -np.inf
    assert 1 / 8 < stacking_weights(logs, counts)[1] < 1 / 7.5
