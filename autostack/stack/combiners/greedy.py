"""Ensemble selection: a mean of members, who are added one at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autostack.stack.combiners.base import (
    ClassCombiner,
    Combiner,
    ValueCombiner,
    check_count,
    thinned,
)
from autostack.stack.combiners.log_loss import PROBABILITY_FLOOR


class _Greedy(Combiner):
    def __init__(self, steps: int = 25) -> None:
        self.steps = steps

    def _select(self, losses_after: Callable[[np.ndarray], np.ndarray]) -> None:
        """`losses_after(counts)` is the loss of the ensemble after adding each member in turn."""
        check_count("steps", self.steps)
        counts, best = np.zeros(self.layout_.n_members), np.inf
        for step in range(self.steps):
            losses = losses_after(counts)
            counts[losses.argmin()] += 1
            if step == 0 or losses.min() < best:
                best, self.weights_ = losses.min(), counts / counts.sum()


class GreedyClassifier(ClassCombiner, _Greedy):
    """Ensemble selection (Caruana et al., 2004) on log loss.

    Each of `steps` steps adds the member, perhaps again, that helps the mean probability most.
    The best ensemble on the way is kept.
    """

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        truth = np.maximum(predictions[np.arange(len(y)), :, y].T, PROBABILITY_FLOOR, order="C")
        shares = row_weights / row_weights.sum()

        def losses_after(counts: np.ndarray) -> np.ndarray:
            totals = truth + counts @ truth
            return np.log(counts.sum() + 1) - np.log(totals, out=totals) @ shares

        self._select(losses_after)


class GreedyRegressor(ValueCombiner, _Greedy):
    """Ensemble selection, as in `GreedyClassifier`, on squared error or the layout's objective."""

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        if self.layout_.objective.loss == "squared":
            self._fit_squares(predictions, y, row_weights)
            return
        predictions, y, row_weights = thinned(predictions, y, row_weights)
        members = np.ascontiguousarray(predictions[:, :, 0].T)

        def losses_after(counts: np.ndarray) -> np.ndarray:
            means = (members + counts @ members) / (counts.sum() + 1)
            return self.layout_.objective.losses(y, means) @ row_weights

        self._select(losses_after)

    def _fit_squares(self, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        """The same, with one pass over the rows for all the steps."""
        errors = predictions[:, :, 0].T - y
        gram = (errors * row_weights) @ errors.T

        def losses_after(counts: np.ndarray) -> np.ndarray:
            total = counts @ gram @ counts + 2 * gram @ counts + np.diag(gram)
            return total / (counts.sum() + 1) ** 2

        self._select(losses_after)
