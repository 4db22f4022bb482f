"""Two ways to find a fuzzy system's rules in the data. Each gives their centres and sds."""

import numpy as np
from jaxtyping import Float
from scipy.spatial.distance import cdist

Points = Float[np.ndarray, "point axis"]

_MOST_POINTS = 3000  # Subtractive clustering compares every pair.


def subtractive(points: Points, radius: float, most: int) -> tuple[Points, Points]:
    """Return clusters' centres and sds by subtractive clustering (Chiu 1994).

    The densest point becomes a centre, and its neighbours' density is taken away. The search stops
    early once there are more than `most` centres.
    """
    points = points[:: -(-len(points) // _MOST_POINTS)]
    squares = cdist(points, points, "sqeuclidean") / radius**2
    potential = np.exp(-4 * squares).sum(axis=1)
    highest = potential.max()
    centres: list[int] = []
    while len(centres) <= most and potential.max() / highest > 0.15:
        best = int(potential.argmax())
        share = potential[best] / highest
        if share > 0.5 or np.sqrt(squares[best, centres].min()) + share >= 1:
            centres.append(best)
            potential -= potential[best] * np.exp(-4 * squares[best] / 1.25**2)
        else:
            potential[best] = 0
    return points[centres], np.full_like(points[centres], radius / np.sqrt(8))


def c_means(points: Points, count: int, rng: np.random.RandomState) -> tuple[Points, Points]:
    """Return clusters' centres and sds by fuzzy c-means with the exponent 2 (Bezdek 1981)."""
    centres = points[rng.permutation(len(points))[:count]]
    for _ in range(300):
        nearness = 1 / (cdist(centres, points, "sqeuclidean") + 1e-12)
        weights = (nearness / nearness.sum(axis=0)) ** 2
        weights /= weights.sum(axis=1, keepdims=True)
        previous, centres = centres, weights @ points
        if np.abs(centres - previous).max() < 1e-6:
            break
    return centres, np.sqrt((weights @ points**2 - centres**2).clip(0.05**2))
