"""A fitted soil model's response to a pulse of carbon."""

from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from soilbayes.arguments import checked
from soilbayes.bayes.likelihood import Likelihood
from soilbayes.bayes.streams import Values
from soilbayes.exceptions import InputError, unknown
from soilbayes.information.responses.response import Response
from soilbayes.models import INPUT, PoolModel
from soilbayes.results.fit import Fit

_MEMBERS, _MOST_REPEATS = 200, 100
_PULSE = 1e-6  # Of all the soil's carbon: small enough to be linear, and far above rounding.


@checked
def pulse_response(fit: Fit, pool: str | None = None, repeats: int = 1) -> Response:
    """The share of a small pulse of carbon that the soil still holds, by day.

    It is the difference between runs with and without the pulse, so priming counts against it.

    Args:
        fit: Of a model with pools.
        pool: Where the pulse is added, at the record's start. By default, where the first input is.
        repeats: How many times the record's weather is run through, for longer lags.
    """
    fit.kind.require_chamber("This")
    fit.warn_if_unconverged()
    site, predictor = fit.site, fit.predictor(fit.site)
    soil = predictor.model
    if not isinstance(soil, PoolModel):
        raise InputError(f"{soil.name} declares no pools to hold a pulse; fit a model that does.")
    names = [declared.name for declared in soil.pools]
    pool = pool or next((f.destination for f in soil.fluxes if f.source == INPUT), names[0])
    if pool not in names:
        raise unknown("pool", pool, names)
    if not isinstance(repeats, Integral) or not 1 <= repeats <= _MOST_REPEATS:
        raise InputError(f"repeats is {repeats!r}; give a whole number from 1 to {_MOST_REPEATS}.")
    stride = max(round(pd.Timedelta(days=1) / site.step), 1)

    def remaining(likelihood: Likelihood, values: Values, _: object) -> Any:
        def once(start: dict, _: None) -> Any:
            pools = likelihood.run(values, start).pools
            whole_days = len(site.time) // stride * stride
            carbon = sum(pools.values())[stride - 1 : whole_days : stride]
            return {name: pools[name][whole_days - 1] for name in names}, carbon

        start = likelihood.run(values).initial
        pulse = _PULSE * sum(start.values())
        without, pulsed = (
            jax.lax.scan(once, start | {pool: start[pool] + added}, length=repeats)[1].ravel()
            for added in (0.0, pulse)
        )
        return jnp.append(1.0, (pulsed - without) / pulse)

    picks = np.linspace(0, predictor.n_draws - 1, _MEMBERS).astype(int)
    return Response(
        predictor.gather(remaining, picks),
        baseline=0.0,
        conversion=1.0,
        step=stride * site.step / pd.Timedelta(days=1),
        unit="days",
        title=f"A pulse into {pool}: {fit.title}",
        converged=fit.converged,
    )
