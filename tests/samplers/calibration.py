"""Simulation-based calibration (Talts et al. 2018) of one pool with SEP-AC errors."""

import jax
import numpy as np
import pandas as pd
from numpyro.distributions import LogNormal, Uniform

import soilbayes as sb
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.priors import resolve_priors
from soilbayes.fitting.chains import start_at_mode
from soilbayes.fitting.driver import Workspace
from soilbayes.fitting.schedule import sample
from soilbayes.fitting.target import Target
from soilbayes.optimise.modes import search
from tests.helpers import one_pool, stormy_site

PRIORS = {
    "supply": 1e-3,
    "sigma0": LogNormal(np.log(0.2), 0.3),
    "xi": LogNormal(0, 0.3),
    "beta": Uniform(-0.3, 0.8),
    "phi1": Uniform(0, 0.9),
}


class Replicable(Likelihood):
    """Its observations can be replaced, so that one compilation serves every replicate."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        vars(self)["holder"] = jax.new_ref(jax.numpy.zeros(len(self.site.observations)))

    @property
    def observed(self):
        return self.holder[...]


def shares_below_truth(kind, replicates, max_draws):
    """For each simulated record, the share of draws below each true value. It should be uniform.

    The column ``lp`` does the same for the log density, which a sampler that ignored the data
    would fail (Modrák et al. 2023).
    """
    site, errors = stormy_site(100), sb.error_model("SEP-AC")
    soil = one_pool(lambda c, d, p: p.k * 2 ** ((d.temperature - 20) / 10))
    priors, _ = resolve_priors([site], soil, errors, PRIORS)
    likelihood = Replicable(site, soil, errors)

    def potential(point):
        values, log_prior = priors.constrain(point)
        return -(log_prior + likelihood.log_density(values))

    @jax.jit
    def simulate(point, key):
        values, _ = priors.constrain(point)
        return likelihood.sample(key, likelihood.simulated(values), values)

    target, rng = Target(potential, priors.bounds), np.random.default_rng(0)
    truths, starts = np.split(priors.sample(rng, replicates + 4), [replicates])
    rows = []
    for seed, truth in enumerate(truths):
        likelihood.holder[...] = simulate(truth, jax.random.key(seed))
        start = start_at_mode(target, search(target, starts, 4, Workspace()), 2, rng)
        points, stats = sample(kind(target, start, rng, Workspace()), max_draws)
        below = (points < truth).mean(axis=(0, 1))
        rows.append([*below, (-stats["lp"] > target.value_and_gradient(truth)[0]).mean()])
    return pd.DataFrame(rows, columns=[*priors.names, "lp"])
