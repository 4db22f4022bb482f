"""A run that is stopped anywhere goes on to the draws of an unbroken one."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soilbayes.fitting.chains import start_at_mode
from soilbayes.fitting.checkpoint import Checkpoint
from soilbayes.fitting.dream_chains import DreamChains
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.from_prior import start_from_prior
from soilbayes.fitting.nuts_chains import NutsChains
from soilbayes.fitting.regions import Regions
from soilbayes.fitting.schedule import Budget, sample
from soilbayes.fitting.search import search
from soilbayes.fitting.target import Target
from soilbayes.runtime.devices import Device
from tests.fitting.targets import Fuse

BANANA = Target(
    lambda u: u[0] ** 2 / 2 + jnp.abs(u[1] - u[0] ** 2), np.tile([[-np.inf], [np.inf]], 2)
)
LEARNED = {NutsChains: ["_step_size"], DreamChains: ["_past", "_crossover"]}


def run(kind, checkpoint, device="cpu", from_prior=False, cores=2, budget=(60, 0)):
    rng, driver = np.random.default_rng(0), Driver(cores, Device(device), checkpoint=checkpoint)
    prior, lanes = rng.normal(size=(500, 2)), kind.lanes_for(3)
    if from_prior:
        start = start_from_prior(BANANA, prior, lanes, rng, driver)
    else:
        start = start_at_mode(BANANA, search(BANANA, prior, 6, driver), lanes, rng, driver)
    chains = kind(BANANA, start, rng, driver)
    draws = sample(Regions(chains), Budget(*budget), 3).draws
    learned = [getattr(chains, name) for name in LEARNED[kind]]
    return [draws.points, *draws.stats.values(), chains.evaluations, *learned, rng.random()]


@pytest.mark.parametrize(
    "how",
    [
        {"kind": NutsChains},
        {"kind": DreamChains},
        {"kind": DreamChains, "from_prior": True, "device": "cpu-batched"},
    ],
    ids=["NUTS", "DREAM", "batched DREAM from the prior"],
)
def test_stops_change_nothing_and_repeat_no_work(how):
    unbroken = run(checkpoint=(whole := Fuse()), **how)

    @settings(max_examples=2)
    @given(st.integers(whole.rows // 5, whole.rows // 2), st.integers(1, 6))
    def resumed(usual, first):
        saved, rows = None, 0
        for limit, cores in zip([first, *[usual] * 9], itertools.cycle([1, 2])):
            checkpoint = Fuse(saved, limit)
            try:
                found = run(checkpoint=checkpoint, cores=cores, **how)
                break
            except KeyboardInterrupt:
                saved = checkpoint.arrays()
            finally:
                rows += checkpoint.rows
        np.testing.assert_equal(found, unbroken)
        assert rows == whole.rows

    resumed()


@pytest.mark.parametrize("kind", [NutsChains, DreamChains])
def test_a_longer_run_begins_with_the_shorter(kind):
    short = run(kind, first := Checkpoint())
    extended = run(kind, checkpoint := Fuse(first.arrays()), budget=(60, 100))
    np.testing.assert_equal(extended, run(kind, Checkpoint(), budget=(60, 100)))
    np.testing.assert_array_equal(extended[0][:, :60], short[0])
    assert extended[0].shape[1] == 100
    assert checkpoint.rows <= 3 * 40 + 1
    np.testing.assert_equal(run(kind, Checkpoint(checkpoint.arrays())), short)
    for budget, new_draws in (((60, 80), 0), ((60, 110), 10), ((80, 0), 1)):
        found = run(kind, again := Fuse(checkpoint.arrays()), budget=budget)
        if budget[1] or kind is DreamChains:
            np.testing.assert_array_equal(found[0][:, :80], extended[0][:, :80])
        else:  # A larger budget lengthens each of a chain's lanes.
            assert np.isin(short[0], found[0]).all()
        assert found[0].shape[1] == max(budget)
        assert again.rows <= 3 * new_draws
