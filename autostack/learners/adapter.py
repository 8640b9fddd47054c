"""The adapter that makes a learner of a scikit-learn-compatible estimator."""

from collections.abc import Collection
from inspect import signature
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from autostack.features.recipe import Shape
from autostack.features.rows import CodedRows
from autostack.learners.base import Learner, link

# Margins become probabilities by a fixed link. Its slope matters little, since the meta-learner
# calibrates it.
MARGIN_SCALE = 2.0


class Adapter(Learner):
    """A learner that wraps one estimator for classification and another for regression.

    A classifier's probabilities come from `predict_proba`, or else from `decision_function`, or
    else from the labels that it predicts.

    Attributes
    ----------
    classifier, regressor : str
        The estimators' import paths, so that a worker imports only what it fits.
    fixed : dict
        Constructor arguments that apply unless a slot sets them.
    smoothing : float
        The part of the probability that is spread evenly over the classes. Estimators that count
        votes give probabilities of zero, which the log loss punishes without bound.
    seconds_per_cell : float
        The guessed cost of a fit, for each row and column.
    """

    classifier: ClassVar[str]
    regressor: ClassVar[str]
    fixed: ClassVar[dict[str, Any]] = {}
    smoothing: ClassVar[float] = 0.0
    seconds_per_cell: ClassVar[float] = 1e-6

    @classmethod
    def estimator_class(cls, classification: bool) -> Any:
        """Import the class of the estimator for a task."""
        return resolve_name(cls.classifier if classification else cls.regressor)

    @classmethod
    def parameter_names(cls, classification: bool) -> Collection[str]:
        return list(signature(cls.estimator_class(classification)).parameters)

    @classmethod
    def takes_weights(cls, classification: bool) -> bool:
        return has_fit_parameter(cls.estimator_class(classification), "sample_weight")

    @classmethod
    def cost(cls, shape: Shape, params: dict[str, Any]) -> float:
        return 0.01 + shape.rows * shape.columns * cls.seconds_per_cell

    def arguments(self, rows: CodedRows) -> dict[str, Any]:
        """Choose the estimator's constructor arguments for these rows."""
        known = self.parameter_names(bool(rows.n_classes))
        offered = {"random_state": self.seed, **self.fixed}
        arguments = {name: value for name, value in offered.items() if name in known} | self.params
        leaf_rows = arguments.get("min_samples_leaf")
        if isinstance(leaf_rows, int):  # A tree on few rows must still be able to split.
            arguments["min_samples_leaf"] = min(leaf_rows, len(rows.y) // 8 + 1)
        if rows.n_increasing and "monotonic_cst" in known:
            arguments["monotonic_cst"] = rows.constraints()
        return arguments

    def build(self, rows: CodedRows) -> Any:
        """Make the unfitted estimator for these rows."""
        return self.estimator_class(bool(rows.n_classes))(**self.arguments(rows))

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        self.n_classes, self.estimator = rows.n_classes, self.build(rows)
        weighted = {}
        if rows.sample_weight is not None:
            weighted[last_step(self.estimator)[0] + "sample_weight"] = rows.sample_weight
        self.estimator.fit(_as_input(rows.X), rows.y, **weighted)

    def predict(self, X: np.ndarray) -> np.ndarray:
        X = _as_input(X)
        if not self.n_classes:
            return np.reshape(self.estimator.predict(X), (-1, 1))
        if hasattr(self.estimator, "predict_proba"):
            return self._smooth(self.estimator.predict_proba(X))
        if hasattr(self.estimator, "decision_function"):
            return link(MARGIN_SCALE * self.estimator.decision_function(X), self.n_classes)
        return self._smooth(np.eye(self.n_classes)[np.ravel(self.estimator.predict(X))])

    def _smooth(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities * (1 - self.smoothing) + self.smoothing / self.n_classes


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return the prefix of a pipeline's last step and that step, or else the estimator."""
    prefix = ""
    while isinstance(getattr(estimator, "steps", None), list):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def _as_input(X: Any) -> Any:
    """Widen an array's floats, since in float32 a row's rounding would depend on its batch."""
    return X if hasattr(X, "columns") else X.astype(float)
