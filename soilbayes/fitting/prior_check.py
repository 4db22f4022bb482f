"""What a model expects of a record before it has seen the efflux."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from soilbayes import models
from soilbayes.bayes.axes import EFFLUX
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.posing import by_label
from soilbayes.bayes.streams import Values
from soilbayes.choices import HOLDOUT
from soilbayes.data.site import Site
from soilbayes.errors import DEFAULT_ERRORS, ErrorModel
from soilbayes.exceptions import InputError
from soilbayes.fitting.fit import job_of
from soilbayes.models.parameter import Prior

_DRAWS = 400
_QUANTILES = {"lower": 0.025, "q25": 0.25, "median": 0.5, "q75": 0.75, "upper": 0.975}


@dataclass(frozen=True, eq=False, repr=False)
class PriorCheck:
    """Records simulated from the priors, beside the real one.

    Attributes:
        title: The model, the errors and the site.
        table: By time, the ``observed`` efflux and the quantiles of the simulated ones.
        means: The mean efflux of each draw that could be solved.
        unsolved: The share of draws that could not.
    """

    title: str
    table: pd.DataFrame
    means: Float[np.ndarray, " draw"]
    unsolved: float

    @property
    def coverage(self) -> float:
        """The share of the observations inside the 95 % band."""
        return float(
            self.table["observed"].between(self.table["lower"], self.table["upper"]).mean()
        )

    @property
    def rank(self) -> float:
        """The share of draws whose mean efflux is below the observed."""
        return float((self.means < self.table["observed"].mean()).mean())

    def __repr__(self) -> str:
        low, high = np.quantile(self.means, [0.025, 0.975])
        plausible = 0.01 < self.rank < 0.99 and self.coverage > 0.8
        return (
            f"Priors of {self.title}\n"
            f"{'They allow' if plausible else 'They CONFLICT with'} this record. Its mean efflux "
            f"of {self.table['observed'].mean():.3g} lies above {self.rank:.0%} of theirs, which "
            f"run from {low:.2g} to {high:.3g}. Their 95 % band holds {self.coverage:.0%} of the "
            f"readings, and {self.unsolved:.0%} of the draws cannot be solved."
        )


def _mean_and_record(likelihood: Likelihood, values: Values, key: Array) -> tuple[Array, Array]:
    readings = likelihood.distribution(values)
    return readings.centre.mean(), readings.sample_each(key, readings.free_running())


def prior_check(
    site: Site,
    model: str | models.Model = models.DEFAULT_MODEL,
    errors: str | ErrorModel = DEFAULT_ERRORS,
    *,
    priors: str | Mapping[str, Prior] | None = None,
    holdout: float = HOLDOUT,
    seed: int = 0,
) -> PriorCheck:
    """Simulate the calibration period from the priors of `soilbayes.fit`, in seconds."""
    sites = by_label(site, 0)
    next(iter(sites.values())).kind.require_chamber("This check")
    problem = job_of(sites, model, errors, priors=priors, seed=seed, holdout=holdout).calibration
    if len(problem.sites) > 1:
        raise InputError("A prior check is of one record; give one, or use sb.problem for several.")
    predictor = problem.predictor(problem.prior_draws(_DRAWS, seed), "", EFFLUX, seed=seed)
    means, records = predictor.gather(_mean_and_record, np.arange(_DRAWS))
    site, soil = predictor.site, predictor.model
    solved = np.isfinite(records).all(axis=1)
    if not solved.any():
        first = {**predictor.fixed, **{name: each[0] for name, each in predictor.draws.items()}}
        soil.simulate(site, {name: first[name] for name in soil.defaults})
        raise InputError("No draw from the priors can be solved; check the rate laws and units.")
    bands = np.quantile(records[solved], list(_QUANTILES.values()), axis=0)
    columns = {
        "observed": predictor.likelihood.observed,
        **dict(zip(_QUANTILES, bands, strict=True)),
    }
    label = " (simulated data)" * site.simulated
    return PriorCheck(
        f"{soil.name} with {problem.errors.name} errors on {site.name}{label}",
        pd.DataFrame(columns, pd.DatetimeIndex(site.observations["time"])),
        means[solved],
        float(1 - solved.mean()),
    )
