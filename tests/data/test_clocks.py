"""Dates with two meanings, clocks that differ, and options that reach the files of drivers."""

import numpy as np
import pandas as pd
import pytest

import soilbayes as sb
from tests.data.samples import assert_holds, clean_table, read_text

TABLE = clean_table()
FLUX, PROBES = TABLE[["time", "efflux"]], TABLE.drop(columns="efflux")
TIME, VALUES = TABLE["time"].dt, TABLE.drop(columns="time")


def spelled(table, form):
    return table.assign(time=table["time"].dt.strftime(form))


def dated(dates):
    return clean_table(len(dates)).assign(time=pd.DatetimeIndex(dates).as_unit("us"))


def warm_afternoons(days=15, lag=0, amplitude=6):
    """A simulated efflux with a Q10 of 2, and a probe that peaks `lag` hours after it."""
    table = clean_table(24 * days)
    angle = 2 * np.pi * (table.index.to_numpy() - 15) / 24
    efflux = 2 ** (0.6 * np.cos(angle)) + table["efflux"] / 20
    probe = 18 + amplitude * np.cos(angle - 2 * np.pi * lag / 24)
    return table[["time"]].assign(efflux=efflux), table.drop(columns="efflux").assign(
        temperature=probe
    )


MONTHS = pd.date_range("2012-01-01", periods=36, freq="MS") + pd.Timedelta(days=4)


@pytest.mark.parametrize(
    "dates",
    [MONTHS, MONTHS[MONTHS.month.isin([5, 6, 7])], MONTHS[:12] + pd.DateOffset(years=4)],
    ids=["monthly", "summers", "a leap year"],
)
def test_a_year_that_may_be_at_either_end(dates):
    table = dated(dates)
    with pytest.raises(sb.InputError, match=r"either end.*'%y/%m/%d'"):
        sb.read(spelled(table, "%y/%m/%d"))
    assert_holds(sb.read(spelled(table, "%y/%m/%d"), time_format="%y/%m/%d"), table)


def test_years_of_days_settle_a_short_year():
    table = dated(pd.date_range("2001-01-01", "2020-12-31", freq="9D"))
    assert_holds(sb.read(spelled(table, "%d/%m/%y")), table)


@pytest.mark.parametrize("form", ["%y%m%d%H%M", "%d%m%y%H%M"])
def test_ten_digits_are_not_taken_for_unix_time(tmp_path, form):
    table = clean_table(start="2021-06-08")
    text = table.to_csv(index=False, date_format=form)
    with pytest.raises(sb.InputError, match=form):
        read_text(tmp_path, text)
    assert_holds(read_text(tmp_path, text, time_format=form), table)


def test_ten_digits_with_one_meaning(tmp_path):
    table = clean_table(start="2012-06-11")
    assert_holds(read_text(tmp_path, table.to_csv(index=False, date_format="%Y%m%d%H")), table)
    seconds = TABLE.assign(time=(TABLE["time"] - pd.Timestamp("1970")).dt.total_seconds())
    for options in ({}, {"time_format": "%s"}):
        assert (sb.read(seconds, **options).record["time"] == TIME.tz_localize("UTC")).all()


def test_a_time_format_always_holds(tmp_path):
    table, form = clean_table(start="2021-06-03"), "%Y-%d-%m %H:%M:%S"
    text = table.to_csv(index=False, date_format=form)
    assert_holds(read_text(tmp_path, text, time_format=form), table)
    for other in (TABLE.to_csv(index=False), TABLE.to_csv(date_format="%d.%m.%Y %H:%M")):
        with pytest.raises(sb.InputError, match="does not fit the format"):
            read_text(tmp_path, other, time_format=form)


SPLIT = {
    "a short year": {"Month": "%m", "Day": "%d", "Year": "%y", "Time": "%H:%M:%S"},
    "named months": {"Year": "%Y", "Month": "%b", "Day": "%d", "Hour": "%H"},
    "days of a short year": {"Year": "%y", "DoY": "%j", "Hour": "%H"},
    "compact": {"DATE": "%Y%m%d", "TIME": "%H%M%S"},
}


@pytest.mark.parametrize("way", SPLIT)
def test_times_split_over_columns(tmp_path, way):
    table = VALUES.assign(**{name: TIME.strftime(form) for name, form in SPLIT[way].items()})
    assert_holds(read_text(tmp_path, table.to_csv(index=False)), TABLE)
    assert_holds(sb.read(table), TABLE)


