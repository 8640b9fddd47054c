"""The model that a search delivers: a fitted stack, and what it takes to keep it in service."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import Bunch

from autostack.errors import AutostackError
from autostack.model.service import drift, explanation
from autostack.model.service.background import Background
from autostack.model.service.evaluation import Answers, Exam
from autostack.model.service.origin import Estimate, Origin, independent_rows
from autostack.model.service.sources import Sources
from autostack.model.service.thresholds import Cut, check_share
from autostack.model.uncertainty import Uncertainty, stack_uncertainty
from autostack.table.dataset import Dataset
from autostack.table.matrix import Matrix
from autostack.validation.metrics import Metric, decide
from autostack.validation.rows import count_rows

SAMPLE_ROWS = 20_000  # enough to describe a table by, in training or after
INTERVAL_COLUMNS = ("lower", "upper")


class _Searched(BaseEstimator):
    stack: Any
    stack_: Any
    threshold: float | None = None
    origin_: Origin | None = None
    profile_: drift.ColumnProfile | None = None
    background_: Background

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit the same recipe on other rows, with no search."""
        self.stack_, self.origin_ = clone(self.stack).fit(X, y, **fit_params), None
        self._describe(self.encode(X), count_rows(X))
        return self

    @property
    def required_columns_(self) -> list[str]:
        """The columns that a table must have to be predicted."""
        return self.stack_.encoder_.required_

    def encode(self, X: Any) -> Matrix:
        """X as the members read it. The methods that predict take this too, and skip drift."""
        return self.stack_.encoder_.transform(X)

    def watch(self) -> drift.DriftWatch:
        """A tally of drift, for a table that comes in several batches."""
        return drift.DriftWatch(self.profile_, self.origin_.scores if self.origin_ else None)

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        *,
        by: Any = None,
        sample_weight: Any = None,
        versus: Any = None,
    ) -> Bunch:
        """Score the model on labelled rows that it has not trained on.

        Parameters
        ----------
        y, by, sample_weight : column name or array-like
            The target, by default X's column of its name; segments to score apart; and weights.
        versus : model, optional
            Another model of the same target, for a paired `difference`.

        Returns
        -------
        Bunch
            `metric`, `score`, `interval`, `rows`, the search's `estimate` and the `verdict`
            against it, other `metrics`, `segments`, `difference` and `drift`.
        """
        exam = Exam(self._origin("evaluate"), self.stack_.encoder_, X, y, sample_weight)
        rival = None
        if versus is not None:
            versus = getattr(versus, "model_", versus)  # of a fitted search
            if not isinstance(getattr(versus, "stack_", None), BaseEstimator):
                raise AutostackError("`versus` must be a fitted search, or a model from one.")
            if list(getattr(versus, "classes_", ())) != list(getattr(self, "classes_", ())):
                raise AutostackError("Models with different classes cannot be compared.")
            rival = self._answers_of(versus, versus.encode(exam.X))
        encoded, watch = self.encode(exam.X), self.watch()
        watch.add(encoded, predicted := self._scored(encoded))
        result = exam.result(Answers(predicted, self.threshold), by, rival)
        result.drift = [Bunch(**asdict(finding)) for finding in watch.findings()]
        _warn_of_drift(watch, stacklevel=3)
        return result

    def explain(self, X: Any) -> pd.DataFrame:
        """How much each column moves each row's prediction: Shapley values of the whole stack.

        A row's contributions add up to its prediction less `attrs["base"]`. A classifier explains
        the probability of its positive class. With more than two classes it explains that of the
        class which it predicts, and the base is a dict by class.
        """
        encoded, sources = self.encode(X), self.background_.sources
        starts = explanation.starting_rows(self.background_)
        outputs, base = self._explained(encoded, self._predicted(starts).mean(axis=0))
        found = explanation.contributions(self._predicted, encoded, outputs, starts, sources)
        frame = pd.DataFrame(found, index=row_labels(X), columns=list(sources.names))
        frame.attrs["base"] = base
        return frame

    def feature_importance(self, X: Any = None) -> pd.Series:
        """By column, largest first: how far a prediction moves on average if it is shuffled.

        Without X, it is measured on made-up rows, with each column's spread in training.
        """
        sources = self.background_.sources
        if X is None:
            rows = explanation.rows_for_importance(self.background_)
        else:
            rows = self.encode(X)
            rows = rows[_sample(len(rows))]
        if len(rows) < 2:
            raise AutostackError("Importance is measured on two rows or more. Or give no table.")
        found = explanation.importances(self._predicted, rows, sources)
        importance = pd.Series(found, pd.Index(sources.names, name="column"), name="importance")
        return importance.sort_values(ascending=False, kind="stable")

    def _predicted(self, X: Any) -> np.ndarray:
        """A column for each class, or one in all."""
        raise NotImplementedError

    def _scored(self, X: Matrix) -> np.ndarray:
        """What the metric reads."""
        return self._predicted(X)

    def _answers_of(self, rival: Any, X: Matrix) -> Answers:
        """Another model's answers, in the form that this one's metric reads."""
        raise NotImplementedError

    def _explained(self, X: Matrix, means: np.ndarray) -> tuple[np.ndarray, Any]:
        """Per row, which column of `_predicted` to explain; and the base, from their means."""
        raise NotImplementedError

    def _watched(self, X: Any, predict: explanation.Predict) -> tuple[Matrix, np.ndarray]:
        """X encoded and predicted, with a warning if its rows have drifted."""
        encoded = self.encode(X) if count_rows(X) else X  # no rows may come with no columns
        predicted = predict(encoded)
        if encoded is not X and len(encoded) >= drift.FEWEST_ROWS:
            watch, rows = self.watch(), _sample(len(encoded))
            watch.add(encoded[rows], predicted[rows])
            _warn_of_drift(watch, stacklevel=4)
        return encoded, predicted

    def _describe(self, X: Matrix, independent: int) -> None:
        sources, sample = Sources.of(self.stack_.encoder_), X[_sample(len(X))]
        self.profile_ = drift.ColumnProfile(X, sample, sources, independent)
        self.background_ = Background.of(sample, sources)

    def _origin(self, needed_for: str) -> Origin:
        if self.origin_ is None:
            raise AutostackError(
                f"This model was fitted again without a search, which {needed_for} draws on. "
                "Use `autostack refit` instead."
            )
        return self.origin_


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

    def _answers_of(self, rival: Any, X: Matrix) -> Answers:
        threshold = rival.threshold
        if threshold is not None and rival.positive != self.positive:
            threshold = float(np.nextafter(1 - threshold, 1))  # a tie stays its positive class
        return Answers(rival._predicted(X), threshold)

    def _explained(self, X: Matrix, means: np.ndarray) -> tuple[np.ndarray, Any]:
        if self.positive is not None:
            return np.full(len(X), self.positive), float(means[self.positive])
        bases = dict(zip(self.classes_.tolist(), means.tolist(), strict=True))
        return self._predicted(X).argmax(axis=1), bases


class SearchedRegressor(RegressorMixin, _Searched):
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

    def _answers_of(self, rival: Any, X: Matrix) -> Answers:
        if not self.quantiles_:
            return Answers(rival._predicted(X), None)
        if lacking := [level for level in self.quantiles_ if level not in rival.quantiles_]:
            raise AutostackError(
                f"The model to compare with does not predict the quantile {lacking[0]:g}. "
                "Compare the two the other way round, by that model's metric."
            )
        shared = [rival.quantiles_.index(level) for level in self.quantiles_]
        return Answers(rival._scored(X)[:, shared], None)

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


def row_labels(X: Any) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None


def _sample(n_rows: int) -> np.ndarray | slice:
    if n_rows <= SAMPLE_ROWS:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(n_rows, SAMPLE_ROWS, replace=False))


def _warn_of_drift(watch: drift.DriftWatch, stacklevel: int) -> None:
    if findings := watch.findings():
        warnings.warn(drift.DriftWarning(findings), stacklevel=stacklevel)
