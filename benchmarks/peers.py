"""A whole 6C fit of Santa Rita, against Stan and against stock numpyro with stock diffrax."""

import tempfile
import time
from dataclasses import replace

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from common import fit_command, timed_fit
from numpyro.infer import MCMC, NUTS

import soilbayes as sb
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.diagnostics.convergence import diagnose, parameter_table
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.posterior import Posterior
from soilbayes.models.base import Method
from soilbayes.runtime.threads import available_cores

STAN_DRAWS = 300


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


def race(stan):
    with tempfile.TemporaryDirectory() as out:
        whole, fit = timed_fit(fit_command(out, 3, 0, "--model=6C"), out), sb.load(out)
    problem = replace(fit.problem, substeps=1)  # As in the Stan program.
    priors, evaluate = problem.priors, Driver().evaluator(Posterior(problem).target)
    ours = priors.unconstrained(np.stack([fit.posterior[name] for name in priors.names], axis=-1))
    flat, cores = np.concatenate(ours), available_cores()
    rate = whole["min_ess_bulk"] / whole["wall"]
    print(
        f"Ours: {fit.verdict.headline} {whole['wall']:.0f} s; {rate:.2f} effective draws a second"
    )

    stan.give(fit.fitted_site, priors, fit.settings.fixed.get("weight", 1.0))
    some = flat[:: len(flat) // 20]
    theirs, (values, slopes) = stan.log_prob(some), evaluate(some)
    print(
        f"Stan's log density differs by a constant to {np.ptp(theirs[:, 0] + values):.0e}, and "
        f"its gradient by {np.abs(theirs[:, 1:] + slopes).max():.0e}",
        flush=True,
    )
    tables, seconds = stan.sample(ours[:cores, -1], np.cov(flat.T), STAN_DRAWS)
    draws = np.array([table.filter(regex=r"^u\.") for table in tables])
    divergent = np.mean([table["divergent__"] for table in tables])
    state = diagnose(draws)._replace(divergent=divergent)
    steps = sum(table["n_leapfrog__"].sum() for table in tables)
    print(
        f"Stan: {state}; {seconds:.0f} s, {steps / state.min_ess_bulk:.0f} steps an effective "
        f"draw; ours is {rate * seconds / state.min_ess_bulk:.0f} x as fast"
    )
    a, b = (parameter_table(dict(enumerate(np.moveaxis(u, -1, 0)))) for u in (ours, draws))
    errors_apart = (a["mean"] - b["mean"]).abs() / np.hypot(a["mcse_mean"], b["mcse_mean"])
    ratios = b["sd"] / a["sd"]
    print(
        f"Means differ by at most {errors_apart.max():.1f} Monte Carlo errors, or "
        f"{((a['mean'] - b['mean']).abs() / a['sd']).max():.2f} sd; Stan's sds are "
        f"{ratios.min():.2f} to {ratios.max():.2f} of ours",
        flush=True,
    )
    each = stock_seconds_a_step(problem, ours[0, -1], np.cov(flat.T))
    slow = cores * state.min_ess_bulk / steps / each
    print(
        f"Stock numpyro: {each:.2f} s a step; at Stan's steps a draw, ours is {rate / slow:.0f} x"
    )
