"""Warm chains up, then sample until they converge or the budget is spent."""

import numpy as np

from soilbayes.evaluate.convergence import Diagnostics, diagnose
from soilbayes.samplers.chains import Chains, Draws

_BLOCK = 250
#: With fewer effective draws per draw than this, a better map is worth starting again for.
_POOR_EFFICIENCY = 0.12


def sample(chains: Chains, max_draws: int) -> Draws:
    """The draws to keep, out of at most `max_draws` a chain after the first warm-up."""
    chains.warm_up()
    left, kept, state = max_draws, None, None
    while True:
        block = min(left, _draws_wanted(kept, state))
        chains.progress.stage("Sampling", len(chains.points) * block, str(state or ""))
        latest = chains.run(block)
        kept = latest if kept is None else kept.then(latest)
        left -= block
        state = diagnose(chains.target.parameters(kept.points), kept.stats.get("diverging"))
        if state.converged or not left:
            return kept

        slow = state.min_ess_bulk < _POOR_EFFICIENCY * kept.stats["lp"].size
        if (state.diverges or slow) and left >= max_draws / 2 and left >= _BLOCK:
            chains.warm_up_again(kept, str(state))
            kept = state = None


def _draws_wanted(kept: Draws | None, state: Diagnostics | None) -> int:
    """Draws per chain that the diagnostics so far suggest, but at most as many again."""
    if kept is None or state is None:
        return _BLOCK
    return int(kept.points.shape[1] * np.clip(state.shortfall - 1, 0.4, 1.0))
