"""The search, the map and both samplers' chains, on targets with known answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import binom, kstest, norm

from soilbayes.diagnostics.arviz_adapter import arviz
from soilbayes.diagnostics.convergence import diagnose, parameter_table
from soilbayes.fitting.chains import Start, start_at_mode
from soilbayes.fitting.dream_chains import DreamChains
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.from_prior import start_from_prior
from soilbayes.fitting.nuts_chains import NutsChains
from soilbayes.fitting.schedule import sample
from soilbayes.fitting.search import descend, search
from soilbayes.fitting.target import Target
from soilbayes.optimise.modes import hits, whitening
from soilbayes.optimise.secondary_modes import find_secondary_modes
from soilbayes.runtime.devices import CPU, Device
from soilbayes.samplers.leapfrog import Position, dividing_leapfrog, was_irreversible
from soilbayes.samplers.transport import learn_transport, linear_transport
from tests.samplers.calibration import replicate

UNBOUNDED = np.array([[-np.inf] * 3, [np.inf] * 3])


def ridge(u):
    """u0 and u1 are standard normal; u2 lies within 0.01 of a curved surface over them."""
    return (u[0] ** 2 + u[1] ** 2 + ((u[2] - u[0] ** 2 / 2 - 0.3 * u[0] * u[1]) / 0.01) ** 2) / 2


def walled(u):
    return jnp.where(u[0] < 1, u @ u / 2, jnp.inf)


def optimise(target, starts):
    return search(target, np.array(starts, float), len(starts), Driver(2))


def rivals(target, ends, draws, best):
    def climb():
        return descend(target, best[None], Driver())[0]

    return find_secondary_modes(Driver().evaluator(target), ends, draws, climb, "abc")


def trajectories(diverging):
    energy = np.random.default_rng(0).normal(size=diverging.shape)
    return {"diverging": diverging, "energy": energy, "reached_max_treedepth": 0 * diverging}


def chains_on(target, starts, kind, chains=4, device=CPU):
    rng = np.random.default_rng(0)
    start = start_at_mode(target, optimise(target, starts), chains, rng, Driver())
    return kind(target, start, rng, Driver(2, device))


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
    target = Target(lambda u: u @ precision @ u / 2, UNBOUNDED)
    root = whitening(Driver().evaluator(target), np.zeros(3))
    np.testing.assert_allclose(root.T @ precision @ root, np.eye(3), atol=1e-6)


@pytest.mark.parametrize("kind", [NutsChains, DreamChains])
@pytest.mark.parametrize(("chains", "device"), [(4, CPU), (64, Device("cpu-batched"))])
def test_a_thin_curved_ridge_has_its_exact_moments(kind, chains, device):
    starts = np.random.default_rng(0).normal(size=(4, 3))
    points, stats = sample(chains_on(Target(ridge, UNBOUNDED), starts, kind, chains, device), 3000)
    u0, u1, u2 = np.moveaxis(points, -1, 0)
    table = parameter_table({"u0": u0, "u0^2": u0**2, "u1^2": u1**2, "u2": u2, "lp": stats["lp"]})
    assert diagnose(points, stats).converged
    assert (abs(table["mean"] - [0, 1, 1, 0.5, -1.5]) < 4 * table["mcse_mean"]).all()


@pytest.mark.parametrize("kind", [NutsChains, DreamChains])
def test_failed_solves_are_rejected_and_counted(kind):
    target = Target(walled, UNBOUNDED, solves=lambda u: u[0] < 1)
    chains = chains_on(target, [[0.5, 1, 1], [2, 0, 0]], kind)
    points, stats = sample(chains, 250)
    assert points[..., 0].max() < 1
    assert 0 < stats["failed_solve"].sum() < chains.failed_solves


def test_divided_steps_reach_the_neck_of_a_funnel():
    """Neal's, with u0 ~ N(0, 4) and a fixed step that is unstable on the lower 30 % of it."""

    def funnel(u):
        return u[0] ** 2 / 8 + u[0] + (u[1:] ** 2).sum() / 2 * jnp.exp(-u[0])

    rng = np.random.default_rng(0)
    start = Start(np.zeros((4, 3)), linear_transport(np.zeros(3), np.diag([1.0, 1, 1]), rng))
    chains = NutsChains(Target(funnel, UNBOUNDED), start, rng, Driver(2))
    chains._step_size = 1.2
    first = chains.run(200)
    assert first.stats["diverging"].mean() > 0.01
    transport = chains.transport
    chains.warm_up_again(first, "")
    chains._step_size, chains.transport = 1.2, transport
    points, stats = chains.run(6000)
    u0 = points[..., 0]
    table = parameter_table({"mean": u0, "square": u0**2, "neck": 1.0 * (u0 < -3)})
    assert (abs(table["mean"] - [0, 4, norm.cdf(-1.5)]) < 4 * table["mcse_mean"]).all()
    assert table.at["neck", "mcse_mean"] < 0.01
    assert stats["diverging"].mean() < 0.01


