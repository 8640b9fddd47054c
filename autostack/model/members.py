"""A member as a scikit-learn estimator, which is how a delivered stack holds it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted
from threadpoolctl import ThreadpoolController

from autostack.learners import get_learner
from autostack.learners.pretrained import Pretrained
from autostack.model.fit import Fit
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective
from autostack.validation.rows import Rows

# A bag resembles what was scored: the mean of four nested fits, each on part of the rows.
BAG_SIZE = 4
BAG_FRACTION = 0.7
DEFAULT_ROUNDS = 100  # as in scikit-learn's and LightGBM's boosters


def bag_rows(n_rows: int, seed: int) -> np.ndarray:
    """Draw the rows for one fit in a bag, without replacement."""
    return np.sort(np.random.default_rng(seed).permutation(n_rows)[: round(BAG_FRACTION * n_rows)])


class _MemberEstimator(BaseEstimator):
    """A member as a scikit-learn estimator: the mean of `seeds` fits with different seeds.

    Parameters
    ----------
    learner : str, default="lightgbm"
        A built-in learner's name, or an estimator's import path.
    params : dict, optional
        The learner's hyperparameters.
    rounds : int, optional
        How long a booster or a network trains. The default is 100 rounds.
    seeds : int, default=1
        How many fits are averaged.
    random_state : int, default=0
        The first fit's seed.
    recipe : dict, optional
        The switches that make the learner's features.
    objective : Objective, optional
        What a regressor minimises. The default is the squared error.

    Attributes
    ----------
    fits_ : list of Fit
        One for each seed.
    """

    def __init__(
        self,
        learner: str = "lightgbm",
        params: dict[str, Any] | None = None,
        rounds: int | None = None,
        seeds: int = 1,
        random_state: int = 0,
        recipe: dict[str, Any] | None = None,
        objective: Objective | None = None,
    ) -> None:
        self.learner = learner
        self.params = params
        self.rounds = rounds
        self.seeds = seeds
        self.random_state = random_state
        self.recipe = recipe
        self.objective = objective

    @classmethod
    def from_fits(cls, fits: Sequence[Fit]) -> Self:
        """Make a fitted estimator of one member's finished fits. A clone of it trains alike."""
        first, rounds = fits[0], max(fit.rounds for fit in fits) or None
        member = cls(
            first.name, first.params, rounds, len(fits), first.seed, first.switches, first.objective
        )
        member.fits_ = list(fits)
        if first.objective.n_classes:
            member.classes_ = np.arange(first.objective.n_classes)
        return member

    @property
    def keeps_rows(self) -> bool:
        """Tell whether the fitted member holds training rows, which whoever gets it could read."""
        return get_learner(self.learner).keeps_rows

    @property
    def network_seconds(self) -> float:
        """Guess the seconds that a pretrained member takes for one row, on one core."""
        learners = [fit.learner for fit in self.fits_ if isinstance(fit.learner, Pretrained)]
        return sum(learner.seconds_per_row(learner.shape, learner.params) for learner in learners)

    def _fit(self, X: Any, y: np.ndarray, objective: Objective, **per_row: Any) -> Self:
        """Fit once for each seed, on a part of the rows if the learner is served as a bag."""
        per_row = {name: np.asarray(part) for name, part in per_row.items() if part is not None}
        rows, is_bagged = Rows(_as_matrix(X), y, **per_row), get_learner(self.learner).bagged
        self.fits_ = []
        for seed in range(self.random_state, self.random_state + self.seeds):
            own = rows.take(bag_rows(len(y), seed)) if is_bagged else rows
            fit = Fit(self.learner, self.params or {}, self.recipe or {}, objective, seed, own)
            fit.advance(self.rounds or DEFAULT_ROUNDS)
            self.fits_.append(fit.finish())
        return self

    def _mean(self, X: Any) -> np.ndarray:
        """Average the predictions of the fits."""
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
        """Fit the member. `groups` and `order` govern the splits inside its recipe."""
        self.classes_, y = np.unique(y, return_inverse=True)
        objective = Objective(len(self.classes_))
        return self._fit(X, y, objective, sample_weight=sample_weight, groups=groups, order=order)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict a column of probabilities for each of `classes_`."""
        return self._mean(X)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the likeliest class."""
        likeliest = self._mean(X).argmax(axis=1)
        return self.classes_[likeliest]


class MemberRegressor(RegressorMixin, _MemberEstimator):
    __doc__ = _MemberEstimator.__doc__

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, order: Any = None
    ) -> Self:
        """Fit the member. `groups` and `order` govern the splits inside its recipe."""
        y = np.asarray(y, float)
        objective = self.objective or Objective()
        if objective.floor > y.min():  # it was set for other rows
            objective = replace(objective, floor=-np.inf).for_target(y)
        return self._fit(X, y, objective, sample_weight=sample_weight, groups=groups, order=order)

    def predict(self, X: Any) -> np.ndarray:
        """Predict one value for each row: of several quantiles, the median."""
        return (self.objective or Objective()).point(self._mean(X))

    def predict_quantiles(self, X: Any) -> np.ndarray:
        """Predict a column for each of the objective's quantiles."""
        return self._mean(X)


@cache
def _thread_pools() -> ThreadpoolController:
    """Find the process's thread pools once, as that takes longer than a small prediction."""
    return ThreadpoolController()


def _as_matrix(X: Any) -> Matrix:
    """Return X as a matrix. In a searched stack it is one, and elsewhere it must be numbers."""
    if isinstance(X, Matrix):
        return X
    values = check_array(X, dtype=float, ensure_all_finite="allow-nan")
    width = values.shape[1]
    return Matrix(values, np.zeros(width, int), tuple(f"x{column}" for column in range(width)))
