"""Modes that the optimiser found and the chains did not visit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from soilbayes.optimise.bfgs import Evaluate, Point, Points
from soilbayes.optimise.modes import SAME_HEIGHT, Optimum, beyond, whitening

#: Below this many log units under the sampled mode, no plausible volume gives a mode any mass.
_NEGLIGIBLE = 20.0


class SecondaryMode(NamedTuple):
    """A mode: how far below the sampled one it is in log density, and their odds (Laplace)."""

    drop: float
    odds: float
    differs_in: str


def find_secondary_modes(
    evaluate: Evaluate,
    optima: Sequence[Optimum],
    draws: Points,
    climb: Callable[[], Optimum],
    names: Sequence[str],
) -> list[SecondaryMode]:
    """Describe the distinct modes, among the sorted `optima`, that the `draws` do not surround.

    `climb` optimises from the best draw, and is called only if that is needed.
    """
    centre, spread = draws.mean(axis=0), draws.std(axis=0) + 1e-12

    # The chains' own mode lies uphill of their best draw. In a funnel it is far from every draw.
    sampled = climb() if beyond(optima[0].point, draws) else optima[0]
    reach = np.vstack([draws, sampled.point])
    outside = [end for end in optima if beyond(end.point, reach)]

    def log_mass(end: Optimum) -> float:
        return float(np.linalg.slogdet(whitening(evaluate, end.point))[1] - end.potential)

    def most_different(point: Point) -> str:
        return names[int(np.abs((point - centre) / spread).argmax())]

    found: list[SecondaryMode] = []
    for end in outside:
        drop, differs_in = end.potential - sampled.potential, most_different(end.point)
        repeated = any(r.differs_in == differs_in and drop - r.drop < SAME_HEIGHT for r in found)
        if np.isfinite(drop) and not repeated:
            log_odds = log_mass(end) - log_mass(sampled) if abs(drop) < _NEGLIGIBLE else -drop
            found.append(SecondaryMode(drop, float(np.exp(min(log_odds, 50))), differs_in))
    return found
