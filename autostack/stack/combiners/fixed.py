"""Meta-learners that learn nothing: a vote, and an average."""

from typing import Any

import numpy as np

from autostack.stack.combiners.base import ClassCombiner, ValueCombiner, check_choice
from autostack.validation.rows import normalised


class VoteClassifier(ClassCombiner):
    """The members' mean probabilities ("soft"), or their share of the votes ("hard").

    A tied hard vote goes to the class with the higher mean probability, and if that ties too,
    to the choice of the member listed first. It never depends on what the classes are called.
    """

    def __init__(self, voting: str = "soft", weights: Any = None) -> None:
        self.voting = voting
        self.weights = weights

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        check_choice("voting", self.voting, ("soft", "hard"))
        self.weights_ = normalised(self.weights, predictions.shape[1], "weights", "member")

    def _combine(self, X: Any, predictions: np.ndarray) -> np.ndarray:
        return super()._combine(X, _votes(predictions) if self.voting == "hard" else predictions)

    def predict(self, X: Any) -> np.ndarray:
        if self.voting == "soft":
            return super().predict(X)
        predictions = self._predictions(X)
        votes = _votes(predictions)
        seniority = np.arange(len(self.weights_), 0, -1) * (self.weights_ > 0)
        leading = np.ones((len(votes), len(self.classes_)), dtype=bool)
        for support in (
            self.weights_ @ votes,
            self.weights_ @ predictions,
            (votes * seniority[:, None]).max(axis=1),
        ):
            support = np.where(leading, support, -1)
            leading = support >= support.max(axis=1, keepdims=True) - 1e-12
        return self.classes_[leading.argmax(axis=1)]


class AverageRegressor(ValueCombiner):
    """The mean of the members' predictions, weighted if `weights` are given."""

    def __init__(self, weights: Any = None) -> None:
        self.weights = weights

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        self.weights_ = normalised(self.weights, predictions.shape[1], "weights", "member")


def _votes(probabilities: np.ndarray) -> np.ndarray:
    return np.eye(probabilities.shape[2])[probabilities.argmax(axis=2)]
