"""Meta-learners that give each member one weight, the same for every row."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax

from autostack.errors import AutostackError
from autostack.stack.combiner_base import (
    ClassCombiner,
    Combiner,
    ValueCombiner,
    check_choice,
    check_count,
)
from autostack.stack.nonnegative import (
    PROBABILITY_FLOOR,
    least_squares_weights,
    log_loss_weights,
    log_odds,
    robust_weights,
)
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
    """Least squares with weights >= 0 and an intercept.

    Takes the parameters of `NonNegativeClassifier`, which do not depend on the target's units.
    With `robust`, rows that are missed by far have less say in the members' shares.
    """

    robust = False  # for stored models without it

    def __init__(
        self, shrinkage: float = 2.0, min_weight: float = 0.0, robust: bool = False
    ) -> None:
        super().__init__(shrinkage, min_weight)
        self.robust = robust

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        solver = robust_weights if self.robust else least_squares_weights
        self._solve(solver, predictions[:, :, 0].T, y, row_weights)

    def _combine(self, X: Any, predictions: np.ndarray) -> np.ndarray:
        return super()._combine(X, predictions) + self.intercept_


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
    """Ensemble selection, as in `GreedyClassifier`, on squared error."""

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        errors = predictions[:, :, 0].T - y
        gram = (errors * row_weights) @ errors.T

        def losses_after(counts: np.ndarray) -> np.ndarray:
            total = counts @ gram @ counts + 2 * gram @ counts + np.diag(gram)
            return total / (counts.sum() + 1) ** 2

        self._select(losses_after)


def _votes(probabilities: np.ndarray) -> np.ndarray:
    return np.eye(probabilities.shape[2])[probabilities.argmax(axis=2)]
