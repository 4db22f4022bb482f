"""Rival modes get their masses, though no trajectory leads from one to the other."""

from functools import cache

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm

from soilbayes.fitting.dream_chains import DreamChains
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.nuts_chains import NutsChains
from soilbayes.fitting.schedule import Budget, sample
from soilbayes.fitting.target import Target
from tests.fitting.targets import UNBOUNDED, Fuse, assert_means, lanes_on

pytestmark = [
    pytest.mark.xdist_group("regions"),
    pytest.mark.parametrize("kind", [NutsChains, DreamChains]),
]


def mixture(u):
    """The higher mode is the narrow one, and holds less."""
    narrow, wide = norm.logpdf(u, 5, 0.2).sum(), norm.logpdf(u, -5, 1).sum()
    return -jnp.logaddexp(np.log(0.3) + narrow, np.log(0.7) + wide)


MIXTURE = Target(mixture, UNBOUNDED)
STARTS = [[5.1, 5, 5], [4.9, 5, 5], [-4, -4, -4]]


def run(kind, checkpoint, cores=1):
    driver = Driver(cores, checkpoint=checkpoint)
    lanes = lanes_on(MIXTURE, STARTS, kind, 4, driver)
    return sample(lanes, Budget(5000), 4), len(lanes.parts)


@cache
def unbroken(kind):
    return *run(kind, checkpoint := Fuse()), checkpoint


def test_each_mode_gets_its_mass_and_its_width(kind):
    ((points, stats), state, _), regions, _ = unbroken(kind)
    narrow = points[..., 0] > 0
    scores = np.where(narrow[..., None], (points - 5) / 0.2, points + 5)
    squares = (scores**2).mean(axis=-1)
    assert (regions, state.converged) == (2, True)
    assert_means((narrow, 0.3), (narrow * squares, 0.3), (~narrow * squares, 0.7))
    exact = -Driver().evaluator(MIXTURE)(points[0])[0]
    np.testing.assert_allclose(stats["lp"][0], exact, atol=1e-8)


def test_a_run_that_is_stopped_among_its_jumps_goes_on_to_the_same_draws(kind):
    whole, _, finished = unbroken(kind)
    arrays = finished.arrays()
    loops = {name: int(name.partition("/")[0]) for name in arrays}
    jumps = sorted({number for name, number in loops.items() if "/jumps/" in name})
    saved = {name: arrays[name] for name in arrays if loops[name] <= jumps[-5]}
    resumed, _ = run(kind, rest := Fuse(saved), cores=2)
    np.testing.assert_equal(resumed.draws, whole.draws)
    assert 0 < rest.rows < finished.rows / 2
