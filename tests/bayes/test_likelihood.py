from dataclasses import replace
from threading import current_thread

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro import distributions as dist
from scipy import stats

import soilbayes as sb
from soilbayes.bayes.default_priors import resolve_priors
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.errors import PAPER_ERRORS
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.posterior import Posterior
from soilbayes.models import Parameter, Regression
from tests.helpers import log_likelihood, one_pool, regression_site, site_with

Q10 = sb.model("Q10")
VALUES = {**Q10.defaults, "sigma0": 0.3, "sigma1": 0.2, "xi": 1.0, "beta": 0.0, "phi1": 0.7}


@pytest.mark.parametrize("name", PAPER_ERRORS)
def test_each_error_model_has_its_own_parameters_and_the_papers_terms(name):
    site, errors = regression_site(5), sb.error_model(name.lower())
    expected = ["sigma0"] + ["sigma1"] * name.startswith("W") + ["xi", "beta"] * ("SEP" in name)
    assert [p.name for p in errors.parameters] == expected + ["phi1"] * name.endswith("AC")
    assert errors.name == name

    simulated = np.asarray(Q10.simulate(site).efflux)
    e = site.record["efflux"].to_numpy() - simulated
    sd = 0.3 + 0.2 * simulated * name.startswith("W")
    terms = stats.norm.logpdf(e[1:], 0.7 * e[:-1] * name.endswith("AC"), sd[1:])
    found = jax.jit(Likelihood.pointwise)(Likelihood.of(site, Q10, errors), VALUES)
    np.testing.assert_allclose(found[1:], terms)


def test_correlation_follows_elapsed_time():
    table = regression_site(6).to_dataframe().drop(index=[3, 10, 11, *range(30, 50)])
    site = sb.read(table)
    likelihood = Likelihood.of(site, Q10, sb.error_model("SLS-AC"))
    steps = table.index.to_numpy()
    covariance = 0.3**2 / (1 - 0.7**2) * 0.7 ** abs(steps[:, None] - steps)
    dense = stats.multivariate_normal(Q10.simulate(site).efflux[steps], covariance)
    assert log_likelihood(likelihood, VALUES) == pytest.approx(dense.logpdf(table["efflux"]))


def test_an_observation_between_steps_meets_the_model_at_its_own_time():
    table = site_with(np.linspace(10, 30, 48), 0.2).to_dataframe()
    table.loc[20, ["time", "temperature"]] = pd.Timestamp("2020-01-01 20:15"), np.nan
    site = sb.read(table)
    efflux = np.asarray(Q10.simulate(site).efflux)
    simulated = Likelihood.of(site, Q10, sb.error_model("SLS")).simulated(VALUES)
    assert simulated[20] == pytest.approx(0.75 * efflux[20] + 0.25 * efflux[21], rel=1e-3)


def test_priors_are_overridden_fixed_and_truncated():
    chosen = {"cue": dist.Normal(0.1, 0.2), "beta": 1, "depth": dist.HalfNormal(0.1)}
    priors, _ = resolve_priors([regression_site(5)], sb.model("4C"), sb.error_model("WSEP"), chosen)
    assert priors.fixed["beta"] == 1
    assert "depth" in priors.names
    points = priors.sample(np.random.default_rng(0), 2000)
    truncated = stats.truncnorm(-0.5, 4.5, 0.1, 0.2)
    assert stats.kstest(priors.values(points)["cue"], truncated.cdf).pvalue > 1e-4


def test_the_unconstrained_density_has_its_jacobian():
    chosen = {"q10": dist.Uniform(1, 4), "moisture_power": dist.TruncatedNormal(1, 1, high=2)}
    priors, _ = resolve_priors([regression_site(5)], Q10, sb.error_model("SLS"), chosen)
    constants = []
    for point in priors.sample(np.random.default_rng(0), 20)[:3]:
        values, log_jacobian = priors.constrain(point)
        density = priors.log_prob(values) + log_jacobian
        slopes = jax.jacfwd(lambda u: priors.constrain(u)[0])(point)
        assert all(values[k] == pytest.approx(v) for k, v in priors.values(point).items())
        terms = [
            p.prior.log_prob(values[p.name]) + np.log(abs(slopes[p.name][i]))
            for i, p in enumerate(priors.free)
        ]
        constants.append(sum(terms) - density)
    assert np.ptp(constants) < 1e-10


