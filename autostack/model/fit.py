"""A member at work: its recipe and its learner, fitted together."""

from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted
from threadpoolctl import ThreadpoolController

from autostack.features.labels import Labels
from autostack.features.recipe import Encoder, Recipe
from autostack.learners import get_learner
from autostack.learners.base import Learner, StagedLearner
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective
from autostack.validation.rows import Rows

RECIPE_SWITCHES = tuple(field.name for field in fields(Recipe))
BAG_SIZE = 4
BAG_SHARE = 0.7


class _ClassTarget:
    """Maps the classes that a fit saw to the task's list; the others get a small chance."""

    def __init__(self, y: np.ndarray, n_classes: int) -> None:
        self.seen = np.unique(y)
        self.n_classes = n_classes
        self.floor = 0.5 / (len(y) + n_classes)
        self.is_constant = len(self.seen) == 1

    def encode(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.seen, y)

    def decode(self, chances: np.ndarray) -> np.ndarray:
        full = np.full((len(chances), self.n_classes), self.floor)
        full[:, self.seen] = 1 if self.is_constant else chances
        return full / full.sum(axis=1, keepdims=True)


class _NumberTarget:
    """Standardises the target, on a log scale if that is asked for and possible."""

    seen = ()

    def __init__(self, y: np.ndarray, log: bool) -> None:
        self.is_constant = not np.ptp(y)
        self.offset = None
        if log and y.min() >= 0 and not self.is_constant:
            self.offset = 0.0 if y.min() > 0 else y.mean() / 10
        y = self._shape(y)
        self.mean, self.spread = y.mean(), y.std() or 1.0
        self.highest = y.max() + self.spread / 4

    def _shape(self, y: np.ndarray) -> np.ndarray:
        return y if self.offset is None else np.log(y + self.offset)

    def encode(self, y: np.ndarray) -> np.ndarray:
        return (self._shape(y) - self.mean) / self.spread

    def decode(self, predicted: np.ndarray) -> np.ndarray:
        y = predicted.astype(float) * self.spread + self.mean
        # The cap keeps a mild extrapolation from exploding on its way back.
        return y if self.offset is None else np.exp(np.minimum(y, self.highest)) - self.offset


class Fit:
    """One fit of a member. A staged learner is left ready for `advance`."""

    def __init__(
        self,
        learner: str,
        params: dict[str, Any],
        switches: dict[str, Any],
        objective: Objective,
        seed: int,
        rows: Rows,
    ) -> None:
        kind, n_classes = get_learner(learner), objective.n_classes
        recipe = Recipe(**{"encoding": kind.encoding, **switches})
        if (sample_weight := rows.sample_weight) is not None:
            rows = rows.take(np.flatnonzero(sample_weight > 0))
            sample_weight = sample_weight[sample_weight > 0]
            sample_weight = sample_weight / sample_weight.mean()
        X, y, groups, order = rows.X, rows.y, rows.groups, rows.order

        self.target = (
            _ClassTarget(y, n_classes) if n_classes else _NumberTarget(y, recipe.log_target)
        )
        self.learner: Learner | None = None
        self.rounds = 0
        if self.target.is_constant:
            return
        encoded_y, n_seen = self.target.encode(y), len(self.target.seen)
        labels = Labels(encoded_y, n_seen, sample_weight, groups, order, seed)
        self.encoder = Encoder(recipe)
        encoded = self.encoder.fit_transform(X, labels)
        self.learner = kind(dict(params), seed)
        native = recipe.encoding == "native"
        self.learner.fit(encoded, labels, self.encoder.levels if native else np.zeros(0, int))

    def advance(self, rounds: int, out_of_time: Callable[[], bool] = lambda: False) -> None:
        """Train a staged learner up to that many rounds in all."""
        while isinstance(self.learner, StagedLearner) and self.rounds < rounds:
            self.learner.advance()
            self.rounds += 1
            if out_of_time():
                return

    def finish(self) -> Self:
        if isinstance(self.learner, StagedLearner):
            self.learner.finish()
        return self

    def follow(self, X: Matrix) -> Callable[[], np.ndarray]:
        """A function for the current predictions on X, cheap to call as training goes on."""
        if not isinstance(self.learner, StagedLearner):
            return lambda: self.predict(X)
        current = self.learner.follow(self.encoder.transform(X))
        return lambda: self.target.decode(current())

    def predict(self, X: Matrix) -> np.ndarray:
        if self.learner is None or not len(X):
            return self.target.decode(np.zeros((len(X), len(self.target.seen) or 1)))
        return self.target.decode(self.learner.predict(self.encoder.transform(X)))


