"""How rates respond to temperature and moisture."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from soilbayes.distributions.logarithm import log

DRIEST = 0.005  # m3 m-3; no probe tells drier soils apart.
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
    return jnp.maximum(log(before / after), 0.0) / step


def lloyd_taylor(temperature: ArrayLike, sensitivity: ArrayLike = 308.56) -> Array:
    """``exp(E0 (1/56.02 - 1/(T + 46.02)))``, which is 1 at 10 °C (Lloyd and Taylor 1994).

    It is held from -41 °C down, above the formula's pole.
    """
    return jnp.exp(sensitivity * (1 / 56.02 - 1 / jnp.maximum(temperature + 46.02, 5.0)))


def heat(temperature: ArrayLike, stress: ArrayLike) -> Array:
    """``exp(-stress (T - 15)^2)`` above 15 °C, and 1 below. `stress` is in K-2."""
    return jnp.exp(-(jnp.maximum(temperature - 15, 0.0) ** 2) * stress)


def rothc_temperature(temperature: ArrayLike) -> Array:
    """``47.91 / (1 + exp(106.06 / (T + 18.27)))``, and 0 below -5 °C, as in RothC 26.3."""
    factor = 47.91 / (1 + jnp.exp(106.06 / (jnp.maximum(temperature, -5.0) + 18.27)))
    return jnp.where(jnp.less(temperature, -5), 0.0, factor)


def century_temperature(temperature: ArrayLike) -> Array:
    """``u^0.2 exp(0.2 / 2.63 (1 - u^2.63))`` with ``u = (45 - T) / 10``, and 0 from 45 °C up."""
    room = jnp.maximum((45 - temperature) / 10, 1e-9)
    factor = room**0.2 * jnp.exp(0.2 / 2.63 * (1 - room**2.63))
    return jnp.where(jnp.less(temperature, 45), factor, 0.0)


def power(moisture: ArrayLike, exponent: ArrayLike) -> Array:
    """``(moisture / 0.2)^exponent``."""
    return jnp.exp(exponent * _log_moisture(moisture, 0.2))


def hill(moisture: ArrayLike, half: ArrayLike, steepness: ArrayLike) -> Array:
    """``1 / (1 + (half / moisture)^steepness)``, which rises from 0 to 1."""
    return jax.nn.sigmoid(steepness * (_log_moisture(moisture, 1.0) - jnp.log(half)))


def rothc_moisture(deficit: ArrayLike, vegetated: ArrayLike) -> Array:
    """RothC's factor, from the water deficit as a share of its maximum under plants.

    It is 1 up to 0.444, and falls in a line to 0.2 at 1. Bare soil dries only to 0.556.
    """
    deficit = jnp.clip(deficit, 0.444, 0.556 + 0.444 * vegetated)
    return 0.2 + 0.8 * (1 - deficit) / 0.556


def century_moisture(supply: ArrayLike) -> Array:
    """``1 / (1 + 30 exp(-8.5 supply))``; in Century, `supply` is rain over potential ET."""
    return 1 / (1 + 30 * jnp.exp(-8.5 * supply))


def _log_moisture(moisture: ArrayLike, reference: float) -> Array:
    return log(jnp.maximum(moisture, DRIEST) / reference)
