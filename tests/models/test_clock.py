"""The drivers `time` and `day_of_year`."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import soilbayes as sb
from soilbayes.answers.simulator import Simulator
from soilbayes.models import CO2, Flux, Parameter, Pool, PoolModel, Regression
from soilbayes.models.signature import differing_parts, signature
from tests.helpers import made_up_fit, stormy_site

SEASONAL = Regression(
    name="seasonal",
    parameters=[Parameter("size", 1.0)],
    efflux=lambda d, p: p.size * (d.day_of_year + d.time / 1000) / 100,
)


def site_from(start, zone=None, hours=240):
    table = stormy_site(hours).to_dataframe()
    times = pd.date_range(start, periods=hours, freq="h", tz=zone)
    return sb.read(table.assign(time=times, efflux=1 + table["moisture"]))


def clock(site):
    drivers = SEASONAL.forcing(site, {})
    return drivers["time"], drivers["day_of_year"]


def test_they_run_through_a_leap_years_end_and_a_restart():
    site = site_from("2020-12-31 12:00")
    site = replace(site, drivers=site.drivers.assign(restart=np.arange(240) == 100))
    time, day = clock(site)
    np.testing.assert_allclose(time, 0.5 + np.arange(240))
    np.testing.assert_allclose(day[[0, 6, 12, 132]], [366.5, 366.75, 1, 6])
    np.testing.assert_array_equal(clock(site.until(site.time[150]))[0], time[:151])


@pytest.mark.parametrize(
    ("zone", "start", "first_day"),
    [("Europe/Berlin", "2021-03-25", 84), ("Australia/Sydney", "2021-04-01", 91 - 1 / 24)],
)
def test_they_keep_standard_time_when_the_clocks_change(zone, start, first_day):
    time, day = clock(site_from(start, zone))
    np.testing.assert_allclose(time, 0.5 + np.arange(240))
    np.testing.assert_allclose(day, first_day + np.arange(240) / 24)


def test_a_column_of_that_name_stays_the_users():
    site = stormy_site()
    assert (clock(replace(site, drivers=site.drivers.assign(day_of_year=5.0)))[1] == 5).all()


@pytest.mark.filterwarnings("ignore::soilbayes.ForecastWarning")
def test_a_saved_fit_keeps_its_clock_in_scenarios_and_projections(tmp_path):
    made_up_fit(site_from("2021-06-01", "America/Denver"), SEASONAL, sd=1e-9).save(
        tmp_path / "f.nc"
    )
    fit = sb.load(tmp_path / "f.nc", model=SEASONAL)
    np.testing.assert_allclose(fit.scenario(warming=3).budget("total")["change"], 0, atol=1e-4)
    hours = 365 * 24 + np.arange(240)
    expected = (152 + (hours - 1) / 24 - 365 + (hours + 0.5) / 1000) / 100
    # The same instant: in summer time, in UTC, and without a zone in standard time.
    for start, zone in [("06-01", "America/Denver"), ("06-01 06:00", "UTC"), ("05-31 23:00", None)]:
        later = site_from(f"2022-{start}", zone)
        efflux, _ = Simulator(fit.predictor(fit.site), later, later.known_drivers, 2).unchanged
        np.testing.assert_allclose(efflux[0], expected, 1e-6)


def decaying(rate, **fields):
    return PoolModel(
        name="ageing",
        pools=[Pool("litter", initial=1.0)],
        fluxes=[Flux("litter", CO2, rate)],
        parameters=[Parameter("k", 0.01, "d-1")],
        **fields,
    )


def test_time_is_in_the_models_unit():
    run = decaying(lambda c, d, p: p.k * d.time, time_unit="d").simulate(stormy_site())
    assert run.pools["litter"][-1] == pytest.approx(np.exp(-0.01 * 10**2 / 2), 1e-5)


def test_a_seasonal_rate_still_has_its_unit_checked():
    with pytest.raises(sb.InputError, match="divide that term by 24"):
        decaying(lambda c, d, p: p.k * (1 + jnp.cos(d.day_of_year / 58))).simulate(stormy_site())


@pytest.mark.parametrize("driver", ["time", "day_of_year"])
def test_an_edit_that_only_a_later_date_would_show_is_noticed(driver):
    def until(end):
        model = decaying(lambda c, d, p: p.k * (d[driver] < end), time_unit="d")
        return signature(model, stormy_site(), {}, model.defaults)

    assert differing_parts(until(300), until(310)) == ["the rate from litter to CO2"]
