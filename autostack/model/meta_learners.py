"""The meta-learners that a search can try, and the wrappers that make estimators into them.

===================  ===========================================  ============================
Name                 What it does                                 Hyperparameters
===================  ===========================================  ============================
`nonnegative`        Gives each member one weight.                `shrinkage`, `min_weight`,
                                                                  `robust` (regression),
                                                                  `by_noise` (classification)
`greedy`             Selects an ensemble greedily.                `steps`
`average`, `vote`    Takes the mean, or the majority of classes.
`logistic`, `ridge`  Fits a linear model to all meta-features.    `C`; `alpha`
`lightgbm`, `mlp`    Fits a small flexible model.                 `rounds`, and the learner's
`dynamic`            Weighs members by a row's neighbours.        `n_neighbors`, `method`
an import path       Fits that estimator.                         its own
===================  ===========================================  ============================

Those of the last four rows can also read the original features, under `passthrough`. A search
with monotone columns uses only those of the first three.

Every classifier here gives calibrated probabilities: `nonnegative` minimises the log loss, and
the others are followed by a fitted temperature and bias. In a regression, `ridge`, `lightgbm` and
`mlp` learn what non-negative weights leave. `ridge` is tried only under the squared error,
`lightgbm` and `mlp` not under a deviance, and a user's own estimator not for quantiles.

To add a meta-learner, name it in `META_LEARNERS`.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone

from autostack import stack
from autostack.learners import LEARNERS
from autostack.learners.own import build_estimator, import_estimator, settings_of, tasks_of
from autostack.model.members import MemberClassifier, MemberRegressor
from autostack.stack.members import fit_with, softmax_margins
from autostack.stack.meta_model import Layout
from autostack.validation.folds import Split, halves
from autostack.validation.objective import LossName, Objective, with_unseen_classes
from autostack.validation.rows import Rows

UNTOUCHED = "none"  # the meta-learner of a lone member, which changes nothing. No space lists it.
TASKS = ("classification", "regression")
LOG_FLOOR = 1e-3  # added to a probability, so that a zero does not become a huge feature
VOTE_FLOOR = 0.02  # added to fractions of votes, which are often exactly 0 or 1
STEPS = np.linspace(0, 1, 9)  # how much of a correction may be applied


class _Wrapper(BaseEstimator):
    """A meta-learner around another estimator. Its X holds the members' predictions."""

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
        """Fit on the meta-features, whose columns `layout` describes."""
        self.layout_ = layout
        self._fit(Rows(X, y, sample_weight, groups, order))
        return self

    def _fit(self, rows: Rows) -> None:
        raise NotImplementedError


class _ClassifierWrapper(ClassifierMixin, _Wrapper):
    """A wrapper whose classes are the positions in the stack's list."""

    n_rows_: int

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.layout_.n_classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)

    def _probabilities(self, fitted: Any, X: Any) -> np.ndarray:
        """Predict a column of probabilities for every class, from any kind of classifier."""
        if hasattr(fitted, "predict_proba"):
            probabilities = fitted.predict_proba(X)
        elif hasattr(fitted, "decision_function"):
            probabilities = softmax_margins(fitted.decision_function(X).reshape(len(X), -1))
        else:
            probabilities = fitted.predict(X)[:, None] == fitted.classes_
        probabilities = np.asarray(probabilities, float)
        return with_unseen_classes(probabilities, fitted.classes_, len(self.classes_), self.n_rows_)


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
        splits = [(train, test) for train, test in splits if np.ptp(rows.y[train])]
        if splits:
            rows, probabilities = _cross_fitted(
                rows, splits, lambda own, X: self._probabilities(fitted(own), X)
            )
        else:
            probabilities = self._probabilities(self.estimator_, rows.X)
        # Vote counts reach 0 and 1, where no temperature could soften them.
        self.floor_ = VOTE_FLOOR if (probabilities < 1e-12).mean() > 0.05 else 0.0
        self.link_ = stack.NonNegativeClassifier(shrinkage=0.5)
        alone = Layout(1, self.layout_.n_classes, repeats=self.layout_.repeats)
        self.link_.fit(probabilities + self.floor_, rows.y, rows.sample_weight, alone)

    @property
    def weights_(self) -> np.ndarray:
        return self.estimator_.weights_

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.link_.predict_proba(self._probabilities(self.estimator_, X) + self.floor_)


