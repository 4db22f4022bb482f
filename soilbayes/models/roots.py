"""The autotrophic part of a chamber's efflux."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jaxtyping import ArrayLike

from soilbayes.data.notation.units import UNITS
from soilbayes.models import responses
from soilbayes.models.declaration import CO2, INPUT, Flux, Pool
from soilbayes.models.parameter import Parameter, within_factor
from soilbayes.models.pools import PoolModel


def root_parts(
    strength: Callable[[Any], ArrayLike], weather: Callable[[Any, Any], ArrayLike]
) -> tuple[Pool, list[Flux], Parameter]:
    """Build a root pool that respires within weeks, its fluxes and its lifetime parameter.

    The supply is `strength`, in the model's unit per hour, times the GPP over its mean. Without
    GPP it follows the `weather`, a function of the drivers and the parameters.
    """

    def supply(d: Any, p: Any) -> Any:
        return strength(p) * (d.relative_gpp if "gpp" in d else weather(d, p))

    def initial_size(d: Any, p: Any) -> Any:
        day = d | {"temperature": d.daily_temperature, "warming": 0.0}
        growth = d.daily_gpp if "gpp" in d else weather(day, p)
        return 24 * p.root_time * strength(p) * growth

    fluxes = [
        Flux(INPUT, "roots", lambda c, d, p: supply(d, p), "supply"),
        Flux("roots", CO2, lambda c, d, p: 1 / (24 * p.root_time), "lagged respiration"),
    ]
    meaning = "how long the lagged respiration lasts"
    lifetime = Parameter("root_time", 20.0, "d", meaning, prior=within_factor(20.0, 3.2))
    pool = Pool(
        "roots", "what is respired with a lag: by roots, or as the soil's slow memory", initial_size
    )
    return pool, fluxes, lifetime


def with_roots(model: PoolModel, no_moisture: bool = False) -> PoolModel:
    """Return the model with root respiration added to its efflux.

    Without GPP the roots follow the warmth, and any moisture unless `no_moisture` is set.
    """

    def weather(d: Any, p: Any) -> ArrayLike:
        warmth = responses.lloyd_taylor(d.temperature)
        if no_moisture or "moisture" not in d:
            return warmth
        return warmth * responses.hill(d.moisture, p.root_moisture, 3.0)

    pool, fluxes, lifetime = root_parts(lambda p: p.root_efflux / model.efflux_per_loss(p), weather)
    fluxes = [_per_time_unit(flux, model.hours_per_unit) for flux in fluxes]
    # fmt: off
    parameters = [
        Parameter("root_efflux", 0.5, UNITS["efflux"], "of roots at mean GPP, or moist at 10 °C",
                  prior=within_factor(0.5, 10)),
        Parameter("root_moisture", 0.08, "m3 m-3", "moisture that halves growth, if GPP is unknown",
                  prior=within_factor(0.08, 4)),
    ]
    # fmt: on
    if no_moisture:
        parameters = [p for p in parameters if p.name != "root_moisture"]
    return replace(
        model,
        pools=(*model.pools, pool),
        fluxes=(*model.fluxes, *fluxes),
        parameters=(*model.parameters, *parameters, lifetime),
        local=model.local and (*model.local, "root_efflux"),
        presets={**model.presets, "trenched": {"root_efflux": 0.0}},
    )


def _per_time_unit(flux: Flux, hours: float) -> Flux:
    """Convert a flux whose rate is per hour to a time unit of so many `hours`."""
    if hours == 1:
        return flux
    return replace(flux, rate=lambda c, d, p: hours * flux.rate(c, d, p))
