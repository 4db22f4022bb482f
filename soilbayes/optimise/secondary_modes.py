"""Modes that the optimiser found and the chains did not visit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from soilbayes.fitting.driver import Workspace
from soilbayes.fitting.target import Point, Points, Target
from soilbayes.optimise.bfgs import End, descend
from soilbayes.optimise.modes import SAME_HEIGHT, whitening

#: Below this many log units under the sampled mode, no plausible volume gives a mode any mass.
_NEGLIGIBLE = 20.0


class Rival(NamedTuple):
    """A mode: how far below the sampled one it is in log density, and their odds (Laplace)."""

    drop: float
    odds: float
    differs_in: str


def find_rivals(
    target: Target, ends: Sequence[End], draws: Points, best: Point, names: Sequence[str]
) -> list[Rival]:
    """Describe the distinct modes, among the sorted `ends`, that the `draws` do not surround."""
    centre, spread = draws.mean(axis=0), draws.std(axis=0) + 1e-12

    def beyond(end: End, points: Points) -> bool:
        low, high = points.min(axis=0) - spread, points.max(axis=0) + spread
        return bool(((end.point < low) | (end.point > high)).any())

    # The chains' own mode lies uphill of their `best` draw. In a funnel it is far from every draw.
    sampled = descend(target, best[None], Workspace())[0] if beyond(ends[0], draws) else ends[0]
    reach = np.vstack([draws, sampled.point])
    outside = [end for end in ends if beyond(end, reach)]

    def log_mass(end: End) -> float:
        return float(np.linalg.slogdet(whitening(target, end.point))[1] - end.potential)

    def most_different(point: Point) -> str:
        return names[int(np.abs((point - centre) / spread).argmax())]

    rivals: list[Rival] = []
    for end in outside:
        drop, differs_in = end.potential - sampled.potential, most_different(end.point)
        repeated = any(r.differs_in == differs_in and drop - r.drop < SAME_HEIGHT for r in rivals)
        if np.isfinite(drop) and not repeated:
            log_odds = log_mass(end) - log_mass(sampled) if abs(drop) < _NEGLIGIBLE else -drop
            rivals.append(Rival(drop, float(np.exp(min(log_odds, 50))), differs_in))
    return rivals
