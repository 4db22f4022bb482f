"""The weather in gaps of the drivers, and seasons that were never seen. All of it is simulated."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import soilbayes as sb
from soilbayes.data.gridding.seasons import bridge
from soilbayes.data.gridding.weather import Weather
from soilbayes.models.forcing import _settled
from tests.helpers import seasonal_table

TABLE = seasonal_table()
TIME = TABLE["time"]


def test_the_bridge_is_the_dense_conditional_mean():
    steps = np.arange(30)
    missing = (steps < 3) | ((steps > 8) & (steps < 20)) | (steps > 26)
    values, covariance = np.sin(steps), np.exp(-0.2 * np.abs(steps[:, None] - steps))
    dense = covariance[:, ~missing] @ np.linalg.solve(
        covariance[~missing][:, ~missing], values[~missing]
    )
    np.testing.assert_allclose(bridge(values, missing, 0.2), dense, atol=1e-12)


def test_a_missing_winter_is_as_cold_as_the_other():
    gap = TIME.between("2021-10-15", "2022-04-15")
    site = sb.read(TABLE[~gap])
    assert "unseen" not in site.drivers
    filled, true = site.drivers["temperature"][gap.to_numpy()], TABLE["temperature"][gap]
    # A straight line would be 6 °C too warm. A winter's mean has an sd of 0.3 °C.
    assert filled.mean() == pytest.approx(true.mean(), abs=1.5)


@pytest.mark.parametrize(("days", "unseen"), [(40, 0), (100, 100)])
def test_a_season_is_unseen_after_45_days(days, unseen):
    year = TABLE[TIME < "2022-06-01"]
    gap = year["time"].between("2021-11-20", pd.Timestamp("2021-11-20") + pd.Timedelta(days=days))
    drivers = sb.read(year[~gap]).drivers
    assert drivers.get("unseen", np.zeros(1)).sum() / 4 == pytest.approx(unseen, abs=2)


def test_members_keep_the_readings_and_get_weather_like_the_records():
    gap = TIME.between("2022-07-01", "2022-08-10").to_numpy()
    weather = Weather(sb.read(TABLE[~gap]).known_drivers, 50, np.random.default_rng(0))
    members = [weather.member(number) for number in range(50)]
    for name in ("temperature", "moisture"):
        values = np.array([member[name] for member in members])
        np.testing.assert_allclose(values[:, ~gap] - TABLE[name][~gap].to_numpy(), 0, atol=1e-9)
        low, high = np.quantile(values[:, gap].mean(axis=1), [0, 1])
        assert low < TABLE[name][gap].mean() < high
    wettings = np.mean([(member["moisture"][gap].diff() > 0.02).sum() for member in members])
    monsoon = TABLE["moisture"][TIME.between("2021-07-01", "2021-08-10")]
    assert 0.4 < wettings / (monsoon.diff() > 0.02).sum() < 2.5
    swing = np.mean([member["temperature"][gap].diff().abs().mean() for member in members])
    assert swing == pytest.approx(TABLE["temperature"][gap].diff().abs().mean(), rel=0.2)


@pytest.mark.parametrize("name", ["pulse", "series"])
def test_no_invented_winter_reaches_the_readings(name):
    site = sb.read(TABLE[TIME.dt.month.between(5, 9) & (TIME < "2022-10-01")])
    unseen = site.drivers["unseen"].to_numpy()
    other = site.drivers.copy()
    other.loc[unseen, ["temperature", "moisture"]] = -5.0, 0.3
    model = sb.model(name)
    ours, theirs = (model.simulate(s).efflux for s in (site, replace(site, drivers=other)))
    read = ~site.drivers["filled"].to_numpy()
    np.testing.assert_array_equal(ours[read], theirs[read])
    assert not np.allclose(ours[unseen], theirs[unseen])


def test_a_winter_logger_fills_the_gap_of_the_records_own_probes():
    summer = TIME.dt.month.between(5, 9)
    logger = TABLE[~TIME.dt.month.between(6, 8)].drop(columns="efflux")[:900]
    site = sb.read(
        TABLE[summer][:1200], drivers=logger.assign(temperature=logger["temperature"] + 2)
    )
    winter = slice("2021-11", "2022-03")
    expected = TABLE.set_index("time")["temperature"][winter]
    np.testing.assert_allclose(site.drivers["temperature"][winter], expected)


def test_the_logger_counts_until_it_pauses_for_a_season():
    logger = TABLE.drop(columns="efflux")[~TIME.between("2022-09-01", "2022-12-01")]
    site = sb.read(TABLE.loc[400:800, ["time", "efflux"]], drivers=logger)
    assert len(site.time) == 401
    assert site.known_drivers.index[[0, -1]].strftime("%F").tolist() == ["2021-06-01", "2022-08-31"]


def test_backlash_equals_its_loop():
    readings, held = np.cumsum(np.random.default_rng(0).normal(0, 0.003, 500)), []
    for reading in readings:
        held.append(np.clip(held[-1] if held else reading, reading - 0.008, reading + 0.008))
    np.testing.assert_array_equal(_settled(readings, 0.008), held)
