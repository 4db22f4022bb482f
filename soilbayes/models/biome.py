"""The default model: `pulse`, made to suit wet soils, cold rain and any moisture probe."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array
from numpyro.distributions import Normal

from soilbayes.models import responses
from soilbayes.models.modifiers import climate
from soilbayes.models.parameter import Parameter, within_factor
from soilbayes.models.pools import PoolModel
from soilbayes.models.pulse import pulse_pools

#: Beyond so many of the site's ranges from their middle, moisture has no further relative effect.
_FARTHEST = 0.75
#: In hours. A longer pulse would stand in for a wet season's growth, as a rival mode.
_LONGEST_PULSE = 168.0


def biome_model(
    temperature: str = "peaked", moisture: str = "sigmoid", *, no_moisture: bool = False
) -> PoolModel:
    """Build ``biome``, the default model: steady soil carbon, roots and rewetting pulses.

    It is ``pulse`` with three additions. Rates follow the moisture relative to the site's own
    range, by ``exp(moisture_gain z - waterlogging max(2 z, 0)^2)``, where z runs from -1/2 at its
    dry end to 1/2 at its wet end. They fall by ``exp(-surface_drying x daily swing)``. And a pulse
    responds to temperature. `temperature` and `moisture` name the other responses.
    """
    response = climate(temperature, moisture)
    relative = response.wetness is not None

    def site_factor(d: Any, p: Any) -> Array:
        # Dry or bare ground heats and cools more, which a probe below it does not show.
        change = -p.surface_drying * d.daily_swing
        if relative:
            z = responses.relative_moisture(d.moisture, d.dry_end, d.wet_end, _FARTHEST)
            change += p.moisture_gain * z - p.waterlogging * jnp.maximum(2 * z, 0) ** 2
        return jnp.exp(change)

    # fmt: off
    of_moisture = (
        Parameter("moisture_gain", 0.0, "-", "rise of the log rate from the dry end to the wet end",
                  prior=Normal(0.0, 0.5)),
        Parameter("waterlogging", 0.0, "-", "further fall of the log rate at the wet end",
                  prior=Normal(0.0, 0.25)),
    )
    drying = Parameter("surface_drying", 0.0, "K-1", "fall of the log rate with the daily swing",
                       prior=Normal(0.0, 0.07))
    # fmt: on
    # The relative terms do the work of wet_slope.
    shared = [
        replace(p, estimated=False) if p.name == "wet_slope" else p for p in response.parameters
    ]
    response = response._replace(parameters=(*shared, *of_moisture * relative, drying))
    soil = replace(pulse_pools(response, no_moisture, site_factor), name="biome")
    parameters = [
        replace(p, bounds=(0.0, _LONGEST_PULSE)) if p.name == "pulse_time" else p
        for p in soil.parameters
    ]
    return soil if no_moisture else with_pulse_q10(replace(soil, parameters=tuple(parameters)))


def with_pulse_q10(soil: PoolModel) -> PoolModel:
    """Let a pulse be released and respired faster in the warmth, so that cold rain does little."""
    fluxes = [
        flux.times(lambda d, p: responses.q10(d.daily_temperature, p.pulse_q10), "warmth")
        if "labile" in (flux.source, flux.destination)
        else flux
        for flux in soil.fluxes
    ]
    meaning = "factor on a pulse's release and decay, for each 10 °C"
    pulse_q10 = Parameter("pulse_q10", 2.0, "-", meaning, prior=within_factor(2.0, 1.7))
    return replace(soil, fluxes=fluxes, parameters=(*soil.parameters, pulse_q10))
