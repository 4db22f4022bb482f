"""A record without moisture is fitted without moisture terms, and says so."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import soilbayes as sb
from soilbayes.data.notation.units import GRAMS_PER_HOUR
from soilbayes.demo import dryland_weather
from soilbayes.drawing import drawn
from soilbayes.models import CATALOGUE, with_network
from soilbayes.models.catalogue import NEED_MOISTURE
from soilbayes.models.without_moisture import model_for
from tests.helpers import one_pool, stormy_site

Q10 = 2.2


def without_moisture(site):
    tables = {name: getattr(site, name) for name in ("record", "drivers", "logged")}
    kept = {k: table.drop(columns="moisture") for k, table in tables.items() if table is not None}
    return replace(site, name="bare", **kept)


@pytest.fixture(scope="module")
def moist():
    return stormy_site(48)


@pytest.fixture(scope="module")
def bare(moist):
    return without_moisture(moist)


@pytest.fixture(scope="module")
def table():
    """A simulated efflux that follows the temperature alone."""
    rng = np.random.default_rng(0)
    weather = dryland_weather(30, rng, "2h")
    mean = 2.5 * Q10 ** ((weather["temperature"] - 20) / 10)
    return weather.assign(efflux=rng.normal(mean, 0.1 + 0.05 * mean))


@pytest.fixture(scope="module")
def fit(table):
    """To a record in which the logger and the chamber were both off for four days."""
    site = without_moisture(sb.read(table.drop(table.index[100:148])))
    return sb.fit(site, "Q10", "WLS", holdout=1 / 3, starts=4, progress=False)


@pytest.mark.parametrize("name", ["pulse", "hybrid", "4C+roots", "ICBM", "EXP", "Q10+frost"])
def test_a_catalogue_model_loses_its_moisture_terms_and_their_parameters(name, moist, bare):
    soil = model_for(sb.model(name), [bare])
    assert "+no_moisture" in soil.name
    assert sb.model(**soil.recipe) is soil
    assert soil.defaults.keys() < sb.model(name).defaults.keys()
    assert soil.idle(bare) == set(soil.unused)
    assert model_for(sb.model(name), [moist]) is sb.model(name)


def test_the_default_model_keeps_its_other_terms(moist, bare):
    off = {"pulse_store": 0.0}
    expected = sb.model("pulse+moisture=none").simulate(moist, off).efflux
    np.testing.assert_allclose(model_for(sb.model(), [bare]).simulate(bare).efflux, expected)


def test_every_catalogue_model_has_such_a_form_or_is_refused(bare):
    for name in CATALOGUE.keys() - set(NEED_MOISTURE) - {"Century", "RothC"}:  # Those trace slowly.
        sb.model(name, no_moisture=True).reads(bare)
    for name in NEED_MOISTURE:
        with pytest.raises(sb.InputError, match=f"no moisture, which {name} reads; give it"):
            model_for(sb.model(name), [bare])
        with pytest.raises(sb.InputError, match="built around the moisture"):
            sb.model(name, no_moisture=True)


def test_a_model_that_reads_no_moisture_is_fitted_as_it_is(bare):
    for soil in (sb.model("Q10+moisture=none"), one_pool(lambda c, d, p: p.k)):
        assert model_for(soil, [bare]) is soil


@pytest.mark.parametrize(
    ("model", "errors", "remedy"),
    [
        (lambda: "Q10+moisture=sigmoid", "WLS", "leave out the option moisture"),
        (lambda: "pulse+rain", "WLS", "leave out the option rain"),
        (lambda: "Q10", "WLS-WD", "errors other than WLS-WD"),
        (lambda: one_pool(lambda c, d, p: p.k * d.moisture), "WLS", "write the model's rate laws"),
        (
            lambda: with_network(sb.model("pulse+no_moisture"), {"decay": "soc -> CO2"}),
            "WLS",
            "any network's inputs",
        ),
    ],
)
def test_a_moisture_term_that_was_asked_for_is_refused(model, errors, remedy, table):
    with pytest.raises(sb.InputError, match=remedy):
        sb.fit(without_moisture(sb.read(table)), model(), errors)


def test_pooling_does_not_drop_the_moisture_of_other_records_unasked(table):
    site = sb.read(table)
    with pytest.raises(sb.InputError, match=r"by the model biome\+no_moisture"):
        sb.fit_together([site, without_moisture(site)])


def test_the_fit_recovers_the_q10_and_the_budget_across_a_gap(fit, table):
    assert fit.converged
    q10, budget = fit.summary().loc["q10"], fit.budget("total").iloc[0]
    assert abs(q10["mean"] - Q10) < 4 * q10["sd"] < 0.2
    measured = table["efflux"].sum() * 2 * GRAMS_PER_HOUR
    assert abs(budget["mean"] - measured) < 4 * budget["sd"] < 0.1 * measured


def test_a_saved_fit_says_so_and_answers_as_before(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    saved = sb.load(tmp_path / "fit.nc", sb.model("Q10"))
    assert saved.settings.recipe == {"name": "Q10", "no_moisture": True}
    assert "Fitted without moisture terms" in repr(saved)
    assert saved.budget().equals(fit.budget())


def test_it_answers_for_warming_but_not_for_rain(fit, table):
    change = fit.scenario(warming=2).budget("total")["change"].iloc[0]
    assert change == pytest.approx(100 * (Q10**0.2 - 1), abs=1)
    with pytest.raises(sb.InputError, match="more or less rain"):
        fit.scenario(rain=0.8)
    with pytest.raises(sb.InputError, match="pulses of moisture"):
        fit.pulse_share()


def test_new_drivers_need_moisture_only_if_the_fit_had_it(fit, regression_fit, moist, bare):
    assert fit.project(moist).budget().equals(fit.project(bare).budget())
    with pytest.raises(sb.InputError, match="made with moisture"):
        regression_fit.project(bare)


def test_figures_have_no_panel_for_the_moisture(fit):
    for figure in (fit.site.figure(), drawn(sb.report.plot_record, fit)):
        labels = sorted(ax.get_ylabel().split()[0] for ax in figure.axes)
        assert labels == ["Efflux", "Temperature"]


def test_learners_get_the_features_of_the_temperature(moist, bare):
    from soilbayes.learn import samples

    every, kept = samples(moist).features, samples(bare).features
    assert kept.equals(every[[name for name in every if "W" not in name]])


def test_the_gam_takes_a_single_probe():
    from soilbayes.learn.baselines import GAMRegressor

    probes = pd.DataFrame({"T1": np.linspace(5, 25, 40)})
    efflux = probes["T1"] / 10
    np.testing.assert_allclose(GAMRegressor().fit(probes, efflux).predict(probes), efflux, 0.01)
