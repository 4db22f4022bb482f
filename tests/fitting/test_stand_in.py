"""Draws from a stand-in are reweighted to the exact posterior, or the stand-in is given up."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from jax.tree_util import Partial
from numpyro.distributions import LogNormal
from scipy.stats import norm

import soilbayes as sb
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.nuts_chains import NutsChains
from soilbayes.fitting.posterior import Posterior
from soilbayes.fitting.schedule import Budget, sample
from soilbayes.fitting.stand_in import StandIn
from soilbayes.fitting.target import Target
from soilbayes.optimise.modes import Optimum
from tests.fitting.targets import UNBOUNDED, assert_means, lanes_on
from tests.helpers import drifting_site


def shifted(shift, u):
    return ((u[0] - shift) ** 2 + u[1:] @ u[1:]) / 2


EXACT = Target(Partial(shifted, 0.0), UNBOUNDED)


@dataclass(frozen=True, eq=False)
class Biased(Target):
    """It stands in for a standard normal, and learns nothing."""

    def closer(self):
        return EXACT

    def log_weights(self, points, lp, driver):
        return -(points**2).sum(axis=1) / 2 - lp


@pytest.mark.parametrize(("shift", "given_up"), [(0.4, False), (1.5, True)])
def test_a_small_bias_is_reweighted_away_and_a_large_one_ends_the_stand_in(shift, given_up):
    """The weights leave exp(-shift^2) of the draws' worth."""
    lanes = lanes_on(Biased(Partial(shifted, shift), UNBOUNDED), np.eye(3), NutsChains)
    (points, stats), state, _ = sample(lanes, Budget(5000), 4)
    assert (lanes.target is EXACT, state.converged) == (given_up, True)
    assert_means((points[..., 0], 0), (points[..., 0] ** 2, 1))
    np.testing.assert_allclose(stats["lp"], -(points**2).sum(axis=-1) / 2, atol=1e-9)


def test_a_fit_of_a_thinned_record_agrees_with_quadrature_of_the_whole():
    site = drifting_site(3000)
    priors = {"base_efflux": LogNormal(1, 1), "q10": LogNormal(0.5, 1), "moisture_power": 0.8}
    priors |= {"sigma0": 0.1, "sigma1": 0.1}
    fit = sb.fit(site, "Q10", "WLS-EFF", priors=priors, holdout=0, starts=4, progress=False)
    assert isinstance(Posterior(fit.problem).target, StandIn)
    assert fit.converged

    rows = {name: column.to_numpy() for name, column in site.observations.items()}

    def log_density(log_base, log_q10):
        warmth = log_q10[..., None] * (rows["temperature"] - 20) / 10
        mean = np.exp(log_base[..., None] + warmth) * (rows["moisture"] / 0.2) ** 0.8
        terms = norm.logpdf(rows["efflux"], mean, 0.1 + 0.1 * mean).sum(axis=-1)
        prior = -((log_base - 1) ** 2 + (log_q10 - 0.5) ** 2) / 2
        return prior + fit.settings.fixed["weight"] * terms

    draws = np.log([fit.posterior["base_efflux"], fit.posterior["q10"]])
    grid = np.meshgrid(*(x.mean() + x.std() * np.linspace(-6, 6, 41) for x in draws))
    heights = log_density(*grid)
    weights = np.exp(heights - heights.max())
    for found, nodes in zip(draws, grid, strict=True):
        mean = np.average(nodes, weights=weights)
        variance = np.average((nodes - mean) ** 2, weights=weights)
        assert_means((found, mean), ((found - mean) ** 2, variance))
    assert np.ptp(fit.sample_stats["lp"][0].to_numpy() - log_density(*draws[:, 0])) < 1e-6


def test_a_mode_of_the_thinned_record_alone_is_put_down_and_teaches_nothing():
    problem = sb.problem(drifting_site(3000), "Q10", "WLS-EFF", starts=4, progress=False)
    stand_in, driver = Posterior(problem).target, Driver()
    points = problem.priors.sample(np.random.default_rng(0), 100)[:40] / 10
    own = driver.evaluator(stand_in)(points)[0]

    def exact(asked, driver):  # As if a reading that was thinned out ruled the first point out.
        return driver.evaluator(stand_in)(asked)[0] + 1e30 * (asked == points[0]).all(axis=1)

    spoilt = replace(stand_in, potentials=exact)
    optima = [Optimum(own[1] - 1, points[0]), Optimum(own[1], points[1])]
    np.testing.assert_array_equal(spoilt.confirmed(optima, driver)[0].point, points[1])
    after = driver.evaluator(spoilt.refined(points, driver))(points)[0]
    np.testing.assert_allclose(after, own)
