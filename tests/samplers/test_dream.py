"""MT-DREAM(ZS): the pure functions, and the numpyro kernel."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from numpyro.infer import MCMC
from scipy import stats

import soilbayes as sb
from soilbayes.diagnostics.arviz_adapter import arviz
from soilbayes.diagnostics.convergence import moments
from soilbayes.samplers import dream
from tests.samplers.targets import BANANA, BIMODAL, OPTIMISED, estimates, gaussian

CHAINS = 8000


def standard_normal(x):
    return -x @ x / 2


def in_square(x):
    return jnp.where(((x > 0) & (x < 1)).all(), 0.0, -jnp.inf)


#: Compiled whole, which is quicker than one operation at a time.
start_chains = jax.jit(dream.init, static_argnames=["log_density", "capacity"])


def advance(log_density, state, steps, adapt=False, **options):
    options = dream.Options(**{"archive_every": 0, **options})

    def generation(state, key):
        state, info = dream.step(key, state, log_density, options, adapt)
        return state, info._replace(candidates=None)  # They would fill 60 MB.

    def run(state):
        return jax.lax.scan(generation, state, jax.random.split(jax.random.key(0), steps))

    return jax.jit(run, compiler_options=OPTIMISED if len(state.positions) == CHAINS else {})(state)


def from_exact_draws(**options):
    """Chains that start in a 5-d standard normal, after 40 steps on a lopsided archive."""
    rng = np.random.default_rng(0)
    start, archive = rng.normal(size=(CHAINS, 5)), rng.gamma(2, size=(50, 5)) - 1.5
    state, _ = advance(
        standard_normal, start_chains(standard_normal, start, archive), 40, **options
    )
    assert (state.positions != start).all(axis=1).mean() > 0.9
    return np.asarray(state.positions)


@pytest.mark.parametrize("tries", [1, 5])
@pytest.mark.parametrize(
    "move", [{"snooker": 1}, {"snooker": 0, "unit_jumps": 0}, {"snooker": 0, "unit_jumps": 1}]
)
def test_each_move_keeps_its_target(move, tries):
    ends = from_exact_draws(tries=tries, **move)
    assert ends.var() == pytest.approx(1, abs=4 * np.sqrt(2 / ends.size))
    assert stats.kstest(ends.ravel(), "norm").pvalue > 1e-4


def test_that_check_catches_a_snooker_move_without_its_weight(monkeypatch):
    monkeypatch.setattr(dream.algorithm, "log_volume", lambda points, *_: jnp.zeros(len(points)))
    assert from_exact_draws(snooker=1).var() < 0.8


def test_bounds_bring_no_correlation_where_the_jumps_have_one():
    rng = np.random.default_rng(0)
    archive = rng.multivariate_normal([0.5, 0.5], 0.1 * np.array([[1, 0.95], [0.95, 1]]), 200)
    state, _ = advance(in_square, start_chains(in_square, rng.random((CHAINS, 2)), archive), 40)
    x, y = np.asarray(state.positions).T
    assert min(stats.kstest(side, "uniform").pvalue for side in (x, y)) > 1e-4
    assert abs(np.corrcoef(x, y)[0, 1]) < 4 / np.sqrt(CHAINS)


def test_a_chain_with_no_possible_candidate_stays():
    def only_origin(x):
        return jnp.where(x.any(), jnp.nan, 0.0)

    archive = np.random.default_rng(0).normal(size=(20, 2))
    state, info = advance(only_origin, start_chains(only_origin, np.zeros((3, 2)), archive), 20)
    assert info.impossible.all()
    assert not info.accepted.any()
    assert not state.positions.any()


@pytest.mark.parametrize("case", [gaussian(20), BIMODAL, BANANA], ids=["normal", "two", "banana"])
def test_moments_and_mode_weights(case):
    table = estimates(case, chains=16, generations=20_000, generator="rbg")  # Twice as fast.
    assert (abs(table["mean"] - table["exact"]) < 4 * table["mcse_mean"]).all(), table
    assert table["ess_bulk"].min() > 100


def test_crossover_learns_only_when_asked_and_favours_long_jumps():
    def ridge(x):  # Only a move in every coordinate can follow it.
        return -(x.mean() ** 2 + 1e4 * x.var()) / 2

    rng = np.random.default_rng(0)
    points = rng.normal(size=(120, 1)) + 0.01 * rng.normal(size=(120, 6))
    start = start_chains(ridge, points[:20], points[20:])
    np.testing.assert_array_equal(advance(ridge, start, 50)[0].crossover_weights, [1 / 3] * 3)
    weights = advance(ridge, start, 50, adapt=True)[0].crossover_weights
    assert weights[0] < weights[1] < weights[2]


def test_a_full_archive_stays_a_fair_sample_of_the_past():
    rng = np.random.default_rng(0)
    first = rng.normal(size=(1000, 2))
    start = start_chains(standard_normal, rng.normal(size=(10, 2)), first, capacity=1000)
    state, _ = advance(standard_normal, start, 600, archive_every=2)
    assert state.archived == 4000
    survivors = int((state.archive == first).all(axis=1).sum())
    assert stats.binomtest(survivors, 1000, 1 / 4).pvalue > 1e-4


def test_an_archive_that_cannot_span_the_space_is_refused():
    with pytest.raises(sb.InputError, match="give about 50 points"):
        dream.init(standard_normal, np.zeros((3, 5)), np.eye(5))


def test_the_kernel_stores_states_and_not_proposals():
    def model():
        numpyro.sample("x", dist.Normal(0, 1))
        rate = numpyro.sample("rate", dist.Gamma(2, 1).expand([2]))
        numpyro.deterministic("total", rate.sum())
        numpyro.sample("count", dist.Poisson(rate), obs=np.array([0, 7]))

    options = {"num_warmup": 500, "num_samples": 4000, "progress_bar": False}
    mcmc = MCMC(dream.MTDREAM(model), num_chains=3, chain_method="vectorized", **options)
    mcmc.run(jax.random.key(0), extra_fields=("accepted",))
    draws = jax.device_get(mcmc.get_samples(group_by_chain=True))

    moved = np.diff(np.dstack([draws["x"], draws["rate"]]), axis=1).any(axis=2)
    accepted = mcmc.get_extra_fields(group_by_chain=True)["accepted"][:, 1:]
    np.testing.assert_array_equal(moved, accepted)
    assert 0.2 < moved.mean() < 0.9
    for name, exact in {"x": stats.norm(), "total": stats.gamma(11, scale=0.5)}.items():
        found = moments(draws[name])
        assert found["mean"] == pytest.approx(exact.mean(), abs=4 * found["mcse_mean"])
        assert found["sd"] == pytest.approx(exact.std(), abs=4 * found["mcse_sd"])
    assert arviz().from_numpyro(mcmc).posterior["rate"].shape == (3, 4000, 2)

    mcmc.post_warmup_state = mcmc.last_state
    mcmc.run(mcmc.post_warmup_state.rng_key)
    assert mcmc.last_state.inner.generation == 8500
    with pytest.raises(sb.InputError, match="vectorized"):
        MCMC(dream.MTDREAM(model), **options).run(jax.random.key(0))
