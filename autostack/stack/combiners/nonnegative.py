"""Meta-learners that fit a weight of at least zero for each member, and an intercept."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from autostack.errors import AutostackError
from autostack.stack.combiners.base import ClassCombiner, Combiner, ValueCombiner, thinned
from autostack.stack.combiners.least_squares import (
    deviance_weights,
    least_squares_weights,
    quantile_weights,
    robust_weights,
)
from autostack.stack.combiners.log_loss import PROBABILITY_FLOOR, log_loss_weights, log_odds


class _NonNegative(Combiner):
    def __init__(self, shrinkage: float = 2.0, min_weight: float = 0.0) -> None:
        self.shrinkage = shrinkage
        self.min_weight = min_weight

    def _solve(
        self, solver: Callable[..., Any], members: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> None:
        """Solve, then again without the members that count too little, until none is left."""
        if not (self.shrinkage >= 0 and 0 <= self.min_weight <= 1):
            raise AutostackError("shrinkage must be at least 0, and min_weight between 0 and 1.")
        self.weights_ = np.zeros(len(members))
        kept = np.arange(len(members))
        while True:
            found, self.intercept_ = solver(members, y, weights, self.shrinkage)
            enough = found >= min(self.min_weight * found.sum(), found.max())
            if not found[~enough].any():
                break
            kept, members = kept[enough], members[enough]
        self.weights_[kept] = found


class NonNegativeClassifier(ClassCombiner, _NonNegative):
    """softmax(sum of weight * log probability + bias), with weights >= 0, fitted on log loss.

    The weights need not sum to one, so the fit also calibrates. There is no bias if a class has
    under five rows.

    Parameters
    ----------
    shrinkage : float
        The L2 penalty on the weights, against the loss summed over rows: it fades as they grow.
    min_weight : float
        Members with a smaller share of the weight are dropped, and the rest fitted again.
    """

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        self._solve(log_loss_weights, log_odds(predictions), y, row_weights)

    def _combine(self, X: Any, predictions: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(predictions, PROBABILITY_FLOOR))
        return softmax(super()._combine(X, logs) + self.intercept_, axis=1)


class NonNegativeRegressor(ValueCombiner, _NonNegative):
    """Weights >= 0 and an intercept, by least squares or under the layout's objective.

    Takes the parameters of `NonNegativeClassifier`, which do not depend on the target's units.
    With `robust`, rows that are missed by far have less say in the members' shares under
    least squares.
    """

    def __init__(
        self, shrinkage: float = 2.0, min_weight: float = 0.0, robust: bool = False
    ) -> None:
        super().__init__(shrinkage, min_weight)
        self.robust = robust

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        objective = self.layout_.objective
        solver: Callable[..., Any] = robust_weights if self.robust else least_squares_weights
        if objective.loss != "squared":
            solver = partial(quantile_weights if objective.levels else deviance_weights, objective)
            predictions, y, row_weights = thinned(predictions, y, row_weights)
        self._solve(solver, np.ascontiguousarray(predictions[:, :, 0].T), y, row_weights)

    def _combine(self, X: Any, predictions: np.ndarray) -> np.ndarray:
        return super()._combine(X, predictions) + self.intercept_
