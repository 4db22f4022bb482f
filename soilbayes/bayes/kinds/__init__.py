"""How each kind of record becomes a problem: a strategy for each."""

from soilbayes.bayes.kinds.base import Strategy
from soilbayes.bayes.kinds.chamber import Chambers
from soilbayes.bayes.kinds.jar import Jars
from soilbayes.bayes.kinds.trial import Trials
from soilbayes.data.incubation.jars import JAR
from soilbayes.data.kinds import CHAMBER
from soilbayes.data.site import Site
from soilbayes.data.stocks.plots import TRIAL
from soilbayes.exceptions import InputError

STRATEGIES: dict[str, Strategy] = {CHAMBER: Chambers(), JAR: Jars(), TRIAL: Trials()}


def strategy_of(*sites: Site) -> Strategy:
    """Return the strategy for some records, which must all be of one kind."""
    first, *others = dict.fromkeys(site.kind.name for site in sites)
    if others:
        raise InputError(
            f"The record of a {first} cannot be fitted with that of a {others[0]}; fit each kind "
            "by itself."
        )
    return STRATEGIES[first]
