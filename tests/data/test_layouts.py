"""Which column is what, and which row is whose, in tables laid out in many ways."""

import numpy as np
import pandas as pd
import pytest

import soilbayes as sb
from tests.data.samples import assert_holds, clean_table, read_text

TABLE = clean_table()
TIME, VALUES = TABLE["time"].dt, TABLE.drop(columns="time")
HALF_PAST = TABLE.assign(time=TABLE["time"] + pd.Timedelta("30min"))
LATER = TABLE.assign(time=TABLE["time"] + pd.Timedelta("4min"), efflux=9.0)


@pytest.mark.parametrize(
    "columns",
    [
        {"date": TIME.date, "hour": TIME.hour, "minute": 30},
        {"date": TIME.date, "Time_of_day": TIME.hour + 0.3},
        {"date": TIME.date, "hour": TIME.hour + 0.5},
        {"date": TIME.date, "hhmm": TIME.hour * 100 + 30},
        {"date": TIME.date, "time": TIME.strftime("%I:30"), "AM/PM": TIME.strftime("%p")},
        {"date": TIME.date, "time": TIME.strftime("1899-12-31 %H:30:00")},
        {"date": TIME.date.where(TIME.hour == 0), "time": TIME.strftime("%H:30")},
        {"year": 2021, "month": 6, "day": TIME.day, "hour": TIME.hour, "minute": 30},
        {"Year": 2021, "DOY": TIME.day_of_year, "Hour": TIME.hour + 0.5},
        {"Year": 2021, "DOY": (TIME.day_of_year + (TIME.hour + 0.5) / 24).round(4)},
        {"time": HALF_PAST["time"], "start": 415.2, "end": 460.1},
    ],
    ids=" ".join,
)
def test_times_spread_over_columns(tmp_path, columns):
    table = VALUES.assign(**columns)
    assert_holds(sb.read(table), HALF_PAST)
    assert_holds(read_text(tmp_path, table.to_csv(index=False)), HALF_PAST)


@pytest.mark.parametrize(
    "rival",
    ["Temp", "Tsoil1_30cm", "TS_1_7_1", "T", "soil_temp_0.5m", "temperature_10cm", "Tsoil (20 cm)"],
)
def test_the_shallowest_soil_probe_drives_the_model(rival):
    table = TABLE.rename(columns={"temperature": "Tsoil2_5cm"})
    assert_holds(sb.read(pd.concat([pd.Series(3.0 + TIME.hour, name=rival), table], axis=1)), TABLE)


@pytest.mark.parametrize("dead", [149.0, 12.0])
def test_a_dead_probe_yields_to_a_deeper_one(dead):
    assert_holds(sb.read(TABLE.rename(columns={"temperature": "T10"}).assign(T5=dead)), TABLE)


@pytest.mark.parametrize("weather", [{"Rs": 40}, {"rh_avg": 0.4}, {"Rh": 55}, {"RH (%)": 5}])
def test_sunshine_and_humidity_are_not_collars(weather):
    site = sb.read(TABLE.rename(columns={"efflux": "flux"}).assign(**weather))
    assert_holds(site, TABLE)
    assert list(site.collars.index) == ["flux"]


@pytest.mark.parametrize(("total", "part"), [("efflux", "Rh"), ("rs", "rh"), ("RS", "RH")])
def test_a_column_of_rh_is_a_collar(total, part):
    site = sb.read(TABLE.rename(columns={"efflux": total}).assign(**{part: 0.5}))
    np.testing.assert_allclose(site.partition()["Ra"], TABLE["efflux"] - 0.5)


def test_a_mean_of_the_collars_is_not_one_more():
    wide = TABLE.drop(columns="efflux").assign(SR1=1.0, SR2=3.0, SR=2.0)
    assert list(sb.read(wide).collars.index) == ["SR1", "SR2"]


@pytest.mark.parametrize(
    ("heading", "control", "other", "component"),
    [
        *(
            ("treatment", "Control", label, "Rh")
            for label in ["Trenching", "RootExcluded", "no roots", "Rhet", "trenched, no litter"]
        ),
        ("treatment", "untrenched", "Trench1", "Rh"),
        ("trenched", 0, 1, "Rh"),
        ("trenched", False, True, "Rh"),
        ("treatment", "C", "T", "T"),
    ],
)
def test_treatments_are_never_averaged(heading, control, other, component):
    table = pd.concat(
        [TABLE.assign(port=1, **{heading: control}), LATER.assign(port=2, **{heading: other})]
    )
    site = sb.read(table, port="Rs")
    assert_holds(site, TABLE)
    assert site.collars["component"].to_dict() == {"1": "Rs", "2": component}
    with pytest.raises(sb.InputError, match="must not be averaged"):
        sb.read(table, port=[1, 2])


