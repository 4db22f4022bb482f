"""Warm chains up, then sample until they converge, stall, or have spent their budget."""

import math
from functools import reduce
from typing import NamedTuple

import jax
import numpy as np

from soilbayes.diagnostics.convergence import Diagnostics, diagnose
from soilbayes.fitting.chains import Draws
from soilbayes.fitting.driver import Driver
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
#: A draw of NUTS that takes more gradients than this is charged to the budget as several.
_GRADIENTS_A_DRAW = 48
#: Chains have stalled if, after so many fresh starts, they need so many times the budget's rest.
_FRESH_STARTS, _HOPELESS = 2, 4


class Budget(NamedTuple):
    """Draws per chain. If `rough`, it is enough that they can score a forecast.

    A gradient is charged as so many ordinary ones, its `cost`.
    """

    max_draws: int
    min_draws: int = 0
    rough: bool = False
    cost: float = 1.0


class Kept(NamedTuple):
    """The draws to keep, by chain; how well they mix; and whether the chains had stalled."""

    draws: Draws
    diagnostics: Diagnostics
    stalled: bool = False


class _Block(NamedTuple):
    """Draws per lane, and whether the draws so far become more warm-up first."""

    draws: int
    afresh: bool = False


def sample(lanes: Regions, budget: Budget, chains: int | None = None) -> Kept:
    """Draw until convergence or the end of the budget, and then up to its `min_draws`.

    Each of the `chains` is an equal share of the lanes, laid end to end. Each block is noted in the
    checkpoint, so a second run with a larger budget repeats the blocks of the first, and goes on.
    """
    lanes.warm_up()
    driver, chains = lanes.driver, chains or len(lanes.points)
    strands = len(lanes.points) // chains
    first = np.clip(_BLOCK // chains, _FEWEST, _MOST) * (_ROUGH_SHARE if budget.rough else 1)
    first, whole = math.ceil(first / strands), math.ceil(budget.max_draws / strands)
    block, blocks = _noted(driver, _Block(first), whole), list[Draws]()
    left, overspent, fresh_starts, detail = whole, 0, 0, ""
    while True:
        blocks.append(_draw(lanes, block.draws, detail))
        left -= block.draws
        overspent += _surcharge(blocks[-1], budget.cost)
        drawn = reduce(Draws.then, blocks)
        kept = jax.tree.map(lambda x: x[:, : budget.max_draws], _in_chains(drawn, chains))
        state = diagnose(lanes.target.parameters(kept.points), kept.stats)
        unlike = efficiency(drawn.stats["log_weight"]) < _LEAST_LIKENESS
        done = state.roughly_converged if budget.rough else state.converged
        length, detail = drawn.points.shape[1], str(state)
        due = length * (state.shortfall - 1)
        hopeless = fresh_starts >= _FRESH_STARTS and due > _HOPELESS * max(left, length)
        if (done and not unlike) or hopeless or left <= overspent:
            break
        poor = state.min_ess_bulk < _POOR_EFFICIENCY * kept.stats["lp"].size
        worth_it = state.diverges or (poor and due > _FAR_OFF * first)
        if (unlike or worth_it) and left - overspent >= max(whole / 2, first):
            block = _noted(driver, _Block(first, afresh=True), left)
        else:  # As many as the diagnostics suggest, but at most as many again.
            block = _noted(driver, _Block(math.ceil(np.clip(due, 0.4 * length, length))), left)
        if block.afresh:
            if unlike and fresh_starts:
                lanes.use(lanes.target.closer())
            lanes.warm_up_again(drawn, detail)
            blocks, fresh_starts = [], fresh_starts + 1

    if (lacking := budget.min_draws - kept.points.shape[1]) > 0:
        # It takes a block's place, so that its draws serve a later block too.
        driver.checkpoint.loop("extension")
        kept = kept.then(_extension(lanes, chains, lacking, length, detail))
        state = diagnose(lanes.target.parameters(kept.points), kept.stats)
    return Kept(kept, state, stalled=not (done or state.converged) and left > 0)


def _extension(lanes: Regions, chains: int, count: int, length: int, detail: str) -> Draws:
    """So many more draws of each chain, which begin with those of any shorter extension."""
    strands = len(lanes.points) // chains
    if strands == 1 and len(lanes.parts) == 1 and not isinstance(lanes.target, StandIn):
        return _in_chains(_draw(lanes, count, detail), chains)
    # Lanes are joined in pieces as long as they have proved enough.
    drawn = _draw(lanes, length * -(-count // (length * strands)), detail)
    starts = range(0, drawn.points.shape[1], length)
    pieces = [jax.tree.map(lambda x, i=i: x[:, i : i + length], drawn) for i in starts]
    joined = [_in_chains(piece, chains) for piece in pieces]
    return jax.tree.map(lambda *parts: np.hstack(parts)[:, :count], *joined)


def _noted(driver: Driver, wanted: _Block, left: int) -> _Block:
    """The block of an earlier run, or else the one wanted; within the budget either way."""
    block = driver.once("block", lambda: _Block(min(wanted.draws, left), wanted.afresh), wanted)
    return _Block(min(int(block.draws), left), bool(block.afresh))


def _draw(lanes: Regions, n_draws: int, detail: str) -> Draws:
    lanes.driver.stage("Sampling", len(lanes.points) * n_draws, detail)
    points, stats = lanes.run(n_draws)
    weights = lanes.target.log_weights(np.concatenate(points), stats["lp"].ravel(), lanes.driver)
    return Draws(points, stats | {"log_weight": weights.reshape(stats["lp"].shape)})


def _surcharge(draws: Draws, cost: float) -> int:
    """How many more draws of a lane these count as, for the gradients that they took."""
    gradients = cost * np.mean(draws.stats.get("n_steps", 0))
    return int(max(gradients / _GRADIENTS_A_DRAW - 1, 0) * draws.points.shape[1])


def _in_chains(by_lane: Draws, chains: int) -> Draws:
    """Join the lanes, and repeat or drop draws in place so that they follow the exact target."""
    points, stats = jax.tree.map(lambda x: x.reshape(chains, -1, *x.shape[2:]), by_lane)
    weights = stats.pop("log_weight")
    picks = np.arange(chains)[:, None], np.array([resample(row, len(row)) for row in weights])
    return jax.tree.map(lambda x: x[picks], Draws(points, stats | {"lp": stats["lp"] + weights}))
