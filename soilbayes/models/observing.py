"""Read a simulated series where, and for as long as, an instrument did."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


def at_positions(
    means: Float[Array, " step"],
    positions: Float[np.ndarray, " place"],
    widths: Float[np.ndarray, " place"],
) -> Float[Array, " place"]:
    """From each step's mean, the mean over some `widths` around `positions`, both in steps."""
    # The mean over one step's width is the interpolation between the middles of two steps.
    if widths.max() <= 1.001:
        return interpolate(means, positions)
    total = jnp.cumsum(jnp.append(0.0, means))
    middles, halves = positions.clip(0, len(means) - 1) + 0.5, np.maximum(widths, 1) / 2
    start, end = (middles - halves).clip(0), (middles + halves).clip(max=len(means))
    return (interpolate(total, end) - interpolate(total, start)) / (end - start)


def interpolate(series: Array, positions: Float[np.ndarray, " place"]) -> Float[Array, " place"]:
    """Linearly between the values, and level beyond the ends."""
    positions = positions.clip(0, len(series) - 1)
    before = np.minimum(positions.astype(int), len(series) - 2)
    weight = positions - before
    return (1 - weight) * series[before] + weight * series[before + 1]
