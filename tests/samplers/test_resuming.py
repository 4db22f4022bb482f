"""A run that is stopped anywhere goes on to the draws of an unbroken one."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soilbayes.fitting.chains import start_at_mode
from soilbayes.fitting.checkpoint import Journal
from soilbayes.fitting.dream_chains import DreamChains
from soilbayes.fitting.driver import Workspace
from soilbayes.fitting.from_prior import start_from_prior
from soilbayes.fitting.schedule import sample
from soilbayes.fitting.target import Target
from soilbayes.optimise.modes import search
from soilbayes.runtime.devices import Device
from soilbayes.samplers.nuts import NutsChains

BANANA = Target(
    lambda u: u[0] ** 2 / 2 + jnp.abs(u[1] - u[0] ** 2), np.tile([[-np.inf], [np.inf]], 2)
)


class Fuse(Journal):
    """Counts the rows that are computed, and interrupts after so many."""

    def __init__(self, earlier=None, rows=np.inf):
        super().__init__(earlier)
        self.rows, self.limit = 0, rows

    def save(self, only_if_due=False):
        with self.lock:
            self.rows += 1
            if self.rows >= self.limit:
                raise KeyboardInterrupt


def run(kind, journal, device="cpu", from_prior=False, cores=2, budget=(60, 0)):
    rng, work = np.random.default_rng(0), Workspace(cores, Device(device), journal=journal)
    prior = rng.normal(size=(500, 2))
    if from_prior:
        start = start_from_prior(BANANA, prior, 3, rng, work)
    else:
        start = start_at_mode(BANANA, search(BANANA, prior, 6, work), 3, rng)
    chains = kind(BANANA, start, rng, work)
    draws = sample(chains, *budget)
    learned = [getattr(chains, name, 0) for name in ("_past", "_crossover", "_step_size")]
    return [draws.points, *draws.stats.values(), chains.evaluations, *learned, rng.random()]


@pytest.mark.parametrize(
    "how",
    [
        {"kind": NutsChains},
        {"kind": NutsChains, "device": "cpu-batched"},
        {"kind": DreamChains},
        {"kind": DreamChains, "from_prior": True, "device": "cpu-batched"},
    ],
    ids=["NUTS", "batched NUTS", "DREAM", "batched DREAM from the prior"],
)
def test_stops_change_nothing_and_repeat_no_work(how):
    unbroken = run(journal=(whole := Fuse()), **how)

    @settings(max_examples=2)
    @given(st.integers(whole.rows // 5, whole.rows // 2), st.integers(1, 6))
    def resumed(usual, first):
        saved, rows = None, 0
        for limit, cores in zip([first, *[usual] * 9], itertools.cycle([1, 2])):
            journal = Fuse(saved, limit)
            try:
                found = run(journal=journal, cores=cores, **how)
                break
            except KeyboardInterrupt:
                saved = journal.arrays()
            finally:
                rows += journal.rows
        np.testing.assert_equal(found, unbroken)
        assert rows == whole.rows

    resumed()


@pytest.mark.parametrize("kind", [NutsChains, DreamChains])
def test_a_longer_run_begins_with_the_shorter(kind):
    short = run(kind, first := Journal())
    extended = run(kind, journal := Fuse(first.arrays()), budget=(60, 100))
    np.testing.assert_equal(extended, run(kind, Journal(), budget=(60, 100)))
    np.testing.assert_array_equal(extended[0][:, :60], short[0])
    assert extended[0].shape[1] == 100
    assert journal.rows <= 3 * 40 + 1
    np.testing.assert_equal(run(kind, Journal(journal.arrays())), short)
    for budget, new_draws in (((60, 80), 0), ((60, 110), 10), ((80, 0), 1)):
        found = run(kind, again := Fuse(journal.arrays()), budget=budget)
        np.testing.assert_array_equal(found[0][:, :80], extended[0][:, :80])
        assert found[0].shape[1] == max(budget)
        assert again.rows <= 3 * new_draws
