from dataclasses import replace

import jax
import numpy as np
import pytest

import soilbayes as sb
from soilbayes.data.notation.units import GRAMS_PER_HOUR
from soilbayes.demo import dryland_weather
from soilbayes.models import Neural, with_network
from soilbayes.models.neural import MEMBERS
from tests.helpers import one_pool, stormy_site

FIXED = {"stock": 10.0, "supply": 1e-3}


def humped(moisture):
    return np.e ** -(((moisture - 0.12) / 0.06) ** 2) + 0.3


@pytest.fixture(scope="module")
def learner():
    """A pool that knows nothing of moisture, but for its network."""
    soil = one_pool(lambda c, d, p: p.k * d.wetness, k=1e-4)
    return replace(soil, networks=[Neural("wetness", "moisture")])


@pytest.fixture(scope="module")
def fit(learner):
    """By default it is trained twice: for the forecast, and then on the whole record."""
    rng = np.random.default_rng(0)
    weather = dryland_weather(120, rng, "3h")
    weather["moisture"] = 0.13 + 0.1 * np.sin(np.arange(len(weather)) / 9)
    truth = one_pool(lambda c, d, p: p.k * humped(d.moisture), k=1e-4)
    efflux = truth.simulate(sb.read(weather.assign(efflux=1.0)), FIXED).efflux
    site = sb.read(weather.assign(efflux=rng.normal(efflux, 0.1)))
    return sb.fit(site, learner, "SLS", priors=FIXED, starts=4, substeps=1, progress=False)


@pytest.mark.xdist_group("hybrid")
def test_it_recovers_a_known_moisture_response_on_the_compiled_path(fit):
    table = fit.learned_response("moisture")
    assert fit.converged
    assert fit.settings.path == "compiled"
    np.testing.assert_allclose(table["mean"], 1e-4 * humped(table.index), rtol=0.15)
    assert table["textbook"].std() < 1e-12


@pytest.mark.xdist_group("hybrid")
def test_a_saved_hybrid_is_solved_again_with_its_weights(fit, learner, tmp_path):
    page = sb.report.write(fit, tmp_path)
    assert "What the network learnt" in page.read_text()
    loaded = sb.load(tmp_path, model=learner)
    np.testing.assert_allclose(loaded.learned_response()["mean"], fit.learned_response()["mean"])
    # A band of another level is solved again, by the networks that had not seen the last third.
    half = loaded.predict(level=0.5)
    assert not all(np.array_equal(fit.learned[k], v) for k, v in fit.scoring_learned.items())
    np.testing.assert_allclose(half["mean"], fit.predict()["mean"], rtol=1e-6)
    inside = half["observed"].between(half["lower"], half["upper"])
    assert inside.mean() == pytest.approx(0.5, abs=3 * np.sqrt(0.25 / len(half)))
    measured = 3 * GRAMS_PER_HOUR * half["observed"].sum()
    assert loaded.budget("total")["mean"].item() == pytest.approx(measured, rel=1e-3)
    wider = replace(learner, networks=[Neural("wetness", "moisture", 9)])
    with pytest.raises(sb.InputError, match="no weights for"):
        sb.load(tmp_path, model=wider).learned_response()


def test_any_weights_conserve_carbon():
    site, hybrid = stormy_site(), sb.model("hybrid")
    [network] = hybrid.networks
    inputs, rng = network.read(hybrid.forcing(site, hybrid.defaults)), np.random.default_rng(0)
    members = jax.jit(jax.vmap(network.fresh, (None, 0)))(
        inputs, jax.random.split(jax.random.key(0), MEMBERS)
    )
    members = replace(
        members, output=jax.tree.map(lambda w: rng.normal(size=w.shape), members.output)
    )
    trained = hybrid.with_networks([replace(network, weights=members)])
    before, after = (soil.balance(site, {"activity_mix1": 0.5}) for soil in (hybrid, trained))
    assert abs(after["respired"] / before["respired"] - 1) > 0.01
    assert abs(after["unaccounted"]) < 1e-9 * after["respired"]


def test_mistakes_are_named():
    with pytest.raises(sb.InputError, match="no flux 'soc -> air'; choose from input -> soc"):
        with_network(sb.model(), {"speed": "soc -> air"})
    with pytest.raises(sb.InputError, match="no driver for a network called 'gpp'"):
        with_network(sb.model(), {"speed": "soc->CO2"}, ["gpp"]).simulate(stormy_site())
