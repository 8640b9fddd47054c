"""The model that a search delivers: a fitted stack, and its decision threshold."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone

from autostack.errors import AutostackError
from autostack.validation.metrics import decide


class _Searched(BaseEstimator):
    stack: Any
    stack_: Any

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit the same recipe on other rows, with no search."""
        self.stack_ = clone(self.stack).fit(X, y, **fit_params)
        return self

    @property
    def required_columns_(self) -> list[str]:
        """The columns that a table must have to be predicted."""
        return self.stack_.encoder_.required_


class SearchedClassifier(ClassifierMixin, _Searched):
    """Predicts the class at position `positive` from `threshold` up; else the likeliest class."""

    def __init__(
        self, stack: Any, positive: int | None = None, threshold: float | None = None
    ) -> None:
        self.stack = stack
        self.positive = positive
        self.threshold = threshold

    @property
    def classes_(self) -> np.ndarray:
        return self.stack_.classes_

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, a column for each of `classes_`."""
        return self.stack_.predict_proba(X)

    def predict(self, X: Any, threshold: float | None = None) -> np.ndarray:
        """Labels as in the training table. `threshold` overrides the saved one."""
        return self.decide(self.predict_proba(X), threshold)

    def decide(self, probabilities: np.ndarray, threshold: float | None = None) -> np.ndarray:
        """The labels that `predict` gives for these probabilities."""
        if threshold is None:
            threshold = self.threshold
        elif self.positive is None:
            raise AutostackError("A threshold applies only to a target with two classes.")
        elif not 0 <= threshold <= 1:
            raise AutostackError(f"A threshold is a probability from 0 to 1, not {threshold}.")
        return self.classes_[decide(probabilities, self.positive, threshold)]


class SearchedRegressor(RegressorMixin, _Searched):
    """Predicts in the target's own units."""

    def __init__(self, stack: Any) -> None:
        self.stack = stack

    def predict(self, X: Any) -> np.ndarray:
        return self.stack_.predict(X)


Model = SearchedClassifier | SearchedRegressor
