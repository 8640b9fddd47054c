"""Wrappers that turn an ordinary estimator into a good meta-learner."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone

from autostack.stack import NonNegativeClassifier, NonNegativeRegressor
from autostack.stack.layout import Layout, squash
from autostack.stack.routing import fit_with
from autostack.validation.folds import Split, halves
from autostack.validation.objective import Objective, with_unseen_classes
from autostack.validation.rows import Rows

LOG_FLOOR = 1e-3
VOTE_FLOOR = 0.02
STEPS = np.linspace(0, 1, 9)  # how much of a correction may be applied


class _Wrapper(BaseEstimator):
    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        order: Any = None,
        *,
        layout: Layout,
    ) -> Self:
        self.layout_ = layout
        self._fit(Rows(X, y, sample_weight, groups, order))
        return self

    def _fit(self, rows: Rows) -> None:
        raise NotImplementedError


class _ClassifierWrapper(ClassifierMixin, _Wrapper):
    n_rows_: int

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.layout_.n_classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)

    def _chances(self, fitted: Any, X: Any) -> np.ndarray:
        """A column for every class, from any kind of classifier."""
        if hasattr(fitted, "predict_proba"):
            chances = fitted.predict_proba(X)
        elif hasattr(fitted, "decision_function"):
            chances = squash(fitted.decision_function(X).reshape(len(X), -1))
        else:
            chances = fitted.predict(X)[:, None] == fitted.classes_
        chances = np.asarray(chances, float)
        return with_unseen_classes(chances, fitted.classes_, self.layout_.n_classes, self.n_rows_)


class Calibrated(_ClassifierWrapper):
    """Any classifier, followed by a temperature and a bias per class.

    With `cross_fit`, these are learned from predictions on rows that the classifier did not
    train on, which one that can overfit needs.
    """

    def __init__(self, estimator: Any, cross_fit: bool = False) -> None:
        self.estimator = estimator
        self.cross_fit = cross_fit

    def _fit(self, rows: Rows) -> None:
        def fitted(own: Rows) -> Any:
            return fit_with(clone(self.estimator), own.X, own.y, layout=self.layout_, **own.extras)

        self.estimator_, self.n_rows_ = fitted(rows), len(rows.y)
        splits = halves(rows, stratify=True) if self.cross_fit else []
        if splits := [split for split in splits if np.ptp(rows.y[split[0]])]:
            rows, chances = _cross_fitted(
                rows, splits, lambda own, X: self._chances(fitted(own), X)
            )
        else:
            chances = self._chances(self.estimator_, rows.X)
        # Vote counts reach 0 and 1, where no temperature could soften them.
        self.floor_ = VOTE_FLOOR if (chances < 1e-12).mean() > 0.05 else 0.0
        self.link_ = NonNegativeClassifier(shrinkage=0.5)
        alone = Layout(1, self.layout_.n_classes, repeats=self.layout_.repeats)
        self.link_.fit(chances + self.floor_, rows.y, rows.sample_weight, alone)

    @property
    def weights_(self) -> np.ndarray:
        return self.estimator_.weights_

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.link_.predict_proba(self._chances(self.estimator_, X) + self.floor_)


class OnLogOdds(_ClassifierWrapper):
    """A classifier that reads the members' probabilities as centred logarithms."""

    def _fit(self, rows: Rows) -> None:
        features, self.n_rows_ = self._features(rows.X), len(rows.y)
        self.estimator_ = fit_with(clone(self.estimator), features, rows.y, **rows.extras)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._chances(self.estimator_, self._features(X))

    def _features(self, X: Any) -> np.ndarray:
        logs = np.log(self.layout_.predictions(X) + LOG_FLOOR)
        odds = (logs - logs.mean(axis=2, keepdims=True))[:, :, int(len(self.classes_) == 2) :]
        return np.hstack([odds.reshape(len(X), -1), self.layout_.passthrough(X)])


class OnResiduals(RegressorMixin, _Wrapper):
    """Non-negative weights, then a member's regressor for what they leave.

    Trees and networks are poor at the weighted sum that does most of the work. Of their
    correction, as much is applied as helps on rows that they did not train on.
    """

    def _fit(self, rows: Rows) -> None:
        objective = self.layout_.objective

        def fitted(own: Rows) -> Any:
            # A residual can be negative, which a deviance cannot take.
            loss = Objective() if objective.variance_power else objective
            return clone(self.estimator).set_params(objective=loss).fit(own.X, own.y, **own.extras)

        self.base_ = NonNegativeRegressor().fit(rows.X, rows.y, rows.sample_weight, self.layout_)
        base = self.base_.predict(rows.X)
        left = replace(rows, X=self._features(rows.X, base), y=rows.y - base)
        self.estimator_, self.step_ = fitted(left), 1.0
        if splits := halves(left):
            held, correction = _cross_fitted(left, splits, lambda own, X: fitted(own).predict(X))
            base = held.X[:, 0]
            losses = objective.losses(base + held.y, base + STEPS[:, None] * correction)
            self.step_ = STEPS[np.average(losses, axis=1, weights=held.sample_weight).argmin()]

    def predict(self, X: Any) -> np.ndarray:
        base = self.base_.predict(X)
        return base + self.step_ * self.estimator_.predict(self._features(X, base))

    def _features(self, X: Any, base: np.ndarray) -> np.ndarray:
        disagreement = self.layout_.predictions(X)[:, :, 0] - base[:, None]
        return np.column_stack([base, disagreement, self.layout_.passthrough(X)])


class UnderObjective(RegressorMixin, _Wrapper):
    """A regressor on the objective's scale and with its weights; one for each quantile.

    The regressor finds the bare loss in `layout.objective`.
    """

    def __init__(self, estimator: Any, objective: Objective) -> None:
        self.estimator = estimator
        self.objective = objective

    def _fit(self, rows: Rows) -> None:
        y, weight = (
            self.objective.transform(rows.y),
            self.objective.weigh(rows.y, rows.sample_weight),
        )
        extras = rows.extras | {"sample_weight": weight}
        layouts = [replace(self.layout_, objective=loss) for loss in self.objective.columns()]
        self.estimators_ = [
            fit_with(clone(self.estimator), features, y, layout=layout, **extras)
            for features, layout in zip(self._features(rows.X), layouts, strict=True)
        ]

    @property
    def weights_(self) -> np.ndarray:
        return np.mean([estimator.weights_ for estimator in self.estimators_], axis=0)

    def predict(self, X: Any) -> np.ndarray:
        return self.objective.point(self.predict_quantiles(X))

    def predict_quantiles(self, X: Any) -> np.ndarray:
        pairs = zip(self.estimators_, self._features(X), strict=True)
        return self.objective.restore(np.column_stack([one.predict(own) for one, own in pairs]))

    def _features(self, X: Any) -> list[np.ndarray]:
        """For each column of the prediction: the members' own, and the passed-through features."""
        columns = self.objective.transform(self.layout_.predictions(X)).transpose(2, 0, 1)
        return [np.hstack([column, self.layout_.passthrough(X)]) for column in columns]


def _cross_fitted(
    rows: Rows, splits: list[Split], predict: Callable[[Rows, Any], np.ndarray]
) -> tuple[Rows, np.ndarray]:
    """The rows that the splits hold out, and what `predict(training rows, X)` gives for them."""
    predicted = [predict(rows.take(train), rows.X[test]) for train, test in splits]
    return rows.take(np.concatenate([test for _, test in splits])), np.concatenate(predicted)
