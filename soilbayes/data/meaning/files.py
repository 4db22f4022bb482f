"""Files that each hold one collar, and have no column that says so."""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from soilbayes.data.meaning.parsed import Parsed
from soilbayes.data.meaning.series import Series

#: The heading under which the files' names label their collars.
FILE = "file name"


def are_collars(parts: Sequence[Parsed], found: Sequence[Series]) -> bool:
    """Whether unlabelled files run side by side with different readings, as downloads never do."""
    if len(parts) < 2 or any(len(part.fluxes) != 1 for part in parts):
        return False
    for numbers, _, facets, _ in found:
        if np.ptp(numbers) or {"collar", "plot"} & set(facets.values()):
            return False
    return any(
        first.numbers[0] == second.numbers[0] and _run_side_by_side(one, other)
        for (one, first), (other, second) in combinations(
            zip(map(_efflux, parts), found, strict=True), 2
        )
    )


def name_by_file(parts: Sequence[Parsed]) -> Sequence[Parsed]:
    """Give each table a column of collars, in place: its file's name, or else its number."""
    names = [re.sub(r"(\.[a-z0-9]{3,4})?(\.gz|\.zip)?$", "", part.table.name) for part in parts]
    if len(set(names)) < len(names):
        names = [str(number + 1) for number in range(len(parts))]
    for part, name in zip(parts, names, strict=True):
        part.cells = part.cells.assign(**{FILE: name})
        part.roles["collar"] = [FILE]
    parts[0].notes.append(
        "The files run side by side with different readings, so each is taken as one collar."
    )
    return parts


def _efflux(part: Parsed) -> pd.Series:
    [efflux] = part.fluxes.values()
    return efflux.groupby(part.times["time"].dt.tz_localize(None)).mean().dropna()


def _run_side_by_side(one: pd.Series, other: pd.Series) -> bool:
    """Whether two series share much of the shorter's period, and mostly differ in it."""
    if one.empty or other.empty:
        return False
    shared = slice(max(one.index[0], other.index[0]), min(one.index[-1], other.index[-1]))
    during, other_during = one[shared], other[shared]
    share = max(len(during) / len(one), len(other_during) / len(other))
    if min(len(during), len(other_during)) <= 2 or share < 0.5:
        return False
    # A download may have been saved again with fewer digits.
    same = np.isclose(during, other.reindex(during.index), rtol=0.01, atol=0.005)
    return bool(same.sum() < min(len(during), len(other_during)) / 2)
