"""What the four families share: scaling from the training rows, and rows to validate on."""

import abc
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from soilbayes.exceptions import InputError

Inputs = Float[np.ndarray, "row input"]
Outputs = Float[np.ndarray, " row"]


class Rows(NamedTuple):
    """Inputs and targets, scaled so that training rows run from 0 to 1. `mask` is 0 for padding."""

    x: Inputs
    y: Outputs
    mask: Outputs

    def padded(self) -> "Rows":
        """Return the rows padded with masked ones to a round count, so compiled code is reused."""
        extra = -len(self.y) % max(2 ** (len(self.y).bit_length() - 3), 256)
        return Rows(*(np.pad(part, [(0, extra), (0, 0)][: part.ndim]) for part in self))


class ScaledRegressor(RegressorMixin, BaseEstimator, abc.ABC):
    """A regressor that scales inputs and target from 0 to 1, so they may have any units."""

    random_state: Any
    validation_fraction: float = 0.0

    def fit(self, X: Any, y: Any, X_val: Any = None, y_val: Any = None) -> Self:
        """Train on `X` and `y`, stopping or choosing on `X_val` and `y_val`.

        Without those, the last `validation_fraction` of the rows serves. It is a block, since rows
        in time order are not independent. With a fraction of 0 the training rows themselves do.
        """
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        if (X_val is None) != (y_val is None) or not 0 <= self.validation_fraction < 1:
            raise InputError(
                "Give both X_val and y_val, or a validation_fraction from 0 to below 1."
            )
        if X_val is not None:
            X_val, y_val = validate_data(
                self, X_val, y_val, reset=False, dtype=float, y_numeric=True
            )
        elif self._validates() and (count := int(self.validation_fraction * len(y))):
            X, y, X_val, y_val = X[:-count], y[:-count], X[-count:], y[-count:]
        else:
            X_val, y_val = X, y
        self.inputs_ = MinMaxScaler().set_output(transform="default").fit(X)
        self.low_, self.span_ = float(y.min()), float(np.ptp(y)) or 1.0
        training, validation = self._scaled(X, y), self._scaled(X_val, y_val)
        self._train(training, validation, check_random_state(self.random_state))
        return self

    def predict(self, X: Any) -> Outputs:
        """Predict the target for each row of `X`, in the target's unit."""
        check_is_fitted(self)
        x = self.inputs_.transform(validate_data(self, X, dtype=float, reset=False))
        return self.low_ + self.span_ * np.asarray(self._predict(x))

    def _scaled(self, x: Inputs, y: Outputs) -> Rows:
        target = (y.astype(float) - self.low_) / self.span_
        return Rows(self.inputs_.transform(x), target, np.ones(len(y)))

    def _validates(self) -> bool:
        return True

    def _check_counts(self, *names: str) -> None:
        for name in names:
            if not isinstance(value := getattr(self, name), Integral) or value < 1:
                raise InputError(f"{name} is {value!r}; give a whole number from 1 up.")

    @abc.abstractmethod
    def _train(self, training: Rows, validation: Rows, rng: np.random.RandomState) -> None: ...

    @abc.abstractmethod
    def _predict(self, x: Inputs) -> Any: ...
