"""The choice among features, as a step of a pipeline, so that it sees only training rows."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import validate_data


class Selector(SelectorMixin, BaseEstimator):
    """A feature selector that drops the nearly constant, the irrelevant and then the collinear.

    While any variance inflation factor ``1 / (1 - R_j^2)`` is over the limit, the one of those
    features that is least correlated with the target goes. At least one feature stays.

    Args:
        variance: The least variance, in the feature's own unit.
        correlation: The least absolute Pearson correlation with the target.
        inflation: The largest variance inflation factor.
    """

    def __init__(
        self, variance: float = 0.01, correlation: float = 0.05, inflation: float = 10.0
    ) -> None:
        self.variance, self.correlation, self.inflation = variance, correlation, inflation

    def fit(self, X: Any, y: Any) -> "Selector":
        """Choose the columns of `X` to keep for predicting `y`."""
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        scores = np.column_stack([X, y])
        scores = (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-12)
        matrix = scores.T @ scores / len(scores)
        relevance = np.abs(matrix[-1, :-1])
        kept = np.flatnonzero((X.var(axis=0) >= self.variance) & (relevance >= self.correlation))
        while len(kept) > 1:
            factors = np.diag(np.linalg.inv(matrix[np.ix_(kept, kept)] + 1e-10 * np.eye(len(kept))))
            over = kept[factors > self.inflation][::-1]  # Of equals, the later one goes.
            if not len(over):
                break
            kept = kept[kept != over[relevance[over].argmin()]]
        self.support_ = np.isin(np.arange(X.shape[1]), kept if len(kept) else relevance.argmax())
        return self

    def _get_support_mask(self) -> np.ndarray:
        return self.support_
