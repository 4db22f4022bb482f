"""The named models against their published or independently computed values."""

import jax
import numpy as np
import pytest
from scipy.linalg import expm

import soilbayes as sb
from soilbayes.models import CATALOGUE, INPUT, responses
from tests.helpers import site_with, stormy_site

STORMY = stormy_site()
FLAT = {"temperature": "none", "moisture": "none", "start": "given"}


def after_years(model, values, years, initial):
    """The pools after a run of 100 days, sped up to span `years`."""
    site = site_with(np.full(100, 20.0), 0.2, "1D")
    factor = years * 365.25 / 100
    rates = {name: factor * values.get(name, 1.0) for name in ("r", "speed", "input")}
    values = {k: v for k, v in {**values, **rates}.items() if k in model.defaults}
    run = model.simulate(site, values, initial=initial, substeps=512)
    return [run.pools[pool.name][-1] for pool in model.pools]


def steady(model, values, temperature=20.0):
    found = model.equilibrium(site_with(np.full(4, temperature), 0.2), values).pools
    return [found[pool.name] for pool in model.pools]


@pytest.mark.parametrize(
    ("temperature", "expected"),
    [
        (10.0, [141.0946235, 4.139120493e-4, 4.325816843, 0.02162908422]),
        (25.0, [113.3717221, 5.412675434e-4, 1.457079506, 0.007285397529]),
    ],
)
def test_allisons_steady_states(temperature, expected):
    np.testing.assert_allclose(steady(sb.model("AWB"), {}, temperature), expected, rtol=1e-8)


def test_no_equilibrium_is_named():
    with pytest.raises(sb.InputError, match="no equilibrium"):
        steady(sb.model("AWB"), {"decay_rate": 1e-3})


def test_damm():
    site = site_with([20, 10, 30], [0.229, 0.4, 0.1])
    milligrams_an_hour = sb.model("DAMM").simulate(site).efflux * 12.011 * 3.6
    np.testing.assert_allclose(milligrams_an_hour, [155.222346, 70.322362, 66.276760], rtol=1e-8)


def test_responses():
    lloyd = sb.model("lloyd-taylor+moisture=none").simulate(site_with([0, 10, 20, 30], 0.2)).efflux
    np.testing.assert_allclose(lloyd / 2, [0.302136, 1, 2.303196, 4.259284], atol=1e-6)
    assert np.isfinite(jax.grad(responses.lloyd_taylor)(-50.0))
    np.testing.assert_allclose(responses.rothc_temperature(np.array([-6, 9.25])), [0, 0.994], 1e-3)
    np.testing.assert_allclose(responses.century_temperature(np.array([35, 50])), [1, 0])
    deficits = np.array([0.0, 0.444, 0.722, 1.0])
    np.testing.assert_allclose(responses.rothc_moisture(deficits, 1.0), [1, 1, 0.6, 0.2])
    # Bare soil dries less, but follows the same line: it does not reach 0.2.
    assert responses.rothc_moisture(1.0, 0.0) == pytest.approx(0.8388, abs=1e-4)


def test_icbm():
    model = sb.model("ICBM", **FLAT)
    young, old = after_years(model, {"r": 1.32, "input": 0.0}, 20, {})
    assert (young, old) == pytest.approx((2.0175e-10, 3.408930623), rel=1e-4)
    assert steady(model, {"humification": 0.125}) == pytest.approx([0.25, 4.13223], rel=1e-5)


def test_rothc():
    model, empty = sb.model("RothC", **FLAT), dict.fromkeys(["dpm", "rpm", "bio", "hum"], 0.0)
    values = {"input": 1.7, "vegetated": 0.0}
    expected = [0.100327869, 2.322404372, 0.337153658, 13.059036364, 2.7]
    np.testing.assert_allclose(after_years(model, values, 500, empty), expected, rtol=1e-6)
    expected = [0.100327869, 2.322404372, 0.337161882, 13.06135811, 2.7]
    np.testing.assert_allclose(steady(model, values), expected, rtol=1e-8)


