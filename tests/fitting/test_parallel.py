"""Chains side by side. Each test needs a fresh process, since JAX's devices are set once."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

JAX_FIRST = """
import jax
jax.numpy.ones(3).block_until_ready()
import soilbayes as sb
from tests.helpers import regression_site

options = {"priors": "elshall2019", "holdout": 1 / 3, "starts": 2, "max_draws": 10}
fits = [sb.fit(regression_site(10), "4C", "SLS", **options, cores=n) for n in (1, 4)]
assert [fit.settings.cores for fit in fits] == [1, 4]
assert [fit.predictor(fit.site).cores for fit in fits] == [1, 4]
assert fits[0].posterior.identical(fits[1].posterior)
assert len(set(fits[0].posterior["cue"][:, -1].values)) == 4
"""

OWN_NUMPYRO_MODEL = """
import jax, numpy as np, numpyro
from numpyro.distributions import Uniform
from numpyro.infer import MCMC, NUTS
import soilbayes as sb
from soilbayes.distributions import AutoregressiveSeries
from tests.helpers import stormy_site

jax.config.update("jax_num_cpu_devices", 2)
site, soil = stormy_site(100), sb.model("4C")
observed = np.random.default_rng(0).normal(soil.simulate(site, {"cue": 0.4}).efflux, 0.1)

def model():
    efflux = soil.simulate(site, {"cue": numpyro.sample("cue", Uniform(0.1, 0.7))}).efflux
    numpyro.sample("efflux", AutoregressiveSeries(efflux, 0.1, 0.1, beta=0.1), obs=observed)

draws = []
for method in ("parallel", "sequential"):
    mcmc = MCMC(NUTS(model), num_warmup=150, num_samples=300, num_chains=2, chain_method=method,
                progress_bar=False)
    mcmc.run(jax.random.key(0))
    assert mcmc.chain_method == method
    draws.append(mcmc.get_samples()["cue"])
sd = draws[1].std()
assert abs(draws[0].mean() - draws[1].mean()) < 4 * sd * np.sqrt(2 / 100)
assert abs(draws[0].mean() - 0.4) < 4 * sd < 0.05
"""


def run(code):
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def test_the_same_draws_on_any_number_of_cores_with_jax_started_first():
    assert "Warming up\nSampling" in run(JAX_FIRST).stderr


def test_a_users_numpyro_model_on_two_devices():
    run(OWN_NUMPYRO_MODEL)
