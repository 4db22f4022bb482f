"""Bare targets, and ways to sample them and to interrupt that."""

import numpy as np

from soilbayes.diagnostics.convergence import parameter_table
from soilbayes.fitting.chains import start_at_mode
from soilbayes.fitting.checkpoint import Checkpoint
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.regions import Regions
from soilbayes.fitting.search import search
from soilbayes.optimise.modes import distinct

UNBOUNDED = np.array([[-np.inf] * 3, [np.inf] * 3])


class Fuse(Checkpoint):
    """Counts the rows that are computed, and interrupts after so many."""

    def __init__(self, earlier=None, rows=np.inf):
        super().__init__(earlier)
        self.rows, self.limit = 0, rows

    def save(self, only_if_due=False):
        with self.lock:
            self.rows += 1
            if self.rows >= self.limit:
                raise KeyboardInterrupt


def optimise(target, starts, driver=None):
    return search(target, np.array(starts, float), len(starts), driver or Driver())


def lanes_on(target, starts, kind, chains=4, driver=None):
    """The lanes of so many chains, set up as in a fit."""
    rng, driver = np.random.default_rng(0), driver or Driver()
    optima = optimise(target, starts, driver)
    start = start_at_mode(target, optima, kind.lanes_for(chains), rng, driver)
    leads = [optima[group[0]] for group in distinct(optima)[1:]]
    return Regions(kind(target, start, rng, driver), optima[0], leads)


def assert_means(*pairs):
    """Check that the draws in each pair average its exact value, within 4 Monte Carlo errors."""
    draws, exact = zip(*pairs, strict=True)
    table = parameter_table({number: 1.0 * each for number, each in enumerate(draws)})
    assert (abs(table["mean"] - [*exact]) < 4 * table["mcse_mean"]).all(), table.assign(
        exact=[*exact]
    )
