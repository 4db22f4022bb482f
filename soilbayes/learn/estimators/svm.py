"""Support vector regression."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.svm import SVR

from soilbayes.exceptions import InputError, unknown
from soilbayes.learn.estimators.base import Inputs, Rows, ScaledRegressor

KERNELS: dict[str, dict[str, list[float]]] = {
    "rbf": {"C": [0.3, 3, 30], "gamma": [0.5, 2, 8]},
    "poly": {"C": [0.3, 3], "gamma": [0.5, 1.5], "coef0": [1]},
    "sigmoid": {"C": [1, 10, 100], "gamma": [0.03, 0.3], "coef0": [-1, 0]},
}
_BANDS = [0.01, 0.05]
_MOST_ROWS = 20_000  # The time grows as their square, or faster.


class SVMRegressor(ScaledRegressor):
    """Support vector regression, with ``C``, ``epsilon`` and ``gamma`` by three-fold grid search.

    The folds are blocks of the training rows, so it needs no others to validate on.

    Args:
        kernel: ``rbf``, ``poly`` (cubic) or ``sigmoid``.
        grid: The values to try for parameters of SVR, on data from 0 to 1.
        random_state: Has no effect, since nothing here is random.
    """

    def __init__(self, kernel: str = "rbf", *, grid: Any = None, random_state: Any = 0) -> None:
        self.kernel, self.grid, self.random_state = kernel, grid, random_state

    def tuned(self) -> "SVMRegressor":
        """Return an unfitted copy that takes the parameters found here, without a search."""
        return clone(self).set_params(grid={k: [v] for k, v in self.best_params_.items()})

    def _train(self, training: Rows, validation: Rows, rng: np.random.RandomState) -> None:
        if self.kernel not in KERNELS:
            raise unknown("kernel", self.kernel, KERNELS)
        if len(training.y) > _MOST_ROWS:
            raise InputError(
                f"An SVM takes at most {_MOST_ROWS:,} rows; use daily means, or an ANN."
            )
        grid = self.grid or KERNELS[self.kernel] | {"epsilon": _BANDS}
        svr = SVR(kernel=self.kernel)
        self.best_params_, *others = ParameterGrid(grid)
        if others:
            search = GridSearchCV(svr, grid, scoring="neg_mean_squared_error", cv=3, refit=False)
            self.best_params_ = search.fit(training.x, training.y).best_params_
        self.svr_ = svr.set_params(**self.best_params_).fit(training.x, training.y)

    def _predict(self, x: Inputs) -> Any:
        return self.svr_.predict(x)
