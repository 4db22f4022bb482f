"""Roots, rain, frost and wobble; initial pools; balance, ages and radiocarbon."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import simpson, solve_ivp

import soilbayes as sb
from tests.helpers import one_pool, site_with, stormy_site

STORMY = stormy_site()
HOUR = np.arange(240)
SERIES = sb.model("series", temperature="none", moisture="none")
BOMB = pd.Series([0.0, 0, 800, 200, 0], [1900, 1955, 1964, 1985, 2021])


def with_columns(site, **columns):
    return sb.read(site.to_dataframe().assign(**columns))


def test_steady_weather_gives_the_pulse_models_closed_form():
    efflux = sb.model("pulse").simulate(site_with(np.full(240, 10.0), 0.08)).efflux
    np.testing.assert_allclose(efflux, 2 * 0.7 * (0.08 + 0.92 / 2), rtol=1e-4)


def test_a_rewetting_frees_its_share_of_the_store_and_a_thaw_or_wobble_does_not():
    def pulse(temperature, moisture):
        values = {"pulse_time": 1e9, "refill_time": 1e9}
        run = sb.model("pulse").simulate(site_with(temperature, moisture), values, substeps=64)
        return run.pools["labile"][-1]

    assert pulse(20, np.where(HOUR < 100, 0.05, 0.208)) == pytest.approx(2.1 * 0.75, rel=1e-3)
    frozen = (HOUR > 50) & (HOUR < 100)
    assert pulse(np.where(frozen, -3, 3), np.where(frozen, 0.08, 0.3)) == 0
    assert pulse(20, 0.05 + 0.007 * np.sin(HOUR / 24 * 2 * np.pi)) == 0


def test_wobble_pumps_no_carbon_between_zones():
    site = site_with(20, 0.05 + 0.007 * np.sin(HOUR / 24 * 2 * np.pi))
    still = {"decay_rate": 0, "doc_input": 0, "microbe_turnover": 0, "enzyme_turnover": 0}
    pumped, kept = (sb.model(n).simulate(site, still).pools["doc_dry"] for n in ("5C", "5C+wobble"))
    assert pumped[-1] < 0.8 * pumped[0]
    np.testing.assert_allclose(kept, kept[0])


def test_roots_follow_gpp():
    site = with_columns(site_with(np.full(240, 20.0), 0.2), GPP=np.where(HOUR < 120, 2.0, 6.0))
    values, model = {"root_time": 1.0, "root_efflux": 0.5}, sb.model("4C+roots")
    roots = (
        model.simulate(site, values, substeps=8).efflux
        - sb.model("4C").simulate(site, substeps=8).efflux
    )
    expected = 0.75 - 0.5 * np.exp(-np.maximum(HOUR - 119.5, 0) / 24)
    np.testing.assert_allclose(roots, expected, rtol=1e-3)


def test_rain_that_the_probe_misses_wets_the_soil(records, santa_rita):
    tower = pd.read_csv(records / "towers/USSRM_DailyFlux_2017.csv")[["date", "precip", "gpp_avg"]]
    site = sb.read(santa_rita, drivers=tower, port=3, start="2017-06-01", end="2017-09-30")
    days = site.drivers["rain"].groupby(site.time.strftime("%Y-%m-%d")).sum()
    assert days.sum() == pytest.approx(
        tower.set_index("date")["precip"][days.index].sum(), rel=1e-3
    )
    wetted, probed = (sb.model(n).simulate(site, {}).efflux for n in ("Q10+rain", "Q10"))
    ratio = pd.Series(wetted / probed, site.time)
    assert ratio["2017-07-06"].max() > 1.05
    assert ratio["2017-06-05"].max() == 1
    with pytest.raises(sb.InputError, match="--extra rain=NAME"):
        sb.model("Q10+rain").simulate(STORMY)


def test_extra_drivers_with_long_gaps_are_left_out_or_refused():
    table = site_with(np.full(90, 20.0), 0.2, "1D").to_dataframe()
    table["GPP"] = np.where(np.arange(90) < 40, np.arange(90), np.nan)
    assert "gpp" not in (site := sb.read(table)).drivers
    assert any("gap of 50 days" in note for note in site.notes)
    with pytest.raises(sb.InputError, match="gap of 50 days"):
        sb.read(table, extra={"light": "GPP"})


@pytest.mark.parametrize(
    ("heading", "amount", "options"),
    [("rain", 10, {"daily": True}), ("Rain (mm/h)", 20, {}), ("Precip (in)", 10 / 25.4, {})],
)
def test_rain_keeps_its_total(heading, amount, options):
    table = site_with(np.full(240, 20.0), 0.2, "30min").to_dataframe()
    site = sb.read(table.assign(**{heading: amount * (HOUR % 80 == 30)}), **options)
    assert site.drivers["rain"].sum() * (site.step / pd.Timedelta("1h")) == pytest.approx(30)


def test_a_running_total_is_no_rain_and_gpp_may_be_negative():
    site = with_columns(STORMY, rain=HOUR // 20, GPP=-3.0 - HOUR % 2)
    assert "rain" not in site.drivers
    assert site.drivers["gpp"].mean() == 3.5


def test_an_equilibrium_refuses_to_override_a_measured_pool():
    with pytest.raises(sb.InputError, match=r"\+given"):
        sb.prior_check(with_columns(STORMY, efflux=HOUR % 5), "RothC", priors={"initial_hum": 9})


def test_periodic_pools_return_and_do_not_depend_on_the_split():
    model, site = (
        sb.model(one_pool(lambda c, d, p: 20 * p.k * d.moisture), start="periodic"),
        STORMY,
    )
    run = model.simulate(site)
    assert run.pools["carbon"][-1] == pytest.approx(float(run.initial["carbon"]), rel=1e-10)
    assert run.efflux.mean() == pytest.approx(2.3127, rel=1e-4)  # All of the input.
    np.testing.assert_allclose(model.simulate(site.until(site.time[99])).efflux, run.efflux[:100])


def test_the_balance_closes():
    balance = sb.model("pulse").balance(STORMY)
    assert balance["respired"] > 5
    assert abs(balance["unaccounted"]) < 1e-9 * balance["input"]


def test_ages_match_their_closed_forms_and_densities():
    steady = SERIES.equilibrium(STORMY)
    assert steady.transit_time == pytest.approx(0.5 + 0.3 * 10)
    np.testing.assert_allclose(steady.pool_ages, [0.5, 10.5])
    years = np.linspace(0, 250, 4001)
    densities = steady.densities(years).to_numpy().T
    np.testing.assert_allclose(simpson(densities, x=years), 1, rtol=1e-5)
    np.testing.assert_allclose(simpson(densities * years, x=years), [steady.age, 3.5], rtol=1e-5)


def test_radiocarbon_matches_scipy():
    steady, decay = SERIES.equilibrium(STORMY), np.log(2) / 5730
    matrix = np.array([[-2 - decay, 0], [0.6, -0.1 - decay]])

    def change(year, carbon14):
        return matrix @ carbon14 + [600 * (1 + np.interp(year, BOMB.index, BOMB) / 1000), 0]

    start = -np.linalg.solve(matrix, [600, 0])
    exact = solve_ivp(change, (1900, 2021), start, t_eval=BOMB.index, rtol=1e-10, max_step=1).y
    found = steady.radiocarbon(BOMB)
    np.testing.assert_allclose(found["bulk"], 1000 * (exact.sum(axis=0) / 2100 - 1), atol=1e-3)
    np.testing.assert_allclose(found["CO2"], 1000 * ([1.4, 0.1] @ exact / 600 - 1), atol=1e-3)
    for curve, message in (
        (1 + BOMB / 1000, "modern"),
        (100 + BOMB / 10, "pMC"),
        (BOMB[2:], "1955"),
    ):
        with pytest.raises(sb.InputError, match=message):
            steady.radiocarbon(curve)


def test_the_diagram_has_every_pool_and_route():
    texts = sb.model("feedback").diagram().texts
    assert [text.get_text() for text in texts] == ["pool1", "pool2", *[""] * 5]
