"""Stand-in estimators, which hand a scorer predictions that were made already, given as X."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from autostack.validation.metrics import decide


class ClassifierAnswers(ClassifierMixin, BaseEstimator):
    def __init__(self, classes_: np.ndarray, positive: int | None, threshold: float | None) -> None:
        self.classes_ = classes_
        self.positive = positive
        self.threshold = threshold

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[decide(X, self.positive, self.threshold)]


class RegressorAnswers(RegressorMixin, BaseEstimator):
    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0]
