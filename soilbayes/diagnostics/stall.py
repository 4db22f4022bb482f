"""Why chains were stopped early, and what would let them finish."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from soilbayes.diagnostics.convergence import Diagnostics
from soilbayes.diagnostics.verdict import Finding

#: Trajectories are long from so many gradients a draw, or if this share of them is cut short.
_MANY_GRADIENTS, _OFTEN_CUT = 48, 0.5
#: The budget that is advised is this many times the least that was foreseen.
_MARGIN = 3

#: The finding of a fit that stalled before it came to the whole record.
FIRST_STAGE_ONLY = Finding(
    "note",
    "first stage",
    "The fit ended with its first stage, so it has not learnt from the period that it forecasts.",
)


class Stall(NamedTuple):
    """What is known of chains that were stopped short of their budget of draws.

    Attributes:
        in_warm_up: Whether the draws are only the last of their warm-up.
        modes: How many seemed to need a map of their own.
        cost: How many ordinary gradients one of the target's counts as.
        max_draws: The least budget with which they would have gone on.
    """

    in_warm_up: bool
    modes: int
    cost: float
    max_draws: float


def check_stall(
    stall: Stall,
    substeps: int,
    state: Diagnostics,
    gradients: float,
    slowest: Sequence[str],
    max_draws: int,
) -> Iterator[Finding]:
    """Name the causes of a stall, given a draw's mean `gradients` and the `slowest` parameters."""
    cut = (state.at_max_depth or 0) >= _OFTEN_CUT
    causes = {
        f"the solver takes {substeps} substeps, as a stiff model needs": stall.cost > 1,
        "the posterior has several modes or arms": stall.modes > 1,
        "trajectories are long": cut or gradients >= _MANY_GRADIENTS,
    }
    why = ", and ".join(cause for cause, holds in causes.items() if holds) or "they mix too slowly"
    when = "during warm-up" if stall.in_warm_up else "early"
    thousands = math.ceil(min(_MARGIN * max(stall.max_draws, max_draws), 1e6) / 1000)
    yield Finding(
        "failure",
        "stalled",
        f"The chains were stopped {when}, as they would not have converged within the budget: "
        f"{why}. To let them run on, set max_draws to {1000 * thousands}; a checkpoint keeps the "
        f"work so far ({state}). They move most slowly in {', '.join(slowest)}, so it may be "
        "quicker to fix one of those or narrow its prior, or to try the other sampler.",
    )
