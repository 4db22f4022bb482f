"""Modes that the optimiser found and the chains did not visit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from soilbayes.samplers.modes import End, whitening
from soilbayes.samplers.target import Point, Points, Target

#: Below this many log units under the best, no plausible volume gives a mode any mass.
_NEGLIGIBLE = 20.0
_MOST = 6


class Rival(NamedTuple):
    """A mode: how far its log density is below the best, and its share by Laplace's method."""

    drop: float
    share: float
    differs_in: str


def find_rivals(
    target: Target, ends: Sequence[End], draws: Points, names: Sequence[str]
) -> list[Rival]:
    """Describe the best of the sorted `ends` that lie outside the range of the `draws`."""
    centre, spread = draws.mean(axis=0), draws.std(axis=0) + 1e-12
    low, high = draws.min(axis=0) - spread, draws.max(axis=0) + spread

    outside = [end for end in ends if ((end.point < low) | (end.point > high)).any()]

    def log_mass(end: End) -> float:
        return float(np.linalg.slogdet(whitening(target, end.point))[1] - end.potential)

    def most_different(point: Point) -> str:
        return names[int(np.abs((point - centre) / spread).argmax())]

    rivals = []
    for end in [end for end in outside if np.isfinite(end.potential)][:_MOST]:
        drop = end.potential - ends[0].potential
        odds = np.exp(min(log_mass(end) - log_mass(ends[0]), 50)) if drop < _NEGLIGIBLE else 0.0
        rivals.append(Rival(drop, float(odds / (1 + odds)), most_different(end.point)))
    return rivals
