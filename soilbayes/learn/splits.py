"""Ways to keep rows from a learner. Each gives masks of the rows that are left out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from jaxtyping import Bool

from soilbayes.choices import HOLDOUT
from soilbayes.exceptions import InputError, unknown

Mask = Bool[np.ndarray, " row"]

PROTOCOLS = ("months", "forward", "random")
#: The columns by which each of the study's strategies trains separate models.
GROUPINGS = {"A": [], "B": ["component"], "C": ["site"], "D": ["site", "component"]}
_REPEATS, _TESTED, _FOLDS = 5, 0.2, 5


def outer_folds(rows: pd.DataFrame, protocol: str, seed: int) -> Iterator[tuple[int, Mask]]:
    """The folds of a protocol, each with its repeat. A site's components go out together."""
    times, months = rows.groupby("site")["time"], rows["time"].dt.year * 12 + rows["time"].dt.month
    if protocol == "months":
        number = months.groupby(rows["site"]).rank("dense")
        if number.groupby(rows["site"]).max().min() < 2:
            raise InputError("A record lies within one month; choose the protocol forward.")
        yield from ((0, (number == n).to_numpy()) for n in np.unique(number))
    elif protocol == "forward":
        first, last = times.transform("min"), times.transform("max")
        yield 0, (rows["time"] > last - HOLDOUT * (last - first)).to_numpy()
    elif protocol == "random":
        rng, strata = np.random.default_rng(seed), [rows["site"], rows["component"], months]
        for repeat in range(_REPEATS):
            shuffled = pd.Series(rng.random(len(rows)), rows.index).groupby(strata)
            count = np.maximum(np.rint(_TESTED * shuffled.transform("size")), 1)
            yield repeat, (shuffled.rank() <= count).to_numpy()
    else:
        raise unknown("protocol", protocol, PROTOCOLS)


def inner_folds(
    rows: pd.DataFrame, blocked: bool, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Five folds, as scikit-learn takes them: each site's time in five blocks, or at random."""
    order = rows.groupby("site")["time"].rank(pct=True).to_numpy()
    order = order if blocked else np.random.default_rng(seed).permutation(order)
    fold = np.ceil(order * _FOLDS)
    return [(np.flatnonzero(fold != n), np.flatnonzero(fold == n)) for n in np.unique(fold)]
