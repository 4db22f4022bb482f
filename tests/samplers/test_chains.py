"""The search, the map and both samplers' chains, on targets with known answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import binom, kstest

from soilbayes.evaluate.convergence import diagnose, parameter_table
from soilbayes.progress import Progress
from soilbayes.samplers import Target
from soilbayes.samplers.chains import start_at_mode
from soilbayes.samplers.dream.chains import DreamChains
from soilbayes.samplers.dream.explore import start_from_prior
from soilbayes.samplers.modes import hits, search, whitening
from soilbayes.samplers.nuts import NutsChains
from soilbayes.samplers.rivals import find_rivals
from soilbayes.samplers.schedule import sample
from soilbayes.samplers.transport import learn_transport
from tests.samplers.calibration import shares_below_truth

UNBOUNDED = np.array([[-np.inf] * 3, [np.inf] * 3])


def ridge(u):
    """u0 and u1 are standard normal; u2 lies within 0.01 of a curved surface over them."""
    return (u[0] ** 2 + u[1] ** 2 + ((u[2] - u[0] ** 2 / 2 - 0.3 * u[0] * u[1]) / 0.01) ** 2) / 2


def optimise(target, starts):
    return search(target, np.array(starts, float), len(starts), 2, lambda _: None)


def chains_on(target, starts, kind):
    rng = np.random.default_rng(0)
    start = start_at_mode(target, optimise(target, starts), 4, rng)
    return kind(target, start, rng, 2, Progress(False))


def test_the_map_inverts_and_knows_its_jacobian():
    rng = np.random.default_rng(0)
    points = rng.gamma(3, size=(300, 3)).cumsum(axis=1) / 5 - 1
    bounds = np.array([[0.2, 0, -np.inf], [0.8, np.inf, np.inf]])
    transport = learn_transport(points, rng.normal(size=(300, 3)), bounds)
    constants = []
    for normal in rng.normal(size=(4, 3)):
        point, log_jacobian = transport.forward(normal)
        np.testing.assert_allclose(transport.inverse(np.asarray(point)), normal, atol=1e-9)
        jacobian, _ = jax.jacfwd(transport.forward, has_aux=True)(normal)
        constants.append(np.linalg.slogdet(jacobian)[1] - log_jacobian)
    assert np.ptp(constants) < 1e-9


def test_whitening_recovers_an_ill_conditioned_covariance():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    precision = rotation @ np.diag([1, 1e3, 1e7]) @ rotation.T
    root = whitening(Target(lambda u: u @ precision @ u / 2, UNBOUNDED), np.zeros(3))
    np.testing.assert_allclose(root.T @ precision @ root, np.eye(3), atol=1e-6)


@pytest.mark.parametrize("kind", [NutsChains, DreamChains])
def test_a_thin_curved_ridge_has_its_exact_moments(kind):
    starts = np.random.default_rng(0).normal(size=(4, 3))
    points, stats = sample(chains_on(Target(ridge, UNBOUNDED), starts, kind), 3000)
    u0, u1, u2 = np.moveaxis(points, -1, 0)
    table = parameter_table({"u0": u0, "u0^2": u0**2, "u1^2": u1**2, "u2": u2, "lp": stats["lp"]})
    assert diagnose(points, stats.get("diverging")).converged
    assert (abs(table["mean"] - [0, 1, 1, 0.5, -1.5]) < 4 * table["mcse_mean"]).all()


@pytest.mark.parametrize("kind", [NutsChains, DreamChains])
def test_failed_solves_are_rejected_and_counted(kind):
    def potential(u):
        return jnp.where(u[0] < 1, u @ u / 2, jnp.inf)

    target = Target(potential, UNBOUNDED, solves=lambda u: u[0] < 1)
    chains = chains_on(target, [[0.5, 1, 1], [2, 0, 0]], kind)
    points, stats = sample(chains, 250)
    assert points[..., 0].max() < 1
    assert 0 < stats["failed_solve"].sum() < chains.failed_solves


def test_each_dream_chain_finds_the_target_on_any_number_of_cores():
    """From the prior, and with an odd chain out."""
    target = Target(lambda u: ((u - 5) ** 2).sum() / 8, np.tile([[-np.inf], [np.inf]], 10))

    def run(cores):
        rng, quiet = np.random.default_rng(0), Progress(False)
        start = start_from_prior(target, rng.normal(-20, 10, (4000, 10)), 3, rng, cores, quiet)
        return sample(DreamChains(target, start, rng, cores, quiet), 3000).points

    points = run(2)
    np.testing.assert_array_equal(points, run(1))
    for chain in points:
        table = parameter_table({"mean": chain.T, "variance": (chain.T - 5) ** 2})
        assert (abs(table["mean"] - [5, 4]) < 4 * table["mcse_mean"]).all()


def test_a_lower_but_wider_mode_is_a_rival_with_its_mass():
    def mixture(u):
        narrow = jnp.log(0.7) + jax.scipy.stats.norm.logpdf(u, 5, 0.1).sum()
        return -jnp.logaddexp(narrow, jnp.log(0.3) + jax.scipy.stats.norm.logpdf(u, -5, 1).sum())

    target = Target(mixture, UNBOUNDED)
    ends = optimise(target, [[5.1, 5, 5], [4.9, 5, 5], [-4, -4, -4], [-6, -5, -4]])
    draws = np.random.default_rng(0).normal(5, 0.1, (500, 3))
    [rival] = find_rivals(target, ends, draws, draws[0], "abc")
    assert hits(ends) == 2
    assert rival.odds == pytest.approx(0.3 / 0.7, abs=0.01)


def test_the_neck_of_a_funnel_is_no_rival_to_its_mouth():
    def funnel(u):  # u0 is N(0, 9), yet the density peaks at u0 = -18.
        return u[0] ** 2 / 18 + 2 * u[0] + (u[1:] ** 2).sum() / 2 * jnp.exp(-2 * u[0])

    draws = np.random.default_rng(0).normal(size=(500, 3)) * [3, 1, 1]
    draws[:, 1:] *= np.exp(draws[:, :1])
    target = Target(funnel, UNBOUNDED)
    ends = optimise(target, [[0, 0, 0]])
    assert ends[0].point[0] < draws[:, 0].min() - 3
    assert not find_rivals(target, ends, draws, np.array([-5.0, 0, 0]), "abc")


def test_chains_in_different_places_or_stuck_do_not_converge():
    draws, calm = np.random.default_rng(0).normal(size=(4, 1000, 1)), np.zeros((4, 1000), bool)
    assert diagnose(draws, calm).converged
    assert not diagnose(draws + np.arange(4)[:, None, None], calm).converged
    assert not diagnose(0 * draws, calm).converged
    assert not diagnose(draws, np.arange(4000).reshape(4, -1) % 50 == 0).converged


@pytest.mark.parametrize("kind", [NutsChains, DreamChains])
def test_intervals_are_calibrated(kind):
    shares = shares_below_truth(kind, replicates=12, max_draws=100)
    assert min(kstest(column, "uniform").pvalue for _, column in shares.items()) > 1e-4
    # Intervals of half the right width would leave a third of the true values outside.
    misses = int((abs(shares - 0.5) > 0.475).sum().sum())
    assert misses <= binom(shares.size, 0.05).ppf(0.9999)
