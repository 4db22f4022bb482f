"""What a hybrid's network has learnt, as the rate of a flux along one driver."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Float

from soilbayes.answers.projection import summarise
from soilbayes.answers.unlearnt import draw_steps
from soilbayes.bayes.prediction import Predictor
from soilbayes.exceptions import InputError, unknown
from soilbayes.models import CO2, INPUT, PoolModel
from soilbayes.models.forcing import Forcing

_POINTS, _DRAWS = 60, 1000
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
    """The table of `Fit.learned_response`.

    Its band spans the posterior's, and that with the steps which the network may have missed.
    """
    site, soil = predictor.site, predictor.model
    owners = {name: n for n, network in enumerate(soil.networks) for name in network.outputs}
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
    drivers = held_at(usual, driver, grid)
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

    def learnt(drawn: Any, heights: Any) -> Any:
        values, networks = {**predictor.fixed, **drawn}, list(soil.networks)
        owner: Any = networks[owners[output]]
        networks[owners[output]] = replace(owner, weights=owner.weights.with_steps(heights))
        factors = {k: v for each in networks for k, v in each.factors(drivers, values).items()}
        return jnp.asarray(rates(values, factors)[first])

    picks = np.linspace(0, predictor.n_draws - 1, _DRAWS).astype(int)
    some = {name: draws[picks] for name, draws in predictor.draws.items()}
    steps, of_draws = draw_steps(predictor, owners[output], _DRAWS), jax.jit(jax.vmap(learnt))
    fitted, allowed = (summarise(np.asarray(of_draws(some, h)), level) for h in (0 * steps, steps))
    table = fitted.assign(
        sd=allowed["sd"],
        lower=np.minimum(fitted["lower"], allowed["lower"]),
        upper=np.maximum(fitted["upper"], allowed["upper"]),
        textbook=without[first],
    )
    label = f"the factor {output}"
    if isinstance(soil, PoolModel) and first < len(soil.fluxes):
        flux = soil.fluxes[first]
        label = (
            f"{flux.source} to {flux.destination} ({f'{soil.unit} ' * (flux.source == INPUT)}h-1)"
        )
    return table.set_axis(pd.Index(grid, name=driver)).rename_axis(columns=label)


def held_at(usual: Forcing, driver: str, grid: Float[np.ndarray, " point"]) -> Forcing:
    """Hold one driver at each value of a `grid` for long, and the others at their medians."""
    drivers: Forcing = {name: np.full(len(grid), np.median(v)) for name, v in usual.items()}
    drivers |= dict.fromkeys([driver, *_FOLLOWERS.get(driver, ())], grid)
    if "moisture" in usual:
        drivers["previous_moisture"] = drivers["settled_moisture"]
    return drivers
