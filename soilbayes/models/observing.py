"""Read a simulated series where, and for as long as, an instrument did."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


class Interpolation(NamedTuple):
    """Linear interpolation of a series at fixed positions, level beyond its ends."""

    before: Int[np.ndarray, " place"]
    weight: Float[np.ndarray, " place"]

    @classmethod
    def at(cls, positions: Float[np.ndarray, " place"], length: int) -> "Interpolation":
        """Prepare for `positions`, in steps, on a series of that `length`."""
        positions = positions.clip(0, length - 1)
        before = np.minimum(positions.astype(int), length - 2)
        return cls(before.astype(np.uint32), positions - before)

    def __call__(self, series: Float[Array, " step"]) -> Float[Array, " place"]:
        """Interpolate a series."""
        earlier = series[:-1].at[self.before].get(mode="promise_in_bounds")
        later = series[1:].at[self.before].get(mode="promise_in_bounds")
        return (1 - self.weight) * earlier + self.weight * later


class WindowMeans(NamedTuple):
    """The means of a series over windows, as differences of its running total."""

    start: Interpolation
    end: Interpolation
    width: Float[np.ndarray, " place"]

    def __call__(self, means: Float[Array, " step"]) -> Float[Array, " place"]:
        """Average a series that holds each step's mean."""
        total = jnp.cumsum(jnp.append(0.0, means))
        return (self.end(total) - self.start(total)) / self.width


class EachStep(NamedTuple):
    """A reading at every step of the series."""

    def __call__(self, series: Float[Array, " step"]) -> Float[Array, " step"]:
        """Return the series itself."""
        return series


def observer(
    positions: Float[np.ndarray, " place"], widths: Float[np.ndarray, " place"], n_steps: int
) -> Interpolation | WindowMeans:
    """Build what averages a series over some `widths` around `positions`, both in steps."""
    # The mean over one step's width is the interpolation between the middles of two steps.
    if widths.max() <= 1.001:
        return Interpolation.at(positions, n_steps)
    middles = positions.clip(0, n_steps - 1) + 0.5
    halves = np.maximum(widths, 1) / 2
    start, end = (middles - halves).clip(0), (middles + halves).clip(max=n_steps)
    edges = [Interpolation.at(edge, n_steps + 1) for edge in (start, end)]
    return WindowMeans(edges[0], edges[1], end - start)
