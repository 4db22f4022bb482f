"""Compare error models and soil models on rolling origins, never touching the last thirds.

Each candidate is fitted to the start of a calibration period and forecasts half as long again.
To afford hundreds of fits, the posterior is Laplace's: normal around the best mode, and carried
through the model linearly in the log efflux.

Usage: choice.py RESULTS.jsonl [MODEL/ERRORS ...]. A rerun adds what the file lacks.
"""

import sys
from dataclasses import replace

import jax
import numpy as np
from common import FIVE_COLLARS, collar, least_squares_rmse, run_jobs

import soilbayes as sb
from soilbayes.evaluate.scores import pointwise, score
from soilbayes.inference.likelihood import Likelihood
from soilbayes.inference.locate import locate
from soilbayes.inference.options import calibration_end
from soilbayes.inference.posterior import Posterior
from soilbayes.inference.priors import resolve_priors
from soilbayes.progress import Progress
from soilbayes.samplers.modes import whitening

ORIGINS = (1 / 2, 2 / 3)
ERRORS = """WSEP WSEP-AC WSEP-AC+ WST-ACR WST-ARMA WST-WD WST-2S
    WLS-EFF WSEP-EFF WT-EFF WST-EFF WSGT-EFF BST-EFF""".split()
MODELS = ["6C", "6C+roots+frost+wobble", "series", "DAMM", "Q10", "EXP"]
CANDIDATES = [f"pulse/{e}" for e in ERRORS] + [f"{m}/WST-EFF" for m in MODELS]


def forecast(candidate, name, port, origin):
    whole = collar(name, port)
    known = whole.until(calibration_end(whole))
    site = known.until(calibration_end(known, max(1 - 1.5 * origin, 0)))
    split = calibration_end(site)
    soil, errors = sb.model(candidate.split("/")[0]), sb.error_model(candidate.split("/")[1])
    priors, rng = resolve_priors([site], soil, errors, None)[0], np.random.default_rng(0)
    posterior = Posterior(priors, {"": Likelihood(site.until(split), soil, errors)})
    starts = posterior.starts(priors.sample(rng, 400))[:32]
    posterior, [best, *_] = locate(posterior, starts, 16, 1, Progress(False))
    likelihood, constrain = replace(posterior.likelihood, site=site), posterior.priors.constrain
    at_mode = constrain(best.point)[0]

    def member(step, key):
        near, centre = (likelihood.simulated(constrain(best.point + e * step)[0]) for e in (1e-3, 0))
        efflux = centre * jax.numpy.exp(1e3 * jax.numpy.log((near + 1e-12) / (centre + 1e-12)))
        return likelihood.sample(key, efflux, at_mode)

    steps = rng.standard_normal((200, len(priors.free))) @ whitening(posterior.target, best.point).T
    keys = jax.random.split(jax.random.key(0), len(steps))
    members = np.asarray(jax.jit(lambda *x: jax.lax.map(lambda one: member(*one), x))(steps, keys))
    later = (site.observations["time"] > split).to_numpy()
    observed = likelihood.observed[later]
    rows = pointwise(members[:, later], observed, 0.95).assign(observed=observed, log_density=0.0)
    scores, baseline = score(rows), least_squares_rmse(site, split)
    return {
        "rmse": scores["rmse"] / baseline,
        "crps": scores["crps"] / baseline,
        "coverage": scores["coverage"],
        "effective": posterior.weight("") * len(posterior.likelihood.observed),
    }


if __name__ == "__main__":
    jobs = [
        {"candidate": candidate, "name": name, "port": port, "origin": origin}
        for candidate in sys.argv[2:] or CANDIDATES
        for name, port in FIVE_COLLARS.items()
        for origin in ORIGINS
    ]
    results = run_jobs(forecast, jobs, sys.argv[1]).groupby("candidate", sort=False)
    table = results[["rmse", "crps", "coverage"]].median()
    table["worst rmse"], table["worst coverage"] = results["rmse"].max(), results["coverage"].min()
    table["mean crps"] = results["crps"].agg(lambda ratios: np.exp(np.log(ratios).mean()))
    print("Medians, with RMSE and CRPS over the RMSE of the least-squares regression")
    print(table.round(3).to_string())
