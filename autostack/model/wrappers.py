"""Wrappers that turn an ordinary estimator into a good meta-learner."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone

from autostack.stack.combiners import NonNegativeClassifier, NonNegativeRegressor
from autostack.stack.layout import Layout, squash
from autostack.stack.routing import fit_with
from autostack.validation.folds import assign_folds

LOG_FLOOR = 1e-3
VOTE_FLOOR = 0.02


class _Wrapper(BaseEstimator):
    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator


class _ClassifierWrapper(ClassifierMixin, _Wrapper):
    classes_: np.ndarray

    def predict_proba(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)

    def _chances(self, fitted: Any, X: Any) -> np.ndarray:
        """A column for every class, from any kind of classifier."""
        chances = np.full((len(X), len(self.classes_)), 1e-5)
        if hasattr(fitted, "predict_proba"):
            chances[:, fitted.classes_] = fitted.predict_proba(X)
        elif hasattr(fitted, "decision_function"):
            chances[:, fitted.classes_] = squash(fitted.decision_function(X).reshape(len(X), -1))
        else:
            chances[np.arange(len(X)), fitted.predict(X)] = 1
        return chances / chances.sum(axis=1, keepdims=True)


class Calibrated(_ClassifierWrapper):
    """Any classifier, followed by a temperature and a bias per class.

    With `cross_fit`, these are learned from predictions on rows that the classifier did not
    train on, which one that can overfit needs.
    """

    def __init__(self, estimator: Any, cross_fit: bool = False) -> None:
        self.estimator = estimator
        self.cross_fit = cross_fit

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, layout: Layout) -> Self:
        def fitted(rows: Any) -> Any:
            weight = None if sample_weight is None else sample_weight[rows]
            estimator = clone(self.estimator)
            return fit_with(estimator, X[rows], y[rows], sample_weight=weight, layout=layout)

        self.classes_ = np.arange(layout.n_classes)
        self.estimator_ = fitted(slice(None))
        chances = self._chances(self.estimator_, X)
        if self.cross_fit:
            half = assign_folds(len(y), 2, labels=y)
            for held in (half == 0, half == 1):
                chances[held] = self._chances(fitted(~held), X[held])
        # Vote counts reach 0 and 1, where no temperature could soften them.
        self.floor_ = VOTE_FLOOR if (chances < 1e-12).mean() > 0.05 else 0.0
        self.link_ = NonNegativeClassifier(shrinkage=0.5)
        alone = Layout(1, layout.n_classes, repeats=layout.repeats)
        self.link_.fit(chances + self.floor_, y, sample_weight, alone)
        return self

    @property
    def weights_(self) -> np.ndarray:
        return self.estimator_.weights_

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.link_.predict_proba(self._chances(self.estimator_, X) + self.floor_)


class OnLogOdds(_ClassifierWrapper):
    """A classifier that reads the members' probabilities as centred logarithms."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, layout: Layout) -> Self:
        self.layout_, self.classes_ = layout, np.arange(layout.n_classes)
        estimator = clone(self.estimator)
        self.estimator_ = fit_with(estimator, self._features(X), y, sample_weight=sample_weight)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._chances(self.estimator_, self._features(X))

    def _features(self, X: Any) -> np.ndarray:
        logs = np.log(self.layout_.predictions(X) + LOG_FLOOR)
        odds = (logs - logs.mean(axis=2, keepdims=True))[:, :, int(len(self.classes_) == 2) :]
        return np.hstack([odds.reshape(len(X), -1), self.layout_.passthrough(X)])


class OnResiduals(RegressorMixin, _Wrapper):
    """Non-negative weights, then a regressor for what they leave.

    Trees and networks are poor at the weighted sum that does most of the work.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, layout: Layout) -> Self:
        self.layout_ = layout
        self.base_ = NonNegativeRegressor().fit(X, y, sample_weight, layout)
        base = self.base_.predict(X)
        features, estimator = self._features(X, base), clone(self.estimator)
        self.estimator_ = fit_with(estimator, features, y - base, sample_weight=sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        base = self.base_.predict(X)
        return base + self.estimator_.predict(self._features(X, base))

    def _features(self, X: Any, base: np.ndarray) -> np.ndarray:
        disagreement = self.layout_.predictions(X)[:, :, 0] - base[:, None]
        return np.column_stack([base, disagreement, self.layout_.passthrough(X)])
