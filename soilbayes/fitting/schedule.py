"""Warm chains up, then sample until they converge, stall, or have spent their budget."""

import math
from typing import NamedTuple

import jax
import numpy as np

from soilbayes.diagnostics.convergence import Diagnostics, diagnose
from soilbayes.diagnostics.stall import Stall
from soilbayes.fitting.chains import Draws
from soilbayes.fitting.regions import Regions
from soilbayes.fitting.stand_in import StandIn
from soilbayes.samplers.importance import efficiency, resample

#: The first block: so many draws in all, within these bounds for each chain.
_BLOCK, _FEWEST, _MOST = 4000, 16, 400
#: A block that need only score a forecast is this share of that.
_ROUGH_SHARE = 0.5
#: A better map is worth starting again for below this many effective draws per draw, if
#: convergence is still so many first blocks away.
_POOR_EFFICIENCY, _FAR_OFF = 0.12, 4
#: A stand-in is given up if reweighting would leave less than this share of its draws' worth.
_LEAST_LIKENESS = 0.6
#: Chains have stalled if, after so many fresh starts, they need so many times the budget's rest.
_FRESH_STARTS, _HOPELESS = 2, 4


class Budget(NamedTuple):
    """Draws per chain. If `rough`, it is enough that they can score a forecast."""

    max_draws: int
    min_draws: int = 0
    rough: bool = False


class Kept(NamedTuple):
    """The draws to keep, by chain; how well they mix; and any stall that ended them."""

    draws: Draws
    diagnostics: Diagnostics
    stall: Stall | None = None


class _Block(NamedTuple):
    """Draws per lane, and whether the draws so far become more warm-up first."""

    draws: int
    afresh: bool = False


def sample(lanes: Regions, budget: Budget, chains: int | None = None) -> Kept:
    """Draw until convergence or the end of the budget, and then up to its `min_draws`.

    Each of the `chains` is an equal share of the lanes, laid end to end. Each block is noted in the
    checkpoint, so a second run with a larger budget repeats the blocks of the first, and goes on.
    No block is begun that the driver's account of work would not pay for.
    """
    schedule = _Schedule(lanes, budget, chains or len(lanes.points))
    schedule.warm_up()
    schedule.draw_blocks()
    return schedule.extended()


