"""The level after the last fitted reading, against dense kriging and distances by hand."""

import numpy as np
import pandas as pd
import pytest

import soilbayes as sb
from soilbayes.bayes.outlook import Outlook
from tests.helpers import changed, made_up_fit, predictor_of

Q10, ERRORS = sb.model("Q10"), sb.error_model("WLS-EFF")
DRIFTS = {"fast_share": 0.5, "fast_time": 6.0, "slow_share": 0.2, "slow_time": 100.0}
VALUES = {p.name: p.default for p in ERRORS.parameters} | DRIFTS
VALUES |= {"sigma0": 0.0, "sigma1": 0.2, "weight": 0.01}
TIME = pd.date_range("2021-05-01 03:00", periods=240, freq="6h")
DAY = np.arange(240) / 4
WEATHER = pd.DataFrame({"time": TIME, "temperature": 15 + np.sin(DAY), "moisture": 0.2})
MODEL = np.asarray(Q10.simulate(sb.read(WEATHER.assign(efflux=1.0))).efflux)
SPLIT, FITTED = TIME[159], DAY < 40


def site_at(level, weather=WEATHER):
    return sb.read(weather.assign(efflux=MODEL * level), keep_outliers=True)


@pytest.mark.parametrize("seed", range(4))
def test_the_readings_are_weighed_by_kriging(seed):
    rng = np.random.default_rng(seed)
    site = site_at(np.where(rng.random(240) < 0.3, np.nan, rng.uniform(0.8, 1.2, 240)))
    noise, memory = rng.uniform(0.05, 0.6), rng.uniform(30, 900)
    values = VALUES | {"sigma1": noise, "level_memory": memory}
    outlook = Outlook(site, SPLIT, ERRORS, values)
    course, _ = outlook.course(np.array([1e-9]), site.drivers, [160])

    times = site.observations["time"]
    hours = ((times[times <= SPLIT] - SPLIT) / pd.Timedelta("1h")).to_numpy()
    apart = abs(hours[:, None] - hours)
    level = (2.1 * 0.3) ** 2 * np.exp(-apart / (24 * memory))
    others = noise**2 * (0.5 * np.exp(-apart / 6) + 0.3 * np.eye(len(hours)))
    expected = np.pad(np.linalg.solve(level + others, level[-1]), (0, len(times) - len(hours)))
    np.testing.assert_allclose(course.carried * outlook.weights, expected, atol=1e-9)


def forecast(level, **changes):
    values = Q10.defaults | VALUES | changes
    draws = {"q10": np.full(200, values.pop("q10"))}
    return predictor_of(site_at(level), Q10, ERRORS, draws, values).forecast(SPLIT)


def test_a_forecast_starts_from_the_last_level_and_reads_nothing_later():
    risen = np.where(DAY < 20, 1.0, 1.5)
    rows = forecast(risen, level_memory=10.0, sigma1=0.01)
    shift = np.log(rows["mean"] / rows["parameter_mean"])
    fading = np.exp(-(DAY - DAY[159]) / 10) * ~FITTED
    np.testing.assert_allclose(shift, np.log(1.5) * fading, rtol=0.07, atol=1e-6)
    other = forecast(np.where(FITTED, risen, 0.5), level_memory=10.0, sigma1=0.01)
    columns = ["mean", "lower", "upper"]
    pd.testing.assert_frame_equal(other[columns], rows[columns])


def test_the_level_wanders_from_the_last_reading_however_long_before_the_split():
    values = Q10.defaults | VALUES
    draws = {"q10": np.full(200, values.pop("q10"))}
    site = site_at(np.where((DAY < 20) | ~FITTED, 1 + 0.1 * np.sin(DAY), np.nan))
    predictor = predictor_of(site, Q10, ERRORS, draws, values)
    pd.testing.assert_frame_equal(predictor.forecast(SPLIT), predictor.forecast(TIME[79]))


@pytest.mark.parametrize("off", ["level_drift", "level_memory"])
def test_the_level_can_be_left_out(off):
    rows = forecast(np.where(DAY < 20, 1.0, 1.5), **{off: 0.0})
    np.testing.assert_allclose(rows["mean"], MODEL, rtol=1e-6)


def test_a_dead_chamber_moves_the_level_no_more_than_fourfold():
    rows = forecast(np.where(DAY < 30, 1.0, -0.02))
    assert rows["mean"][160] / MODEL[160] == pytest.approx(1 / 4, rel=0.02)


@pytest.mark.parametrize(
    ("change", "distance"),
    [
        ({}, 0.0),
        ({"temperature": 22.5}, 1.5),
        ({"moisture": 0.215}, 1.0),  # The narrowest range is 0.05.
        ({"temperature": 60.0}, 3.0),
    ],
)
def test_the_distance_from_the_fitted_weather(change, distance):
    site = site_at(1 + 0.1 * np.sin(DAY), WEATHER.assign(temperature=15.0))
    found = Outlook(site, SPLIT, ERRORS, VALUES).distances(site.drivers.assign(**change))
    np.testing.assert_allclose(found[FITTED], distance, atol=2.01 / 46)  # The season's part.


def test_the_distance_from_the_fitted_season():
    site = site_at(1 + 0.1 * np.sin(DAY), WEATHER.assign(temperature=15.0))
    outlook = Outlook(site, SPLIT, ERRORS, VALUES)
    days = 20 + 2  # From the last day to the third nearest that was fitted.
    assert outlook.distances(site.drivers)[-1] == pytest.approx(days / 46, rel=0.01)
    next_year = site.drivers.shift(365, freq="D")
    np.testing.assert_allclose(outlook.distances(next_year), outlook.distances(site.drivers))


@pytest.mark.parametrize(("warming", "rise"), [(0.0, 1.0), (-20.0, 1.0), (20.0, 4.0)])
def test_a_band_widens_in_unseen_weather_and_most_where_the_efflux_rises(warming, rise):
    n, weather = 1000, WEATHER.assign(temperature=20 + warming * ~FITTED)
    site = site_at(1 + 0.01 * np.sin(DAY), weather)
    values = Q10.defaults | VALUES | {"sigma1": 1e-6, "level_drift": 0.1}
    values |= {"base_efflux": MODEL.mean()}
    rows = predictor_of(site, Q10, ERRORS, {"q10": np.full(n, 2.0)}, values).forecast(SPLIT, 0.6827)
    distance, log_rise = 3 if warming else 22 / 46, np.log((rise + 0.05) / 1.05)
    widening = min(np.sqrt(0.5 + 0.5 * (distance / 1.5) ** 2 * (1 + (1.25 * log_rise) ** 2)), 2)
    expected = 0.1 * widening * np.sqrt(2 - np.exp(-2 * 20 / 60) - np.exp(-2 * 20 / 500))
    found = np.log(rows["upper"] / rows["lower"]).iloc[-1] / 2
    assert found == pytest.approx(expected, rel=4 / np.sqrt(n))


def test_a_projection_carries_the_level_as_the_forecast_does():
    site = site_at(np.where(DAY < 20, 1.0, 1.4) * (1 + 0.05 * np.sin(7 * DAY)))
    fit = made_up_fit(site, Q10, ERRORS, around={"sigma0": 0.01, "sigma1": 0.1})
    fit = changed(fit, site=site.until(fit.split), fixed=fit.settings.fixed | {"weight": 0.01})
    totals = fit.project(WEATHER[160:]).totals("total").to_numpy() / (12.011e-6 * 6 * 3600)
    assert totals.mean() == pytest.approx(1.4 * MODEL[160:].sum(), rel=0.06)