class OnLogOdds(_ClassifierWrapper):
    """A classifier that reads the members' probabilities as centred logarithms."""

    def _fit(self, rows: Rows) -> None:
        features, self.n_rows_ = self._features(rows.X), len(rows.y)
        self.estimator_ = fit_with(clone(self.estimator), features, rows.y, **rows.extras)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._probabilities(self.estimator_, self._features(X))

    def _features(self, X: Any) -> np.ndarray:
        """Take the log-odds, without the redundant one of two, and add any passed-through X."""
        logs = np.log(self.layout_.predictions(X) + LOG_FLOOR)
        odds = logs - logs.mean(axis=2, keepdims=True)
        if len(self.classes_) == 2:
            odds = odds[:, :, 1:]
        return np.hstack([odds.reshape(len(X), -1), self.layout_.passthrough(X)])


class OnResiduals(RegressorMixin, _Wrapper):
    """Non-negative weights, followed by a member's regressor for their residuals.

    Trees and networks are poor at the weighted sum that does most of the work. Of their
    correction, as much is applied as helps on rows that they did not train on.
    """

    def _fit(self, rows: Rows) -> None:
        objective = self.layout_.objective

        def fitted(own: Rows) -> Any:
            member = clone(self.estimator).set_params(objective=objective)
            return member.fit(own.X, own.y, **own.extras)

        self.base_ = stack.NonNegativeRegressor().fit(
            rows.X, rows.y, rows.sample_weight, self.layout_
        )
        base = self.base_.predict(rows.X)
        residuals = replace(rows, X=self._features(rows.X, base), y=rows.y - base)
        self.estimator_, self.step_ = fitted(residuals), 1.0
        splits = halves(residuals)
        if splits:
            held, correction = _cross_fitted(
                residuals, splits, lambda own, X: fitted(own).predict(X)
            )
            base = held.X[:, 0]
            losses = objective.losses(base + held.y, base + STEPS[:, None] * correction)
            self.step_ = STEPS[np.average(losses, axis=1, weights=held.sample_weight).argmin()]

    def predict(self, X: Any) -> np.ndarray:
        base = self.base_.predict(X)
        return base + self.step_ * self.estimator_.predict(self._features(X, base))

    def _features(self, X: Any, base: np.ndarray) -> np.ndarray:
        """Return the weighted sum, each member's distance from it, and any passed-through X."""
        disagreement = self.layout_.predictions(X)[:, :, 0] - base[:, None]
        return np.column_stack([base, disagreement, self.layout_.passthrough(X)])


class UnderObjective(RegressorMixin, _Wrapper):
    """A regressor that is fitted on the objective's scale and weights, once for each quantile.

    The regressor finds the bare loss in `layout.objective`.
    """

    def __init__(self, estimator: Any, objective: Objective) -> None:
        self.estimator = estimator
        self.objective = objective

    def _fit(self, rows: Rows) -> None:
        y = self.objective.transform(rows.y)
        extras = rows.extras | {"sample_weight": self.objective.weigh(rows.y, rows.sample_weight)}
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
        """Return, for each quantile, the members' predictions of it and any passed-through X."""
        columns = self.objective.transform(self.layout_.predictions(X)).transpose(2, 0, 1)
        return [np.hstack([column, self.layout_.passthrough(X)]) for column in columns]


def _cross_fitted(
    rows: Rows, splits: list[Split], predict: Callable[[Rows, Any], np.ndarray]
) -> tuple[Rows, np.ndarray]:
    """Return the held-out rows of the splits, and `predict(training rows, X)` for them."""
    predicted = [predict(rows.take(train), rows.X[test]) for train, test in splits]
    return rows.take(np.concatenate([test for _, test in splits])), np.concatenate(predicted)


