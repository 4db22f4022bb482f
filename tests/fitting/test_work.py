"""Chains whose work would outgrow their budget stop early, say why, and can go on."""

from dataclasses import replace

import numpy as np
import pytest

from soilbayes.diagnostics.stall import check_stall
from soilbayes.fitting.checkpoint import Checkpoint
from soilbayes.fitting.dream_chains import DreamChains
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.nuts_chains import NutsChains
from soilbayes.fitting.schedule import Budget, sample
from soilbayes.fitting.work import Work, gradient_cost
from tests.fitting.targets import Fuse, lanes_on
from tests.fitting.test_regions import MIXTURE, STARTS, unbroken

pytestmark = pytest.mark.xdist_group("regions")


def run(kind, cost, max_draws, checkpoint, min_draws=0):
    driver = Driver(checkpoint=checkpoint, work=Work.for_draws(4 * max_draws))
    target = replace(MIXTURE, cost=cost)
    vars(target)["batch_kernel"] = MIXTURE.batch_kernel
    lanes = lanes_on(target, STARTS, kind, 4, driver)
    return sample(lanes, Budget(max_draws, min_draws), 4), driver.work


@pytest.mark.parametrize("kind", [NutsChains, DreamChains])
def test_costly_chains_stop_in_warm_up_and_keep_their_work(kind):
    kept, work = run(kind, 100, 5000, stopped := Fuse())
    assert (kept.stall.in_warm_up, kept.stall.modes) == (True, 1)
    assert work.spent < work.allowed / 2 < work.needed / 2

    again, recounted = run(kind, 100, 5000, replayed := Fuse(stopped.arrays()))
    np.testing.assert_equal(again.draws, kept.draws)
    assert (recounted, replayed.rows) == (work, 0)

    whole = unbroken(kind)[2].arrays()
    np.testing.assert_equal(stopped.arrays(), {name: whole[name] for name in stopped.arrays()})


def test_a_stopped_run_can_be_extended_and_a_larger_budget_finishes_it():
    extended, _ = run(NutsChains, 100, 5000, stopped := Checkpoint(), min_draws=100)
    assert (extended.stall.in_warm_up, extended.draws.points.shape[1]) == (True, 100)
    resumed, _ = run(NutsChains, 100, 50_000, Checkpoint(stopped.arrays()))
    np.testing.assert_equal(resumed, unbroken(NutsChains)[0])


@pytest.mark.parametrize(
    ("kind", "cost", "when"),
    [(NutsChains, 50, "during"), (DreamChains, 10, "during"), (NutsChains, 30, "early")],
)
def test_the_finding_names_stiffness_and_modes(kind, cost, when):
    kept, _ = run(kind, cost, 5000, Checkpoint(unbroken(kind)[2].arrays()))
    [finding] = check_stall(kept.stall, 16, kept.diagnostics, 0, ["cue"], 5000)
    assert f"stopped {when}" in finding.text
    assert "16 substeps, as a stiff model needs, and the posterior has several" in finding.text


def test_a_long_record_costs_no_more_of_the_budget_but_substeps_do():
    decade = 175_000
    assert gradient_cost(decade, decade) < gradient_cost(2 * decade, decade) == 1
    assert gradient_cost(16 * 1000, 1000) < 1 < gradient_cost(16 * 5000, 5000)
