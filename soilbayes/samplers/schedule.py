"""Warm chains up, then sample until they converge or the budget is spent."""

from typing import NamedTuple

import numpy as np

from soilbayes.evaluate.convergence import Diagnostics, diagnose
from soilbayes.samplers.chains import Chains, Draws

#: The first block: so many draws in all, within these bounds for each chain.
_BLOCK, _FEWEST, _MOST = 4000, 16, 250
#: With fewer effective draws per draw than this, a better map is worth starting again for.
_POOR_EFFICIENCY = 0.12


class _Block(NamedTuple):
    """Draws per chain, and whether the draws so far become more warm-up first."""

    draws: int
    afresh: bool = False


def sample(chains: Chains, max_draws: int, min_draws: int = 0) -> Draws:
    """The draws to keep: until convergence or `max_draws` a chain, and at least `min_draws`.

    Each block is noted in the journal. So a second run with a larger budget repeats the blocks of
    the first, and goes on from there.
    """
    chains.warm_up()
    journal, progress = chains.work.journal, chains.work.progress
    first = int(np.clip(_BLOCK // len(chains.points), _FEWEST, _MOST))
    wanted, left, kept, settled = _Block(min(first, max_draws)), max_draws, None, False
    state = None
    while True:
        block = journal.once("block", lambda block=wanted: block, like=wanted)  # type: ignore[misc]
        if kept is not None and block.afresh:
            chains.warm_up_again(kept, str(state))
            kept = state = None
        progress.stage("Sampling", len(chains.points) * int(block.draws), str(state or ""))
        latest = chains.run(int(block.draws))
        kept = latest if kept is None else kept.then(latest)
        left -= int(block.draws)
        state = diagnose(chains.target.parameters(kept.points), kept.stats.get("diverging"))
        settled |= state.converged  # Draws that once made a result are never dropped.

        if state.converged or left <= 0:
            wanted = _Block(max(min_draws - kept.points.shape[1], 0))
        elif _mixes_badly(kept, state) and left >= max(max_draws / 2, first) and not settled:
            wanted = _Block(first, afresh=True)
        else:  # As many as the diagnostics suggest, but at most as many again.
            more = kept.points.shape[1] * np.clip(state.shortfall - 1, 0.4, 1.0)
            wanted = _Block(min(left, int(more)))
        if not wanted.draws and not journal.replaying:
            return kept


def _mixes_badly(kept: Draws, state: Diagnostics) -> bool:
    return state.diverges or state.min_ess_bulk < _POOR_EFFICIENCY * kept.stats["lp"].size
