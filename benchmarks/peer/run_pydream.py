"""PyDREAM on the model that pydream_race.py leaves in the working folder. Needs no JAX."""

import math
import sys
import time

import numpy as np
from numba import njit
from pydream.core import run_dream
from pydream.parameters import FlatParam

CHAINS = 4
GIVEN = dict(np.load("given.npz"))
with open("model.py") as source:  # noqa: PTH123
    exec(source.read(), namespace := {"np": np})
simulate = njit(namespace["simulate"], fastmath={"contract", "arcp"}, error_model="numpy")


@njit(error_model="numpy")
def log_likelihood(efflux, positions, observed, sigma0, sigma1, xi, beta):
    """WSEP, from Eq. 13 of Elshall et al. (2019)."""
    half = (1 + beta) / 2
    g1, g3 = math.gamma(half), math.gamma(3 * half)
    m = math.gamma(2 * half) / math.sqrt(g1 * g3)
    shift, spread = m * (xi - 1 / xi), math.sqrt((1 - m**2) * (xi**2 + xi**-2) + 2 * m**2 - 1)
    c, omega = (g3 / g1) ** (0.5 / half), math.sqrt(g3) / (2 * half * g1**1.5)
    total = len(observed) * math.log(2 * spread * omega / (xi + 1 / xi))
    for position, value in zip(positions, observed):  # noqa: B905
        step = min(int(position), len(efflux) - 2)
        mean = efflux[step] + (position - step) * (efflux[step + 1] - efflux[step])
        sd = sigma0 + sigma1 * mean
        z = shift + spread * (value - mean) / sd
        total -= math.log(sd) + c * (z / xi if z > 0 else -z * xi) ** (1 / half)
    return total


def log_posterior(point):
    """On soilbayes's coordinates: the logit of a uniform parameter, the log of a log-normal."""
    uniform, (a, b) = GIVEN["uniform"], GIVEN["priors"]
    values = np.where(uniform, a + (b - a) / (1 + np.exp(-point)), np.exp(point))
    prior = np.where(uniform, point - 2 * np.logaddexp(0, point), -(((point - a) / b) ** 2) / 2)
    efflux = simulate(values, GIVEN["series"])
    total = prior.sum() + log_likelihood(efflux, *GIVEN["observations"], *values[-4:])
    return total if np.isfinite(total) else -np.inf


if __name__ == "__main__":
    archive = GIVEN["archive"]
    offsets = [log_posterior(point) for point in archive[:20]] - GIVEN["lp"][:20]
    assert np.ptp(offsets) < 1e-6, "The two posteriors differ."
    np.save("archive.npy", archive.ravel())
    nap = time.sleep
    time.sleep = lambda seconds: nap(min(seconds, 0.01))

    began = time.perf_counter()
    draws, _ = run_dream(
        FlatParam(archive[0]),
        log_posterior,
        nchains=CHAINS,
        niterations=int(sys.argv[1]),
        start=list(archive[:CHAINS]),
        start_random=False,
        history_file="archive.npy",
        multitry=False,  # Its multiple tries do not keep the target.
        save_history=False,
        verbose=False,
    )
    np.savez("result.npz", draws=draws, seconds=time.perf_counter() - began)
