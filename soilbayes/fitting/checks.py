"""Gather the evidence that a verdict rests on."""

from collections.abc import Sequence

import jax
import numpy as np

from soilbayes.bayes.priors import Priors
from soilbayes.bayes.problem import Problem
from soilbayes.diagnostics import verdict as checks
from soilbayes.diagnostics.convergence import diagnose
from soilbayes.diagnostics.statistics import autocorrelation
from soilbayes.diagnostics.verdict import Finding, Verdict
from soilbayes.fitting.chains import Draws
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.posterior import Posterior
from soilbayes.fitting.search import descend
from soilbayes.models.parameter import describe_prior
from soilbayes.optimise.bfgs import Evaluate, Point, Points
from soilbayes.optimise.modes import Optimum, hits
from soilbayes.optimise.secondary_modes import find_secondary_modes
from soilbayes.runtime.kernels import compile_with_data

#: So many draws are moved this many times as far from their mean, to look for unsolvable points.
_PROBED_DRAWS, _WIDENING = 200, 1.5
_NOTABLE_FAILURES = 0.02


def diagnose_fit(
    posterior: Posterior,
    draws: Draws,
    optima: list[Optimum],
    prior_points: Points,
    failed_solves: int,
    max_draws: int,
    earlier: Sequence[Finding],
) -> Verdict:
    """Check the `draws`, given where the optimiser's runs ended. Keep the `earlier` findings."""
    problem, target = posterior.problem, posterior.target
    points, evaluate = np.concatenate(draws.points), Driver().evaluator(target)
    state = diagnose(target.parameters(draws.points), draws.stats)

    def climb() -> Optimum:
        return descend(target, draws.best[None], Driver())[0]

    rivals = find_secondary_modes(evaluate, optima, points, climb, problem.priors.names)
    tables = posterior.residual_tables(draws.best).values()
    apart = np.concatenate([np.append(2, table["lag"][1:]) for table in tables])
    [correlation], _ = autocorrelation(posterior.residuals(draws.best), apart[1:], 1)
    step_error = float(np.median([posterior.step_error(u) for u in points[:: len(points) // 16]]))
    failure = _failure_nearby(posterior, points) if draws.stats["failed_solve"].any() else None
    blind = _without_gradient(problem, evaluate, optima[0].point)
    findings = [
        *checks.check_mixing(state, max_draws),
        *checks.check_trajectories(state),
        *checks.check_residuals(correlation, problem.errors),
        *checks.check_gradients(blind, own_model=not problem.model.recipe),
        *checks.check_priors(_against_priors(problem, points, prior_points)),
        *checks.check_modes(rivals, hits(optima), len(optima)),
        *checks.check_solver(step_error, problem.substeps, failure, _uncompiled(posterior)),
        *earlier,
    ]
    divergences = int(np.sum(draws.stats.get("diverging", 0)))
    return Verdict(
        state, divergences, failed_solves, float(correlation), step_error, tuple(findings)
    )


def _against_priors(
    problem: Problem, points: Points, prior_points: Points
) -> list[checks.Marginal]:
    """The draws of the parameters whose priors a user may want to change.

    Those are the soil model's, and any of the error model's that the user gave a prior.
    """
    priors = problem.priors
    declared = {p.name: p for p in (*problem.model.parameters, *problem.errors.parameters)}
    after, before = priors.constrained(points).T, priors.constrained(prior_points).T
    return [
        checks.Marginal(label, parameter, usual.bounds, posterior, prior)
        for label, parameter, posterior, prior in zip(
            priors.names, priors.free, after, before, strict=True
        )
        if (usual := declared.get(parameter.name))
        if usual.name in problem.model.defaults
        or describe_prior(parameter.prior) != describe_prior(usual.prior)
    ]


def _without_gradient(problem: Problem, evaluate: Evaluate, point: Point) -> list[str]:
    """Name the estimated parameters in which the likelihood's gradient is exactly zero."""
    priors = problem.priors
    of_prior = compile_with_data(_prior_gradient, priors, point)(point)
    slopes = evaluate(point[None])[1][0] - np.asarray(of_prior)
    # A network that has learnt nothing leaves its parameters idle, and has a finding of its own.
    idle = {p.name for network in problem.model.networks for p in network.parameters}
    read = {p.name for p in (*problem.model.parameters, *problem.errors.parameters)} - idle
    variables = [variable.name for variable in priors.variables for _ in variable.places]
    return [
        label
        for label, variable, slope in zip(priors.names, variables, slopes, strict=True)
        if abs(slope) < 1e-12 and variable in read
    ]


def _prior_gradient(priors: Priors, point: Point) -> Point:
    def potential(point: jax.Array) -> jax.Array:
        values, log_jacobian = priors.constrain(point)
        return -(priors.log_prob(values) + log_jacobian)

    return jax.grad(potential)(point)


def _failure_nearby(posterior: Posterior, points: Points) -> str | None:
    """Explain why the model cannot be solved just beyond the draws, if that is so.

    Optimisers and diverging trajectories also reach absurd values, where any model overflows.
    Those failures leave the posterior as it is.
    """
    centre = points.mean(axis=0)
    some = points[:: max(len(points) // _PROBED_DRAWS, 1)]
    widened = centre + _WIDENING * (some - centre)
    failed = [point for point in widened if not posterior.target.solves(point)]
    return posterior.failure_at(failed[0]) if len(failed) >= _NOTABLE_FAILURES * len(some) else None


def _uncompiled(posterior: Posterior) -> list[str]:
    """Describe the rates that kept the fit off the compiled path, where it could have taken it."""
    model = posterior.problem.model
    if posterior.path != "portable" or posterior.device.batched:
        return []
    return model.uncompilable(next(iter(posterior.problem.sites.values())))
