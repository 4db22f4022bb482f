"""The two ecological benchmarks, which read the probes themselves and no derived feature."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import validate_data

from soilbayes.learn.extra import library


class Q10Regressor(RegressorMixin, BaseEstimator):
    """The Q10 model ``R10 Q10^((T - 10) / 10)``, with T the first column in °C."""

    def fit(self, X: Any, y: Any) -> "Q10Regressor":
        """Estimate `r10_` and `q10_` by nonlinear least squares."""
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        tens = (X[:, 0] - 10) / 10
        best = least_squares(lambda b: b[0] * np.exp(b[1] * tens) - y, [y.mean(), 0.0]).x
        self.r10_, self.q10_ = best[0], np.exp(best[1])
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the efflux from the temperature in the first column, in °C."""
        return self.r10_ * self.q10_ ** ((validate_data(self, X, reset=False)[:, 0] - 10) / 10)


class GAMRegressor(RegressorMixin, BaseEstimator):
    """A generalised additive model (pyGAM): a penalised spline of each probe.

    It adds a tensor product of the deepest temperature and the deepest moisture.

    Args:
        smoothing: The weight of the penalty on curvature.
    """

    def __init__(self, smoothing: float = 10.0) -> None:
        self.smoothing = smoothing

    def fit(self, X: pd.DataFrame, y: Any) -> "GAMRegressor":
        """Fit the splines to probes' columns, named as ``T1``, ``T2`` and ``W1`` are."""
        gam = library("pygam")
        deepest = {name[0]: index for index, name in enumerate(X)}
        terms = [gam.s(index, n_splines=10) for index in range(X.shape[1])]
        if len(deepest) == 2:  # A record may have no moisture.
            terms.append(gam.te(*deepest.values(), n_splines=5))
        self.range_ = X.min().to_numpy(), X.max().to_numpy()
        model = gam.LinearGAM(gam.terms.TermList(*terms), lam=self.smoothing)
        self.gam_ = model.fit(X.to_numpy(), y)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the efflux. Beyond the range that it was fitted on, a spline stays level."""
        return self.gam_.predict(np.asarray(X, float).clip(*self.range_))
