"""How rates respond to temperature, in °C, and to moisture, in m3 m-3."""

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
    """Arrhenius' rate relative to 20 °C: ``exp(-Ea/R (1/T - 1/T20))``, with T in kelvin.

    `temperature` is in °C, and the activation `energy` Ea in kJ mol-1.
    """
    inverse = 1 / (temperature + _KELVIN) - 1 / (REFERENCE_TEMPERATURE + _KELVIN)
    return jnp.exp(energy / -GAS_CONSTANT * inverse)


def exact_arrhenius(temperature: ArrayLike, energy: ArrayLike) -> Array:
    """`arrhenius` without Allison's rounding: 0 °C is 273.15 K, and R is 8.31446 J mol-1 K-1."""
    inverse = 1 / (temperature + 273.15) - 1 / (REFERENCE_TEMPERATURE + 273.15)
    return jnp.exp(energy / -0.00831446 * inverse)


def ramp(value: ArrayLike, width: float) -> Array:
    """``max(value, 0)``, with a parabola in place of its corner from ``-width`` to `width`.

    It is exact outside that range, and its slope is continuous.
    """
    bend = jnp.clip(value + width, 0.0, 2 * width)
    return bend * bend / (4 * width) + jnp.maximum(value - width, 0.0)


def linear(temperature: ArrayLike, slope: ArrayLike) -> Array:
    """A linear temperature response, ``1 + slope (T - 20)``, with T in °C and `slope` in K-1.

    Allison et al. (2010) use it for half-saturations. Their line for uptake reaches zero at
    -10 °C, so this one stops falling at 0.05.
    """
    return jnp.maximum(1 + slope * (temperature - REFERENCE_TEMPERATURE), 0.05)


def q10(temperature: ArrayLike, factor: ArrayLike) -> Array:
    """The Q10 response, ``factor ** ((T - 20) / 10)``, with T in °C."""
    return jnp.exp(jnp.log(factor) * (temperature - REFERENCE_TEMPERATURE) / 10)


def saturation(moisture: ArrayLike, porosity: ArrayLike) -> Array:
    """The water-filled share of the pores, ``moisture / porosity``, both in m3 m-3.

    It is kept just inside 0 and 1, so that wet and dry pores both exist.
    """
    return jnp.clip(moisture / porosity, _MARGIN, 1 - _MARGIN)


def oxygen(moisture: ArrayLike, porosity: ArrayLike, half_saturation: ArrayLike) -> Array:
    """The oxygen limitation ``O2 / (K + O2)`` of the DAMM model (Davidson et al. 2012).

    Here ``O2 = 1.67 x 0.209 (porosity - moisture)^(4/3)``, and K is `half_saturation`. All are
    in m3 m-3.
    """
    air = porosity * (1 - saturation(moisture, porosity))
    concentration = 1.67 * 0.209 * jnp.exp(4 / 3 * log(air))  # Far cheaper than XLA's power.
    return concentration / (half_saturation + concentration)


def shrinkage(before: ArrayLike, after: ArrayLike, step: ArrayLike) -> Array:
    """The rate, in h-1, at which a zone that shrinks over `step` hours gives up its contents.

    It loses the fraction ``1 - after / before``, and nothing if it grows.
    """
    return jnp.maximum(log(before / after), 0.0) / step


def lloyd_taylor(temperature: ArrayLike, sensitivity: ArrayLike = 308.56) -> Array:
    """The response of Lloyd and Taylor (1994), ``exp(E0 (1/56.02 - 1/(T + 46.02)))``.

    T is in °C, and E0 is the `sensitivity`, in K. The response is 1 at 10 °C, and is held level
    from -41 °C down, above the formula's pole.
    """
    return jnp.exp(sensitivity * (1 / 56.02 - 1 / jnp.maximum(temperature + 46.02, 5.0)))


def heat(temperature: ArrayLike, stress: ArrayLike) -> Array:
    """Heat stress: ``exp(-stress (T - 15)^2)`` above 15 °C, and 1 below. `stress` is in K-2."""
    return jnp.exp(-(jnp.maximum(temperature - 15, 0.0) ** 2) * stress)


def rothc_temperature(temperature: ArrayLike) -> Array:
    """RothC 26.3's response, ``47.91 / (1 + exp(106.06 / (T + 18.27)))``, or 0 below -5 °C."""
    factor = 47.91 / (1 + jnp.exp(106.06 / (jnp.maximum(temperature, -5.0) + 18.27)))
    return jnp.where(jnp.less(temperature, -5), 0.0, factor)


def century_temperature(temperature: ArrayLike) -> Array:
    """Century's temperature response, ``u^0.2 exp(0.2 / 2.63 (1 - u^2.63))``.

    Here ``u = (45 - T) / 10``, with T in °C. It is 1 at 35 °C, and 0 from 45 °C up.
    """
    room = jnp.maximum((45 - temperature) / 10, 1e-9)
    factor = room**0.2 * jnp.exp(0.2 / 2.63 * (1 - room**2.63))
    return jnp.where(jnp.less(temperature, 45), factor, 0.0)


def power(moisture: ArrayLike, exponent: ArrayLike) -> Array:
    """A power-law moisture response, ``(moisture / 0.2)^exponent``, with moisture in m3 m-3."""
    return jnp.exp(exponent * _log_moisture(moisture, 0.2))


def hill(moisture: ArrayLike, half: ArrayLike, steepness: ArrayLike) -> Array:
    """Hill's moisture response, ``1 / (1 + (half / moisture)^steepness)``.

    It rises from 0 to 1, and is 0.5 where the moisture is `half`. Both are in m3 m-3.
    """
    return jax.nn.sigmoid(steepness * (_log_moisture(moisture, 1.0) - jnp.log(half)))


def relative_moisture(
    moisture: ArrayLike, dry_end: ArrayLike, wet_end: ArrayLike, farthest: float
) -> Array:
    """The moisture on a scale from -1/2 at `dry_end` to 1/2 at `wet_end`, within ±`farthest`."""
    share = jnp.subtract(moisture, dry_end) / jnp.subtract(wet_end, dry_end)
    return jnp.clip(share - 0.5, -farthest, farthest)


def rothc_moisture(deficit: ArrayLike, vegetated: ArrayLike) -> Array:
    """RothC's moisture response, from the water deficit as a share of its maximum under plants.

    It is 1 up to 0.444, and falls in a line to 0.2 at 1. Bare soil dries only to 0.556.
    """
    deficit = jnp.clip(deficit, 0.444, 0.556 + 0.444 * vegetated)
    return 0.2 + 0.8 * (1 - deficit) / 0.556


def century_moisture(supply: ArrayLike) -> Array:
    """Century's moisture response, ``1 / (1 + 30 exp(-8.5 supply))``.

    In Century, `supply` is rain over potential evapotranspiration.
    """
    return 1 / (1 + 30 * jnp.exp(-8.5 * supply))


def _log_moisture(moisture: ArrayLike, reference: float) -> Array:
    return log(jnp.maximum(moisture, DRIEST) / reference)
