"""A whole 6C fit of Santa Rita against other samplers: `peers.py stan|nutpie|numpyro ...`.

Stan needs conda-forge's cmdstan, activated. nutpie pins ArviZ, so it runs in another Python,
which has both nutpie and soilbayes. Every peer starts from our draws, samples the exact density on
all cores, and is timed without its compilation. Stock numpyro is too slow for more than a few
steps, so its rate is extrapolated with Stan's steps for each effective draw.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from common import fit_command, stack, timed_fit
from numpyro.infer import MCMC, NUTS
from stan import Stan

import soilbayes as sb
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.diagnostics.convergence import diagnose, parameter_table
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.posterior import Posterior
from soilbayes.models.base import Method
from soilbayes.runtime.threads import available_cores


class Stock(Likelihood):
    """The same likelihood, on diffrax's Tsit5 with PID control and its default adjoint."""

    def run(self, values, initial=None):
        jumps = jnp.arange(1.0, self.n_steps)
        options = {
            "stepsize_controller": diffrax.PIDController(rtol=1e-6, atol=1e-9, jump_ts=jumps),
            "max_steps": 8 * self.n_steps,
        }
        method = Method(solver=diffrax.Tsit5(), options=options)
        return self.model.run(self.inputs, values, initial or {}, method)


def stock_seconds_a_step(problem, start, covariance):
    """From the second of two short runs of numpyro's NUTS, so without compilation."""
    stock = replace(problem.density, likelihoods=(Stock(**vars(problem.likelihoods[""])),))
    fixed = {"step_size": 0.05, "adapt_step_size": False, "adapt_mass_matrix": False}
    kernel = NUTS(
        potential_fn=lambda u: stock(u),
        inverse_mass_matrix=covariance,
        dense_mass=True,
        max_tree_depth=3,
        **fixed,
    )
    run = MCMC(kernel, num_warmup=0, num_samples=2, progress_bar=False)
    for seed in range(2):
        began = time.perf_counter()
        run.run(jax.random.key(seed), init_params=start, extra_fields=["num_steps", "diverging"])
        noted, run.post_warmup_state = jax.device_get(run.get_extra_fields()), run.last_state
    assert not noted["diverging"].any()
    return (time.perf_counter() - began) / noted["num_steps"].sum()


class Race:
    """Our fit, made by the command from an empty cache, and each peer's run against it."""

    def __init__(self, folder):
        whole = timed_fit(fit_command(folder, 3, 0, "--model=6C"), folder)
        self.folder, self.fit = Path(folder), sb.load(folder)
        priors, settings = self.fit.problem.priors, self.fit.settings
        values = np.stack([self.fit.posterior[name] for name in priors.names], axis=-1)
        self.draws = priors.unconstrained(values)
        self.points = np.concatenate(self.draws)
        self.starts, self.covariance = self.draws[: available_cores(), -1], np.cov(self.points.T)
        seconds = np.array([whole["wall"], settings.sampling_seconds])
        self.rates = whole["min_ess_bulk"] / seconds
        print(
            f"Ours, with {settings.substeps} substeps: {self.fit.verdict.headline}\n"
            f"{seconds[0]:.1f} s from process start to report, {seconds[1]:.1f} s of warm-up and "
            f"sampling: {self.rates[0]:.1f} and {self.rates[1]:.1f} effective draws a second",
            flush=True,
        )

    def stan(self, draws):
        """Return its steps for each effective draw."""
        problem = replace(self.fit.problem, substeps=1)  # As in the Stan program.
        stan, some = Stan(self.folder), self.points[:: len(self.points) // 20]
        stan.give(self.fit.fitted_site, problem.priors, self.fit.settings.fixed.get("weight", 1.0))
        theirs = stan.log_prob(some)
        values, slopes = Driver().evaluator(Posterior(problem).exact)(some)
        print(
            f"Stan's log density differs by a constant to {np.ptp(theirs[:, 0] + values):.0e}, and "
            f"its gradient by {np.abs(theirs[:, 1:] + slopes).max():.0e}",
            flush=True,
        )
        tables, seconds = stan.sample(self.starts, self.covariance, draws)
        return self._show(
            "Stan",
            draws=np.array([table.filter(regex=r"^u\.") for table in tables]),
            divergent=np.mean([table["divergent__"] for table in tables]),
            steps=sum(table["n_leapfrog__"].sum() for table in tables),
            seconds=seconds,
        )

    def nutpie(self, python, draws):
        np.save(self.folder / "starts.npy", self.starts)
        script = Path(__file__).parent / "peer/run_nutpie.py"
        subprocess.run([python, script, self.folder, str(draws)], check=True)
        self._show("nutpie", **np.load(self.folder / "nutpie.npz"))

    def numpyro(self, steps_a_draw):
        each = stock_seconds_a_step(self.fit.problem, self.starts[0], self.covariance)
        rate = len(self.starts) / steps_a_draw / each
        print(f"Stock numpyro: {each:.2f} s a step, {steps_a_draw:.0f} steps an effective draw")
        self._show_rate(rate)

    def _show(self, peer, draws, divergent, steps, seconds):
        """Compare a peer's run with ours, and return its steps for each effective draw."""
        state = diagnose(draws)._replace(divergent=float(divergent))
        steps_a_draw = steps / state.min_ess_bulk
        print(f"{peer}: {state}; {seconds:.0f} s, {steps_a_draw:.0f} steps an effective draw")
        self._show_rate(state.min_ess_bulk / seconds)
        a, b = (parameter_table(dict(enumerate(u.transpose(2, 0, 1)))) for u in (self.draws, draws))
        apart, ratios = (a["mean"] - b["mean"]).abs(), b["sd"] / a["sd"]
        errors_apart = apart / np.hypot(a["mcse_mean"], b["mcse_mean"])
        print(
            f"Means differ by at most {errors_apart.max():.1f} Monte Carlo errors, or "
            f"{(apart / a['sd']).max():.2f} sd; its sds are "
            f"{ratios.min():.2f} to {ratios.max():.2f} of ours",
            flush=True,
        )
        return steps_a_draw

    def _show_rate(self, rate):
        whole, sampling = self.rates / rate
        print(
            f"{rate:.3g} effective draws a second; our whole command is {whole:.1f} x as fast, and "
            f"our sampler {sampling:.1f} x",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="+", choices=["stan", "nutpie", "numpyro"])
    parser.add_argument("--stan-draws", type=int, default=300, help="for each chain")
    parser.add_argument("--nutpie-draws", type=int, default=1000, help="for each chain")
    parser.add_argument("--nutpie-python", default=sys.executable)
    parser.add_argument("--steps", type=float, help="Stan's for each effective draw, if known")
    chosen = parser.parse_args()
    if "numpyro" in chosen.peers and not ("stan" in chosen.peers or chosen.steps):
        parser.error("numpyro needs either stan or --steps.")
    print(stack())
    with tempfile.TemporaryDirectory() as out:
        race = Race(out)
        if "nutpie" in chosen.peers:
            race.nutpie(chosen.nutpie_python, chosen.nutpie_draws)
        steps = race.stan(chosen.stan_draws) if "stan" in chosen.peers else chosen.steps
        if "numpyro" in chosen.peers:
            race.numpyro(steps)