def test_century():
    model = sb.model("Century", **FLAT)
    values = {"input": 8766 / 168, "lignin_nitrogen": 0.5}  # SoilR's example.
    expected = [1.221132762, 1.303436658, 1.291195897, 1.360107817, 6.611323394, 19.628281232]
    found = after_years(model, values, 100 * 168 / 8766, {pool.name: 0.0 for pool in model.pools})
    np.testing.assert_allclose(found, [*expected, 0.246124029], rtol=1e-6)
    expected = [1.225529707, 1.303436658, 1.292418007, 1.360107817, 8.510473048, 97.415354586]
    np.testing.assert_allclose(steady(model, values), [*expected, 104.214278367], rtol=1e-8)


def test_centurys_litter_is_split_as_crop_residue_is():
    model = sb.model("Century", **FLAT)
    rates = model.rates([1.0] * 7, {"temperature": 20.0, "moisture": 0.2}, model.defaults)
    inputs = {
        f.destination: r for f, r in zip(model.fluxes, rates, strict=True) if f.source == INPUT
    }
    metabolic = (inputs["surface_metabolic"] + inputs["soil_metabolic"]) / sum(inputs.values())
    assert metabolic == pytest.approx(0.85 - 0.018 * 7.3 / 0.83)
    assert "IPCC" in model.table().at["lignin_nitrogen", "source"]


@pytest.mark.parametrize(
    ("form", "transfers", "inputs"),
    [
        ("series", [[-1, 0], [0.3, -1]], [600, 0]),
        ("parallel", [[-1, 0], [0, -1]], [420, 180]),
        ("feedback", [[-1, 0.3], [0.3, -1]], [600, 0]),
    ],
)
def test_linear_models_follow_the_matrix_exponential(form, transfers, inputs):
    run = sb.model(form, **FLAT).simulate(site_with(np.full(365, 20.0), 0.2, "1D"))
    matrix = np.array(transfers) / [0.5, 10]
    settled = -np.linalg.solve(matrix, inputs)
    expected = settled + expm(matrix * 365 / 365.25) @ ([300, 1500] - settled)
    np.testing.assert_allclose([run.pools["pool1"][-1], run.pools["pool2"][-1]], expected, 1e-5)


@pytest.mark.parametrize("name", ["pulse", "AWB+moisture=damm+roots", "RothC+periodic", "DAMM"])
def test_gradients_match_differences(name):
    model, site = sb.model(name), STORMY
    names, start = list(model.defaults), np.array(list(model.defaults.values()))
    step = np.where(start == 0, 1.0, start)

    def total(change):
        values = dict(zip(names, start + step * change, strict=True))
        return model.simulate(site, values).efflux[50:].mean()

    both = jax.jit(jax.value_and_grad(total))
    value, slopes = both(0 * start)
    shifts = 1e-5 * np.eye(len(names))[(start > 0) & (np.array(names) != "vegetated")]
    differences = [(both(shift)[0] - both(-shift)[0]) / 2 for shift in shifts]
    np.testing.assert_allclose(shifts @ slopes, differences, rtol=1e-5, atol=1e-11 * value)


def test_a_name_spells_its_options():
    model = sb.model("6c", start="steady", roots=True)
    assert model is sb.model("6C+Steady+roots") is sb.model(**model.recipe) is sb.model(model.name)
    assert model is sb.model(sb.model("6C+roots"), start="steady")
    assert model.priors["initial_doc"] == model.defaults["initial_doc"]
    assert all(sb.model(name).name == name and name in repr(sb.model(name)) for name in CATALOGUE)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Q10+roots", "choose from .*rain"),
        ("6C+start=cold", "given, steady, periodic"),
        ("series+pools=0", "from 1 to 8"),
        ("ICBM+moisture=soggy", "no moisture response"),
        ("pulse+roots=false", "built in"),
        ("6C+wobble=5", "such as 0.005"),
        ("6C+frost=maybe", "True or False"),
    ],
)
def test_bad_options(name, message):
    with pytest.raises(sb.InputError, match=message):
        sb.model(name)
