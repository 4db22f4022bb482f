"""The extreme learning machine."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.linear_model import Ridge

from soilbayes.exceptions import InputError, unknown
from soilbayes.learn.estimators.base import Inputs, Rows, ScaledRegressor

ACTIVATIONS: dict[str, Any] = {
    "sigmoid": expit,
    "sine": np.sin,
    "hardlim": lambda z: 1.0 * (z >= 0),
}
_MOST_HIDDEN = 5000


class ELMRegressor(ScaledRegressor):
    """An extreme learning machine: least squares on a random hidden layer (Huang et al. 2006).

    Args:
        activation: ``sigmoid``, ``sine`` or ``hardlim``.
        hidden: The number of units, or several, of which the best in validation is kept.
        ridge: A penalty on the output weights. Without it they grow huge, and so do the errors
            for inputs unlike those of the training.
        validation_fraction: The share of rows, at the end, that chooses among several `hidden`.
        random_state: The seed.
    """

    def __init__(
        self,
        activation: str = "sigmoid",
        hidden: int | Sequence[int] = (5, 10, 20, 40, 80, 160),
        *,
        ridge: float = 1e-4,
        validation_fraction: float = 0.2,
        random_state: Any = 0,
    ) -> None:
        self.activation, self.hidden, self.ridge = activation, hidden, ridge
        self.validation_fraction, self.random_state = validation_fraction, random_state

    def _validates(self) -> bool:
        return np.size(self.hidden) > 1

    def _train(self, training: Rows, validation: Rows, rng: np.random.RandomState) -> None:
        if self.activation not in ACTIVATIONS:
            raise unknown("activation", self.activation, ACTIVATIONS)
        counts = np.ravel(self.hidden)
        if counts.dtype.kind != "i" or not 1 <= counts.min() <= counts.max() <= _MOST_HIDDEN:
            raise InputError(
                f"hidden is {self.hidden!r}; give whole numbers from 1 to {_MOST_HIDDEN}."
            )
        self.layer_ = rng.uniform(-1, 1, (counts.max(), self.n_features_in_ + 1))
        units, validation_units = self._units(training.x), self._units(validation.x)
        ridge = Ridge(self.ridge, fit_intercept=False, solver="svd")
        fits = [ridge.fit(units[:, :count], training.y).coef_ for count in counts]
        losses = [((validation_units[:, : len(w)] @ w - validation.y) ** 2).sum() for w in fits]
        self.weights_ = fits[np.argmin(losses)]
        self.layer_ = self.layer_[: len(self.weights_)]

    def _predict(self, x: Inputs) -> Any:
        return self._units(x) @ self.weights_

    def _units(self, x: Inputs) -> np.ndarray:
        net_input = (2 * x.clip(0, 1) - 1) @ self.layer_[:, 1:].T + self.layer_[:, 0]
        return ACTIVATIONS[self.activation](net_input)