def test_a_step_that_stands_is_undone_by_the_step_back():
    def potential(u):
        return (u**4).sum() * 5

    @jax.jit
    @jax.vmap
    def there_and_back(position, momentum):
        step = dividing_leapfrog(potential, 4)
        place = Position(position, potential(position), 0.0)
        there = step(0.5, None, (place, momentum, 0.0, jax.grad(potential)(position)))
        return there.z.spent, was_irreversible(there.z_grad), step(-0.5, None, there)

    positions, momenta = np.random.default_rng(0).normal(0, [[[0.5]], [[1.5]]], (2, 500, 3))
    spent, void, back = jax.tree.map(np.asarray, there_and_back(positions, momenta))
    assert void.any()
    assert {1, 4, 10} <= set(spent[~void])
    assert np.isfinite(back.potential_energy[~void]).all()
    np.testing.assert_allclose(back.z.point[~void], positions[~void], atol=1e-8)
    np.testing.assert_allclose(back.r[~void], momenta[~void], atol=1e-8)


@pytest.mark.usefixtures("optimised")
def test_each_dream_chain_finds_the_target_on_any_number_of_cores():
    """From the prior, and with an odd chain out."""
    target = Target(lambda u: ((u - 5) ** 2).sum() / 8, np.tile([[-np.inf], [np.inf]], 10))

    def run(cores):
        rng, work = np.random.default_rng(0), Driver(cores)
        start = start_from_prior(target, rng.normal(-20, 10, (4000, 10)), 3, rng, work)
        return sample(DreamChains(target, start, rng, work), 3000).points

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
    [rival] = rivals(target, ends, draws, draws[0])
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
    assert not rivals(target, ends, draws, np.array([-5.0, 0, 0]))


def test_chains_in_different_places_or_stuck_do_not_converge():
    draws = np.random.default_rng(0).normal(size=(4, 1000, 1))
    calm = trajectories(np.zeros((4, 1000), bool))
    assert diagnose(draws, calm).converged
    assert not diagnose(draws + np.arange(4)[:, None, None], calm).converged
    assert not diagnose(0 * draws, calm).converged
    assert not diagnose(draws, trajectories(np.arange(4000).reshape(4, -1) % 50 == 0)).converged


def test_many_short_chains_are_judged_by_whether_they_forgot_their_starts():
    rng = np.random.default_rng(0)
    own, starts = rng.normal(size=(256, 1, 1)), np.repeat(rng.normal(size=(8, 1, 1)), 32, 0)
    slow = 0.3 * own + rng.normal(size=(256, 16, 1))
    assert arviz().rhat(slow[..., 0]) > 1.02
    assert diagnose(slow).converged
    assert not diagnose(slow + 0.3 * starts).converged
    assert not diagnose(slow * np.exp(0.5 * starts)).converged
    between = (0.5 * starts[::32]).var(ddof=1)
    found = diagnose(slow + 0.5 * starts).max_rhat ** 2 - 1
    assert found == pytest.approx(between / 1.09, abs=4 * 2 * np.sqrt(between * 0.005 / 7))


def test_the_search_widens_only_where_its_first_starts_disagree():
    starts = np.random.default_rng(0).normal(0, 2, (512, 3))
    bowl, wells = (lambda u: u @ u), (lambda u: u @ u - 5 * jnp.cos(3 * u[0]) + 3 * u[0])
    counts = [len(search(Target(f, UNBOUNDED), starts, None, Driver())) for f in (bowl, wells)]
    assert counts == [48, 128]


@pytest.mark.parametrize("kind", [NutsChains, DreamChains])
@pytest.mark.usefixtures("optimised")
def test_intervals_are_calibrated(kind):
    """A right sampler fails the test of width about once in 1,000 seeds."""
    found = replicate(kind, replicates=24, max_draws=100, hurried=18)
    assert found.width_p_value() > 1e-3
    assert found.shrunk(0.3).width_p_value() < 1e-3
    shares = found.shares()
    assert min(kstest(column, "uniform").pvalue for _, column in shares.items()) > 1e-4
    # Intervals of half the right width would leave a third of the true values outside.
    misses = int((abs(shares - 0.5) > 0.475).sum().sum())
    assert misses <= binom(shares.size, 0.05).ppf(0.9999)
