"""A model's unit of time, and parameters that are in another."""

import math
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest

import soilbayes as sb
from soilbayes.models import CO2, INPUT, Flux, OdeModel, Parameter, Pool, PoolModel
from soilbayes.models.responses import q10, shrinkage
from soilbayes.models.time_units import time_dimension
from tests.helpers import stormy_site

SITE = stormy_site(48)
PARAMETERS = [
    Parameter("k", 2e-3, "d-1"),
    Parameter("hourly", 1e-4, "h-1"),
    Parameter("fall", 300, "g C m-2 yr-1"),
    Parameter("tau", 50, "days"),
    Parameter("flux", 2, "µmol CO2 m-2 s-1"),
    Parameter("share", 0.3),
    Parameter("day", 24, estimated=False),
]


def litter(rate, supply=lambda c, d, p: 0.0, **fields):
    fluxes = [Flux(INPUT, "litter", supply), Flux("litter", CO2, rate)]
    pools = [Pool("litter", initial=1000)]
    return PoolModel(name="mine", pools=pools, fluxes=fluxes, parameters=PARAMETERS, **fields)


def raw(change, efflux, **fields):
    return OdeModel(
        name="raw",
        states=[Pool("litter", initial=1000)],
        vector_field=lambda t, y, args: change(t, y, args[1]),
        efflux=lambda y, d, p: efflux(y[0], p),
        parameters=PARAMETERS,
        **fields,
    )


@pytest.mark.parametrize(
    ("units", "power", "to_hours"),
    [
        (["d-1", "d^-1", "day⁻¹", "1/d", "/day", "per Day", "d**-1", "gCm-2d-1"], -1, 1 / 24),
        (["g C/m2/yr", "gC/(m2 yr)", "g m-2 a-1", "year^{-1}", "t per ha per year"], -1, 1 / 8766),
        (["d", "days", "°C d", "(g/m2) d"], 1, 24),
        (["h d-1"], 0, 1 / 24),
        (["-", "m3 m-3", "kJ mol-1", "mS/cm", "t ha-1", "mol H", "a share", "per cent"], 0, 1),
    ],
)
def test_the_time_in_a_unit_is_read(units, power, to_hours):
    found = {unit: time_dimension(unit) for unit in units}
    assert found == dict.fromkeys(units, (power, pytest.approx(to_hours)))


@pytest.mark.parametrize(
    ("rate", "message"),
    [
        (lambda c, d, p: p.k, "k, in d-1, .* litter to CO2, which is per h; divide .* by 24"),
        (
            lambda c, d, p: 0.45 * p.k * (0.1 + q10(d.temperature, 2)),
            "k",
        ),
        (lambda c, d, p: p.k * (d.moisture / 0.2) ** 2 * d.temperature / 25, "k"),
        (lambda c, d, p: p.hourly + jnp.where(d.moisture > 1, p.k, p.k / 24), "k"),
        (lambda c, d, p: p.k * c.litter / (250 + c.litter), "k"),
        (lambda c, d, p: p.k / 8766, "k"),
        (lambda c, d, p: jnp.log(2) / p.tau, "tau, in days"),
        (lambda c, d, p: p.fall / 365 / c.litter, "fall.* by 8766"),
        (lambda c, d, p: p.flux / c.litter, "flux"),
    ],
)
def test_an_unconverted_parameter_is_refused(rate, message):
    with pytest.raises(sb.InputError, match=f"The parameter {message}"):
        litter(rate).simulate(SITE)


def test_converted_parameters_and_the_catalogue_pass():
    rates = [
        lambda c, d, p: (p.k * p.share + 24 * p.hourly) / 24,
        lambda c, d, p: 0.45 / 24 * p.k,
        lambda c, d, p: p.k / p.day,
        lambda c, d, p: math.log(2) / 24 / p.tau,
        lambda c, d, p: 1 - jnp.exp(-p.k / 24),
        lambda c, d, p: p.hourly * p.k * p.tau,
        lambda c, d, p: p.hourly * jnp.exp(-p.k * d.moisture),
        lambda c, d, p: p.fall / 365 / 24 / c.litter,
        lambda c, d, p: 0.0432 * p.flux / c.litter,
        lambda c, d, p: jnp.array([p.k, p.hourly]) @ jnp.array([1 / 24, 1]),
    ]
    mine = litter(
        lambda c, d, p: sum(rate(c, d, p) for rate in rates), lambda c, d, p: p.fall / 8766
    )
    lagging = raw(lambda t, y, p: p.flux - p.hourly * y, lambda y, p: p.hourly * y)
    # The other microbial and linear models share their laws with these.
    names = ["hybrid", "6C+roots", "series", "ICBM", "RothC", "Century"]
    for model in (mine, lagging, *(replace(sb.model(name)) for name in names)):
        model.check(SITE, {})


def test_a_daily_model_equals_its_hourly_form():
    def wetting(d):
        return 0.01 * shrinkage(d.settled_moisture, d.previous_moisture, d.step)

    hourly = litter(lambda c, d, p: p.k / 24 + wetting(d), lambda c, d, p: p.fall / 8766)
    daily = litter(
        lambda c, d, p: p.k + wetting(d), lambda c, d, p: p.fall / 365.25, time_unit="day"
    )
    expected, found = (sb.model(m, roots=True).simulate(SITE).efflux for m in (hourly, daily))
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert "rates per d" in repr(daily)


def test_a_daily_vector_field_gets_its_time_in_days():
    model = raw(lambda t, y, p: t + 0 * y, lambda y, p: 0.9636 * p.k * y, time_unit="d")
    assert model.simulate(SITE).pools["litter"][-1] == pytest.approx(1000 + 2**2 / 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: litter(lambda c, d, p: p.hourly, time_unit="d"), "per d; multiply .* by 24"),
        (lambda: litter(lambda c, d, p: p.k / 24, time_unit="d"), "conversion to hours out"),
        (lambda: litter(lambda c, d, p: p.k, time_unit="moon"), "choose from s, min, h"),
        (lambda: raw(lambda t, y, p: jnp.array([-p.k * y[0]]), lambda y, p: y), "vector field"),
        (lambda: raw(lambda t, y, p: -p.k * y / 24, lambda y, p: 23.13 * p.k * y), "the efflux"),
    ],
)
def test_other_mismatches_are_refused(build, message):
    with pytest.raises(sb.InputError, match=message):
        build().simulate(SITE)
