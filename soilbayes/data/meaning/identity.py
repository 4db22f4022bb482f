"""Which series each row belongs to: its site, block, plot, collar, treatment and component."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from soilbayes.data.meaning.labels import (
    are_treatments,
    as_labels,
    components_in,
    relabelled,
)
from soilbayes.data.meaning.turns import Turns
from soilbayes.data.notation.names import simplified
from soilbayes.data.notation.units import option
from soilbayes.data.spacing import HOUR
from soilbayes.exceptions import InputError

#: What a column may say of a series, from the finest to the broadest.
FACETS = ("collar", "plot", "block", "site", "treatment", "component")

#: Headings that name the collar if nothing else does.
_NAME = re.compile(r"label|(sample|spot)(_?(id|name|no))?|id|name")
#: Headings that count the closures of one collar at a visit.
_REPEAT = re.compile(
    r"(run|obs(ervation)?|repeat|repetition|trial|closure|meas(urement)?|reading)_?(no|num(ber)?)?"
    r"|rep_?num"
)
_MOST_LABELS = 5000


class Identity:
    """The columns that tell a table's series apart, whether or not their headings are known.

    Args:
        cells: The table's rows that have a time.
        roles: The headings for each role, best first.
        times: The time of each row.
        efflux: That of each row, if the table has any, in any unit.
        notes: What was decided is added to these.

    Attributes:
        facets: By heading, what each of those columns says: one of `FACETS`.
        labels: Their labels, in each row.
    """

    def __init__(
        self,
        cells: pd.DataFrame,
        roles: Mapping[str, list[str]],
        times: pd.Series,
        efflux: pd.Series | None,
        notes: list[str],
    ) -> None:
        self._cells, self._times, self._efflux, self._notes = cells, times, efflux, notes
        self.facets = {heading: facet for facet in FACETS for heading in roles[facet]}
        self.labels = pd.DataFrame({h: as_labels(cells[h]) for h in self.facets}, cells.index)
        self._drop_counters()
        taken = {heading for headings in roles.values() for heading in headings}
        self._unknown = dict(self._could_be_labels(cells.columns.difference([*taken], sort=False)))
        self._adopt_by_name()
        self._fold_case()
        self._adopt_by_turns()
        self._adopt_by_labels()

    def series(self) -> pd.Series:
        """The number of each row's combination of labels, in the order that they first occur."""
        if not self.facets:
            return pd.Series(0, self._cells.index)
        first, *others = (column.cat.codes.astype(int) for _, column in self.labels.items())
        numbers = pd.factorize(first)[0]
        for codes in others:
            numbers = pd.factorize(numbers * (codes.max() + 1) + codes)[0]
        return pd.Series(numbers, self._cells.index)

    def _adopt(self, heading: str, facet: str) -> None:
        self.facets[heading] = facet
        self.labels[heading] = as_labels(self._unknown.pop(heading))

    def _drop(self, heading: str) -> None:
        del self.facets[heading], self.labels[heading]

    def _varying(self, facet: str) -> list[str]:
        return [h for h, f in self.facets.items() if f == facet and self.labels[h].nunique() > 1]

    def _drop_counters(self) -> None:
        """Drop a column such as ``rep`` if it only counts a collar's successive closures."""
        collars = [heading for heading, facet in self.facets.items() if facet == "collar"]
        for heading in collars[1:]:
            if re.fullmatch(r"rep(_?(no|num(ber)?))?", simplified(heading)):
                others = self.labels[[h for h in self.facets if h != heading]]
                order = self._times.sort_values(kind="stable").index
                same = others.loc[order].eq(others.loc[order].shift()).all(axis=1)
                if (same & (self._times[order].diff() < HOUR / 4)).mean() >= 0.4:
                    self._drop(heading)

    def _could_be_labels(self, headings: pd.Index) -> Iterator[tuple[str, pd.Series]]:
        """The columns whose values recur and are mostly there. Those of text come first."""
        for heading in sorted(headings, key=lambda h: self._cells[h].dtype.kind != "O"):
            column, most = self._cells[heading], min(len(self._cells) / 1.5, _MOST_LABELS)
            if column.dtype.kind in "mM" or _REPEAT.fullmatch(simplified(heading)):
                continue
            if column.dtype == object:
                column = column.astype(str)
            if column.dtype.kind == "f" and (column.iloc[:1000] % 1 > 0).any():
                most = min(most, 200)  # Such as 3.2, for plot 3 and collar 2.
            if (
                column.iloc[: 2 * _MOST_LABELS].nunique() <= most
                and column.notna().mean() > 0.8
                and column.nunique() <= most
                and not self._is_the_hour(column)
            ):
                yield heading, column

    def _is_the_hour(self, column: pd.Series) -> bool:
        if column.dtype.kind not in "if":
            return False
        return bool((column.iloc[:200] // 1 == self._times.iloc[:200].dt.hour).all())

    def _adopt_by_name(self) -> None:
        if not self._varying("collar"):
            for heading, column in list(self._unknown.items()):
                if _NAME.fullmatch(simplified(heading)) and column.nunique() > 1:
                    self._adopt(heading, "collar")
                    return

    def _fold_case(self) -> None:
        """Take ``e`` for ``E``, unless one day has them both beside the same other labels."""
        for heading, column in list(self.labels.items()):
            spellings = {label.casefold(): label for label in column.value_counts().index[::-1]}
            if len(spellings) == column.nunique():
                continue
            folded = relabelled(column, lambda label: spellings[label.casefold()])  # noqa: B023
            read = self.labels.assign(_day=self._times.dt.tz_localize(None).dt.floor("D"))
            if len(read.assign(**{heading: folded}).drop_duplicates()) == len(
                read.drop_duplicates()
            ):
                self.labels[heading] = folded
                self._notes.append(f"Took capitals and small letters in {heading!r} as the same.")

    def _adopt_by_turns(self) -> None:
        """Adopt each column whose labels take turns, and refuse if another may mark series too."""
        while self._unknown:
            hours = ((self._times - self._times.min()) / HOUR).to_numpy()
            series = self.series().to_numpy()
            order = np.lexsort([hours, series])
            varying = {
                heading: turns
                for heading, column in self._unknown.items()
                if (
                    turns := Turns(series[order], hours[order], pd.factorize(column)[0][order])
                ).vary
            }
            planned = next((heading for heading in varying if varying[heading].are_planned), None)
            if planned is None:
                if self._efflux is not None:
                    self._check_doubts(varying, self._efflux.to_numpy()[order])
                return
            self._adopt(planned, "collar")
            self._notes.append(
                f"Kept the series of each {planned!r} apart. If they are one, leave that column "
                "unread with --ignore (ignore=)."
            )

    def _check_doubts(self, varying: Mapping[str, Turns], efflux: np.ndarray) -> None:
        doubtful, texts = [], []
        for heading, turns in varying.items():
            column = self._unknown[heading]
            is_text = column.dtype.kind == "O"
            if not is_text and ((column.dropna() % 1 != 0).any() or column.nunique() > 200):
                continue
            if column.value_counts(normalize=True).iloc[0] > 0.9:  # It marks rare events.
                continue
            if turns.share_visits(1.6 if is_text else 3.5) or turns.part_levels(efflux):
                doubtful.append(heading)
            texts += [heading] * is_text
        remedy = f"name it with {option('collar', 'NAME', 'column')}"
        if doubtful:
            raise InputError(
                f"The readings differ with {' and '.join(map(repr, doubtful[:6]))}, as those of "
                f"several collars would; if such a column tells collars apart, {remedy}, or as the "
                "plot, block or treatment; if not, leave it unread with --ignore NAME (ignore=)."
            )
        if texts and not self._varying("collar"):
            self._notes.append(
                f"Read the rows as one series, though {' and '.join(map(repr, texts[:6]))} "
                f"changes. If such a column tells collars apart, {remedy}."
            )

    def _adopt_by_labels(self) -> None:
        """Know components and treatments by what they are called, under any heading."""
        for heading, column in list(self._unknown.items()):
            if column.dtype.kind == "O" and column.nunique() <= 50:
                labels = as_labels(column)
                names = labels.cat.categories
                telling = components_in(names) or (len(names) > 1 and are_treatments(names))
                if telling and (labels.groupby(self.series()).nunique() == 1).all():
                    self._adopt(heading, "treatment")
        for heading, facet in self.facets.items():
            if facet in ("collar", "treatment") and components_in(self.labels[heading].unique()):
                self.facets[heading] = "component"
