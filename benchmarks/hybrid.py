"""The hybrid against 6C and the trees on the held-out thirds of the dryland collars.

Usage: hybrid.py RESULTS.jsonl [SITE:PORT ...], such as SRM:3. With none, its gradient's cost.
"""

import sys
from dataclasses import replace

import jax
import numpy as np
from common import collar, run_jobs, santa_rita, side_by_side, stack

import soilbayes as sb
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.models.neural import MEMBERS
from soilbayes.runtime.kernels import compile_kernel

COLLARS = ["SRM:1", "SRM:2", "SRM:3", "WKG:1", "WKG:2"]


def forecast(where, entry):
    name, port = where.split(":")
    site = santa_rita(int(port)) if name == "SRM" else collar(f"d20190617_SCOTT_{name}", int(port))
    learners, models = (sb.learn.TREES, []) if "trees" in entry else ([], [entry])
    board = sb.learn.leaderboard(
        site, learners, models, select=entry != "unselected trees", cores=1, progress=False
    )
    best = board.table.iloc[0]
    return {
        "best": best.name,
        "converged": board.converged,
        **best[["rmse", "crps", "coverage", "seconds"]],
    }


def gradient_cost():
    """In training the gradient reaches the weights; in sampling, only how the members mix."""
    site, errors, hybrid = santa_rita(), sb.error_model("WSEP"), sb.model("hybrid")
    [network] = hybrid.networks
    inputs = network.read(hybrid.forcing(site, hybrid.defaults))
    members = jax.vmap(network.fresh, (None, 0))(
        inputs, jax.random.split(jax.random.key(0), MEMBERS)
    )
    members = jax.tree.map(
        lambda leaf: leaf + 0.01 * np.sin(np.arange(leaf.size)).reshape(leaf.shape), members
    )

    def density(soil, values):
        likelihood = Likelihood.of(site, soil, errors)
        return likelihood.distribution(values).log_prob(likelihood.observed)

    def trained(weights):
        return hybrid.with_networks([replace(network, weights=weights)])

    values = hybrid.defaults | {p.name: p.default for p in errors.parameters}
    one = jax.tree.map(lambda leaf: leaf[:1], members)
    cases = {
        "pulse": (lambda v: density(sb.model("pulse"), v), values),
        "sampling": (lambda v: density(trained(members), v), values),
        "training": (lambda both: density(trained(both[1]), both[0]), (values, one)),
    }
    kernels = {
        name: (compile_kernel(jax.grad(f), x), jax.device_put(x)) for name, (f, x) in cases.items()
    }
    seconds = side_by_side({name: lambda k=k, x=x: k(x) for name, (k, x) in kernels.items()}, 200)
    for name, taken in seconds.items():
        print(f"{name}: {1e3 * taken:.2f} ms, {taken / seconds['pulse']:.1f} x")


if __name__ == "__main__":
    print(stack())
    if sys.argv[1:]:
        jobs = [
            {"where": w, "entry": e}
            for w in sys.argv[2:] or COLLARS
            for e in ("hybrid", "6C", "trees", "unselected trees")
        ]
        print(run_jobs(forecast, jobs, sys.argv[1]).round(3).to_string())
    else:
        gradient_cost()
