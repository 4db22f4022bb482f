"""Gather the evidence that a verdict rests on."""

from collections.abc import Sequence

import numpy as np

from soilbayes.evaluate.convergence import diagnose
from soilbayes.evaluate.residuals import autocorrelation
from soilbayes.inference import verdict as checks
from soilbayes.inference.posterior import Posterior
from soilbayes.inference.verdict import Finding, Verdict
from soilbayes.samplers import Points
from soilbayes.samplers.chains import Draws
from soilbayes.samplers.descent import End
from soilbayes.samplers.modes import hits
from soilbayes.samplers.rivals import find_rivals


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
    counts = [(len(one.observed), posterior.weight(k)) for k, one in posterior.likelihoods.items()]
    step_error = float(np.median([posterior.step_error(u) for u in points[:: len(points) // 16]]))
    fell_back = posterior.path == "portable" and not posterior.device.batched
    # A network that has learnt nothing leaves these idle, and has a finding of its own.
    mixing = {p.name for network in likelihood.model.networks for p in network.parameters}
    blind = [name for name in posterior.without_gradient(ends[0].point) if name not in mixing]
    findings = [
        *checks.check_mixing(state, max_draws),
        *checks.check_residuals(correlation, likelihood.errors, counts),
        *checks.check_gradients(blind),
        *checks.check_priors(priors.free, priors.values(points), priors.values(prior_points)),
        *checks.check_modes(rivals, hits(ends), len(ends)),
        *checks.check_solver(step_error, likelihood.substeps, failed_solves, fell_back),
        *earlier,
    ]
    findings.sort(key=lambda finding: ("failure", "caution", "note").index(finding.level))
    divergences = 0 if diverging is None else int(diverging.sum())
    return Verdict(
        state, divergences, failed_solves, float(correlation), step_error, tuple(findings)
    )