@pytest.mark.parametrize(
    ("date", "clock", "form"),
    [
        ("%y%m%d", "%H%M", "%y%m%d"),
        ("%y-%m-%d", "%H%M%S", "%y-%m-%d %H%M%S"),
        ("%y-%m-%d", "%H-%M", "%y-%m-%d %H-%M"),
        ("%y-%m-%d", "%I:%M %p", "%y-%m-%d %I:%M %p"),
    ],
)
def test_a_format_for_a_date_beside_a_time(tmp_path, date, clock, form):
    table = VALUES.assign(date=TIME.strftime(date), time=TIME.strftime(clock))
    assert_holds(read_text(tmp_path, table.to_csv(index=False), time_format=form), TABLE)


def test_day_366_of_a_common_year_is_only_its_last_midnight():
    days = VALUES[:3].assign(Year=2023, DoY=[365, 365, 366])
    site = sb.read(days.assign(Hour=[22, 23, 0]))
    assert site.record["time"].iloc[-1] == pd.Timestamp("2024-01-01")
    for table in (days.assign(Hour=[22, 23, 20]), days.assign(DoY=[364, 365, 366])):
        with pytest.raises(sb.InputError, match="day 366 of 2023"):
            sb.read(table)


def test_a_blank_stamp_loses_no_flux_in_silence():
    table = dated(pd.date_range("2023-05-15 10:00", periods=8, freq="7D"))
    times, row = table["time"].dt, table.index
    sheet = table.assign(
        dateTime=times.strftime("%m/%d/%Y %H:%M").where(row < 3),
        time=times.strftime("%H:%M").where(row < 5),
        date=times.strftime("%m/%d/%Y").where(row < 7),
    )
    site = sb.read(sheet)
    assert_holds(site, table[:7])
    assert "2 rows have a date but no time of day" in repr(site)
    assert "Left out 1 rows with a flux" in repr(site)


def test_a_loggers_row_without_its_hour_is_not_given_one():
    sheet = VALUES.assign(date=TIME.date, time=TIME.strftime("%H:%M").where(TABLE.index != 5))
    assert_holds(sb.read(sheet), TABLE.drop(index=5))


@pytest.mark.parametrize("lag", [-8, 5, 7, 12])
def test_daily_cycles_that_lie_hours_apart(lag):
    flux, probes = warm_afternoons(lag=lag)
    with pytest.raises(sb.InputError, match=rf"{abs(lag)} hours.*--drivers-timezone"):
        sb.read(flux, drivers=probes)
    site = sb.read(flux, drivers=probes, timezone="UTC", drivers_timezone=f"UTC{lag:+}")
    assert site.record[["efflux", "temperature"]].corr().iloc[0, 1] > 0.95


def test_real_lags_are_read():
    for options in ({"lag": 3}, {"lag": -3}, {"lag": 7, "amplitude": 2}):
        flux, probes = warm_afternoons(**options)
        assert len(sb.read(flux, drivers=probes).observations) == 360
    flux, probes = warm_afternoons(lag=7)
    insisted = sb.read(flux, drivers=probes, timezone="UTC", drivers_timezone="UTC")
    assert len(insisted.observations) == 360


@pytest.mark.parametrize("name", ["d20190409_ANJILELI", "d20200108_HE", "d20190617_SCOTT_SRM"])
def test_a_real_record_split_into_two_files(records, name):
    table = pd.read_csv(records / "panel" / f"{name}.csv.gz", parse_dates=["time"])
    flux, probes = table[["time", "efflux"]], table.drop(columns="efflux")
    assert len(sb.read(flux, drivers=probes).observations) > 2000
    if name.endswith("SRM"):
        with pytest.raises(sb.InputError, match="different clocks"):
            sb.read(flux, drivers=probes.assign(time=table["time"] + pd.Timedelta(hours=6)))


@pytest.mark.parametrize("zone", ["MST", "America/Phoenix", "UTC-07:00", -7])
def test_a_column_of_zones_is_used(zone):
    logger = PROBES.assign(time=TABLE["time"] + pd.Timedelta(hours=7), timezone="UTC")
    site = sb.read(FLUX.assign(timezone=zone), drivers=logger)
    np.testing.assert_allclose(site.record["temperature"], TABLE["temperature"])


def test_a_column_of_zones_that_changes_in_autumn():
    times = pd.date_range("2021-11-05", periods=96, freq="h", tz="America/New_York")
    table = TABLE.assign(time=times.tz_localize(None), tz=times.strftime("%Z"))
    assert (sb.read(table).record["time"] == times).all()
    with pytest.raises(sb.InputError, match=r"'CST'.*--timezone"):
        sb.read(table.replace({"tz": {"EST": "CST"}}))


def test_a_late_campaign_is_not_a_mistyped_year():
    later = clean_table(1, start="2022-06-12 05:00")
    assert len(sb.read(pd.concat([TABLE, later])).observations) == 97
    with pytest.raises(sb.InputError, match="mistyped year"):
        sb.read(pd.concat([TABLE.drop(index=29), later]))