@dataclass(frozen=True)
class MetaLearner:
    """How to build a meta-learner for each task, from keyword hyperparameters."""

    classifier: Callable[..., BaseEstimator] | None
    regressor: Callable[..., BaseEstimator] | None
    parameters: Collection[str] = ()
    # 0 for a weight per member at most, 1 for a linear model, 2 for anything more. The higher it
    # is, the more clearly a candidate has to win.
    flexibility: int = 0
    reads_features: bool = False  # whether passthrough means anything to it
    losses: Collection[LossName] | None = None  # those of a regression that it can follow, or all
    keeps_rows: bool = False  # whether a fitted one holds its training rows

    @property
    def tasks(self) -> tuple[str, ...]:
        """Return the tasks that the meta-learner serves."""
        builders = self.classifier, self.regressor
        return tuple(task for task, build in zip(TASKS, builders, strict=True) if build)

    @property
    def keeps_order(self) -> bool:
        """Tell whether the prediction never falls as a member's rises, as with fixed weights."""
        return not self.flexibility

    def suits(self, objective: Objective) -> bool:
        """Tell whether the meta-learner can be fitted for this objective."""
        if objective.n_classes:
            return self.classifier is not None
        return self.regressor is not None and (self.losses is None or objective.loss in self.losses)

    def build(self, objective: Objective, params: dict[str, Any]) -> BaseEstimator:
        """Make the unfitted estimator for an objective that the meta-learner `suits`."""
        builder = self.classifier if objective.n_classes else self.regressor
        assert builder is not None
        if objective.n_classes:
            return builder(**params)
        if self is _UNTOUCHED:  # there and back again would change the last digit
            objective = replace(objective, log1p=False)
        return UnderObjective(builder(**params), objective)


def _calibrated(build: Callable[..., Any], cross_fit: bool = False) -> Callable[..., Any]:
    """Return a builder of the same classifier, followed by a calibration."""
    return lambda **params: Calibrated(build(**params), cross_fit=cross_fit)


def _from_learner(learner: str, parameters: Collection[str], flexibility: int) -> MetaLearner:
    """Make a meta-learner of a base learner."""

    def classifier(rounds: int | None = None, **params: Any) -> BaseEstimator:
        return Calibrated(OnLogOdds(MemberClassifier(learner, params, rounds)), cross_fit=True)

    def regressor(rounds: int | None = None, **params: Any) -> BaseEstimator:
        return OnResiduals(MemberRegressor(learner, params, rounds))

    regresses = "regression" in LEARNERS[learner].tasks
    losses: list[LossName] = ["squared"]  # never a deviance, as a residual can be negative
    if LEARNERS[learner].takes_loss:
        losses += ["absolute", "pinball"]
    return MetaLearner(
        classifier, regressor if regresses else None, parameters, flexibility, True, losses
    )


META_LEARNERS = {
    "nonnegative": MetaLearner(
        lambda robust=None, **params: stack.NonNegativeClassifier(**params),  # it has no `robust`
        lambda by_noise=None, **params: stack.NonNegativeRegressor(**params),  # it always is
        ("shrinkage", "min_weight", "robust", "by_noise"),
    ),
    "greedy": MetaLearner(_calibrated(stack.GreedyClassifier), stack.GreedyRegressor, ("steps",)),
    "average": MetaLearner(_calibrated(stack.VoteClassifier), stack.AverageRegressor),
    "vote": MetaLearner(_calibrated(partial(stack.VoteClassifier, "hard")), None),
    "logistic": _from_learner("logistic", ("C",), 1),
    "ridge": _from_learner("ridge", ("alpha",), 1),
    "lightgbm": _from_learner(
        "lightgbm", ("rounds", *LEARNERS["lightgbm"].parameter_names(True)), 2
    ),
    "mlp": _from_learner("mlp", ("rounds", *LEARNERS["mlp"].parameter_names(True)), 2),
    "dynamic": MetaLearner(
        _calibrated(stack.DynamicClassifier, cross_fit=True),
        stack.DynamicRegressor,
        ("n_neighbors", "method"),
        flexibility=2,
        reads_features=True,
        keeps_rows=True,
    ),
}
_UNTOUCHED = MetaLearner(stack.VoteClassifier, stack.AverageRegressor)


def get_meta_learner(name: str) -> MetaLearner:
    """Return a built-in meta-learner, or make one of the user's estimator, by its name."""
    if name == UNTOUCHED:
        return _UNTOUCHED
    if name in META_LEARNERS:
        return META_LEARNERS[name]
    estimator = import_estimator(name)
    parameters, tasks = list(settings_of(estimator)), tasks_of(estimator)

    def seeded(**params: Any) -> BaseEstimator:
        return build_estimator(estimator, params, seed=0)

    return MetaLearner(
        _calibrated(seeded, cross_fit=True) if "classification" in tasks else None,
        seeded if "regression" in tasks else None,
        parameters,
        flexibility=2,
        reads_features=True,
        keeps_rows=True,
        # Its loss is the user's choice, but one estimator cannot be told a quantile for each fit.
        losses=("squared", "absolute", "poisson", "tweedie"),
    )
