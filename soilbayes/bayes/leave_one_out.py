"""The log density of each observation given all the others, which ``az.loo`` needs."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from jaxtyping import Array, Float

from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.prediction import Predictor
from soilbayes.bayes.streams import Values
from soilbayes.exceptions import InputError

_LEAST_REACH, _TRIED_DRAWS = 8, 16
_TOLERANCE = 1e-4
#: The name under which the reach travels with the fixed values. No parameter can have it.
_REACH = "reach of an error"


def leave_one_out_terms(predictor: Predictor) -> Float[np.ndarray, "draw observation"]:
    """Compute the terms at every draw, or refuse a fit for which ``az.loo`` would be wrong."""
    if reason := _why_not(predictor):
        raise InputError(
            f"az.loo and az.compare would be wrong for this fit, since {reason}; compare fits by "
            "their held-out scores, with fit.scores() or sb.validate, and leave out log_likelihood."
        )
    every = np.arange(predictor.n_draws)
    if not predictor.errors.correlation.joint:
        return predictor.gather(_independent_terms, every, np.float64)

    def terms(reach: int, picks: np.ndarray) -> np.ndarray:
        reaching = replace(predictor, fixed={**predictor.fixed, _REACH: reach})
        return reaching.gather(_conditional_terms, picks, np.float64)

    # Double the reach until that no longer changes the terms of some draws.
    some = np.linspace(0, predictor.n_draws - 1, _TRIED_DRAWS).astype(int)
    reach, coarse = _LEAST_REACH, terms(_LEAST_REACH, some)
    while reach < len(predictor.likelihood.observed):
        reach *= 2
        fine = terms(reach, some)
        if np.allclose(fine, coarse, rtol=0, atol=_TOLERANCE):
            break
        coarse = fine
    return terms(reach, every)


def _why_not(predictor: Predictor) -> str | None:
    errors = predictor.errors
    if errors.weighted:
        return f"{errors.name} weights the likelihood, and no reading counts in full"
    if errors.two_step:
        return f"{errors.name} has correlated errors, which its likelihood leaves out"
    if errors.correlation.widens:
        return f"under {errors.name} the readings share errors that never fade"
    if errors.correlation.joint and errors.family.name != "LS":
        return f"under {errors.name} a reading's density given the others has no closed form"
    if predictor.model.networks:
        return "its networks were trained on the readings that are to be left out"
    return None


def _independent_terms(likelihood: Likelihood, values: Values, key: Any) -> Array:
    return likelihood.pointwise(values)


def _conditional_terms(likelihood: Likelihood, values: Values, key: Any) -> Array:
    """The terms of correlated normal errors, which are conditional on later readings too.

    The innovations a are linear in the errors. With c the change of a per unit of one error, that
    error has the precision ``c.c`` given all others, and lies ``c.a / c.c`` above its mean. An
    error affects only the innovations within its reach, so those further apart change together.
    """
    readings, observed = likelihood.distribution(values), likelihood.observed
    series, reach = readings.series, values[_REACH].astype(int)
    innovations = readings.residuals(observed, readings.one_step_ahead(observed))
    numbers = np.arange(len(observed))
    places = readings.spacing.at_readings(np.arange(len(series.mean)))

    def add_every_nth(first: Array, sums: Array) -> Array:
        since = (numbers - first) % reach
        changed = series.mean.at[places].add(since == 0)
        mean, sd = series.one_step_ahead(changed)
        change = (changed[places] - mean) / sd
        causes = (numbers - since).clip(0)
        return sums.at[:, causes].add(change * jnp.stack([change, innovations]))

    precision, slope = jax.lax.fori_loop(0, reach, add_every_nth, jnp.zeros((2, len(numbers))))
    terms = norm.logpdf(slope / precision, scale=precision**-0.5)
    return terms + readings.errors.scale.log_slope(observed, values)
