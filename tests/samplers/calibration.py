"""Simulation-based calibration (Talts et al. 2018) of one pool with SEP-AC errors."""

from functools import cache
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
import pandas as pd
from numpyro.distributions import LogNormal, Uniform
from scipy.stats import norm, rankdata

import soilbayes as sb
from soilbayes.fitting.chains import start_at_mode
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.search import search
from soilbayes.fitting.target import Target
from tests.helpers import one_pool, stormy_site

PRIORS = {
    "supply": 1e-3,
    "sigma0": LogNormal(np.log(0.2), 0.3),
    "xi": LogNormal(0, 0.3),
    "beta": Uniform(-0.3, 0.8),
    "phi1": Uniform(0, 0.9),
}


class Replicates(NamedTuple):
    """True values, by record and quantity, and draws of them, by record, draw and quantity.

    The last quantity, ``lp``, is the log density, by which a sampler that ignored the data would
    fail (Modrák et al. 2023).
    """

    names: list[str]
    truths: np.ndarray
    draws: np.ndarray

    def shares(self):
        """For each record, the share of draws below each true value. It should be uniform."""
        return pd.DataFrame((self.draws < self.truths[:, None]).mean(axis=1), columns=self.names)

    def shrunk(self, share):
        """The same with the parameters' draws moved this share of the way to their mean."""
        shift = share * (self.draws.mean(axis=1, keepdims=True) - self.draws)
        return self._replace(draws=self.draws + shift * (np.array(self.names) != "lp"))

    def width_p_value(self):
        """Test the mean squared normal score of the parameters' true ranks, on both sides.

        If the sampler is right, then the truth is like any of its draws. So the statistic's null
        distribution comes from putting a draw in its place, however the parameters are correlated.
        """
        pooled = np.hstack([self.truths[:, None], self.draws])[..., :-1]
        records, count, _ = pooled.shape
        squares = (norm.ppf((rankdata(pooled, axis=1) - 0.5) / count) ** 2).mean(axis=2)
        picks = np.random.default_rng(0).integers(count, size=(100_000, records))
        above = (squares[np.arange(records), picks].mean(axis=1) > squares[:, 0].mean()).mean()
        return 2 * min(above, 1 - above)


@cache
def _density():
    soil = one_pool(lambda c, d, p: p.k * 2 ** ((d.temperature - 20) / 10))
    site = stormy_site(60)
    site = sb.read(site.to_dataframe().assign(efflux=np.asarray(soil.simulate(site).efflux)))
    return sb.problem(site, soil, "SEP-AC", priors=PRIORS).density


@jax.jit
def _simulate(density, point, seed):
    [efflux] = density.observations(density.priors.constrain(point)[0])
    return efflux.distribution.sample(jax.random.key(seed))


@cache
def _record(seed):
    """A truth from the prior, the target of a record that it gave, and that target's optima."""
    density = _density()
    truth, *starts = density.priors.sample(np.random.default_rng(seed), 100)[:5]
    readings = np.asarray(_simulate(density, truth, seed))
    density = eqx.tree_at(lambda d: d.likelihoods[0].streams[0].observed, density, readings)
    target = Target(density, density.priors.bounds)
    return truth, target, search(target, np.array(starts), 4, Driver())


def replicate(kind, replicates, max_draws, hurried=0):
    """Sample the posteriors of so many simulated records. They share all their kernels.

    The last few are `hurried` through a single round of warm-up, at half the cost.
    """
    rng, truths, draws = np.random.default_rng(0), [], []
    lanes = kind.lanes_for(4) // 2  # One core's share.
    for truth, target, optima in map(_record, range(replicates)):
        start = start_at_mode(target, optima, lanes, rng, driver := Driver())
        chains = kind(target, start, rng, driver)
        if len(draws) < replicates - hurried:
            chains.warm_up()
        else:
            chains.run(10, adapt=True)
            chains._learn(chains.run(80 // lanes, adapt=True).points)
            chains.run(10, adapt=True)
        points, stats = chains.run(2 * max_draws // lanes)
        truths.append([*truth, -driver.evaluator(target)(truth[None])[0][0]])
        draws.append(np.concatenate(np.dstack([points, stats["lp"]])))
    return Replicates([*_density().priors.names, "lp"], np.array(truths), np.array(draws))


def shares_below_truth(kind, replicates, max_draws):
    """See `Replicates.shares`."""
    return replicate(kind, replicates, max_draws).shares()
