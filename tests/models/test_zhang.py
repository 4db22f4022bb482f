"""The catalogue against independent calculations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import soilbayes as sb
from soilbayes.models import CATALOGUE, CO2, Flux, PoolModel
from tests.helpers import POOL_MODELS, one_pool, site_with, stormy_site

STORMY = stormy_site()
PER_RESPIRATION = 2312.7  # µmol m-2 s-1 from 1 mg C cm-3 h-1 over 10 cm


def allison():
    return sb.model("4C", oxygen="constant")


def test_the_defaults_are_allisons_steady_state():
    run = allison().simulate(site_with(np.full(2000, 20.0), 0.2))
    final = [run.pools[name][-1] for name in ("soc", "doc", "biomass", "enzyme")]
    np.testing.assert_allclose(
        final, [111.8764499, 4.758167673e-4, 2.191587133, 0.01095793567], 1e-8
    )
    np.testing.assert_allclose(run.efflux, 1e-3 * PER_RESPIRATION, rtol=1e-5)


def test_allisons_model_warmed_by_five_degrees():
    run = allison().simulate(site_with(np.full(87_600, 25.0), 0.2), {"cue": 0.23}, substeps=4)
    respired = np.cumsum(run.efflux) / PER_RESPIRATION
    expected = {
        24: [111.8707, 4.685714e-4, 2.190141, 0.01095785, 0.03124348],
        720: [111.7031, 4.742783e-4, 2.150378, 0.01089787, 0.9346295],
        8760: [110.2692, 4.975610e-4, 1.825957, 0.009291664, 10.73449],
        87600: [110.8080, 5.417537e-4, 1.418269, 0.007090075, 89.44561],
    }
    for hour, row in expected.items():
        found = [run.pools[name][hour - 1] for name in ("soc", "doc", "biomass", "enzyme")]
        np.testing.assert_allclose([*found, respired[hour - 1]], row, rtol=1e-5)


STEPS_PER_HOUR = 20
RAIN = 1 + 1440 * STEPS_PER_HOUR


@pytest.fixture(scope="module")
def drought():
    """Sixty dry days, and two wet ones from the step `RAIN`."""
    moisture = np.repeat([0.2, 0.04, 0.2], [1, RAIN - 1, 48 * STEPS_PER_HOUR])
    return site_with(20.0, moisture, "3min")


@pytest.mark.parametrize(
    ("name", "options", "dry_doc", "before", "released"),
    [
        ("4C", {}, None, 9.9996e-4, 0.047464),
        ("4C-SM", {}, None, 5.3239e-4, 0.037209),
        ("5C", {}, 0.99923, 5.0963e-5, 0.32250),
        ("5C", {"new_doc": "necromass"}, 0.89825, 9.7143e-5, 0.29717),
        ("5C", {"new_doc": "wet"}, None, 5.3239e-4, 0.037325),
        ("6C", {}, 1.2662, 8.5772e-5, 0.41168),
    ],
)
def test_a_drought_and_its_rewetting(drought, name, options, dry_doc, before, released):
    """The reference moves carbon in jumps; three-minute steps come close to that."""
    model = sb.model(name, **options)
    start = {"doc_wet": 4.758167673e-4, "doc_dry": 0, "enzyme_wet": 0.01095793567, "enzyme_dry": 0}
    initial = {pool.name: start[pool.name] for pool in model.pools if pool.name in start}
    run = model.simulate(drought, {"porosity": 0.4}, initial=initial, substeps=16)
    respired = np.asarray(run.efflux) / PER_RESPIRATION

    assert respired[RAIN - 1] == pytest.approx(before, rel=2e-3)
    assert respired[RAIN:].sum() / STEPS_PER_HOUR == pytest.approx(released, rel=2e-3)
    if dry_doc:
        assert run.pools["doc_dry"][RAIN - 1] == pytest.approx(dry_doc, rel=2e-3)


def six_pools(_, y, temperature, before, s):
    """6C at its defaults, written out from the equations."""
    soc, wet, dry, biomass, wet_enzyme, dry_enzyme, _ = y
    speed = 1e8 * np.exp(-47 / (0.008314 * (temperature + 273)))
    decay = speed * soc / (500 + 5 * temperature + soc)
    oxygen = 1.67 * 0.209 * (0.45 * (1 - s)) ** (4 / 3)
    uptake = (
        speed * biomass * wet / (0.1 + 0.01 * temperature + wet) * s * oxygen / (0.121 + oxygen)
    )
    in_wet, in_dry = decay * wet_enzyme * s, decay * dry_enzyme * (1 - s) * 0.5
    fresh = 5e-4 + 1e-4 * biomass
    wetting, drying = max(np.log((1 - before) / (1 - s)), 0), max(np.log(before / s), 0)
    doc_moved, enzyme_moved = (
        wetting * dry - drying * wet,
        wetting * dry_enzyme - drying * wet_enzyme,
    )
    return [
        5e-4 + 1e-4 * biomass - in_wet - in_dry,
        s * fresh + in_wet + 1e-3 * wet_enzyme - uptake + doc_moved,
        (1 - s) * fresh + in_dry + 1.8e-5 * dry_enzyme - doc_moved,
        0.31 * uptake - 2.05e-4 * biomass,
        5e-6 * biomass - 1e-3 * wet_enzyme + enzyme_moved,
        -1.8e-5 * dry_enzyme - enzyme_moved,
        0.69 * uptake,
    ]


def test_6c_matches_radau():
    site, model = stormy_site(72), sb.model("6C")
    s = site.drivers["moisture"].to_numpy() / 0.45
    doc, enzyme = np.outer([4.758167673e-4, 0.01095793567], [s[0], 1 - s[0]])
    states = [[111.8764499, *doc, 2.191587133, *enzyme, 0]]
    for forcing in zip(site.drivers["temperature"], [s[0], *s[:-1]], s, strict=True):
        step = solve_ivp(
            six_pools, (0, 1), states[-1], "Radau", args=forcing, rtol=1e-10, atol=1e-14
        )
        states.append(step.y[:, -1])
    states = np.array(states)

    run = model.simulate(site, substeps=512)

    np.testing.assert_allclose(run.efflux, np.diff(states[:, -1]) * PER_RESPIRATION, rtol=2e-5)
    pools = np.column_stack([run.pools[pool.name] for pool in model.pools])
    np.testing.assert_allclose(pools, states[1:, :-1], rtol=2e-5)


@pytest.fixture(scope="module")
def long_site():
    return stormy_site(2000)


@pytest.mark.parametrize("name", POOL_MODELS)
@pytest.mark.parametrize("preset", [None, "elshall2019"])
def test_pools_stay_positive_and_carbon_closes_over_the_prior(long_site, name, preset):
    model = sb.model(name)
    priors = {p.name: p.prior for p in model.parameters if p.name not in ("porosity", "depth")}
    priors = model.presets[preset] if preset else priors
    keys = jax.random.split(jax.random.key(0), len(priors))
    draws = {
        name: jnp.full(200, prior) if isinstance(prior, float) else prior.sample(key, (200,))
        for (name, prior), key in zip(priors.items(), keys, strict=True)
    }

    runs = jax.vmap(lambda values: model.simulate(long_site, values))(draws)
    pools, efflux = jax.device_get((runs.pools, runs.efflux))

    assert min(pool.min() for pool in pools.values()) > 0
    given = sum(values for name, values in draws.items() if name.startswith("initial"))
    given += 2000 * (draws["soc_input"] + draws["doc_input"])
    respired = efflux.sum(axis=1) * 3600 * 12.011e-6 / 100
    np.testing.assert_allclose(sum(p[:, -1] for p in pools.values()) + respired, given, 1e-10)


@pytest.mark.parametrize("name", ["4C", "6C", "Q10"])
def test_extreme_drivers_and_empty_pools_give_finite_gradients(name):
    model = sb.model(name)
    site = site_with([20, -50, -10, 60, 20, 20, 5, 5], [0.0, 0.45, 0.45, 0.0, 0.0, 0.2, 0.45, 0.0])
    total = jax.jit(jax.value_and_grad(lambda values: model.simulate(site, values).efflux.sum()))
    emptied = {k: 0.0 if k.startswith("initial") else v for k, v in model.defaults.items()}
    for values in (model.defaults, emptied):
        assert np.isfinite(jax.tree.leaves(total(values))).all()


def test_the_regression_is_its_formula():
    run = sb.model("q10").simulate(site_with([20, 30], [0.2, 0.1]), {"q10": 3, "moisture_power": 2})
    np.testing.assert_allclose(run.efflux, [2, 2 * 3 / 4])


def test_the_preset_has_the_papers_ranges_per_hour():
    preset = sb.model("6C").presets["elshall2019"]
    free = {name: prior for name, prior in preset.items() if not isinstance(prior, float)}
    assert len(free) == 6
    assert (free["cue"].low, free["cue"].high) == (0.2, 1.0)
    assert free["microbe_turnover"].high == pytest.approx(1e-5 * 3600)
    assert preset["uptake_rate"] == pytest.approx(0.4176014)


@pytest.mark.parametrize("name", CATALOGUE)
def test_printing_shows_every_parameter_with_unit_source_and_prior(name):
    model = sb.model(name)
    assert (model.table() != "").all(axis=None)
    printed = repr(model)
    assert all(parameter in printed for parameter in model.defaults)
    assert all(pool.meaning in printed for pool in getattr(model, "pools", ()))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: sb.model("7C"), "choose from biome, pulse, hybrid, 4C"),
        (lambda: sb.model("6C", oxigen="constant"), "choose from oxygen"),
        (lambda: sb.model("6C", new_doc="wet"), "necromass"),
        (lambda: allison().simulate(STORMY, {"CUE": 0.3}), "choose from cue"),
        (lambda: allison().simulate(STORMY, {"cue": 31}), "from 0 to 1"),
        (lambda: allison().simulate(STORMY, initial={"mic": 1}), "biomass"),
        (lambda: sb.model("6C").simulate(site_with(20, [0.2, 0.6])), "set the parameter porosity"),
    ],
)
def test_mistakes_name_the_remedy(mistake, message):
    with pytest.raises(sb.InputError, match=message):
        mistake()


def test_a_flux_from_an_unknown_pool_is_refused():
    base = one_pool(lambda c, d, p: p.k)
    with pytest.raises(sb.InputError, match="'humus'; choose from carbon"):
        PoolModel(name="x", pools=base.pools, parameters=(), fluxes=(Flux("humus", CO2, max),))
