"""The default model, against its closed form and against pulse."""

import numpy as np
import pytest

import soilbayes as sb
from tests.helpers import site_with, stormy_site

HOUR = np.arange(960)
#: Moisture has no other effect, roots none, and drying frees no pulse.
PLAIN = {"dry_floor": 1.0, "root_ratio": 0.0, "pulse_store": 0.0}


def test_without_its_additions_it_is_pulse():
    site = stormy_site()
    found = sb.model("biome").simulate(site, {"pulse_q10": 1.0}).efflux
    np.testing.assert_allclose(found, sb.model("pulse").simulate(site).efflux, rtol=1e-12)


@pytest.mark.parametrize(("driest", "wettest"), [(0.03, 0.15), (0.1, 0.45), (0.5, 0.9)])
def test_any_probes_range_gives_the_same_relative_response(driest, wettest):
    share = np.linspace(1, 0, len(HOUR))
    site = site_with(np.full(len(HOUR), 10.0), driest + share * (wettest - driest))
    values = PLAIN | {"moisture_gain": 0.6, "waterlogging": 0.4}
    z = (share - 0.5) / 0.9  # The ends are the 5th and the 95th percentile.
    expected = 0.7 * np.exp(0.6 * z - 0.4 * np.maximum(2 * z, 0) ** 2)
    np.testing.assert_allclose(sb.model().simulate(site, values).efflux, expected, rtol=1e-6)


def test_frozen_soil_and_scenarios_leave_the_range_alone():
    frozen = HOUR < 300
    site = site_with(np.where(frozen, -5.0, 10.0), np.where(frozen, 0.04, 0.2 + HOUR % 2 / 10))
    for part in (site, site.until(site.time[400])):
        drivers = sb.model().forcing(part, {})
        assert (drivers["dry_end"][0], drivers["wet_end"][-1]) == pytest.approx((0.2, 0.3))


def test_the_daily_swing_lowers_the_rate():
    site = site_with(10 + 6 * np.sin(2 * np.pi * HOUR / 24), 0.2)
    with_it, without = (
        sb.model().simulate(site, PLAIN | {"surface_drying": k}).efflux[-24:] for k in (0.1, 0.0)
    )
    # The trailing mean of a day follows a little of the wave, and the mean of |sin| is 2 / pi.
    swing = (
        6 * 2 / np.pi * abs(1 - (1 - (a := np.exp(-1 / 24))) / (1 - a * np.exp(-1j * np.pi / 12)))
    )
    assert np.log(with_it / without).mean() == pytest.approx(-0.1 * swing, rel=0.01)


def test_cold_rain_frees_less_of_the_store():
    def freed(temperature):
        site = site_with(temperature, np.where(HOUR[:240] < 100, 0.05, 0.208))
        run = sb.model().simulate(site, {"refill_time": 1e9}, substeps=64)
        return run.initial["protected"] - run.pools["protected"][-1]

    # The moisture rises fourfold, and at 10 °C the rate is half that at 20 °C.
    assert (freed(20), freed(10)) == pytest.approx((2.1 * (1 - 1 / 4), 2.1 * (1 - 1 / 2)), rel=1e-3)
