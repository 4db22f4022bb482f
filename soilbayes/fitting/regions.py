"""Give rival modes and thin arms a map of their own, and let chains jump between them.

A chain's state is a point and a region. Within a region it moves as usual, on that region's share
of the density. Every few draws it tries points drawn from all the regions' maps, by the Metropolis
rule for independent proposals. So each region is visited in proportion to its mass.
"""

from collections.abc import Sequence
from functools import reduce

import jax
import numpy as np
from jaxtyping import Float, Int

from soilbayes.fitting.chains import Chains, Draws, start_at_mode
from soilbayes.fitting.scouting import Scout
from soilbayes.fitting.target import Target
from soilbayes.optimise.bfgs import Points
from soilbayes.optimise.modes import Optimum
from soilbayes.samplers.gate import MOST_REGIONS, Ellipsoid, Gate

#: Between two rounds of so many proposals, a chain makes so many draws.
_PROPOSALS, _BETWEEN_JUMPS = 48, 8
#: So many rounds share the chains among the regions, before any draw is kept.
_SETTLING = 3
#: In more dimensions no jump would be accepted, and the verdict alone weighs the modes.
_MOST_DIMENSIONS = 48


class Regions:
    """Chains on a target that may need several maps. With one, they are just the first `Chains`.

    Args:
        first: Chains that start at the best mode.
        mode: That mode.
        leads: Where else there may be mass: other optima, and the ends of a profile.

    Attributes:
        target: All of the density, and not a region's share.
        parts: The chains of each region, which keep its map and its tuning.
        modes: How many seem to need a map, which the budget may not have paid for.
        pace: The work that one more draw of all the chains would take.
    """

    def __init__(
        self, first: Chains, mode: Optimum | None = None, leads: Sequence[Optimum] = ()
    ) -> None:
        self.target, self.driver, self.parts = first.target, first.driver, [first]
        self.points, self._labels = first.points, np.zeros(len(first.points), int)
        self._modes = [mode] if mode and first.target.dim <= _MOST_DIMENSIONS else []
        self._leads, self._rng = list(leads), first.rng
        self._shapes: list[Ellipsoid] = []
        self.n_draws, self.modes, self.pace = 0, 1, 0.0
        self._warm_up_work, self._ahead = 0.0, 0

    @property
    def evaluations(self) -> int:
        """Of the gradient or of the density, in all regions."""
        return sum(part.evaluations for part in self.parts)

    @property
    def failed_solves(self) -> int:
        """Points rejected because the model could not be solved."""
        return sum(part.failed_solves for part in self.parts)

    @property
    def explored(self) -> Points:
        """The draws from which the maps were learnt. All around them has its right mass."""
        return np.concatenate([part.recent for part in self.parts])

    def warm_up(self, ahead: int = 0) -> None:
        """Warm the first chains up, and then those of any region that their map misses.

        It ends early if the budget would not pay for the rest, and for so many draws `ahead`.
        """
        first, before = self.parts[0], self.driver.work.spent
        first.warm_up(ahead)
        self._warm_up_work, self._ahead = self.driver.work.spent - before, ahead
        self.points, self.n_draws = first.points, first.n_draws
        self._shapes = [Ellipsoid.around(first.recent)]
        self._adapt(self._leads, first.recent)
        self.pace = sum(part.pace for part in self.parts)

    def warm_up_again(self, draws: Draws, why: str) -> None:
        """Learn from draws that mixed too badly to keep. Their strays may need a region."""
        points = np.concatenate(draws.points)
        labels = self._gate.log_shares(points).argmax(axis=-1)
        regions = len(self.parts)
        self._adapt(self._scout.strays(points) if self._modes else [], points)
        if len(self.parts) == regions and not self.driver.work.stopped:
            self._learn_again(draws, labels, why)
        self.pace = sum(part.pace for part in self.parts)

    def use(self, target: Target) -> None:
        """Go on with another target, much like the present one."""
        self.target = target
        for region, part in enumerate(self.parts):
            part.target = target.confined(self._gate, region) if self.parts[1:] else target

    def run(self, n_draws: int) -> Draws:
        """Advance every chain."""
        self.n_draws += n_draws
        before = self.driver.work.spent
        draws = self._with_jumps(n_draws) if self.parts[1:] else self._within_regions(n_draws)
        self.pace = (self.driver.work.spent - before) / n_draws
        return draws

    @property
    def _gate(self) -> Gate:
        return Gate.between(self._shapes)

    @property
    def _scout(self) -> Scout:
        return Scout(self.target, self.driver, self._modes, self.parts)

    @property
    def _work_to_first_block(self) -> float:
        """If all the `modes` get a region. Each runs batches of its own, which are partly empty."""
        warm_ups = (self.modes - len(self.parts)) * self._warm_up_work
        return warm_ups + self._ahead * self.modes * min(part.pace for part in self.parts)

    def _spread(self, points: Points) -> Points:
        return points[np.linspace(0, len(points) - 1, len(self.points)).astype(int)]

    def _learn_again(self, draws: Draws, labels: Int[np.ndarray, " draw"], why: str) -> None:
        """Have each region learn from the draws that it holds."""
        regions = len(self.parts)
        for region, part in enumerate(self.parts):
            if (own := labels == region).sum() >= len(self.points):
                within = jax.tree.map(lambda x, own=own: np.concatenate(x)[own][None], draws)
                part.points = self.points if regions == 1 else self._spread(within.points[0])
                part.warm_up_again(within, why)
        if regions == 1:
            self.points = self.parts[0].points

    def _with_jumps(self, n_draws: int) -> Draws:
        spells = []
        for length in np.diff([*range(0, n_draws, _BETWEEN_JUMPS), n_draws]):
            self._jump()
            spells.append(self._within_regions(length))
        return reduce(Draws.then, spells)

    def _within_regions(self, n_draws: int) -> Draws:
        found = []
        for region in np.unique(self._labels):
            part = self.parts[region]
            part.points = self.points[self._labels == region]
            points, stats = part.run(n_draws)
            if self.parts[1:]:
                stats = stats | {"lp": stats["lp"] - self._gate.log_shares(points)[..., region]}
            found.append(Draws(points, stats))
        places = np.argsort(np.argsort(self._labels, kind="stable"))
        draws = jax.tree.map(lambda *parts: np.concatenate(parts)[places], *found)
        self.points = draws.points[:, -1]
        return draws

    def _jump(self) -> None:
        """Draw each chain's region given its point, and then try points from all the maps."""
        lanes, dim = self.points.shape
        shares = self._gate.log_shares(self.points)
        self._labels = (shares + self._rng.gumbel(size=shares.shape)).argmax(axis=-1)
        labels = self._rng.integers(len(self.parts), size=(_PROPOSALS, lanes))
        thresholds = np.log(self._rng.random(labels.shape))
        points = np.empty((*labels.shape, dim))
        for region, part in enumerate(self.parts):
            points[labels == region] = part.transport.propose(np.sum(labels == region), self._rng)
        points, labels = np.vstack([self.points[None], points]), np.vstack([self._labels, labels])

        def weigh() -> np.ndarray:
            flat, regions = np.concatenate(points), labels.ravel()
            weights = -self.driver.evaluator(self.target)(flat)[0]
            with np.errstate(all="ignore"):
                weights += self._gate.log_shares(flat)[np.arange(len(flat)), regions]
                for region, part in enumerate(self.parts):
                    own = regions == region
                    weights[own] -= part.transport.log_density(flat[own])
            return np.where(np.isfinite(weights), weights, -np.inf).reshape(labels.shape)

        weights = self.driver.once("jumps", weigh, like=0)
        self.driver.charge(self.target, weights.size)
        now, lane = np.zeros(lanes, int), np.arange(lanes)
        for number, threshold in enumerate(thresholds, 1):
            now = np.where(weights[number] > weights[now, lane] + threshold, number, now)
        self.points, self._labels = points[now, lane], labels[now, lane]

    def _adapt(self, leads: Sequence[Optimum], draws: Points) -> None:
        """Add regions for the weightiest modes that `leads` point to, and fit any stand-in."""
        regions = len(self.parts)
        scouts = self._modes and self.driver.affords()
        candidates = self._scout.new_modes(leads, draws) if scouts else []
        while candidates and len(self.parts) < MOST_REGIONS:
            found = self._scout.weighty(candidates)[: MOST_REGIONS - len(self.parts)]
            self.modes = len(self.parts) + len(found)
            if not found or not self.driver.affords(self._work_to_first_block):
                break
            mode, root = found[0]
            self._add(mode, root)
            candidates = [end for end in candidates if end is not mode]
        added = [part.recent[:: len(self.parts)] for part in self.parts[regions:]]
        self.use(self.target.refined(np.concatenate([draws, *added]), self.driver))
        for _ in range(_SETTLING * bool(added)):
            self._jump()

    def _add(self, candidate: Optimum, root: Float[np.ndarray, "dim dim"]) -> None:
        self._modes.append(candidate)
        self._shapes.append(Ellipsoid(candidate.point, root))
        confined = self.target.confined(self._gate, len(self.parts))
        start = start_at_mode(confined, [candidate], len(self.points), self._rng, self.driver, root)
        self.parts.append(part := type(self.parts[0])(confined, start, self._rng, self.driver))
        self.driver.progress.prefix += (note := f"Region {len(self.parts)}: ")
        part.warm_up(self._ahead)
        self.driver.progress.prefix = self.driver.progress.prefix.removesuffix(note)
        self._shapes[-1] = Ellipsoid.around(part.recent)
