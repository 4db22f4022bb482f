"""A quick approximation: the mode, its curvature, and importance resampling."""

import numpy as np
from jaxtyping import Float

from soilbayes.diagnostics.arviz_adapter import pareto_smoothed
from soilbayes.diagnostics.convergence import Diagnostics
from soilbayes.fitting.chains import Draws
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.schedule import Kept
from soilbayes.fitting.target import Target
from soilbayes.optimise.bfgs import Point, Points
from soilbayes.optimise.modes import whitening
from soilbayes.samplers.importance import efficiency, resample
from soilbayes.samplers.transport import Transport, learn_transport, linear_transport

#: The proposals of each round that bends the normal, and then of the sample itself.
_TRIAL, _PROPOSALS = 1024, 3072
#: Rounds go on until their weights keep this share of the proposals.
_MOST_ROUNDS, _GOOD_ENOUGH = 6, 0.12
_KEPT = 1000
#: A round learns from weights that are flattened until they keep this share of the proposals.
_LEAST_EFFICIENCY = 0.3


def approximate(
    target: Target, mode: Point, chains: int, rng: np.random.Generator, driver: Driver
) -> tuple[Kept, int]:
    """Draw from the normal at a mode, bent towards the target, and resample by importance.

    Returns the draws, shared among so many `chains`, and the evaluations.
    """
    driver.stage("Approximating the posterior", _MOST_ROUNDS * _TRIAL + _PROPOSALS)
    transport = linear_transport(mode, whitening(driver.evaluator(target), mode))
    lessons: list[Float[np.ndarray, "2 draw dim"]] = []
    while len(lessons) < _MOST_ROUNDS:
        points, log_weights, _, gradients = _propose(target, transport, _TRIAL, rng, driver)
        picks = resample(_flattened(log_weights), _TRIAL // 2)
        lessons.append(np.array([points[picks], gradients[picks]]))
        if len(np.unique(picks)) > 3 * target.dim + 10:
            recent = np.hstack(lessons[len(lessons) // 2 :])
            transport = learn_transport(recent[0], recent[1], target.bounds)
        if efficiency(log_weights) >= _GOOD_ENOUGH:
            break

    target = target.refined(points[np.unique(picks)], driver)
    points, log_weights, lp, _ = _propose(target, transport, _PROPOSALS, rng, driver)
    possible, corrections = np.isfinite(log_weights), np.zeros(len(points))
    corrections[possible] = target.log_weights(points[possible], lp[possible], driver)
    log_weights, pareto_k = pareto_smoothed(log_weights + corrections)
    # Repeats stay side by side, where other libraries' diagnostics can see them.
    picks = resample(log_weights, chains * -(-_KEPT // chains)).reshape(chains, -1)
    worth = min(efficiency(log_weights) * _PROPOSALS, _KEPT)
    stats = {"lp": (lp + corrections)[picks], "failed_solve": np.zeros(picks.shape, bool)}
    diagnostics = Diagnostics(np.nan, worth, worth, None, pareto_k=pareto_k)
    return Kept(Draws(points[picks], stats), diagnostics), len(lessons) * _TRIAL + _PROPOSALS


def _propose(
    target: Target, transport: Transport, count: int, rng: np.random.Generator, driver: Driver
) -> tuple[Points, Float[np.ndarray, " draw"], Float[np.ndarray, " draw"], Points]:
    """Draw points, with their log weights, log densities and the potential's gradients."""
    points = transport.propose(count, rng)
    potentials, gradients = driver.evaluator(target)(points)
    driver.progress.advance(count)
    log_weights = np.nan_to_num(
        -potentials - transport.log_density(points), nan=-np.inf, neginf=-np.inf
    )
    return points, log_weights, -potentials, gradients


def _flattened(log_weights: Float[np.ndarray, " draw"]) -> Float[np.ndarray, " draw"]:
    """Cap the weights at the highest level that leaves `_LEAST_EFFICIENCY`."""
    for cap in np.quantile(log_weights, np.linspace(1, 0.7, 31), method="higher"):
        if efficiency(capped := np.minimum(log_weights, cap)) >= _LEAST_EFFICIENCY:
            break
    return capped
