"""The work that a stage of a fit may do, and has done.

It is counted in ordinary gradients and never in seconds, so that a fit stops at the same place on
any machine, and after any interruption.
"""

import math
from dataclasses import dataclass

#: The density alone takes this share of the work of its gradient.
WITHOUT_GRADIENT = 0.4

#: Each draw of the budget pays for so many ordinary gradients.
_GRADIENTS_A_DRAW = 48
#: A smaller budget than so many draws in all keeps their work, since it must pay for warm-up too.
_LEAST_DRAWS = 20_000
#: An ordinary gradient solves a record at so many substeps, and takes at least so many steps.
_ORDINARY_SUBSTEPS, _ORDINARY_STEPS = 2, 16_384
#: However short the record, the sampler's own arithmetic remains.
_LEAST_COST = 0.25
#: Until this share of the work is done, the maps are too young to foresee the rest by.
_GRACE = 1 / 6


def gradient_cost(solver_steps: int, record_steps: int) -> float:
    """How many ordinary gradients one counts as, if it solves a record in so many steps."""
    ordinary = max(_ORDINARY_SUBSTEPS * record_steps, _ORDINARY_STEPS)
    return max(solver_steps / ordinary, _LEAST_COST)


@dataclass
class Work:
    """An account in ordinary gradients.

    Attributes:
        allowed: By the budget.
        spent: By the search, the warm-up and the draws, on idle lanes too.
        needed: The least that the stage was foreseen to need, once that is over the budget.
    """

    allowed: float = math.inf
    spent: float = 0.0
    needed: float | None = None

    @classmethod
    def for_draws(cls, draws: int) -> "Work":
        """Open the account of a budget of so many draws, summed over the chains."""
        return cls(_GRADIENTS_A_DRAW * max(draws, _LEAST_DRAWS))

    @property
    def stopped(self) -> bool:
        """Whether the stage must end, since it would go over the budget."""
        return self.needed is not None

    @property
    def draws_needed(self) -> float:
        """The budget of draws, summed over the chains, that pays for what is `needed`."""
        return (self.needed or 0) / _GRADIENTS_A_DRAW

    def foresee(self, more: float) -> None:
        """Note that at least so much `more` is to come, which may stop the stage for good."""
        overdrawn = self.spent > _GRACE * self.allowed and self.spent + more > self.allowed
        if overdrawn and not self.stopped:
            self.needed = self.spent + more
