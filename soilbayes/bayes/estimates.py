"""What two-step errors take from the residuals of a whole problem: drifts, and weights."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.problem import Problem
from soilbayes.bayes.shared_misfit import DIFFERENCE_WEIGHT, SharedMisfit
from soilbayes.bayes.streams import reading_hours
from soilbayes.errors.correlations import Estimates

Residuals = Mapping[tuple[str, str], Float[np.ndarray, " reading"]]

#: Errors are compared on so many days or rounds, or not at all.
_FEWEST_PAIRS = 4
#: However much it shares with others, a record counts for this many independent observations.
_FEWEST_OWN = 5


def estimates_from(problem: Problem, residuals: Residuals) -> dict[tuple[str, str], Estimates]:
    """Each series' estimates, with weights that allow for what the records share."""
    estimates = {
        key: problem.errors.correlation.estimates(series, reading_hours(problem.series[key]))
        for key, series in residuals.items()
    }
    if len(problem.sites) == 1 or not problem.errors.weighted:
        return estimates
    if shared := problem.density.shared:
        weight = _weight_of_differences(problem, shared, residuals)
        return {key: found | {DIFFERENCE_WEIGHT: weight} for key, found in estimates.items()}
    for label, effect in _design_effects(problem, residuals).items():
        own, count = estimates[label, EFFLUX], len(residuals[label, EFFLUX])
        own["weight"] = max(own["weight"] / effect, min(own["weight"], _FEWEST_OWN / count))
    return estimates


def _weight_of_differences(problem: Problem, shared: SharedMisfit, residuals: Residuals) -> float:
    """The mean weight of the treatments' departures from each round's mean error."""
    errors = shared.by_round([residuals[label, EFFLUX] for label in problem.sites])
    departures, compared = errors - shared.mean(errors), shared.read.sum(axis=0) > 1
    weights = []
    for site, own, read in zip(problem.sites.values(), departures, shared.read > 0, strict=True):
        if (rounds := read & compared).sum() >= _FEWEST_PAIRS:
            hours = reading_hours(site)[compared[read]]
            weights.append(problem.errors.correlation.estimates(own[rounds], hours)["weight"])
    return float(np.mean(weights or 1.0))


def _design_effects(problem: Problem, residuals: Residuals) -> dict[str, float]:
    """For each of several pooled records, as how many it would count if taken as independent.

    That is the sum of the correlations of its daily mean errors with those of every record, each
    times the share of the days that the two have in common (Kish 1965).
    """
    daily = {}
    for label, site in problem.sites.items():
        days = site.observations["time"].dt.tz_localize(None).dt.floor("D")
        daily[label] = pd.Series(residuals[label, EFFLUX]).groupby(days).mean()
    table = pd.DataFrame(daily)
    common = table.notna().T.astype(float) @ table.notna()
    overlaps = common / np.sqrt(np.outer(table.count(), table.count()))
    effects = (table.corr(min_periods=_FEWEST_PAIRS) * overlaps).sum().clip(lower=1)
    return {str(label): effect for label, effect in effects.items()}
