"""The page and the tables of a ranking, and of its stacked fit."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from soilbayes.answers.projection import warned, with_interval
from soilbayes.arguments import checked
from soilbayes.batch import Ranking
from soilbayes.drawing import drawn, embedded
from soilbayes.exceptions import InputError, labelled_elsewhere
from soilbayes.report.figures.ranking import plot_ranking, plot_rolling_forecasts
from soilbayes.report.folders import Contents, write_outputs
from soilbayes.report.pages import render
from soilbayes.report.tables import as_csv
from soilbayes.results.stacking import StackedFit

RANKING_FILES = (
    "ranking.html",
    "ranking.csv",
    "ranking_forecasts.csv",
    "stacked_budget.csv",
    "stacked_q10.csv",
)
_STACKED = "stacked"


@dataclass(frozen=True, eq=False)
class StackedAnswers:
    """The yearly budgets and the Q10s of a stack, and of each model in it.

    Attributes:
        stack: The stacked fit.
        warming: For the budgets of a scenario, what is added to the soil temperature.
        rain: For those, the factor on the rain.
        refusals: Why any table is missing.
    """

    stack: StackedFit
    warming: float = 0.0
    rain: float = 1.0
    refusals: list[str] = field(default_factory=list)

    @property
    def is_scenario(self) -> bool:
        """Whether the budgets are of another climate."""
        return (self.warming, self.rain) != (0, 1)

    @cached_property
    def budgets(self) -> pd.DataFrame | None:
        """By model and year, in g C m-2."""

        def budget(fit: Any) -> pd.DataFrame:
            if self.is_scenario:
                return fit.scenario(self.warming, self.rain).budget()
            return fit.budget()

        return self._of_each(budget, "period")

    @cached_property
    def q10s(self) -> pd.DataFrame | None:
        """By model, the apparent Q10 and that under warming."""
        return self._of_each(lambda fit: fit.apparent_q10()[:2], "q10")

    @cached_property
    def shown(self) -> dict[str, pd.DataFrame]:
        """By heading, tables of intervals as text, with a column for the stack and each model."""
        found = {}
        if self.budgets is not None:
            name = "Budget" + " in the scenario" * self.is_scenario + ", in g C m-2"
            # Or a part of a year would pass for the whole.
            days = _by_model(self.budgets["days"])[_STACKED].round().astype(int)
            found[name] = _by_model(with_interval(self.budgets, ".4g")).assign(days=days)
            if self.is_scenario:
                name = f"Change under {self.warming:+g} °C and {self.rain:g} x the rain, in %"
                found[name] = _by_model(with_interval(self.budgets, "+.1f", "change"))
        if self.q10s is not None:
            found["Q10"] = _by_model(with_interval(self.q10s, ".2f"))
        return found

    @cached_property
    def notes(self) -> list[str]:
        """Each fit's verdict, why a budget has no number, and why a table is missing."""
        tables = [table for table in (self.budgets, self.q10s) if table is not None]
        missing = dict.fromkeys(why for table in tables for why in table.get("reason", ()) if why)
        return [*self.stack.verdicts, *(f"No number: {why}" for why in missing), *self.refusals]

    def describe(self) -> str:
        """Return the tables and notes as text."""
        tables = [f"\n{name}\n{table.to_string()}" for name, table in self.shown.items()]
        return "\n".join([self.stack.title, *(f"- {note}" for note in self.notes), *tables])

    def _of_each(self, answer: Callable[[Any], pd.DataFrame], rows: str) -> pd.DataFrame | None:
        first = next(iter(self.stack.fits.values()))
        fits: dict[str, Any] = {_STACKED: self.stack, **self.stack.fits}
        tables = {}
        try:
            with labelled_elsewhere():
                for name, fit in fits.items():
                    for record in first.records:
                        table = answer(fit[record])
                        tables[name, record] = warned(table, "NOT CONVERGED" * (not fit.converged))
        except InputError as error:
            self.refusals.append(str(error))
            return None
        table = pd.concat(tables, names=["model", first.axis, rows])
        table = table.fillna({"warning": "", "reason": ""})
        return table if len(first.records) > 1 else table.droplevel(first.axis)


def _by_model(text: pd.Series) -> pd.DataFrame:
    return text.unstack("model", sort=False).rename_axis(columns=None)


@checked
def write_ranking(
    ranking: Ranking,
    folder: str | os.PathLike[str],
    *,
    stack: StackedFit | None = None,
    overwrite: bool = False,
) -> Path:
    """Write ``ranking.html``, ``ranking.csv`` and ``ranking_forecasts.csv``. Returns the page.

    Args:
        ranking: The ranking.
        folder: Where to write.
        stack: Its stacked fit, which adds ``stacked_budget.csv`` and ``stacked_q10.csv``.
        overwrite: Whether an earlier result may be replaced. A file of your own never is.
    """
    answers = None if stack is None else StackedAnswers(stack)
    return write_with_answers(ranking, answers, folder, overwrite)


def write_with_answers(
    ranking: Ranking,
    answers: StackedAnswers | None,
    folder: str | os.PathLike[str],
    overwrite: bool,
) -> Path:
    """Do the work of `write_ranking`, with the `answers` of any stack."""
    tables = {
        "ranking.csv": ranking.table(),
        "ranking_forecasts.csv": ranking.forecasts() if ranking.selection else None,
        "stacked_budget.csv": answers.budgets if answers else None,
        "stacked_q10.csv": answers.q10s if answers else None,
    }
    contents: Contents = {k: None if t is None else as_csv(t, "%.6g") for k, t in tables.items()}
    plots = (plot_ranking, plot_rolling_forecasts) if ranking.selection else ()
    figures = [embedded(drawn(plot, ranking)) for plot in plots[: 1 if ranking.fold else 2]]
    contents["ranking.html"] = render(
        "ranking.html", ranking=ranking, figures=figures, answers=answers
    )
    return write_outputs(folder, contents, overwrite) / "ranking.html"
