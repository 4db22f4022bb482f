"""Which of several forecasts of the same readings are the best, and how to weigh them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float
from scipy.optimize import minimize
from scipy.special import softmax

from soilbayes.diagnostics.blocks import Blocks, blocks_of
from soilbayes.exceptions import InputError

#: Between two models, the confidence of an interval. Among more it is raised.
LEVEL = 0.95
#: A CRPS of so many times another's in every block is beaten. A forecast that runs away scores so
#: unevenly that its interval would be endless.
ROUT = 2


class Selection(NamedTuple):
    """Models compared by their CRPS in blocks of time. Every table lists the best first.

    Attributes:
        scores: Each model's mean CRPS in each block.
        blocks: The blocks.
        excess: In row i and column j, the mean over the blocks of ``log(CRPS of i / CRPS of j)``.
        margins: The half width of its interval.
        weights: The stacking weights.
        negligible: An excess that is too small to beat a model.
    """

    scores: pd.DataFrame
    blocks: Blocks
    excess: pd.DataFrame
    margins: pd.DataFrame
    weights: pd.Series
    negligible: float = 0.0

    @property
    def lower(self) -> pd.DataFrame:
        """Above zero, the column beats the row: by its interval, or by a `ROUT`."""
        logs = np.log(self.scores.to_numpy())
        routed = (logs[:, :, None] - logs[:, None, :]).min(axis=0) - np.log(ROUT)
        return (self.excess - self.margins - self.negligible).clip(lower=routed)

    @property
    def unbeaten(self) -> list[str]:
        """The models that no other one clearly beats."""
        return list(self.lower.index[~(self.lower > 0).any(axis=1)])


def compare_forecasts(
    forecasts: Mapping[str, pd.DataFrame], by_fold: bool = False, negligible: float = 0.0
) -> Selection:
    """Compare models by their forecasts of the same readings.

    Two models differ by the mean over blocks of the log ratio of their CRPS, so that a quiet season
    counts as much as a busy one. Its interval is Student's on those few blocks, which holds
    even if their variances differ (Ibragimov and Müller 2010). With m models its tails are divided
    by m - 1, so that the truly best one stays unbeaten with a probability of 0.975 or more.

    Args:
        forecasts: By model, a table with a row for each reading, in order of time within each
            record. The columns are ``record``, ``hours`` since its first fitted reading, the number
            of the origin as ``fold``, ``observed``, and the forecast's ``mean``, ``lower``,
            ``upper``, ``crps`` and ``log_density``.
        by_fold: Whether each fold is a block, however long the errors last.
        negligible: A model is beaten only if it is clearly worse by more than this share.
    """
    first, *others = forecasts.values()
    readings = ["record", "hours", "observed"]
    if not all(np.array_equal(first[readings], other[readings]) for other in others):
        raise InputError("These forecasts are of different readings; fit all to the same record.")
    if by_fold:
        blocks = Blocks(np.unique(first["fold"], return_inverse=True)[1], 1.0)
    else:
        blocks = blocks_of(min(forecasts.values(), key=lambda rows: rows["crps"].mean()))
    shares = _shares_of_block(first["record"], blocks)
    levels = first["observed"].abs().groupby(first["record"]).transform("mean").to_numpy()
    # So that a site that respires more counts no more.
    relative = shares * np.average(levels, weights=shares) / levels.clip(1e-12)
    by_block = {
        name: np.bincount(blocks.labels, relative * rows["crps"])
        for name, rows in forecasts.items()
    }
    logs = np.log(pd.DataFrame(by_block).clip(lower=1e-12))
    logs = logs[logs.mean().sort_values(kind="stable").index]
    names = logs.columns

    differences = logs.to_numpy()[:, :, None] - logs.to_numpy()[:, None, :]
    excess = pd.DataFrame(differences.mean(axis=0), names, names)
    margins = pd.DataFrame(_margins(differences, blocks), names, names)
    found = Selection(
        np.exp(logs), blocks, excess, margins, pd.Series(0.0, names), np.log1p(negligible)
    )
    densities = np.column_stack([forecasts[name]["log_density"] for name in found.unbeaten])
    found.weights[found.unbeaten] = stacking_weights(densities, shares)
    return found


def stacking_weights(
    log_densities: Float[np.ndarray, "reading model"], counts: Float[np.ndarray, " reading"]
) -> Float[np.ndarray, " model"]:
    """The weights w that maximise ``sum of count x log(sum of w p) + sum of log w``.

    The first sum is the log score of the mixture (Yao et al. 2018), in which each reading counts
    for its share of an independent block. The second is a Dirichlet prior that gives each model
    one block of its own. So with B blocks and m models, no weight falls below ``1 / (B + m)``.
    """
    logs = np.nan_to_num(log_densities, nan=-1e30, neginf=-1e30)
    densities, n_models = softmax(logs, axis=1), logs.shape[1]

    def cost(logits: np.ndarray) -> tuple[float, np.ndarray]:
        weights = softmax(logits)
        mixture = densities @ weights
        earned = weights * ((counts / mixture) @ densities) + 1
        value = -counts @ np.log(mixture) - np.log(weights).sum()
        return value, weights * earned.sum() - earned

    return softmax(minimize(cost, np.zeros(n_models), jac=True).x)


def _shares_of_block(records: pd.Series, blocks: Blocks) -> Float[np.ndarray, " reading"]:
    """Each reading's weight in its block's mean, in which all records count alike."""
    of_record = records.groupby([blocks.labels, records]).transform("size")
    return 1 / (of_record * records.groupby(blocks.labels).transform("nunique")).to_numpy(float)


def _margins(
    differences: Float[np.ndarray, "block model model"], blocks: Blocks
) -> Float[np.ndarray, "model model"]:
    n_blocks, n_models, _ = differences.shape
    if n_blocks < 2:
        return np.full((n_models, n_models), np.nan)
    tail = (1 - LEVEL) / 2 / max(n_models - 1, 1)
    errors = blocks.inflation * differences.std(axis=0, ddof=1) / np.sqrt(n_blocks)
    return scipy.stats.t.isf(tail, n_blocks - 1) * errors
