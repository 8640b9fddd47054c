"""The classifier or regressor that a search delivers, around its fitted stack."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, clone

from autostack.errors import AutostackError
from autostack.model.service.base import SearchedModel
from autostack.model.service.evaluation import Answers
from autostack.model.service.origin import Estimate, Origin, independent_rows
from autostack.model.service.thresholds import Cut, check_share, for_other_class
from autostack.model.uncertainty import Uncertainty, stack_uncertainty
from autostack.table.dataset import Dataset
from autostack.table.matrix import Matrix
from autostack.validation.metrics import Metric, decide

INTERVAL_COLUMNS = ("lower", "upper")


class SearchedClassifier(ClassifierMixin, SearchedModel):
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
        return self._watched(X, self._predicted)[1]

    def predict(self, X: Any, threshold: float | None = None) -> np.ndarray:
        """Labels as in the training table. `threshold` overrides the saved one."""
        return self.decide(self._watched(X, self._predicted)[1], threshold)

    def decide(self, probabilities: np.ndarray, threshold: float | None = None) -> np.ndarray:
        """The labels that `predict` gives for these probabilities."""
        if threshold is None:
            threshold = self.threshold
        else:
            self._check_binary()
            check_share("A threshold", threshold)
        return self.classes_[decide(probabilities, self.positive, threshold)]

    def choose_threshold(
        self,
        *,
        cost: Mapping[str, float] | None = None,
        precision: float | None = None,
        recall: float | None = None,
        value: float | None = None,
    ) -> Cut:
        """A threshold, and what to expect of it. The model stays as it is.

        Give the costs of mistakes, as in `{"fn": 10, "fp": 1}`; or the precision or recall to
        reach; or a value. With none of them, this describes the model's own threshold.
        """
        self._check_binary()
        table = self._origin("choosing a threshold").thresholds
        assert table is not None
        if sum(aim is not None for aim in (cost, precision, recall, value)) > 1:
            raise AutostackError("Give only one of a cost, a precision, a recall and a value.")
        if cost is not None:
            return table.cheapest(cost)
        if precision is not None:
            return table.for_precision(precision)
        if recall is not None:
            return table.for_recall(recall)
        return table.at(next(cut for cut in (value, self.threshold, 0.5) if cut is not None))

    def _check_binary(self) -> None:
        if self.positive is None:
            raise AutostackError("A threshold applies only to a target with two classes.")

    def _predicted(self, X: Any) -> np.ndarray:
        return self.stack_.predict_proba(X)

    def _answers_of(self, rival: Any, X: Any) -> Answers:
        threshold = rival.threshold
        if threshold is not None and rival.positive != self.positive:
            threshold = for_other_class(threshold)
        return Answers(rival.stack_.predict_proba(X), threshold)

    def _explained(self, X: Matrix, means: np.ndarray) -> tuple[np.ndarray, Any]:
        if self.positive is not None:
            return np.full(len(X), self.positive), float(means[self.positive])
        bases = dict(zip(self.classes_.tolist(), means.tolist(), strict=True))
        return self._predicted(X).argmax(axis=1), bases


class SearchedRegressor(RegressorMixin, SearchedModel):
    """Predicts in the target's own units."""

    uncertainty_: Uncertainty | None = None

    def __init__(self, stack: Any) -> None:
        self.stack = stack

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        super().fit(X, y, **fit_params)
        self.uncertainty_ = stack_uncertainty(self.stack_, X, y, **fit_params)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._watched(X, self._predicted)[1][:, 0]

    @property
    def quantiles_(self) -> tuple[float, ...]:
        """The levels that the search was for, if it was for any."""
        return self.uncertainty_.objective.quantiles if self.uncertainty_ else ()

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """For each row, the lower and upper end of a range that holds the target so often."""
        encoded, predicted = self._watched(X, self._predicted)
        assert self.uncertainty_ is not None
        return self.uncertainty_.interval(encoded, predicted[:, 0], coverage)

    def predict_quantiles(self, X: Any) -> np.ndarray:
        """A column for each of `quantiles_`, in order. They never cross."""
        if not self.quantiles_:
            raise AutostackError(
                "This model has no quantiles: search with --quantiles 0.1,0.5,0.9 for them. "
                "It does give intervals."
            )
        return self._watched(X, self._scored)[1]

    def _scored(self, X: Matrix) -> np.ndarray:
        return self.stack_.predict_quantiles(X) if self.quantiles_ else self._predicted(X)

    def _predicted(self, X: Any) -> np.ndarray:
        return self.stack_.predict(X)[:, None]

    def _answers_of(self, rival: Any, X: Any) -> Answers:
        if not self.quantiles_:
            return Answers(rival.stack_.predict(X)[:, None], None)
        theirs = getattr(rival, "quantiles_", ())
        if lacking := [level for level in self.quantiles_ if level not in theirs]:
            raise AutostackError(
                f"The model to compare with does not predict the quantile {lacking[0]:g}. "
                "Compare the two the other way round, by that model's metric."
            )
        shared = [theirs.index(level) for level in self.quantiles_]
        return Answers(rival.stack_.predict_quantiles(X)[:, shared], None)

    def _explained(self, X: Matrix, means: np.ndarray) -> tuple[np.ndarray, Any]:
        return np.zeros(len(X), int), float(means[0])


Model = SearchedClassifier | SearchedRegressor


def searched_model(
    stack: Any,
    data: Dataset,
    metric: Metric,
    predictions: np.ndarray | None,
    threshold: float | None = None,
    estimate: Estimate | None = None,
    uncertainty: Uncertainty | None = None,
) -> Model:
    """The model around a fitted stack. It keeps only summaries of the data and predictions."""
    model: Model
    if data.task.n_classes:
        model = SearchedClassifier(clone(stack), data.task.positive, threshold)
    else:
        model = SearchedRegressor(clone(stack))
        model.uncertainty_ = uncertainty
    model.stack_, model.origin_ = stack, Origin.of(data, metric, predictions, threshold, estimate)
    model._describe(data.X, independent_rows(data))
    return model


def quantile_columns(model: SearchedRegressor) -> list[str]:
    return [f"q{level:g}" for level in model.quantiles_]
