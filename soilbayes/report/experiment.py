"""An experiment's answers, as tables and in plain sentences: for its report, files and terminal."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from soilbayes.answers.projection import KNOWN_PART, Projection, warned, with_interval
from soilbayes.data.period import Moment
from soilbayes.exceptions import InputError, labelled_elsewhere
from soilbayes.report.figures.labels import treatments_of
from soilbayes.report.figures.treatments import responses_of
from soilbayes.report.folders import Contents
from soilbayes.report.tables import as_csv
from soilbayes.results.fit import Fit

_Answer = TypeVar("_Answer")
EXPERIMENT_FILES = ("budget.csv", "contrasts.csv", "partition.csv")
TOTAL = "total"
_DIFFERENCE = ", difference"


@dataclass(frozen=True, eq=False)
class Answers:
    """The budgets, contrasts, partition and responses of an experiment, each worked out once.

    An answer that the fit cannot give is left empty, so that the fit is saved all the same.

    Attributes:
        fit: The fit of an experiment.
        by: The periods into which each total is divided.
        start: The first day to count.
        end: The last day to count.
        refusals: Why any answer is empty.
    """

    fit: Fit
    by: str = "year"
    start: Moment = None
    end: Moment = None
    refusals: list[str] = field(default_factory=list)

    @cached_property
    def treatments(self) -> dict[str, Fit]:
        """Each treatment's share of the fit."""
        return {name: self.fit[name] for name in treatments_of(self.fit)}

    @property
    def control(self) -> str:
        """The treatment that the others are set against, which is the first."""
        return next(iter(self.treatments))

    @cached_property
    def projections(self) -> dict[str, Projection]:
        """Each treatment's gap-filled efflux."""
        shares, period = self.treatments.items(), (self.start, self.end)
        return self._tried(lambda: {k: share.gap_filled(*period) for k, share in shares}) or {}

    @cached_property
    def is_divided(self) -> bool:
        """Whether the total spans several periods."""
        periods = (each.budget(self.by).index for each in self.projections.values())
        return next(periods, pd.Index([""])).str.removesuffix(KNOWN_PART).nunique() > 1

    @cached_property
    def budgets(self) -> pd.DataFrame | None:
        """The budgets by treatment and period: the total, and then any parts of it."""
        tables = {k: pd.concat(map(p.budget, self._periods)) for k, p in self.projections.items()}
        return _stacked(tables, ["treatment", "period"])

    @cached_property
    def contrasts(self) -> dict[str, pd.DataFrame]:
        """Each other treatment over the control, by quantity and period."""
        others = list(self.projections)[1:]
        return self._tried(lambda: {name: self._contrast(name) for name in others}) or {}

    @cached_property
    def partition(self) -> pd.DataFrame | None:
        """The heterotrophic share by season, if there are trenched and intact collars."""
        if not {"Rs", "Rh"} <= {self.treatments[name].site.component for name in self.projections}:
            return None
        return self._tried(lambda: self.fit.partition(start=self.start, end=self.end))

    @cached_property
    def q10(self) -> pd.DataFrame | None:
        """A row for each treatment, with its Q10s and their intervals as text."""
        shares = {name: self.treatments[name] for name in self.projections}
        tables = self._tried(lambda: {k: share.apparent_q10() for k, share in shares.items()})
        if not tables:
            return None
        rows = {
            name: with_interval(table[:2], ".2f").to_dict() | table["mean"][2:].to_dict()
            for name, table in tables.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").reset_index(names="treatment")

    @cached_property
    def responses(self) -> dict[str, dict[str, pd.DataFrame]] | None:
        """Each treatment's response to each driver."""
        return self._tried(lambda: responses_of(self.fit)) if self.projections else None

    @property
    def design(self) -> str:
        """One sentence on the treatments, plots, collars and rounds."""
        rows = pd.concat(share.site.replicates for share in self.treatments.values())
        counts = rows[["block", "plot", "collar", "round"]].nunique()
        block, plot, collar, rounds = (_counted(n, str(noun)) for noun, n in counts.items())
        first, last = rows["time"].min(), rows["time"].max()
        return (
            f"The experiment has {_counted(len(self.treatments), 'treatment')} on {plot}"
            f"{f' in {block}' * int(counts['block'] > 1)}, with {collar} that were read in "
            f"{rounds} from {first:%Y-%m-%d} to {last:%Y-%m-%d}."
        )

    @property
    def totals(self) -> pd.DataFrame:
        """A row for each treatment: its plots and collars, and its total or known part as text."""
        assert self.budgets is not None
        rows = _known_rows(self.budgets).xs(TOTAL, level="period")
        tables = [share.site.replicates for share in self.treatments.values()]
        counts = pd.DataFrame([each[["plot", "collar"]].nunique() for each in tables], rows.index)
        return counts.add_suffix("s").join(_as_text(rows)).reset_index()

    @property
    def by_period(self) -> pd.DataFrame:
        """Each treatment's budget or known part in each period, and its ratio to the control's."""
        assert self.budgets is not None
        table = _as_text(_known_rows(self.budgets).drop(TOTAL, level="period"))
        if self.contrasts:
            ratios = pd.concat({k: each.loc["budget"] for k, each in self.contrasts.items()})
            table[f"over {self.control}"] = with_interval(ratios, ".2f")
            table["ratio of the readings"] = ratios["measured"].round(2)
        return table.reset_index()

    @property
    def parameter_ratios(self) -> pd.DataFrame:
        """A row for each other treatment's Q10 and each parameter, against the control's."""
        tables = {k: each.xs(TOTAL, level="period") for k, each in self.contrasts.items()}
        rows = pd.concat(tables, names=["treatment"]).drop("budget", level="quantity")
        quantities = rows.index.get_level_values("quantity")
        no_effect = np.where(quantities.str.endswith(_DIFFERENCE), 0, 1)
        told = [rows["lower"] > no_effect, rows["upper"] < no_effect, rows["mean"].notna()]
        finding = np.select(told, ["higher", "lower", "cannot be told apart"], rows.get("reason", ""))
        meanings = {k: v["meaning"] for k, v in self.treatments[self.control].described.items()}
        meanings["q10"] = "the Q10 under warming"
        columns = {
            "meaning": [meanings.get(name.removesuffix(_DIFFERENCE), "") for name in quantities],
            f"over {self.control}": with_interval(rows, ".2f"),
            "finding": finding,
        }
        return pd.DataFrame(columns).reset_index()

    @property
    def notes(self) -> list[str]:
        """What a reader of the budgets must know, said once if it holds for every treatment."""
        holders: dict[str, list[str]] = {}
        for name, projection in self.projections.items():
            for note in projection.remarks(projection.budget(TOTAL)):
                holders.setdefault(note, []).append(name)
        return [
            note if len(names) == len(self.projections) else f"{', '.join(names)}: {note}"
            for note, names in holders.items()
        ]

    @property
    def effects(self) -> list[str]:
        """A sentence on each other treatment's budget against the control's."""
        return [
            _effect(name, self.control, table.loc["budget", TOTAL])
            for name, table in self.contrasts.items()
        ]

    @property
    def share(self) -> str:
        """A sentence on the heterotrophic share, or nothing if there is none."""
        if self.partition is None:
            return ""
        row = self.partition.iloc[0]
        if pd.isna(row["mean"]):
            return f"There is no heterotrophic share: {row['reason']}."
        return (
            "The heterotrophic share of the efflux was {mean:.2f} [{lower:.2f}, {upper:.2f}]; "
            "the readings alone give {measured:.2f}."
        ).format(**row)

    def files(self) -> Contents:
        """Return the contents of `EXPERIMENT_FILES`."""
        pairs = {(name, self.control): table for name, table in self.contrasts.items()}
        contrasts = _stacked(pairs, ["treatment", "reference", "quantity", "period"])
        tables = self.budgets, contrasts, self.partition
        warning = "NOT CONVERGED" * (not self.fit.converged)
        return {
            name: None if table is None else as_csv(warned(table, warning), "%.6g")
            for name, table in zip(EXPERIMENT_FILES, tables, strict=True)
        }

    def describe(self, divided: bool = False) -> str:
        """Return the budgets and the contrasts as text: the totals, and if `divided` the parts."""
        if self.budgets is None:
            return "\n".join(self.refusals)
        heading = "NOT CONVERGED: " * (not self.fit.converged) + "Budgets, with 95 % intervals"
        tables = [self.by_period, self.totals] if divided and self.is_divided else [self.totals]
        texts = (t.to_string(index=False, float_format="{:g}".format, na_rep="") for t in tables)
        lines = [heading, "\n\n".join(texts), *(f"- {note}" for note in self.notes), ""]
        return "\n".join([*lines, *self.effects, self.share, *self.refusals]).strip()

    @property
    def _periods(self) -> list[str]:
        return [TOTAL, self.by] if self.is_divided else [TOTAL]

    def _contrast(self, name: str) -> pd.DataFrame:
        period = {"start": self.start, "end": self.end}
        total, *parts = (self.fit.contrast(name, self.control, by, **period) for by in self._periods)
        table = pd.concat([pd.concat({TOTAL: total}).swaplevel(), *parts])
        return table.loc[total.index].rename_axis(["quantity", "period"])

    def _tried(self, answer: Callable[[], _Answer]) -> _Answer | None:
        try:
            with labelled_elsewhere():
                return answer()
        except InputError as refusal:
            self.refusals.append(str(refusal))
            return None


def _known_rows(budgets: pd.DataFrame) -> pd.DataFrame:
    """Put each known part of the `Answers.budgets` in the place of the period that has it."""
    rows = budgets.rename(lambda period: period.removesuffix(KNOWN_PART), level="period")
    return rows[~rows.index.duplicated(keep="last")]


def _as_text(budgets: pd.DataFrame) -> pd.DataFrame:
    respired = with_interval(budgets, ".0f" if budgets["mean"].median() >= 50 else ".3g")
    return pd.DataFrame({"respired (g C m-2)": respired, "days": budgets["days"].round()})


def _stacked(tables: dict[Any, pd.DataFrame], names: list[str]) -> pd.DataFrame | None:
    """Join tables under an index of these `names`, with their columns of text last."""
    if not tables:
        return None
    table = pd.concat(tables, names=names)
    texts = table.filter(["reason", "warning"]).fillna("")
    return pd.concat([table.drop(columns=texts.columns), texts], axis=1)


def _effect(name: str, control: str, ratio: Any) -> str:
    """Put a ratio of budgets into words."""
    if pd.isna(ratio["mean"]):
        return f"{name} cannot be compared with {control}: {ratio['reason']}."
    mean, lower, upper = (100 * (ratio[key] - 1) for key in ("mean", "lower", "upper"))
    if lower > 0:
        return f"{name} respired {mean:.0f} % more than {control} [{lower:.0f}, {upper:.0f}]."
    if upper < 0:
        return f"{name} respired {-mean:.0f} % less than {control} [{-upper:.0f}, {-lower:.0f}]."
    return (
        f"The data cannot tell {name} from {control}: it respired anything from {-lower:.0f} % "
        f"less to {upper:.0f} % more."
    )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
