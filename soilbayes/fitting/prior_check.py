"""What a model expects of a record before it has seen the efflux."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from soilbayes import models
from soilbayes.bayes.likelihood import Likelihood, Values
from soilbayes.bayes.prediction import Predictor
from soilbayes.bayes.priors import resolve_priors
from soilbayes.data.site import Site
from soilbayes.errors import DEFAULT_ERRORS, ErrorModel, error_model
from soilbayes.exceptions import InputError
from soilbayes.fitting.config import Options, calibration_end
from soilbayes.models.parameter import Prior
from soilbayes.models.without_moisture import model_for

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


def prior_check(
    site: Site,
    model: str | models.Model = models.DEFAULT_MODEL,
    errors: str | ErrorModel = DEFAULT_ERRORS,
    *,
    priors: str | Mapping[str, Prior] | None = None,
    holdout: float = Options.holdout,
    seed: int = 0,
) -> PriorCheck:
    """Simulate the calibration period from the priors of `soilbayes.fit`, in seconds."""
    soil, errors, options = models.model(model), error_model(errors), Options(seed=seed)
    site = site.until(calibration_end(site, holdout))
    soil = model_for(soil, [site])
    assumed, likelihood = (
        resolve_priors([site], soil, errors, priors)[0],
        Likelihood(site, soil, errors),
    )
    draws = assumed.values(assumed.sample(np.random.default_rng(options.seed), _DRAWS))

    def simulate(values: Values, key: Array) -> tuple[Array, Array]:
        efflux = likelihood.simulated(values)
        return efflux.mean(), likelihood.free_running(efflux, values).sample(key)

    predictor = Predictor(likelihood, draws, assumed.fixed, seed)
    means, records = predictor.gather(simulate, np.arange(_DRAWS))
    solved = np.isfinite(records).all(axis=1)
    if not solved.any():
        likelihood.run({**assumed.fixed, **{name: each[0] for name, each in draws.items()}})
        raise InputError("No draw from the priors can be solved; check the rate laws and units.")
    bands = np.quantile(records[solved], list(_QUANTILES.values()), axis=0)
    columns = {"observed": likelihood.observed, **dict(zip(_QUANTILES, bands, strict=True))}
    label = " (simulated data)" * site.simulated
    return PriorCheck(
        f"{soil.name} with {errors.name} errors on {site.name}{label}",
        pd.DataFrame(columns, pd.DatetimeIndex(site.observations["time"])),
        means[solved],
        float(1 - solved.mean()),
    )
