"""The log density of each observation given all the others, which ``az.loo`` needs."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from jaxtyping import Array, Float

from soilbayes.bayes.likelihood import Likelihood, Values
from soilbayes.bayes.prediction import Predictor
from soilbayes.exceptions import InputError

_LEAST_REACH, _TRIED_DRAWS = 16, 16
_TOLERANCE = 1e-4


def leave_one_out_terms(predictor: Predictor) -> Float[np.ndarray, "draw observation"]:
    """Compute the terms at every draw, or refuse a fit for which ``az.loo`` would be wrong."""
    likelihood = predictor.likelihood
    if reason := _why_not(likelihood):
        raise InputError(
            f"az.loo and az.compare would be wrong for this fit, since {reason}; compare fits by "
            "their held-out scores, with fit.scores() or sb.validate, and leave out log_likelihood."
        )
    if not likelihood.errors.memory.joint:
        return predictor.log_likelihood()
    parts = likelihood.site, likelihood.model, likelihood.errors, likelihood.substeps
    series = _NormalSeries(*parts, likelihood.compiled)
    series = replace(series, reach=_sufficient_reach(series, predictor))
    return replace(predictor, likelihood=series).log_likelihood()


def _why_not(likelihood: Likelihood) -> str | None:
    errors = likelihood.errors
    if errors.memory.weighted:
        return f"{errors.name} weights the likelihood, and no reading counts in full"
    if errors.memory.afterwards:
        return f"{errors.name} has correlated errors, which its likelihood leaves out"
    if errors.memory.joint and errors.law != "LS":
        return f"under {errors.name} a reading's density given the others has no closed form"
    if likelihood.model.networks:
        return "its networks were trained on the readings that are to be left out"
    return None


@dataclass(frozen=True, eq=False)
class _NormalSeries(Likelihood):
    """Correlated normal errors, with terms that are conditional on later readings too.

    The innovations a are linear in the errors. With c the change of a per unit of one error, that
    error has the precision ``c.c`` given all others, and lies ``c.a / c.c`` above its mean.

    Attributes:
        reach: How many innovations an error affects. Errors this far apart are changed together.
    """

    reach: int = _LEAST_REACH

    def pointwise(self, values: Values) -> Float[Array, " observation"]:
        """The log density of each observation, given all the others."""
        return self.terms(values, self.reach)

    def terms(self, values: Values, reach: Any) -> Float[Array, " observation"]:
        """`pointwise` for any `reach`, which may be traced."""
        simulated = self.simulated(values)
        series = self._series(simulated, values)
        innovations = self.one_step_ahead(simulated, values).standardise(self.observed)
        numbers = np.arange(len(self.observed))

        def add_every_nth(first: Array, sums: Array) -> Array:
            since = (numbers - first) % reach
            changed = series.mean.at[self.places].add(since == 0)
            mean, sd = series.one_step_ahead(changed)
            change = (changed[self.places] - mean) / sd
            causes = (numbers - since).clip(0)
            return sums.at[:, causes].add(change * jnp.stack([change, innovations]))

        precision, slope = jax.lax.fori_loop(0, reach, add_every_nth, jnp.zeros((2, len(numbers))))
        terms = norm.logpdf(slope / precision, scale=precision**-0.5)
        return terms + self.errors.sizes.log_slope(jnp.asarray(self.observed), values)


def _sufficient_reach(series: _NormalSeries, predictor: Predictor) -> int:
    """Double the reach until that no longer changes the terms of some draws."""
    picks = np.linspace(0, predictor.n_draws - 1, _TRIED_DRAWS).astype(int)
    some = {name: draws[picks] for name, draws in predictor.draws.items()}

    @jax.jit
    def terms(reach: int) -> Array:
        return jax.vmap(lambda draw: series.terms({**predictor.fixed, **draw}, reach))(some)

    reach = _LEAST_REACH // 2
    with predictor.device.active():
        coarse = terms(reach)
        while reach < len(series.observed):
            reach *= 2
            fine = terms(reach)
            if np.allclose(fine, coarse, rtol=0, atol=_TOLERANCE):
                break
            coarse = fine
    return reach
