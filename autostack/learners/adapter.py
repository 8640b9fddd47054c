"""Any scikit-learn-compatible estimator as a learner."""

from collections.abc import Collection
from inspect import signature
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from autostack.features.labels import CodedRows
from autostack.features.shape import Shape
from autostack.learners.base import Learner, link

MARGIN_SCALE = 2.0  # a fixed link for margins; the meta-learner calibrates it


class Adapter(Learner):
    """Subclasses give import paths, so that a worker imports only what it fits."""

    classifier: ClassVar[str]
    regressor: ClassVar[str]
    fixed: ClassVar[dict[str, Any]] = {}  # arguments that apply unless a slot sets them
    floor: ClassVar[float] = 0.0  # for learners that count votes, and so give chances of zero
    seconds_per_cell: ClassVar[float] = 1e-6

    @classmethod
    def estimator_class(cls, classification: bool) -> Any:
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
        """The estimator's constructor arguments for these rows."""
        known = self.parameter_names(bool(rows.n_classes))
        offered = {"random_state": self.seed, **self.fixed}
        arguments = {name: value for name, value in offered.items() if name in known} | self.params
        if isinstance(leaf := arguments.get("min_samples_leaf"), int):
            arguments["min_samples_leaf"] = min(leaf, len(rows.y) // 8 + 1)
        if "n_neighbors" in known:
            arguments["n_neighbors"] = min(arguments.get("n_neighbors", 5), len(rows.y))
        return arguments

    def build(self, rows: CodedRows) -> Any:
        return self.estimator_class(bool(rows.n_classes))(**self.arguments(rows))

    def fit(self, rows: CodedRows, levels: np.ndarray) -> None:
        self.n_classes, self.estimator = rows.n_classes, self.build(rows)
        weighted = {} if rows.sample_weight is None else {"sample_weight": rows.sample_weight}
        self.estimator.fit(rows.X.astype(float), rows.y, **weighted)

    def predict(self, X: np.ndarray) -> np.ndarray:
        X = X.astype(float)  # in float32, a row's rounding would depend on its batch
        if not self.n_classes:
            return np.reshape(self.estimator.predict(X), (-1, 1))
        if hasattr(self.estimator, "predict_proba"):
            return self._floored(self.estimator.predict_proba(X))
        if hasattr(self.estimator, "decision_function"):
            return link(MARGIN_SCALE * self.estimator.decision_function(X), self.n_classes)
        return self._floored(np.eye(self.n_classes)[np.ravel(self.estimator.predict(X))])

    def _floored(self, chances: np.ndarray) -> np.ndarray:
        return chances * (1 - self.floor) + self.floor / self.n_classes
