"""Fitting a member, and reading its output in the stack's classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from autostack.errors import AutostackError
from autostack.stack.layout import spread_margins
from autostack.stack.routing import fit_with
from autostack.validation.rows import Rows, count_rows


@dataclass(frozen=True, eq=False)
class FittedMember:
    """One fitted model, and how to read it."""

    model: Any
    method: str
    n_classes: int = 0
    positions: tuple[int, ...] = ()  # where the model's classes are among the stack's

    def output(self, X: Any) -> np.ndarray:
        """Shape (rows, columns), as `MetaModel` takes it."""
        if len(self.positions) == 1:
            return np.tile(np.eye(self.n_classes)[list(self.positions)], (count_rows(X), 1))
        values = np.asarray(getattr(self.model, self.method)(X))
        if not self.n_classes:
            return values.reshape(len(values), -1)
        if self.method == "decision_function":
            return spread_margins(values, self.positions, self.n_classes)
        if self.method == "predict":
            labels = getattr(self.model, "classes_", np.arange(len(self.positions)))
            values = values.reshape(-1, 1) == np.asarray(labels)
        output = np.zeros((len(values), self.n_classes))
        output[:, self.positions] = values
        return output


def richest_method(classifier: Any) -> str:
    """Probabilities if it has them, else decision values, else labels."""
    if hasattr(classifier, "predict_proba"):
        return "predict_proba"
    # One-against-one decision values are per pair of classes, and say nothing of a single class.
    pairwise = getattr(_last_step(classifier), "decision_function_shape", None) == "ovo"
    if hasattr(classifier, "decision_function") and not pairwise:
        return "decision_function"
    return "predict"


def is_frozen(member: Any) -> bool:
    return isinstance(member, FrozenEstimator) or isinstance(_last_step(member), FrozenEstimator)


def fit_member(member: Any, method: str, rows: Rows, classes: np.ndarray | None) -> FittedMember:
    """Fit a clone. Its labels are numbered from 0 without gaps, which every library accepts."""
    if classes is None:
        return FittedMember(fit_with(clone(member), rows.X, rows.y, **rows.extras), method)
    seen, y = np.unique(rows.y, return_inverse=True)
    model = DummyClassifier() if len(seen) == 1 else clone_for_positions(member, classes, seen)
    fit_with(model, rows.X, y, **rows.extras)
    return FittedMember(model, method, len(classes), tuple(seen.tolist()))


def adopt_member(model: Any, method: str, labels: np.ndarray | None) -> FittedMember:
    """Wrap a model that was fitted elsewhere, on these labels or some of them."""
    if labels is None:
        return FittedMember(model, method)
    known, own = labels.tolist(), np.asarray(getattr(model, "classes_", labels)).tolist()
    if strange := [label for label in own if label not in known]:
        raise AutostackError(f"A fitted member has the class {strange[0]!r}, which y has not.")
    return FittedMember(model, method, len(known), tuple(map(known.index, own)))


def clone_for_positions(classifier: Any, classes: np.ndarray, seen: np.ndarray) -> Any:
    """A clone to fit on positions in `classes[seen]`, with `class_weight` keys to match."""
    model, labels = clone(classifier), classes.tolist()
    numbers = {labels[position]: number for number, position in enumerate(seen)}
    for key, weights in model.get_params().items():
        if key.endswith("class_weight") and isinstance(weights, dict) and {*weights} <= {*labels}:
            renumbered = {numbers[label]: weights[label] for label in weights if label in numbers}
            model.set_params(**{key: renumbered})
    return model


def _last_step(estimator: Any) -> Any:
    return _last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator
