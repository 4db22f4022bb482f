"""Gather the evidence that a verdict rests on."""

from collections.abc import Sequence

import numpy as np

from soilbayes.bayes.priors import unlabelled
from soilbayes.diagnostics import verdict as checks
from soilbayes.diagnostics.convergence import diagnose
from soilbayes.diagnostics.statistics import autocorrelation
from soilbayes.diagnostics.verdict import Finding, Verdict
from soilbayes.fitting.chains import Draws
from soilbayes.fitting.posterior import Posterior
from soilbayes.fitting.target import Points
from soilbayes.models import Parameter, PoolModel
from soilbayes.models.parameter import describe_prior
from soilbayes.optimise.bfgs import End
from soilbayes.optimise.modes import hits
from soilbayes.optimise.secondary_modes import find_rivals

#: So many draws are moved this many times as far from their mean, to look for unsolvable points.
_PROBED_DRAWS, _WIDENING = 200, 1.5
_NOTABLE_FAILURES = 0.02


def judge(
    posterior: Posterior,
    draws: Draws,
    *,
    ends: list[End],
    prior_points: Points,
    failed_solves: int,
    max_draws: int,
    earlier: Sequence[Finding],
) -> Verdict:
    """Check the `draws`, given where the optimiser's runs ended."""
    priors, likelihood = posterior.priors, posterior.likelihood
    points, diverging = np.concatenate(draws.points), draws.stats.get("diverging")
    state = diagnose(posterior.target.parameters(draws.points), diverging)
    rivals = find_rivals(posterior.target, ends, points, draws.best, priors.names)
    apart = np.concatenate([np.append(2, one.lags) for one in posterior.likelihoods.values()])
    [correlation], _ = autocorrelation(posterior.residuals(draws.best), apart[1:], 1)
    step_error = float(np.median([posterior.step_error(u) for u in points[:: len(points) // 16]]))
    failure = _failure_nearby(posterior, points) if draws.stats["failed_solve"].any() else None
    declared = _declared(posterior)
    judged = [parameter for parameter in priors.free if parameter.name in declared]
    # A network that has learnt nothing leaves these idle, and has a finding of its own.
    mixing = {p.name for network in likelihood.model.networks for p in network.parameters}
    blind = [name for name in posterior.without_gradient(ends[0].point) if name not in mixing]
    findings = [
        *checks.check_mixing(state, max_draws),
        *checks.check_residuals(correlation, likelihood.errors),
        *checks.check_gradients(blind, own_model=not likelihood.model.recipe),
        *checks.check_priors(judged, declared, priors.values(points), priors.values(prior_points)),
        *checks.check_modes(rivals, hits(ends), len(ends)),
        *checks.check_solver(step_error, likelihood.substeps, failure, _uncompiled(posterior)),
        *earlier,
    ]
    findings.sort(key=lambda finding: ("failure", "caution", "note").index(finding.level))
    divergences = 0 if diverging is None else int(diverging.sum())
    return Verdict(
        state, divergences, failed_solves, float(correlation), step_error, tuple(findings)
    )


def _declared(posterior: Posterior) -> dict[str, Parameter]:
    """Map the parameters whose priors a user may want to change to their declarations.

    Those are the soil model's, and any of the error model's that the user gave a prior.
    """
    of_soil = {p.name: p for p in posterior.likelihood.model.parameters}
    of_errors = {p.name: p for p in posterior.likelihood.errors.parameters}
    declared = {}
    for parameter in posterior.priors.free:
        name = unlabelled(parameter.name)
        if name in of_soil:
            declared[parameter.name] = of_soil[name]
        elif name in of_errors:
            usual = of_errors[name]
            if describe_prior(parameter.prior) != describe_prior(usual.prior):
                declared[parameter.name] = usual
    return declared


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
    likelihood = posterior.likelihood
    if posterior.path != "portable" or posterior.device.batched:
        return []
    assert isinstance(likelihood.model, PoolModel)
    return likelihood.model.uncompilable(likelihood.site)
