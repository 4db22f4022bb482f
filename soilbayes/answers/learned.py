"""What a hybrid's network has learnt, as the rate of a flux along one driver."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from soilbayes.answers.projection import summarise
from soilbayes.bayes.prediction import Predictor
from soilbayes.exceptions import InputError, unknown
from soilbayes.models import CO2, INPUT, PoolModel

_POINTS, _DRAWS = 60, 200
#: Training stops where a network's bias is about as large as its noise. Its members show only the
#: noise, since they share the bias, so the variance is twice theirs.
_WITH_BIAS = np.sqrt(2)
#: Drivers that move with another, when that is held for long.
_FOLLOWERS = {
    "moisture": ("settled_moisture", "previous_moisture"),
    "temperature": ("daily_temperature",),
}


def learned_response(
    predictor: Predictor,
    textbook: Mapping[str, float],
    output: str | None,
    driver: str | None,
    level: float,
) -> pd.DataFrame:
    """The table of `Fit.learned_response`."""
    site, soil = predictor.site, predictor.model
    owners = {name: network for network in soil.networks for name in network.outputs}
    if not owners:
        raise InputError(f"{soil.name} has no network; fit a hybrid, such as model='hybrid'.")
    if (output := output or next(iter(owners))) not in owners:
        raise unknown("output of a network called", output, owners)
    plain: Any = {**predictor.fixed, **textbook}
    usual = {name: v for name, v in soil.forcing(site, plain).items() if name not in owners}
    driver = driver or ("moisture" if site.has_moisture else "temperature")
    if driver not in usual:
        raise unknown("driver", driver, usual)
    grid = np.linspace(np.min(usual[driver]), np.max(usual[driver]), _POINTS)
    drivers: Any = {name: np.full(_POINTS, np.median(values)) for name, values in usual.items()}
    drivers |= dict.fromkeys([driver, *_FOLLOWERS.get(driver, ())], grid)
    if site.has_moisture:
        drivers["previous_moisture"] = drivers["settled_moisture"]
    stocks = {name: pool.mean() for name, pool in predictor.likelihood.run(plain).pools.items()}

    def rates(values: Any, factors: Any) -> Any:
        if not isinstance(soil, PoolModel):
            return [factors[output]]
        of_step = jax.vmap(
            lambda now: soil.rates([stocks[p.name] for p in soil.pools], now, values)
        )
        return [*of_step(drivers | factors), factors[output]]

    ones = dict.fromkeys(owners, np.ones(_POINTS))
    without, doubled = rates(plain, ones), rates(plain, ones | {output: 2 * ones[output]})
    moved = [n for n, rate in enumerate(without) if np.any(rate != doubled[n])]
    respired = [n for n, flux in enumerate(getattr(soil, "fluxes", ())) if flux.destination == CO2]
    first = min(moved, key=lambda n: n not in respired)

    def learnt(drawn: Any) -> Any:
        values = {**predictor.fixed, **drawn}
        factors = {
            k: v for network in soil.networks for k, v in network.factors(drivers, values).items()
        }
        return jnp.asarray(rates(values, factors)[first])

    some = {name: draws[:: -(-len(draws) // _DRAWS)] for name, draws in predictor.draws.items()}
    members = np.asarray(jax.jit(jax.vmap(learnt))(some))
    widened = members + (_WITH_BIAS - 1) * (members - members.mean(axis=0))
    table = (
        summarise(widened, level).clip(lower=min(members.min(), 0)).assign(textbook=without[first])
    )
    label = f"the factor {output}"
    if isinstance(soil, PoolModel) and first < len(soil.fluxes):
        flux = soil.fluxes[first]
        label = (
            f"{flux.source} to {flux.destination} ({f'{soil.unit} ' * (flux.source == INPUT)}h-1)"
        )
    return table.set_axis(pd.Index(grid, name=driver)).rename_axis(columns=label)
