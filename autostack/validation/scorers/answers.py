"""Stand-ins for an estimator and its X, which hand a scorer predictions that were made already."""

from typing import Any, NoReturn

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from autostack.validation.metrics import decide


class NoFeatures:
    """An X that can be counted and passed on. Reading it fails, and gives no wrong numbers."""

    def __init__(self, n_rows: int) -> None:
        self.shape = (n_rows,)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> NoReturn:
        raise TypeError("a metric cannot read X; it can only pass it to the estimator")


class ClassifierAnswers(ClassifierMixin, BaseEstimator):
    def __init__(
        self,
        chances: np.ndarray,
        classes_: np.ndarray,
        positive: int | None,
        threshold: float | None,
    ) -> None:
        self.chances = chances
        self.classes_ = classes_
        self.positive = positive
        self.threshold = threshold

    def predict_proba(self, X: NoFeatures) -> np.ndarray:
        return self.chances.copy()

    def predict(self, X: NoFeatures) -> np.ndarray:
        return self.classes_[decide(self.chances, self.positive, self.threshold)]


class RegressorAnswers(RegressorMixin, BaseEstimator):
    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def predict(self, X: NoFeatures) -> np.ndarray:
        return self.values.copy()  # a scorer may clip them in place
