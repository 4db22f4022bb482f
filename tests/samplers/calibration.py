"""Simulation-based calibration (Talts et al. 2018) of one pool with SEP-AC errors."""

import jax
import numpy as np
import pandas as pd
from numpyro.distributions import LogNormal, Uniform

import soilbayes as sb
from soilbayes.inference.likelihood import Likelihood
from soilbayes.inference.priors import resolve_priors
from soilbayes.progress import Progress
from soilbayes.samplers import Target
from soilbayes.samplers.chains import start_at_mode
from soilbayes.samplers.modes import search
from soilbayes.samplers.schedule import sample
from tests.helpers import one_pool, stormy_site

PRIORS = {
    "supply": 1e-3,
    "sigma0": LogNormal(np.log(0.2), 0.3),
    "xi": LogNormal(0, 0.3),
    "beta": Uniform(-0.3, 0.8),
    "phi1": Uniform(0, 0.9),
}


def shares_below_truth(kind, replicates, max_draws):
    """For each simulated record, the share of draws below each true value. It should be uniform.

    The column ``lp`` does the same for the log density, which a sampler that ignored the data
    would fail (Modrák et al. 2023).
    """
    site, errors = stormy_site(100), sb.error_model("SEP-AC")
    soil = one_pool(lambda c, d, p: p.k * 2 ** ((d.temperature - 20) / 10))
    priors, _ = resolve_priors(site, soil, errors, PRIORS)
    likelihood = Likelihood(site, soil, errors)
    observed = jax.new_ref(jax.numpy.zeros(100))  # Mutable, so that one compilation serves all.

    def law(point):
        values, log_prior = priors.constrain(point)
        return likelihood.law(likelihood.simulated(values), values), log_prior

    def potential(point):
        series, log_prior = law(point)
        return -(log_prior + series.log_prob(observed[...]))

    simulate = jax.jit(lambda point, key: law(point)[0].sample(key))
    target, rng = Target(potential, priors.bounds), np.random.default_rng(0)
    truths, starts = np.split(priors.sample(rng, replicates + 4), [replicates])
    rows, compiled = [], {}
    for seed, truth in enumerate(truths):
        observed[...] = simulate(truth, jax.random.key(seed))
        start = start_at_mode(target, search(target, starts, 4, 1, lambda: None), 2, rng)
        chains = kind(target, start, rng, 1, Progress(False))
        vars(chains).update(compiled)
        points, stats = sample(chains, max_draws)
        compiled = {k: v for k, v in vars(chains).items() if k in ("_transition", "_advance")}
        below = (points < truth).mean(axis=(0, 1))
        rows.append([*below, (-stats["lp"] > target.value_and_gradient(truth)[0]).mean()])
    return pd.DataFrame(rows, columns=[*priors.names, "lp"])
