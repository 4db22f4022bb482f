"""Carbon that leaves other than as CO2, against the closed forms of linear pools."""

from dataclasses import replace

import diffrax
import jax
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import expm

import soilbayes as sb
from soilbayes.data.notation.units import GRAMS_PER_HOUR
from soilbayes.models import CO2, INPUT, Flux, Parameter, Pool, PoolModel
from soilbayes.models.signature import differing_parts, signature
from soilbayes.solve import MPRK22, vector_field
from tests.helpers import stormy_site

SITE = stormy_site()
#: Litter respires 0.03 and dissolves 0.02 a day; DOC respires 0.1 and leaches 0.4.
MODEL = PoolModel(
    name="leaky",
    time_unit="d",
    pools=[Pool("litter", initial=100), Pool("inert", initial=7), Pool("doc", initial=0)],
    losses=["leached"],
    fluxes=[
        Flux(INPUT, "litter", lambda c, d, p: 2.0),
        Flux("litter", CO2, lambda c, d, p: 0.03),
        Flux("litter", "doc", lambda c, d, p: 0.02),
        Flux("doc", CO2, lambda c, d, p: 0.1),
        Flux("doc", "leached", lambda c, d, p: p.drainage),
    ],
    parameters=[Parameter("drainage", 0.4, "d-1")],
)


def exact(drainage=0.4):
    """The litter, the DOC, and the carbon leached and respired, after the site's ten days."""
    matrix = np.zeros((5, 5))
    matrix[:4, 0], matrix[:4, 1] = [-0.05, 0.02, 0, 0.03], [0, -0.1 - drainage, drainage, 0.1]
    matrix[0, 4] = 2
    return (expm(10 * matrix) @ [100, 0, 0, 0, 1])[:4]


@pytest.mark.parametrize("method", [{}, {"compiled": False}, {"solver": diffrax.Heun()}], ids=str)
def test_a_loss_is_no_efflux(method):
    run = MODEL.simulate(SITE, **method)
    assert list(run.pools) == list(run.initial) == ["doc", "inert", "litter"]
    assert method or run.path == "compiled"
    totals = run.losses["leached"].sum(), run.efflux.sum() * GRAMS_PER_HOUR
    np.testing.assert_allclose(
        [run.pools["litter"][-1], run.pools["doc"][-1], *totals], exact(), 1e-4
    )


def test_the_amount_lost_has_a_gradient():
    slope = jax.grad(lambda k: MODEL.simulate(SITE, {"drainage": k}).losses["leached"].sum())(0.4)
    assert slope == pytest.approx((exact(0.4001)[2] - exact(0.3999)[2]) / 2e-4, 1e-3)


def test_the_ode_has_a_state_for_each_loss():
    y0, args = MODEL.ode(SITE)
    [end] = diffrax.diffeqsolve(diffrax.ODETerm(vector_field), MPRK22(), 0, 240, 1, y0, args).ys
    np.testing.assert_allclose(np.delete(end, 1), exact(), 1e-4)


def test_carbon_closes_across_a_restart_with_two_nonlinear_losses():
    eroding = Flux("litter", "eroded", lambda c, d, p: 50 * d.moisture**3 * c.doc)
    model = replace(MODEL, fluxes=[*MODEL.fluxes, eroding], losses=["leached", "eroded"])
    balance = model.balance(
        replace(SITE, drivers=SITE.drivers.assign(restart=np.arange(240) == 120))
    )
    assert list(balance.index[1:5]) == ["respired", "leached", "eroded", "stored"]
    assert balance[["leached", "eroded"]].min() > 1
    assert abs(balance["unaccounted"]) < 1e-10
    legend = model.diagram().figure.legends[0]
    assert [text.get_text() for text in legend.get_texts()][2:] == ["CO₂", "leached", "eroded"]


@pytest.mark.parametrize("start", ["steady", "periodic"])
def test_an_equilibrium_allows_for_the_loss(start):
    run = sb.model(MODEL, start=start).simulate(SITE)
    np.testing.assert_allclose(run.pools["doc"], 0.8 / 0.5, 1e-8)
    np.testing.assert_allclose(run.losses["leached"], 0.64 / 24, 1e-8)


def test_each_way_out_has_its_own_age_and_radiocarbon():
    steady = MODEL.equilibrium(SITE)
    assert steady.transit_time * 365.25 == pytest.approx(41.6 / 2)
    # Litter is 20 days old, and DOC two days older.
    days = [(1.2 * 20 + 0.16 * 22) / 1.36, 22]
    expected = np.transpose([[1.36 * 365.25, 0.64 * 365.25], [0.68, 0.32], np.divide(days, 365.25)])
    np.testing.assert_allclose(steady.outflows().loc[["CO2", "leached"]], expected)
    air = pd.Series([0.0, 0.0, 800.0, 0.0], [1900, 1955, 1964, 2020])
    dated = steady.radiocarbon(air).loc[1964]
    assert dated["litter"] - dated["doc"] > 0.4
    assert dated["leached"] == pytest.approx(dated["doc"], abs=1e-6)
    assert dated["CO2"] == pytest.approx((1.2 * dated["litter"] + 0.16 * dated["doc"]) / 1.36)


def test_a_saved_fit_can_tell_a_loss_from_respiration():
    respiring = [*MODEL.fluxes[:-1], replace(MODEL.fluxes[-1], destination=CO2)]
    models = MODEL, replace(MODEL, fluxes=respiring, losses=[])
    parts = differing_parts(*(signature(model, SITE, {}, model.defaults) for model in models))
    assert set(parts) == {"the rate from doc to CO2", "the rate from doc to leached"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"losses": []}, "no way from doc to 'leached'; .* name it in losses="),
        ({"losses": "leached"}, "give a list"),
        ({"losses": ["leached", "eroded"]}, "No flux ends in the loss 'eroded'"),
        ({"losses": ["leached", "doc"]}, "cannot be called 'doc'"),
        ({"fluxes": [*MODEL.fluxes, Flux("leached", "doc", min)]}, "no pool 'leached'"),
        ({"fluxes": [*MODEL.fluxes, Flux(INPUT, "leached", min)]}, "no way from input"),
    ],
)
def test_a_mistaken_loss_is_refused(changes, message):
    with pytest.raises(sb.InputError, match=message):
        replace(MODEL, **changes)
