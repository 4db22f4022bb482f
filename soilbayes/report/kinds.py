"""What the report and the command show of a fit whose records are no chamber's."""

from collections.abc import Callable
from typing import Any

from soilbayes.data.incubation.jars import JAR
from soilbayes.data.stocks.plots import TRIAL
from soilbayes.exceptions import labelled_elsewhere
from soilbayes.report.jars import jar_sections
from soilbayes.report.sections import Section
from soilbayes.report.trial import trial_sections
from soilbayes.results.fit import Fit

REPORTS: dict[str, Callable[[Any], list[Section]]] = {
    JAR: jar_sections,
    TRIAL: trial_sections,
}


def sections_of(fit: Fit) -> list[Section]:
    """Work out the answers of a fit. A chamber's has none, since its page is of another form."""
    with labelled_elsewhere():
        return REPORTS[fit.kind.name](fit) if fit.kind.name in REPORTS else []
