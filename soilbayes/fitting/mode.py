"""All that comes before sampling: the best mode, the likelihood's weight and the solver's step."""

from collections.abc import Sequence

import numpy as np

from soilbayes.bayes.priors import labelled
from soilbayes.diagnostics.verdict import MAX_STEP_ERROR
from soilbayes.errors.drift import estimate_persistence
from soilbayes.exceptions import InputError
from soilbayes.fitting.driver import Workspace
from soilbayes.fitting.posterior import Posterior
from soilbayes.fitting.target import Point, Points
from soilbayes.optimise.bfgs import End, descend
from soilbayes.optimise.modes import search
from soilbayes.runtime.devices import CPU

_MAX_SUBSTEPS = 32
#: However long the errors last, a record counts for this many independent observations.
FEWEST_EFFECTIVE = 10


def locate(
    posterior: Posterior, origins: Points, starts: int | None, work: Workspace
) -> tuple[Posterior, list[End]]:
    """The posterior with the persistence of its errors, if due, and where the optimiser ends.

    A weighted likelihood first counts one observation a day. The residuals at its best mode then
    give the effective number. If that is far more, the prior may have held the fit back and so
    made the errors look persistent, and the search is repeated.
    """
    memory, labels = posterior.likelihood.errors.memory, posterior.likelihoods
    if memory.weighted:
        daily = {k: len(np.unique(one.hours // 24)) / len(one.hours) for k, one in labels.items()}
        posterior = posterior.given({labelled("weight", k): share for k, share in daily.items()})
    while True:
        ends = search(posterior.target, origins, starts, work)
        if not np.isfinite(ends[0].potential):
            raise InputError(posterior.explain_failure(origins[0]))
        if not memory.afterwards:
            return posterior, ends
        work.progress.stage("Measuring how long the errors last")
        before, posterior = posterior, posterior.given(_persistence(posterior, ends[0].point))
        if not memory.weighted:
            return posterior, ends
        if all(posterior.weight(label) < 2 * before.weight(label) for label in labels):
            return posterior, _again(posterior, ends, "with that weight", work)


def refine(posterior: Posterior, ends: list[End], work: Workspace) -> tuple[Posterior, list[End]]:
    """Halve the solver's step until it no longer matters at the best mode."""
    while True:
        coarse = posterior
        work.progress.stage("Checking the step size")
        while (
            posterior.likelihood.substeps < _MAX_SUBSTEPS
            and posterior.step_error(ends[0].point) > MAX_STEP_ERROR
        ):
            posterior = posterior.finer
        if posterior is coarse:
            return posterior, ends
        how = f"with {posterior.likelihood.substeps} substeps"
        ends = _again(posterior, ends, how, work)


def _persistence(posterior: Posterior, mode: Point) -> dict[str, float]:
    found: dict[str, float] = {}
    for label, one in posterior.likelihoods.items():
        residuals = posterior.residual_table(mode, label)["residual"].to_numpy()
        with CPU.active():  # One short series, which would leave a GPU idle.
            persistence = estimate_persistence(residuals, one.hours)
        values = persistence._asdict()
        if one.errors.memory.weighted:
            count = max(persistence.effective_count(one.hours), FEWEST_EFFECTIVE)
            values["weight"] = count / len(residuals)
        found |= {labelled(name, label): value for name, value in values.items()}
    return found


def _again(posterior: Posterior, ends: Sequence[End], how: str, work: Workspace) -> list[End]:
    work.progress.stage(f"Searching again, {how}", len(ends))
    later = descend(posterior.target, np.array([e.point for e in ends]), work)
    failed = later[0].failed_solves + sum(end.failed_solves for end in ends)
    return [later[0]._replace(failed_solves=failed), *later[1:]]