def bag_rows(n_rows: int, seed: int) -> np.ndarray:
    """The rows for one fit in a bag."""
    return np.sort(np.random.default_rng(seed).permutation(n_rows)[: round(BAG_SHARE * n_rows)])


class _MemberEstimator(BaseEstimator):
    """A member as a scikit-learn estimator: the mean of `copies` fits with different seeds.

    `params` holds the learner's hyperparameters, and `recipe` the switches that make its
    features. `rounds` is how long a booster or a network trains.
    """

    def __init__(
        self,
        learner: str = "lightgbm",
        params: dict[str, Any] | None = None,
        rounds: int | None = None,
        copies: int = 1,
        random_state: int = 0,
        recipe: dict[str, Any] | None = None,
    ) -> None:
        self.learner = learner
        self.params = params
        self.rounds = rounds
        self.copies = copies
        self.random_state = random_state
        self.recipe = recipe

    def _fit(self, X: Any, y: np.ndarray, n_classes: int, **per_row: Any) -> Self:
        X = _as_matrix(X)
        per_row = {name: np.asarray(part) for name, part in per_row.items() if part is not None}
        self.fits_ = []
        for seed in range(self.random_state, self.random_state + self.copies):
            rows = bag_rows(len(y), seed) if get_learner(self.learner).bagged else slice(None)
            parts = {name: part[rows] for name, part in per_row.items()}
            own, objective = Rows(X[rows], y[rows], **parts), Objective(n_classes)
            fit = Fit(self.learner, self.params or {}, self.recipe or {}, objective, seed, own)
            fit.advance(self.rounds or 100)
            self.fits_.append(fit.finish())
        return self

    def _mean(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = _as_matrix(X)
        # Our products are small, and BLAS threads make those slower, by far on a busy machine.
        with _thread_pools().limit(limits=1, user_api="blas"):
            return np.mean([fit.predict(X) for fit in self.fits_], axis=0)


class MemberClassifier(ClassifierMixin, _MemberEstimator):
    __doc__ = _MemberEstimator.__doc__

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, order: Any = None
    ) -> Self:
        self.classes_, y = np.unique(y, return_inverse=True)
        n_classes = len(self.classes_)
        return self._fit(X, y, n_classes, sample_weight=sample_weight, groups=groups, order=order)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._mean(X)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self._mean(X).argmax(axis=1)
        return self.classes_[likeliest]


class MemberRegressor(RegressorMixin, _MemberEstimator):
    __doc__ = _MemberEstimator.__doc__

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, order: Any = None
    ) -> Self:
        y = np.asarray(y, float)
        return self._fit(X, y, 0, sample_weight=sample_weight, groups=groups, order=order)

    def predict(self, X: Any) -> np.ndarray:
        return self._mean(X)[:, 0]


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _as_matrix(X: Any) -> Matrix:
    """Inside a searched stack X is a Matrix already; elsewhere it must be numbers."""
    if isinstance(X, Matrix):
        return X
    values = check_array(X, dtype=float, ensure_all_finite="allow-nan")
    width = values.shape[1]
    return Matrix(values, np.zeros(width, int), tuple(f"x{column}" for column in range(width)))
