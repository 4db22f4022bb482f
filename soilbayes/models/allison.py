"""The microbial-enzyme model of Allison, Wallenstein and Bradford (2010)."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from jaxtyping import ArrayLike
from numpyro.distributions import Normal

from soilbayes.models.declaration import CO2, Flux
from soilbayes.models.modifiers import climate
from soilbayes.models.parameter import Parameter
from soilbayes.models.pools import PoolModel
from soilbayes.models.zhang import zhang_model


def awb(moisture: str = "none") -> PoolModel:
    """Build the microbial-enzyme model of Allison, Wallenstein and Bradford (2010).

    It is 4C without the oxygen term, and with ``CUE = cue + cue_slope (T - 20)``, T in °C, kept
    from 0.01 to 0.99.

    A `moisture` response scales decomposition and uptake; the original has none.
    """
    base = zhang_model("AWB", "SOC, DOC, microbes and enzymes", 4, False, oxygen="constant")
    response = climate("none", moisture)
    [growth, respiration] = (f.rate for f in base.fluxes if f.source == "doc")

    def modified(flux: Flux) -> Flux:
        def rate(c: Any, d: Any, p: Any) -> ArrayLike:
            factor = response.factor(d.temperature, d, p)
            if flux.source == "soc":
                return factor * flux.rate(c, d, p)
            # The original line turns negative above 39 °C, which a desert's topsoil reaches.
            cue = jnp.clip(p.cue + p.cue_slope * (d.temperature - 20), 0.01, 0.99)
            uptake = growth(c, d, p) + respiration(c, d, p)
            return factor * uptake * (1 - cue if flux.destination == CO2 else cue)

        return replace(flux, rate=rate) if flux.source in ("soc", "doc") else flux

    meaning, source = "change of CUE with temperature", "Allison et al. 2010"
    slope = Parameter("cue_slope", -0.016, "K-1", meaning, source, Normal(-0.008, 0.008), False)
    return replace(
        base,
        fluxes=tuple(map(modified, base.fluxes)),
        parameters=(*base.parameters, slope, *response.parameters),
        presets={},
    )
