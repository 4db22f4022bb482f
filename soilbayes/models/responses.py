"""How rates respond to temperature and moisture."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

GAS_CONSTANT = 0.008314  # kJ mol-1 K-1
REFERENCE_TEMPERATURE = 20.0  # °C

# Allison et al. (2010) add 273, not 273.15, and their steady state depends on it.
_KELVIN = 273.0
_MARGIN = 1e-4


def arrhenius(temperature: ArrayLike, energy: ArrayLike) -> Array:
    """``exp(-Ea/R (1/T - 1/T20))``: a rate relative to that at 20 °C. Ea is in kJ mol-1."""
    inverse = 1 / (temperature + _KELVIN) - 1 / (REFERENCE_TEMPERATURE + _KELVIN)
    return jnp.exp(energy / -GAS_CONSTANT * inverse)


def linear(temperature: ArrayLike, slope: ArrayLike) -> Array:
    """``1 + slope (T - 20)``, as for the half-saturations of Allison et al. (2010).

    Their line for uptake reaches zero at -10 °C, so this one stops falling at 0.05.
    """
    return jnp.maximum(1 + slope * (temperature - REFERENCE_TEMPERATURE), 0.05)


def q10(temperature: ArrayLike, factor: ArrayLike) -> Array:
    """``factor ** ((T - 20) / 10)``."""
    return jnp.exp(jnp.log(factor) * (temperature - REFERENCE_TEMPERATURE) / 10)


def saturation(moisture: ArrayLike, porosity: ArrayLike) -> Array:
    """The water-filled share of the pores, kept just inside 0 and 1 so that both zones exist."""
    return jnp.clip(moisture / porosity, _MARGIN, 1 - _MARGIN)


def oxygen(moisture: ArrayLike, porosity: ArrayLike, half_saturation: ArrayLike) -> Array:
    """``O2 / (K + O2)`` with ``O2 = 1.67 x 0.209 (porosity - moisture)^(4/3)``, in m3 m-3.

    From the DAMM model of Davidson et al. (2012).
    """
    air = porosity * (1 - saturation(moisture, porosity))
    concentration = 1.67 * 0.209 * jnp.exp(4 / 3 * jnp.log(air))  # Far cheaper than XLA's power.
    return concentration / (half_saturation + concentration)


def shrinkage(before: ArrayLike, after: ArrayLike, step: ArrayLike) -> Array:
    """The rate, in h-1, at which a zone that shrinks over `step` hours gives up its contents.

    It loses the fraction ``1 - after / before``, and nothing if it grows.
    """
    return jnp.maximum(jnp.log(before / after), 0.0) / step