def test_a_wet_soil_gets_room_for_its_water():
    site = site_with(20, [0.3, 0.62])
    priors, [note] = resolve_priors([site], sb.model("6C"), sb.error_model("SLS"), None)
    assert priors.fixed["porosity"] == 0.67
    assert "0.67" in note.text


def resolved(model, chosen=None, site=None):
    return resolve_priors([site or site_with(20, [0.2, 0.3])], model, sb.error_model("SLS"), chosen)


@pytest.mark.parametrize("wettest", [0.3, 0.62])
def test_a_models_own_porosity_is_estimated_above_the_wettest_reading(wettest):
    model = one_pool(lambda c, d, p: p.k * d.moisture / p.porosity, porosity=0.45)
    site = site_with(20, [0.2, wettest])
    priors, notes = resolved(model, site=site)
    assert priors.free[priors.names.index("porosity")].bounds == (wettest, 1.0)
    assert not notes
    with pytest.raises(sb.InputError, match="above the wettest"):
        resolved(model, {"porosity": dist.Uniform(0.1, 0.25)}, site)


def test_what_is_idle_follows_from_the_model():
    soc = {"initial_soc": dist.LogNormal(8, 1)}
    assert "initial_soc" in resolved(sb.model("pulse+steady"), soc)[0].names

    own = one_pool(lambda c, d, p: p.k * p.initial_speed, initial_speed=1.0, forgotten=1.0)
    steady = sb.model(own, start="steady")
    priors, [caution] = resolved(steady)
    assert priors.names == ["k", "supply", "initial_speed", "sigma0"]
    assert "forgotten" in caution.text
    assert steady.priors["stock"] == 1.0
    assert "stock" in resolved(own)[0].names
    with pytest.raises(sb.InputError, match="would override stock"):
        resolved(steady, {"stock": 2.0})
    with pytest.raises(sb.InputError, match="forgotten has no effect"):
        resolved(own, {"forgotten": 2.0})


def test_a_chains_thread_traces_nothing():
    threads = set()

    def efflux(d, p):
        threads.add(current_thread())
        return p.level

    model = Regression(name="flat", parameters=[Parameter("level", 1.0)], efflux=efflux)
    sites = {"": site_with(20, [0.2, 0.3])}
    target = Posterior(sb.Problem(sites, model, sb.error_model("SLS"), resolved(model)[0])).target
    assert np.isfinite(Driver(2).evaluator(target)(np.zeros((32, 2)))[0]).all()
    assert threads == {current_thread()}


def test_coefficients_that_are_fixed_are_not_reported_as_draws():
    errors = sb.error_model("SLS-AC2").correlation
    assert errors.derived({"pacf1": 0.5, "pacf2": 0.1}) == {}
    assert list(errors.derived({"pacf1": np.array([0.5, 0.6]), "pacf2": 0.1})) == ["phi1"]


def test_a_changed_model_is_no_longer_the_catalogues():
    assert sb.model("4c").recipe == {"name": "4C"}
    assert replace(sb.model("4C"), fluxes=sb.model("4C").fluxes[1:]).recipe is None


@pytest.mark.parametrize("temperature", [-12.0, -5.0, 2.0])
def test_the_default_prior_allows_an_ordinary_q10_in_cold_soil(temperature):
    site = site_with(np.full(60, temperature), 0.2)
    priors, _ = resolve_priors([site], sb.model(), sb.error_model(), None)
    prior = priors.free[priors.names.index("sensitivity")].prior
    low, high = np.exp(10 * prior.icdf(np.array([0.025, 0.975])) / (temperature + 46.02) ** 2)
    assert low < 1.7
    assert high > 6