class _Schedule:
    """The blocks of one run. Its lengths are in draws per lane.

    Attributes:
        first: The length of the first block after a warm-up.
        whole: The budget.
        left: What remains of it.
        drawn: By lane, the blocks since the last warm-up.
        kept: Those draws in chains.
    """

    drawn: Draws
    kept: Kept

    def __init__(self, lanes: Regions, budget: Budget, chains: int) -> None:
        self.lanes, self.driver, self.budget, self.chains = lanes, lanes.driver, budget, chains
        self.strands = len(lanes.points) // chains
        first = np.clip(_BLOCK // chains, _FEWEST, _MOST) * (_ROUGH_SHARE if budget.rough else 1)
        self.first = math.ceil(first / self.strands)
        self.whole = self.left = math.ceil(budget.max_draws / self.strands)
        self.fresh_starts, self.detail = 0, ""

    def warm_up(self) -> None:
        """If the budget would pay for no block after it, keep the last draws of the warm-up."""
        ahead = min(self.first, self.whole)
        self.lanes.warm_up(ahead)
        if not self.driver.affords(ahead * self.lanes.pace):
            self._keep(self._weighted(self.lanes.parts[0].latest))

    def draw_blocks(self) -> None:
        """Draw until the chains converge, stall or have spent their draws."""
        if self.driver.work.stopped:
            return
        self._keep(self._block(self._noted(_Block(self.first))))
        while self.left and not (self._done and not self._unlike) and not self._hopeless:
            block = self._noted(self._next_block())
            if block.afresh and self.driver.affords():
                self._start_afresh()
            if not self.driver.affords(block.draws * self.lanes.pace):
                return
            later = self._block(block)
            self._keep(later if block.afresh else self.drawn.then(later))

    def extended(self) -> Kept:
        """The draws to keep, with any that `min_draws` asks for, whatever they cost."""
        (draws, state, _), stall = self.kept, None if self._done else self._stall()
        if (lacking := self.budget.min_draws - draws.points.shape[1]) > 0:
            # It takes a block's place, so that its draws serve a later block too.
            self.driver.checkpoint.loop("extension")
            draws = draws.then(self._extension(lacking))
            state = self._diagnose(draws)
        cured = state.converged and self.left < self.whole
        return Kept(draws, state, None if cured else stall)

    @property
    def _length(self) -> int:
        return self.drawn.points.shape[1]

    @property
    def _done(self) -> bool:
        state, sampled = self.kept.diagnostics, self.left < self.whole
        return sampled and (state.roughly_converged if self.budget.rough else state.converged)

    @property
    def _unlike(self) -> bool:
        """Whether a stand-in is too far from the exact target."""
        return efficiency(self.drawn.stats["log_weight"]) < _LEAST_LIKENESS

    @property
    def _due(self) -> float:
        """How many more draws the diagnostics suggest."""
        return self._length * (self.kept.diagnostics.shortfall - 1)

    @property
    def _hopeless(self) -> bool:
        far_off = self._due > _HOPELESS * max(self.left, self._length)
        return far_off and self.fresh_starts >= _FRESH_STARTS

    def _next_block(self) -> _Block:
        draws, state, _ = self.kept
        poor = state.min_ess_bulk < _POOR_EFFICIENCY * draws.stats["lp"].size
        worth_it = self._unlike or state.diverges or (poor and self._due > _FAR_OFF * self.first)
        if worth_it and self.left >= max(self.whole / 2, self.first):
            return _Block(self.first, afresh=True)
        return _Block(math.ceil(np.clip(self._due, 0.4 * self._length, self._length)))

    def _noted(self, wanted: _Block) -> _Block:
        """The block of an earlier run, or else the one wanted; within the budget either way."""
        within = _Block(min(wanted.draws, self.left), wanted.afresh)
        block = self.driver.once("block", lambda: within, wanted)
        return _Block(min(int(block.draws), self.left), bool(block.afresh))

    def _start_afresh(self) -> None:
        if self._unlike and self.fresh_starts:
            self.lanes.use(self.lanes.target.closer())
        self.lanes.warm_up_again(self.drawn, self.detail)
        self.fresh_starts += 1

    def _block(self, block: _Block) -> Draws:
        self.left -= block.draws
        return self._draw(block.draws)

    def _draw(self, n_draws: int) -> Draws:
        self.driver.stage("Sampling", len(self.lanes.points) * n_draws, self.detail)
        return self._weighted(self.lanes.run(n_draws))

    def _weighted(self, draws: Draws) -> Draws:
        points, lp = np.concatenate(draws.points), draws.stats["lp"]
        weights = self.lanes.target.log_weights(points, lp.ravel(), self.driver)
        return Draws(draws.points, draws.stats | {"log_weight": weights.reshape(lp.shape)})

    def _keep(self, drawn: Draws) -> None:
        joined = _in_chains(drawn, self.chains)
        draws = jax.tree.map(lambda x: x[:, : self.budget.max_draws], joined)
        self.drawn, self.kept = drawn, Kept(draws, self._diagnose(draws))
        self.detail = str(self.kept.diagnostics)

    def _diagnose(self, draws: Draws) -> Diagnostics:
        return diagnose(self.lanes.target.parameters(draws.points), draws.stats)

    def _stall(self) -> Stall | None:
        """What stopped unconverged chains, unless they simply made all their draws."""
        if not self.left:
            return None
        work, lanes = self.driver.work, self.lanes
        spent = self.whole - self.left
        hoped = self.strands * (spent + self._due / _HOPELESS)
        needed = work.draws_needed / self.chains if work.stopped else hoped
        return Stall(not spent, lanes.modes, lanes.target.cost, needed)

    def _extension(self, count: int) -> Draws:
        """So many more draws of each chain, which begin with those of any shorter extension."""
        lanes, length = self.lanes, self._length
        if self.strands == 1 and len(lanes.parts) == 1 and not isinstance(lanes.target, StandIn):
            return _in_chains(self._draw(count), self.chains)
        # Lanes are joined in pieces as long as they have proved enough.
        drawn = self._draw(length * -(-count // (length * self.strands)))
        starts = range(0, drawn.points.shape[1], length)
        pieces = [jax.tree.map(lambda x, i=i: x[:, i : i + length], drawn) for i in starts]
        joined = [_in_chains(piece, self.chains) for piece in pieces]
        return jax.tree.map(lambda *parts: np.hstack(parts)[:, :count], *joined)


def _in_chains(by_lane: Draws, chains: int) -> Draws:
    """Join the lanes, and repeat or drop draws in place so that they follow the exact target."""
    points, stats = jax.tree.map(lambda x: x.reshape(chains, -1, *x.shape[2:]), by_lane)
    weights = stats.pop("log_weight")
    picks = np.arange(chains)[:, None], np.array([resample(row, len(row)) for row in weights])
    return jax.tree.map(lambda x: x[picks], Draws(points, stats | {"lp": stats["lp"] + weights}))
