"""Compare error models and soil models on rolling origins, never touching the last thirds.

Each candidate is fitted to the start of a calibration period and forecasts half as long again.
To afford hundreds of fits, the posterior is Laplace's: normal around the best mode, and carried
through the model linearly in the log efflux.

Usage: choice.py RESULTS.jsonl [MODEL/ERRORS ...]. A rerun adds what the file lacks. A third part
of a candidate asks for wide priors, or for a drift of the level; the others have none.
"""

import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from common import FIVE_COLLARS, collar, least_squares_rmse, run_jobs
from numpyro.distributions import LogNormal, Normal

import soilbayes as sb
from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.posing import pose
from soilbayes.data.holdout import calibration_end
from soilbayes.data.spacing import HOUR
from soilbayes.diagnostics.scores import pointwise, score
from soilbayes.errors.distribution import ReadingsDistribution
from soilbayes.errors.level import Level
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.mode import find_mode
from soilbayes.fitting.posterior import Posterior
from soilbayes.fitting.search import again
from soilbayes.optimise.modes import whitening

ORIGINS = (1 / 2, 2 / 3)
ERRORS = ["WSEP", "WSEP-AC", "WSEP-AC+", "WSEP-ACR", "WSEP-ARMA", "WSEP-WD", "WSEP-2S"]
ERRORS += [f"{law}-EFF" for law in ("WLS", "WSEP", "WT", "WST", "WSGT", "BST")]
MODELS = ["6C", "6C+roots+frost+wobble", "DAMM", "Q10", "EXP"]
CANDIDATES = [f"pulse/{errors}" for errors in ERRORS] + [f"{m}/WSEP-EFF" for m in MODELS]
CANDIDATES += [f"pulse/WSEP-EFF/{change}" for change in ("wide", 0.15, 0.3, 0.45)]


def widened(soil):
    """Its log-normal and normal priors, with twice the standard deviation."""
    scaled = {n: p for n, p in soil.priors.items() if isinstance(p, LogNormal | Normal)}
    return {name: type(prior)(prior.loc, 2 * prior.scale) for name, prior in scaled.items()}


def forecast(candidate, name, port, origin):
    whole = collar(name, port)
    known = whole.until(calibration_end(whole))
    site = known.until(calibration_end(known, max(1 - 1.5 * origin, 0)))
    split = calibration_end(site)
    soil, errors, *change = candidate.split("/")
    soil, errors, rng = sb.model(soil), sb.error_model(errors), np.random.default_rng(0)
    problem, _ = pose(site, soil, errors, widened(soil) if change == ["wide"] else None)
    posterior, priors = Posterior(problem.until({"": split})), problem.priors
    starts = posterior.starts(priors.sample(rng, 400))[:8]
    posterior, optima = find_mode(posterior, starts, 8, Driver())
    [best, *_] = again(posterior.exact, optima[:1], Driver())  # The search may have thinned it.
    likelihood = replace(posterior.problem, sites=problem.sites).likelihoods[""]
    [fitted] = posterior.dense_streams

    def values_at(point):
        return priors.select(priors.constrain(point)[0], "", EFFLUX)

    log_efflux = jax.jit(lambda u: jnp.log(likelihood.distribution(values_at(u)).simulated + 1e-12))
    root = whitening(Driver().evaluator(posterior.exact), best.point)
    centre = log_efflux(best.point)
    slopes = np.array([log_efflux(best.point + 1e-3 * axis) - centre for axis in root.T]) / 1e-3
    efflux = np.exp(centre + rng.standard_normal((200, len(root))) @ slopes)

    at_mode = fitted.estimates | values_at(best.point)
    since = ((site.observations["time"] - split) / HOUR).to_numpy()
    later = since > 0
    if change and change != ["wide"]:
        interval = site.observation_interval * (site.step / HOUR)
        sd = errors.correlation.level_drift(at_mode | {"level_drift": float(*change)}, interval)
        efflux[:, later] *= Level.after(since[later]).factors(sd, len(efflux), rng)[:, 1:]

    @jax.jit
    def draw(key, simulated):
        spacing = likelihood.streams[0].spacing
        return ReadingsDistribution(errors, simulated, at_mode, spacing).sample(key)

    members = np.array([*map(draw, jax.random.split(jax.random.key(0), len(efflux)), efflux)])
    observed = likelihood.observed[later]
    rows = pointwise(members[:, later], observed, 0.95).assign(observed=observed, log_density=0.0)
    scores, baseline = score(rows), least_squares_rmse(site, split)
    return {
        "rmse": scores["rmse"] / baseline,
        "crps": scores["crps"] / baseline,
        "coverage": scores["coverage"],
        "effective": float(fitted.weight) * len(fitted.observed),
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
