"""Divide forecasts into blocks of time whose errors are nearly independent."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from soilbayes.errors.drift import Drift, Hours
from soilbayes.errors.drift_estimation import likeliest_drift

#: A forecast from a single origin is cut into so many parts.
_PARTS = 6
_CELLS = 500


class Blocks(NamedTuple):
    """Stretches of time that stand in for independent trials.

    Attributes:
        labels: The block of each reading, from 0.
        inflation: The factor by which what the blocks share raises the standard error of their
            mean: what correlation is left between them, and the error of a single fit.
    """

    labels: Int[np.ndarray, " reading"]
    inflation: float

    @property
    def number(self) -> int:
        """How many blocks there are."""
        return int(self.labels.max()) + 1


def blocks_of(rows: pd.DataFrame) -> Blocks:
    """Make each origin's forecast a block, and join neighbours until they outlast the errors.

    `rows` has the columns of `compare_forecasts`. The errors last for the period over the number
    of independent ones that would give as sure a mean, under the drift that they show. Several
    records share their blocks, since they may share their weather and their misfit.
    """
    records = [places for _, places in sorted(rows.groupby("record").indices.items())]
    hours, pieces = rows["hours"].to_numpy(), rows["fold"].to_numpy().copy()
    one_fit = 1.0
    if np.ptp(pieces) == 0:
        for places in records:
            pieces[places] = _equal_parts(hours[places], _PARTS)
        one_fit = float(np.mean([_inflation_by_one_fit(hours[places]) for places in records]))
    pieces = np.unique(pieces, return_inverse=True)[1]
    n_pieces = int(pieces.max()) + 1
    if n_pieces < 2:
        return Blocks(pieces, np.nan)

    widths = (rows["upper"] - rows["lower"]).clip(lower=1e-12)
    errors = ((rows["observed"] - rows["mean"]) / widths).to_numpy()
    # A record that ends early says nothing of how long the errors last.
    most = max(len(set(pieces[places])) for places in records)
    records = [places for places in records if len(set(pieces[places])) == most]
    drifts = [(places, likeliest_drift(errors[places], hours[places])) for places in records]
    independent = np.mean([drift.effective_count(hours[places]) for places, drift in drifts])
    joined = math.ceil(n_pieces / independent) if independent < n_pieces - 0.5 else 1
    count = max(n_pieces // joined, 2)
    labels = pieces * count // n_pieces
    factors = [_inflation(drift, hours[places], labels[places]) for places, drift in drifts]
    return Blocks(labels, one_fit * float(np.mean(factors)))


def occupied_cells(shares: Float[np.ndarray, " reading"]) -> Float[np.ndarray, " cell"]:
    """The ends of those 500ths of a period that hold a reading, given as `shares` of it.

    Equal numbers of them make parts that neither lie in a gap nor shrink where readings are dense.
    """
    return np.unique(np.ceil(shares * _CELLS).clip(1, _CELLS)) / _CELLS


def _equal_parts(hours: Hours, count: int) -> Int[np.ndarray, " time"]:
    shares = (hours - hours[0]) / (np.ptp(hours) or 1.0)
    cells = occupied_cells(shares)
    return np.searchsorted(cells, shares - 1e-9) * count // len(cells)


def _inflation_by_one_fit(hours: Hours) -> float:
    """``sqrt(1 + P / R)``, for a forecast of P hours from a fit to the R before it.

    The chance in that fit is common to all blocks, so their scatter does not show it. This is the
    fixed scheme of West and McCracken (1998), if an hour sways the fit as much as the score.
    """
    return float(np.sqrt(hours[-1] / hours[0]))


def _inflation(drift: Drift, hours: Hours, labels: Int[np.ndarray, " time"]) -> float:
    """``sqrt((1 + (B - 1) r) / (1 - r))``, where r is the mean correlation between B blocks.

    The numerator is the rise in the variance of their mean, and the denominator the share of their
    variance that their scatter shows.
    """
    members = pd.get_dummies(labels).to_numpy(float)
    if (count := members.shape[1]) < 2:
        return 1.0
    covariance = members.T @ drift.kernel.dot(hours, np.full(len(hours), drift.white), members)
    sds = np.sqrt(np.diag(covariance))
    shared = ((covariance / np.outer(sds, sds)).sum() - count) / (count * (count - 1))
    return float(np.sqrt((1 + (count - 1) * shared) / (1 - shared)))
