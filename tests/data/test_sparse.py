"""Surveys, repeated closures, and records that lack a probe."""

import numpy as np
import pandas as pd
import pytest

import soilbayes as sb
from tests.data.samples import assert_holds, clean_table

TABLE = clean_table()
DRY = TABLE.drop(columns="moisture")


def visits(every, minutes, factors, count=12):
    """Simulated closures some `minutes` into each visit, at `factors` times its efflux."""
    table = clean_table(count).assign(
        time=pd.date_range("2021-06-11 10:00", periods=count, freq=every, unit="us"),
        efflux=2 + np.arange(count) / count,
    )
    closures = [
        table.assign(time=table["time"] + pd.Timedelta(minutes=m), efflux=table["efflux"] * factor)
        for m, factor in zip(minutes, factors, strict=True)
    ]
    return pd.concat(closures, ignore_index=True), table


@pytest.mark.parametrize(("every", "step"), [("7D", "24h"), ("1h", "1h"), ("20min", "20min")])
def test_repeats_do_not_set_the_grid(every, step):
    closures, means = visits(every, [-2, 0, 2], [1.05, 1, 0.95])
    site = sb.read(closures)
    assert_holds(site, means)
    assert site.step == pd.Timedelta(step)
    assert len(site.readings) == 36
    assert "Averaged 36 closures" in repr(site)


def test_the_mean_of_collars_that_were_each_repeated():
    first, means = visits("1h", [-5, -3], [1.02, 0.98])
    second, _ = visits("1h", [3, 5], [3.02, 2.98])
    site = sb.read(pd.concat([first.assign(port=1), second.assign(port=2)]), port="Rs")
    assert_holds(site, means.assign(efflux=2 * means["efflux"]))


def test_repeats_with_only_a_date():
    closures, means = visits("7D", [-600, -600], [1.05, 0.95])
    site = sb.read(closures.assign(collar="a"))
    np.testing.assert_allclose(site.record["efflux"], means["efflux"])
    assert site.dated_visits
    with pytest.raises(sb.InputError, match="share their time"):
        sb.read(visits("7D", [0, 0], [1, 0.01])[0].assign(collar="a"))


def test_a_survey_of_one_day():
    closures, means = visits("6min", [-1, 1], [1.05, 0.95])
    site = sb.read(closures.assign(collar=closures.index % 12), port=3)
    assert_holds(site, means[3:4])


@pytest.mark.parametrize("minutes", [5, 10])
@pytest.mark.parametrize("share", [1, 0.5, 0.3])
def test_a_fast_logger_is_not_repeats(minutes, share):
    table = clean_table(2000)
    table["time"] = pd.date_range("2021-06-11", periods=2000, freq=f"{minutes}min", unit="us")
    table = table[np.random.default_rng(0).random(2000) < share].drop(
        range(800, 1200), errors="ignore"
    )
    assert len(sb.read(table, keep_outliers=True).observations) == len(table)
    assert len(sb.read(table).readings) > 0.99 * len(table)


@pytest.mark.parametrize("factors", [[1, 2], [1, 4, 9], [1, 1.6, 0.8, 1.3] * 10])
@pytest.mark.parametrize("daily", [False, True])
def test_collars_without_labels_are_not_repeats(factors, daily):
    closures, _ = visits("7D", 3 * np.arange(len(factors)), factors, count=4)
    with pytest.raises(sb.InputError, match=r"several collars.*--column collar=NAME"):
        sb.read(closures, daily=daily)
    assert len(sb.read(closures, daily=daily, keep_outliers=True).observations) >= 4


def test_a_probe_that_rests_on_one_count_is_not_stuck():
    table = clean_table(144)
    flickering = (table.index % 2 == 1) & ((table.index < 24) | (table.index > 120))
    assert sb.read(table.assign(temperature=2.125 + 0.0625 * flickering)).flagged.empty


@pytest.mark.parametrize(
    "broken", [{"temperature": np.nan}, {"temperature": 21.5}, {"moisture": np.nan}]
)
def test_the_default_collar_has_sound_probes(broken):
    collars = pd.concat([TABLE.assign(port=1, **broken), TABLE[:80].assign(port=2)])
    assert_holds(sb.read(collars), TABLE[:80])
    logger = collars.drop(columns="efflux")
    assert "collar 2" in sb.read(collars[["time", "port", "efflux"]], drivers=logger).name


def test_a_collar_without_a_probe_names_those_with_one():
    def read_first(**broken):
        return sb.read(pd.concat([TABLE.assign(port=1, **broken), TABLE.assign(port=2)]), port=1)

    with pytest.raises(sb.InputError, match=r"no temperature for this collar.*such as 2"):
        read_first(temperature=np.nan)
    site = read_first(moisture=np.nan)
    assert "moisture" not in site.drivers
    assert "such as 2" in repr(site)


@pytest.mark.parametrize("table", [DRY, TABLE.assign(moisture=np.nan)], ids=["absent", "empty"])
def test_a_record_without_moisture(table):
    site = sb.read(table)
    assert_holds(site, DRY)
    assert all("moisture" not in part for part in (site.record, site.drivers, site.logged))
    assert "without moisture terms" in repr(site)
    with pytest.raises(sb.InputError, match="moisture"):
        sb.read(table, units={"moisture": "%"})


def test_a_probe_in_the_soil_wins_and_no_other_stands_in():
    table = clean_table(240)
    weather = table[["time"]].assign(Temp=table["temperature"] + 5)
    table.loc[50:180, "temperature"] = np.nan
    record = table.rename(columns={"temperature": "soil_temp"})
    assert_holds(sb.read(record, drivers=weather), table)
    named = sb.read(record, drivers=weather, columns={"temperature": "Temp"})
    np.testing.assert_allclose(named.record["temperature"], weather["Temp"])


def test_harvard_forests_survey_with_its_daily_temperatures(records):
    folder = records / "surveys" / "harvard-hf005"
    site = sb.read(
        folder / "hf005-05-soil-respiration.csv",
        drivers=folder / "hf005-04-soil-temp.csv",
        port=6,
        columns={"efflux": "co2.flux", "temperature": "plot6h"},
        units={"efflux": "mg C m-2 h-1"},
    )
    assert site.step == pd.Timedelta(days=1)
    assert site.drivers["temperature"]["1996-06-04 12:00"] == pytest.approx(19.91625)


def test_a_logger_under_our_own_headings_serves_visits_with_a_soil_probe():
    table = clean_table(240)
    table["temperature"] = np.roll(table["temperature"], 9)  # Warmest in the afternoon.
    visits = table[10::24].rename(columns={"temperature": "Tsoil", "moisture": "VWC"})
    site = sb.read(visits, drivers=table.drop(columns="efflux"))
    np.testing.assert_allclose(site.drivers["temperature"], table["temperature"][10:227])


def test_a_soil_that_dries_between_two_visits_has_not_changed_its_unit():
    times = pd.date_range("2021-06-01 10:00", periods=10, freq="14D")
    efflux = [2.8, 3.1, 3.3, 2.9, 3.2, 3.0, 0.85, 0.8, 0.9, 0.7]
    table = pd.DataFrame({"time": times, "efflux": efflux, "temperature": 25 + np.arange(10) % 3})
    assert sb.read(table.assign(moisture=0.06 + np.arange(10) / 1e3)).record["efflux"].count() == 10
