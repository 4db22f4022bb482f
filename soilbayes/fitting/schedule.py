"""Warm chains up, then sample until they converge or the budget is spent."""

from typing import NamedTuple

import numpy as np

from soilbayes.diagnostics.convergence import Diagnostics, diagnose
from soilbayes.fitting.chains import Chains, Draws
from soilbayes.fitting.driver import Driver

#: The first block: so many draws in all, within these bounds for each chain.
_BLOCK, _FEWEST, _MOST = 4000, 16, 250
#: A better map is worth starting again for below this many effective draws per draw, if
#: convergence is still so many first blocks away.
_POOR_EFFICIENCY, _FAR_OFF = 0.12, 4


class _Block(NamedTuple):
    """Draws per chain, and whether the draws so far become more warm-up first."""

    draws: int
    afresh: bool = False


def sample(chains: Chains, max_draws: int, min_draws: int = 0, rough: bool = False) -> Draws:
    """The draws to keep: until convergence or `max_draws` a chain, and at least `min_draws`.

    If `rough`, it is enough that they can score a forecast. Each block is noted in the checkpoint,
    so a second run with a larger budget repeats the blocks of the first, and goes on from there.
    """
    chains.warm_up()
    driver, first = chains.driver, np.clip(_BLOCK // len(chains.points), _FEWEST, _MOST)
    kept = _draw(chains, _noted(driver, _Block(first), max_draws).draws)
    left, state = max_draws - kept.points.shape[1], diagnose_draws(chains, kept)
    while left and not (state.roughly_converged if rough else state.converged):
        if _mixes_badly(kept, state, first) and left >= max(max_draws / 2, first):
            block = _noted(driver, _Block(first, afresh=True), left)
        else:  # As many as the diagnostics suggest, but at most as many again.
            more = kept.points.shape[1] * np.clip(state.shortfall - 1, 0.4, 1.0)
            block = _noted(driver, _Block(int(more)), left)
        if block.afresh:
            chains.warm_up_again(kept, str(state))
            kept = _draw(chains, block.draws)
        else:
            kept = kept.then(_draw(chains, block.draws, str(state)))
        left, state = left - block.draws, diagnose_draws(chains, kept)

    if (lacking := min_draws - kept.points.shape[1]) > 0:
        # It takes a block's place, so that its draws serve a later block too.
        driver.checkpoint.loop("extension")
        kept = kept.then(_draw(chains, lacking, str(state)))
    return kept


def _noted(driver: Driver, wanted: _Block, left: int) -> _Block:
    """The block of an earlier run, or else the one wanted; within the budget either way."""
    block = driver.once("block", lambda: _Block(min(wanted.draws, left), wanted.afresh), wanted)
    return _Block(min(int(block.draws), left), bool(block.afresh))


def _draw(chains: Chains, n_draws: int, detail: str = "") -> Draws:
    chains.driver.stage("Sampling", len(chains.points) * n_draws, detail)
    return chains.run(n_draws)


def diagnose_draws(chains: Chains, kept: Draws) -> Diagnostics:
    """Diagnose some draws of these chains, on the scale of the parameters."""
    return diagnose(chains.target.parameters(kept.points), kept.stats)


def _mixes_badly(kept: Draws, state: Diagnostics, block: int) -> bool:
    poor = state.min_ess_bulk < _POOR_EFFICIENCY * kept.stats["lp"].size
    still_due = kept.points.shape[1] * (state.shortfall - 1)
    return state.diverges or (poor and still_due > _FAR_OFF * block)
