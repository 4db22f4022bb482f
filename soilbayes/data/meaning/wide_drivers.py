"""A logger's table with a column for each plot or treatment, such as ``plot3`` or ``T_heated``."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from soilbayes.data.columns import DRIVERS
from soilbayes.data.formats.table import Table
from soilbayes.data.limits import check_size
from soilbayes.data.meaning.identity import FACETS
from soilbayes.data.meaning.labels import UNLABELLED, words_of
from soilbayes.data.notation.names import role_of
from soilbayes.data.notation.numbers import to_numbers

#: The words that may stand before each kind of label in a heading.
_MARKERS = {
    "treatment": ("treatment", "trt"),
    "site": ("site",),
    "block": ("block", "blk", "b"),
    "plot": ("plot", "p"),
    "collar": ("collar", "port", "chamber", "ring"),
}
_LENGTHS = (("cm",), ("mm",), ("m",), ("in",))
#: Bare numbers, as in T1 and T2, may be depths, unless they are just those of so many plots.
_ENOUGH_NUMBERS = 4
_NUMBERED = re.compile(r"(?!.*_(F|PI)_)\D+\d+\D*")  # FLUXNET numbers its layers.

Words = tuple[str, ...]


class _Column(NamedTuple):
    """A heading without its labels, and the label that it has for each facet."""

    heading: str
    stem: str
    places: dict[str, str]


def stack_places(table: Table, design: pd.DataFrame, named: Collection[str]) -> Table:
    """Give a table of drivers a row for each place that its headings name, if they name any.

    Args:
        table: The logger's table.
        design: The labels of the record's collars, by facet.
        named: The headings, in lower case, that the user chose as probes.
    """
    roles = {heading: role_of(heading) for heading in table.cells}
    families = _families([h for h in roles if roles[h] in (None, *DRIVERS)], design)
    families = {
        stem or _quantity(table, columns): columns
        for stem, columns in families.items()
        if not stem or role_of(stem) in DRIVERS or stem.lower() in named
        if not any(column.heading.lower() in named for column in columns)
    }
    is_long = any(roles[h] in FACETS and table.cells[h].nunique() > 1 for h in roles)
    if is_long or not families:
        return table

    members = [column for columns in families.values() for column in columns]
    facets = [facet for facet in _MARKERS if any(facet in column.places for column in members)]
    places = design[facets].drop_duplicates().reset_index(drop=True)
    check_size(table.name, n_rows=len(places) * len(table.cells))
    shared = table.cells.drop(columns=[column.heading for column in members])
    cells = shared.iloc[np.tile(np.arange(len(shared)), len(places))].reset_index(drop=True)
    for facet in facets:
        cells[facet] = pd.Categorical(places[facet]).repeat(len(shared))
    units, averaged, notes = dict(table.units), set(table.averaged_columns), list(table.notes)
    for stem, columns in families.items():
        values = np.full((len(places), len(shared)), np.nan)
        # A plot's own probe comes last, and replaces its treatment's.
        for column in sorted(columns, key=lambda column: -_at(places, column.places).sum()):
            values[_at(places, column.places)] = to_numbers(table.cells[column.heading])
        cells[stem] = values.ravel()
        first, last = columns[0].heading, columns[-1].heading
        units |= {stem: units[first]} if first in units else {}
        averaged |= {stem} if first in averaged else set()
        notes.append(
            f"Took {first!r} to {last!r} in {table.name} as the {role_of(stem) or stem} of each "
            f"{list(columns[0].places)[-1]}."
        )
    return replace(table, cells=cells, units=units, averaged_columns=averaged, notes=notes)


def _families(headings: Iterable[str], design: pd.DataFrame) -> dict[str, list[_Column]]:
    """Group the headings that differ only in the places that they name, by the rest of them."""
    labels = {
        facet: {_words(label): label for label in design[facet].dropna() if label != UNLABELLED}
        for facet in _MARKERS
        if facet in design and design[facet].nunique() > 1
    }
    sure: dict[str, list[_Column]] = defaultdict(list)
    numbered: dict[str, list[_Column]] = defaultdict(list)
    for heading in headings if labels else []:
        column = _parse(heading, labels, bare_numbers=False)
        found = sure if column.places else numbered
        if not column.places and "plot" in labels and _NUMBERED.fullmatch(heading):
            column = _parse(heading, labels, bare_numbers=True)
        if column.places and _at(design, column.places).any():
            found[column.stem].append(column)
    for stem, columns in numbered.items():
        served = sum(_at(design, column.places) for column in columns)
        if len(columns) >= _ENOUGH_NUMBERS and np.all(served == 1):
            sure[stem] += columns
    return {stem: columns for stem, columns in sure.items() if len(columns) > 1}


def _parse(heading: str, labels: Mapping[str, Mapping[Words, str]], bare_numbers: bool) -> _Column:
    """Find the labels in a heading. A number needs a word such as ``plot`` before it."""
    # The C of (°C) is no control.
    found = words_of(re.sub(r"(?<=[(\[°])\w\b", " ", heading))
    words = tuple(word.casefold() for word, _ in found)
    places: dict[str, str] = {}
    taken: set[int] = set()
    for facet, known in labels.items():
        for label in sorted(filter(None, known), key=len, reverse=True):
            for first in range(len(words) if facet not in places else 0):
                stop = first + len(label)
                if words[first:stop] != label or taken.intersection(range(first, stop)):
                    continue
                marked = first > 0 and words[first - 1] in _MARKERS[facet]
                if label[0].isdigit() and not marked:
                    allowed = bare_numbers or len(words) == len(label) or first - 1 in taken
                    finest = facet == ("plot" if "plot" in labels else "collar")
                    if not (allowed and finest) or words[stop : stop + 1] in _LENGTHS:
                        continue
                places[facet] = known[label]
                taken.update(range(first - marked, stop))
                break
    # In plot3d, the d is short for the plot's treatment.
    after = max(taken, default=-1) + 1
    initials = {label[0][0] for label in labels.get("treatment", ()) if label}
    if taken and after == len(words) - 1 and words[after] in initials:
        taken.add(after)
    stem = heading
    for start, end in (found[number][1] for number in sorted(taken, reverse=True)):
        stem = stem[:start].rstrip(" _.-") + stem[end:]
    return _Column(heading, re.sub(r"\(\s*\)", "", stem).strip(" _.-"), places)


def _words(label: str) -> Words:
    return tuple(word.casefold() for word, _ in words_of(label))


def _at(design: pd.DataFrame, places: Mapping[str, str]) -> np.ndarray:
    """Mark the rows of a `design` that have all these labels."""
    return np.all([design[facet] == label for facet, label in places.items()], axis=0)


def _quantity(table: Table, columns: list[_Column]) -> str:
    """Name what columns hold that are headed by their place alone, from the file's name or them."""
    values = to_numbers(table.cells[columns[0].heading]).dropna()
    says_moisture = re.search(r"(?i)moist|water|vwc|swc", table.name)
    is_moisture = says_moisture or values.between(0, 1).mean() > 0.9
    return (
        "soil moisture" if is_moisture and "temp" not in table.name.lower() else "soil temperature"
    )
