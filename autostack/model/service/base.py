"""What every delivered model does in service: it is evaluated, explained and watched."""

import warnings
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Bunch

from autostack.errors import AutostackError
from autostack.model.service import drift, explanation
from autostack.model.service.background import Background
from autostack.model.service.evaluation import Answers, Exam
from autostack.model.service.origin import Origin
from autostack.model.service.sources import Sources
from autostack.table.matrix import Matrix
from autostack.validation.rows import count_rows

SAMPLE_ROWS = 20_000  # enough to describe a table by, in training or after


class SearchedModel(BaseEstimator):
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
            rival = self._answers_of(versus, exam.X)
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

    def _answers_of(self, rival: Any, X: Any) -> Answers:
        """Another model's answers, in the form that this one's metric reads.

        They come from its stack, as a model of an older release has none of our methods.
        """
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


def row_labels(X: Any) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None


def _sample(n_rows: int) -> np.ndarray | slice:
    if n_rows <= SAMPLE_ROWS:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(n_rows, SAMPLE_ROWS, replace=False))


def _warn_of_drift(watch: drift.DriftWatch, stacklevel: int) -> None:
    if findings := watch.findings():
        warnings.warn(drift.DriftWarning(findings), stacklevel=stacklevel)
