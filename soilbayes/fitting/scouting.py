"""Find the modes that the chains' maps miss, and that hold enough mass to matter."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from soilbayes.fitting.chains import Chains
from soilbayes.fitting.driver import Driver
from soilbayes.fitting.search import descend
from soilbayes.fitting.target import Target
from soilbayes.optimise.bfgs import Points
from soilbayes.optimise.modes import SAME_HEIGHT, Optimum, distinct, same, whitening
from soilbayes.samplers.importance import at_most

#: A mode matters if Laplace's method gives it these odds against the first.
_LEAST_ODDS = 0.005
#: A map misses a point if it understates its density by so many log units more than is usual.
_UNMAPPED = 2.0
#: No plausible volume makes up for a density so many log units lower.
_NEGLIGIBLE = 15.0
_MOST_WEIGHED = 8


class Scout(NamedTuple):
    """What is known of a target: the `modes` that have a map, and the chains that learnt them."""

    target: Target
    driver: Driver
    modes: Sequence[Optimum]
    parts: Sequence[Chains]

    def new_modes(self, leads: Sequence[Optimum], draws: Points) -> list[Optimum]:
        """Climb from the leads that the maps miss, and from the best draw if it beats all modes.

        A lead that climbs to a known mode is in its tail or its neck, which chains reach anyway.
        """
        some = at_most(draws, 256)
        potentials = self.driver.evaluator(self.target)(some)[0]
        best_draw = Optimum(potentials.min(), some[potentials.argmin()])
        if not (missed := self._missed([best_draw, *leads])):
            return []
        ends = descend(self.target, np.array([end.point for end in missed]), self.driver)
        return [end for end in ends if not any(same(end, known) for known in self.modes)]

    def strays(self, draws: Points) -> list[Optimum]:
        """The draws that the maps miss most, as leads."""
        some = at_most(draws, 512)
        worst = some[np.argsort(-self._unmapped(some))[:_MOST_WEIGHED]]
        return [*map(Optimum, self.driver.evaluator(self.target)(worst)[0].tolist(), worst)]

    def weighty(
        self, candidates: Sequence[Optimum]
    ) -> list[tuple[Optimum, Float[np.ndarray, "dim dim"]]]:
        """The missed candidates that matter, heaviest first, each with a root of its covariance."""
        if not (ends := self._missed(candidates)):
            return []
        ends, evaluate = [self.modes[0], *ends], self.driver.evaluator(self.target)
        roots = np.array([whitening(evaluate, end.point) for end in ends])
        masses = np.linalg.slogdet(roots)[1] - [end.potential for end in ends]
        ranked = 1 + np.argsort(-masses[1:], kind="stable")
        return [(ends[i], roots[i]) for i in ranked if masses[i] - masses[0] > np.log(_LEAST_ODDS)]

    def _missed(self, places: Sequence[Optimum]) -> list[Optimum]:
        """The highest distinct places that no map covers, or that are above the best mode."""
        height = min(mode.potential for mode in self.modes)
        near = [end for end in places if end.potential < height + _NEGLIGIBLE]
        if not near:
            return []
        near.sort(key=lambda end: end.potential)
        unmapped = self._unmapped(np.array([end.point for end in near])) > _UNMAPPED
        above = [end.potential < height - SAME_HEIGHT for end in near]
        near = [*compress(near, unmapped | above)]
        return [near[group[0]] for group in distinct(near)[:_MOST_WEIGHED]]

    def _unmapped(self, points: Points) -> Float[np.ndarray, " draw"]:
        """By how much the best map understates the density, beyond two sd of its own draws'."""
        evaluate, excess = self.driver.evaluator(self.target), []
        for part in self.parts:
            usual = at_most(part.recent, 128)
            both = np.vstack([usual, points])
            mapped = np.nan_to_num(part.transport.log_density(both), nan=-1e300)
            ratios = -evaluate(both)[0] - mapped
            middle, high = np.quantile(ratios[: len(usual)], [0.5, 0.84])
            excess.append(ratios[len(usual) :] - (middle + 2 * (high - middle)))
        return np.min(excess, axis=0)
