"""What all combiners share: reading the members' predictions out of the meta-features."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import NotFittedError

from autostack.errors import AutostackError, did_you_mean
from autostack.stack.layout import Layout
from autostack.validation.rows import normalised

MAX_ITERATED_ROWS = 30_000  # ample for one weight per member


class Combiner(BaseEstimator):
    """A meta-learner that gives each member a weight, in `weights_`.

    A stack passes its `layout`, and labels that are positions in its classes. Without a layout,
    X holds one column per member (in a binary task, the probability of the second class), or
    else one column per member and class.
    """

    weights_: np.ndarray

    def fit(self, X: Any, y: Any, sample_weight: Any = None, layout: Layout | None = None) -> Self:
        X, y = _as_matrix(X), np.asarray(y)
        if not is_classifier(self):
            self.layout_ = layout or Layout(n_members=X.shape[1])
            y = y.astype(float)
        elif layout is None:
            self.classes_, y = np.unique(y, return_inverse=True)
            self.layout_ = _plain_layout(X.shape[1], len(self.classes_))
        else:
            self.classes_, self.layout_ = np.arange(layout.n_classes), layout
        self.n_features_in_ = X.shape[1]
        row_weights = np.ones(len(y))
        if sample_weight is not None:
            row_weights = normalised(sample_weight, len(y), "sample_weight", "row") * len(y)
        self._fit(X, self._predictions(X), y, row_weights / self.layout_.repeats)
        return self

    def _fit(self, X: Any, predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> None:
        """Set `weights_`. Predictions are (rows, members, classes or 1); weights count rows."""
        raise NotImplementedError

    def _combine(self, X: Any, predictions: np.ndarray) -> np.ndarray:
        """The combined prediction, of shape (rows, classes or 1)."""
        return np.einsum("nmk,m->nk", predictions, self.weights_)

    def _predictions(self, X: Any) -> np.ndarray:
        if not hasattr(self, "layout_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet.")
        X = _as_matrix(X)
        if X.shape[1] != self.n_features_in_:
            raise AutostackError(f"X has {X.shape[1]} columns, but fit had {self.n_features_in_}.")
        predictions = self.layout_.predictions(X)
        if not np.isfinite(predictions).all():
            raise AutostackError("A member's predictions hold NaN or infinity.")
        return predictions


class ClassCombiner(ClassifierMixin, Combiner):
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._combine(_as_matrix(X), self._predictions(X))

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class ValueCombiner(RegressorMixin, Combiner):
    def predict(self, X: Any) -> np.ndarray:
        return self._combine(_as_matrix(X), self._predictions(X))[:, 0]


def thinned(
    predictions: np.ndarray, y: np.ndarray, row_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Few enough rows for a fit that passes over them many times, with the same total weight."""
    rows = np.flatnonzero(row_weights)
    if len(rows) > MAX_ITERATED_ROWS:
        rows = np.random.default_rng(0).choice(rows, MAX_ITERATED_ROWS, replace=False)
    kept = row_weights[rows]
    return predictions[rows], y[rows], kept * row_weights.sum() / kept.sum()


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise AutostackError(f"{name} cannot be {value!r}. {did_you_mean(value, choices)}")


def check_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise AutostackError(f"{name} must be a whole number of at least 1, not {value!r}.")


def _as_matrix(X: Any) -> Any:
    X = X.tocsr() if sparse.issparse(X) else np.asarray(X, dtype=float)
    if X.ndim != 2:
        raise AutostackError("X must be a table of the members' predictions.")
    return X


def _plain_layout(n_columns: int, n_classes: int) -> Layout:
    if n_classes == 2:
        return Layout(n_columns, n_classes, dropped="first")
    if n_columns % n_classes:
        raise AutostackError(f"{n_columns} columns are not {n_classes} probabilities per member.")
    return Layout(n_columns // n_classes, n_classes)
