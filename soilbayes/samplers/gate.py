"""Share a density among regions, so that each can be sampled with a map of its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from soilbayes.optimise.bfgs import Point

#: A gate has room for so many regions.
MOST_REGIONS = 4
#: Heavy tails make the walls between regions gentle.
_DEGREES_OF_FREEDOM = 5


class Ellipsoid(NamedTuple):
    """Roughly where a region lies: its centre, and a square root of its covariance."""

    centre: Point
    root: Float[np.ndarray, "dim dim"]

    @classmethod
    def around(cls, points: Float[np.ndarray, "draw dim"]) -> "Ellipsoid":
        """Take the mean and the covariance of some points."""
        covariance = np.atleast_2d(np.cov(points.T)) + 1e-12 * np.eye(points.shape[1])
        return cls(points.mean(axis=0), np.linalg.cholesky(covariance))


class Gate(NamedTuple):
    """Gives each region a share of the density at a point, in proportion to a Student's t.

    The shares add up to one everywhere. So however poor they are, a point and a region drawn
    together leave the point with the density that was shared out.
    """

    centres: Float[np.ndarray, "region dim"]
    whitenings: Float[np.ndarray, "region dim dim"]
    log_heights: Float[np.ndarray, " region"]

    @classmethod
    def between(cls, regions: Sequence[Ellipsoid]) -> "Gate":
        """Build the gate of up to `MOST_REGIONS`. Any number of them share its compiled code."""
        filled = [*regions, *[regions[0]] * (MOST_REGIONS - len(regions))]
        centres, roots = map(np.array, zip(*filled, strict=True))
        used = np.arange(MOST_REGIONS) < len(regions)
        heights = np.where(used, -np.linalg.slogdet(roots)[1], -np.inf)
        return cls(centres, np.linalg.inv(roots), heights)

    def log_heights_at(self, points: Any, xp: Any = np) -> Any:
        """Each region's log share at some points, on a new last axis, up to a constant."""
        offsets = points[..., None, None, :] - self.centres[:, None]
        squares = ((self.whitenings * offsets).sum(axis=-1) ** 2).sum(axis=-1)
        power = (_DEGREES_OF_FREEDOM + points.shape[-1]) / 2
        return self.log_heights - power * xp.log1p(squares / _DEGREES_OF_FREEDOM)

    def log_shares(self, points: Float[np.ndarray, "*draw dim"]) -> Float[np.ndarray, "..."]:
        """Each region's log share at some points, on a new last axis."""
        heights = self.log_heights_at(points)
        return heights - np.logaddexp.reduce(heights, axis=-1, keepdims=True)


class Confined(eqx.Module):
    """The potential of one `region`'s share of a density."""

    potential: Any
    gate: Gate
    region: Any

    def __call__(self, point: Float[Array, " dim"]) -> Float[Array, ""]:
        """Minus the logarithm of the density times the share."""
        shares = jax.nn.log_softmax(self.gate.log_heights_at(point, jnp))
        own = jnp.arange(MOST_REGIONS) == self.region
        return self.potential(point) - shares.sum(where=own)