def test_too_many_years_are_named():
    with pytest.raises(sb.InputError, match="1980-01-01 to 2020-12-31, which is over 40 years"):
        sb.read(dated(pd.date_range("1980", "2020-12-31")))


def test_daily_drivers_stand_for_their_whole_day():
    days = PROBES.set_index("time").resample("D").mean()
    site = sb.read(FLUX, drivers=days)
    np.testing.assert_allclose(site.drivers["temperature"].iloc[:4], days["temperature"])
    assert (site.time.hour == 12).all()


def test_an_option_for_times_holds_for_the_files_that_it_fits():
    flux = spelled(FLUX, "%d/%m/%Y %H:%M")
    site = sb.read(flux, drivers=spelled(PROBES, "%y-%m-%d %H"), time_format="%y-%m-%d %H")
    assert_holds(site, TABLE)
    early = spelled(PROBES[:48], "%m/%d/%Y %H:%M")
    with pytest.raises(sb.InputError, match=r"In the drivers.*--month-first"):
        sb.read(flux, drivers=early)
    assert len(sb.read(flux, drivers=early, dayfirst=False).observations) == 48


def test_advice_on_drivers_leaves_the_record_alone():
    logger = PROBES.assign(temperature=PROBES["temperature"] * 1.8 + 32)[:30]
    with pytest.raises(sb.InputError, match="--unit drivers_temperature=UNIT"):
        sb.read(TABLE, drivers=logger)
    assert_holds(sb.read(TABLE, drivers=logger, units={"drivers_temperature": "F"}), TABLE)

    flux, logger = FLUX.rename(columns={"time": "Zeit"}), PROBES.rename(columns={"time": "Uhr"})
    with pytest.raises(sb.InputError, match="--column drivers_time=NAME"):
        sb.read(flux, drivers=logger, columns={"time": "Zeit"})
    site = sb.read(flux, drivers=logger, columns={"time": "Zeit", "drivers_time": "Uhr"})
    assert_holds(site, TABLE)


def test_the_records_fahrenheit_is_not_put_on_drivers_in_celsius():
    record = TABLE.assign(temperature=TABLE["temperature"] * 1.8 + 32)
    with pytest.raises(sb.InputError, match="--unit drivers_temperature=UNIT"):
        sb.read(record, drivers=PROBES, units={"temperature": "F"})
    units = {"temperature": "F", "drivers_temperature": "C"}
    assert_holds(sb.read(record, drivers=PROBES, units=units), TABLE)


def test_a_sheet_of_the_drivers(tmp_path):
    flux, logger = tmp_path / "flux.xlsx", tmp_path / "logger.xlsx"
    FLUX[:6].to_excel(flux, index=False)
    with pd.ExcelWriter(logger) as book:
        for sheet, table in {"Sheet1": PROBES.assign(moisture=0.4), "South": PROBES}.items():
            table[:6].to_excel(book, sheet_name=sheet, index=False)
    with pytest.raises(sb.InputError, match="--drivers-sheet"):
        sb.read(flux, drivers=logger)
    assert_holds(sb.read(flux, drivers=logger, drivers_sheet="South"), TABLE[:6])
    assert_holds(sb.read(flux, drivers=logger, sheet="South"), TABLE[:6])
    assert_holds(sb.read(FLUX[:6], drivers=logger, sheet="South"), TABLE[:6])
    with pytest.raises(sb.InputError, match="'North'"):
        sb.read(FLUX[:6], drivers=logger, sheet="North")


def test_drivers_declared_as_means():
    logger = PROBES.assign(time=TABLE["time"] + pd.Timedelta("30min"))
    assert_holds(sb.read(FLUX, drivers=logger, drivers_averaged="end"), TABLE)
    closures = FLUX.rename(columns={"time": "time_start"}).assign(time_end=TABLE["time"])
    assert_holds(sb.read(closures, drivers=logger, averaged="end"), TABLE)


def test_visits_by_day_beside_a_logger_on_utc_are_refused():
    table = clean_table(240)
    table["temperature"] = 18 + 6 * np.cos(2 * np.pi * (table["time"].dt.hour - 15) / 24)
    visits, logger = table[["time", "efflux"]][10::24], table.drop(columns="efflux")
    in_utc = logger.assign(time=logger["time"] + pd.Timedelta("7h"))
    with pytest.raises(sb.InputError, match=r"peaks at about 22:00.*--drivers-timezone"):
        sb.read(visits, drivers=in_utc)
    zoned = sb.read(visits, drivers=in_utc, timezone="UTC-7", drivers_timezone="UTC")
    np.testing.assert_allclose(
        zoned.drivers["temperature"], sb.read(visits, drivers=logger).drivers["temperature"]
    )