@pytest.mark.parametrize(
    ("ours", "theirs", "port"),
    [
        ({"chamber_name": "oak"}, {"chamber_name": "ash"}, "oak"),
        ({"plot": "A", "collar": 1}, {"plot": "B", "collar": 1}, "A 1"),
        ({"collar": "1.1"}, {"collar": "1.10"}, "1.1"),
        ({"port": "01"}, {"port": "02"}, "01"),
        ({"port": "01"}, {"port": "02"}, 1),
    ],
)
def test_collars_read_in_turn_stay_apart(tmp_path, ours, theirs, port):
    text = pd.concat([TABLE.assign(**ours), LATER.assign(**theirs)]).to_csv(index=False)
    assert_holds(read_text(tmp_path, text, port=port), TABLE)


def test_files_of_different_collars_are_not_interleaved():
    assert_holds(sb.read([TABLE, LATER], port=1), TABLE)
    with pytest.raises(sb.InputError, match="names their collars"):
        sb.read(TABLE[["time", "efflux"]], drivers=[TABLE, LATER])


def test_downloads_whose_headings_changed():
    later = TABLE[30:].rename(columns={"efflux": "CO2 flux", "temperature": "Tsoil"})
    assert_holds(sb.read([TABLE[:70], later.assign(battery=12.5)]), TABLE)


def test_the_mean_of_a_survey_keeps_its_time():
    days = pd.to_timedelta([0, 9, 23, 31, 48, 60], "D") + pd.Timestamp("2021-04-01 10:00")
    first = TABLE[:6].assign(time=days, collar=1)
    second = first.assign(time=days + pd.Timedelta("20min"), collar=2, efflux=first["efflux"] + 2)
    expected = TABLE[:6].assign(time=days + pd.Timedelta("10min"), efflux=first["efflux"] + 1)
    assert_holds(sb.read(pd.concat([first, second]), port="Rs"), expected)


def test_a_row_for_each_depth():
    deep = TABLE.assign(depth_cm=30, temperature=9.0, moisture=0.4)
    assert_holds(sb.read(pd.concat([deep, TABLE.assign(depth_cm=5)])), TABLE)


def test_each_collar_gets_its_own_drivers():
    both = pd.concat([TABLE.assign(port=1, temperature=4.0), TABLE.assign(port=2)])
    fluxes = both[["time", "port", "efflux"]]
    assert_holds(sb.read(fluxes, drivers=both.drop(columns="efflux"), port=2), TABLE)


def test_a_probe_that_is_not_chosen_is_not_judged():
    tower = TABLE[["time"]].assign(swc=25.0, rain=0.0)
    assert_holds(sb.read(TABLE, drivers=tower, columns={"moisture": "moisture"}), TABLE)


@pytest.mark.parametrize("heading", ["time_EST", "Time (UTC-5)", "timestamp [GMT-05:00]"])
def test_a_zone_in_a_heading_counts(heading):
    fluxes = TABLE[["time", "efflux"]].rename(columns={"time": heading})
    weather = VALUES.drop(columns="efflux").assign(time_UTC=TABLE["time"] + pd.Timedelta("5h"))
    site = sb.read(fluxes, drivers=weather)
    pd.testing.assert_frame_equal(site.record[list(VALUES)], VALUES)


def test_a_flux_with_only_a_date_is_a_daily_mean():
    fluxes = pd.DataFrame({"date": ["2021-06-12", "2021-06-13"], "efflux": [1.0, 2.0]})
    site = sb.read(fluxes, drivers=TABLE.drop(columns="efflux"))
    assert site.observations["duration"].tolist() == [24, 24]
    assert site.observations["time"].dt.hour.tolist() == [12, 12]
    assert site.time[0] <= pd.Timestamp("2021-06-12 00:30")


def test_daily_means_where_midnight_is_skipped():
    times = pd.date_range("2021-09-03", periods=96, freq="h", tz="America/Santiago")
    assert set(sb.read(TABLE.assign(time=times), daily=True).record["time"].dt.hour) == {12}
