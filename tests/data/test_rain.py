"""The unit and the interval of rain. All numbers are made up."""

import pandas as pd
import pytest

import soilbayes as sb
from tests.data.samples import clean_table

TABLE = clean_table(24 * 6, start="2023-06-01 00:30")


def fallen_in(site):
    return site.drivers["rain"].sum() * (site.step / pd.Timedelta("1h"))


def toa5(path, step, heading="Rain_Tot", unit="mm", processing="Smp"):
    """A logger's table, in which 1 has fallen in the interval that ends on 5 June at 00:00."""
    lines = [
        '"TOA5","met","CR1000"',
        f'"TIMESTAMP","RECORD","Tsoil","{heading}"',
        f'"TS","RN","Deg C","{unit}"',
        f'"","","{processing}","Tot"',
    ]
    for n, time in enumerate(pd.date_range("2023-06-01", "2023-06-08", freq=step)):
        lines.append(f'"{time}",{n},{15 + n % 5},{int(time == pd.Timestamp("2023-06-05"))}')
    path.write_text("\n".join(lines), "utf-8")
    return path


@pytest.mark.parametrize("processing", ["Smp", "Avg"])
@pytest.mark.parametrize("step", ["1D", "1h"])
def test_a_loggers_total_fell_before_its_stamp(tmp_path, step, processing):
    logger = toa5(tmp_path / "met.dat", step, processing=processing)
    table = TABLE.assign(time=pd.date_range("2023-06-01 00:15", periods=144, freq="h"))
    site = sb.read(table, drivers=logger)
    fallen = site.drivers["rain"]
    middle = (fallen * ((site.time - pd.Timestamp("2023-06-05")) / pd.Timedelta(step))).sum()
    assert middle / fallen.sum() == pytest.approx(-0.5, abs=0.01)


@pytest.mark.parametrize(
    ("heading", "unit", "total"),
    [("Rain_Tot", "inch", 25.4), ("Rain_in_Tot", "", 25.4), ("Rain_mm_Tot", "mm", 1)],
)
def test_the_unit_comes_from_its_row_or_else_the_heading(tmp_path, heading, unit, total):
    site = sb.read(TABLE, drivers=toa5(tmp_path / "met.dat", "1D", heading, unit))
    assert fallen_in(site) == pytest.approx(total)


def test_rain_in_an_unknown_unit_or_in_two_is_refused(tmp_path):
    named = {"rain": "Rain_Tot"}
    with pytest.raises(sb.InputError, match="is in 'tips'"):
        sb.read(TABLE, drivers=toa5(tmp_path / "a.dat", "1h", unit="tips"), extra=named)
    both = [toa5(tmp_path / f"{unit}.dat", "1h", unit=unit) for unit in ("mm", "in")]
    with pytest.raises(sb.InputError, match="different units"):
        sb.read(TABLE, drivers=both, extra=named)


@pytest.mark.parametrize("daily", [False, True])
@pytest.mark.parametrize("hour", [0, 9])
def test_a_days_total_on_every_row_is_not_added_up(daily, hour):
    day = (TABLE["time"] - pd.Timedelta(hours=hour)).dt.day
    table = TABLE.assign(precip=12.5 * day.isin([2, 4]))
    assert "rain" not in sb.read(table, daily=daily).drivers
    with pytest.raises(sb.InputError, match="mm/day"):
        sb.read(table, daily=daily, extra={"rain": "precip"})
    advised = sb.read(table.rename(columns={"precip": "precip (mm/day)"}), daily=daily)
    assert fallen_in(advised) == pytest.approx(25)


def test_a_steady_drizzle_is_still_rain():
    site = sb.read(TABLE.assign(rain=0.2 * TABLE["time"].dt.hour.between(3, 12)))
    assert fallen_in(site) == pytest.approx(12)
