"""The meta-learners that a search can try. To add one, name it in META_LEARNERS."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from sklearn.base import BaseEstimator

from autostack import stack
from autostack.learners import LEARNERS
from autostack.learners.own import build_estimator, import_estimator, settings_of, tasks_of
from autostack.model.members import MemberClassifier, MemberRegressor
from autostack.model.wrappers import Calibrated, OnLogOdds, OnResiduals, UnderObjective
from autostack.validation.objective import Loss, Objective

UNTOUCHED = "none"  # the top of a lone member, which changes nothing. No space lists it.
BOTH = ("classification", "regression")


@dataclass(frozen=True)
class MetaLearner:
    """How to build one for each task, from keyword hyperparameters."""

    classifier: Callable[..., BaseEstimator] | None
    regressor: Callable[..., BaseEstimator] | None
    parameters: Collection[str] = ()
    # 0 for a weight per member at most, 1 for a linear model, 2 for anything more. The higher it
    # is, the more clearly a candidate has to win.
    flexibility: int = 0
    reads_features: bool = False  # whether passthrough means anything to it
    losses: Collection[Loss] | None = None  # the regression losses that it can follow; None for all
    regression_only: Collection[str] = ()  # parameters that its classifier goes without
    keeps_rows: bool = False  # whether a fitted one holds its training rows

    @property
    def tasks(self) -> tuple[str, ...]:
        builders = self.classifier, self.regressor
        return tuple(task for task, build in zip(BOTH, builders, strict=True) if build)

    def suits(self, objective: Objective) -> bool:
        """Whether it can be fitted for this objective."""
        if objective.n_classes:
            return self.classifier is not None
        return self.regressor is not None and (self.losses is None or objective.loss in self.losses)

    def build(self, objective: Objective, params: dict[str, Any]) -> BaseEstimator:
        builder = self.classifier if objective.n_classes else self.regressor
        assert builder is not None
        if objective.n_classes:
            return builder(**{k: v for k, v in params.items() if k not in self.regression_only})
        if self is _UNTOUCHED:  # there and back again would change the last digit
            objective = replace(objective, log1p=False)
        return UnderObjective(builder(**params), objective)


def _calibrated(build: Callable[..., Any], cross_fit: bool = False) -> Callable[..., Any]:
    return lambda **params: Calibrated(build(**params), cross_fit=cross_fit)


def _classifier_of(learner: str) -> Callable[..., Any]:
    def build(rounds: int | None = None, **params: Any) -> BaseEstimator:
        return OnLogOdds(MemberClassifier(learner, params, rounds))

    return _calibrated(build, cross_fit=True)


def _regressor_of(learner: str) -> Callable[..., Any]:
    def build(rounds: int | None = None, **params: Any) -> BaseEstimator:
        return OnResiduals(MemberRegressor(learner, params, rounds))

    return build


def _learned(learner: str, parameters: Collection[str], flexibility: int) -> MetaLearner:
    """A base learner as a meta-learner."""
    regressor = _regressor_of(learner) if "regression" in LEARNERS[learner].tasks else None
    losses: list[Loss] = ["squared"] if learner == "ridge" else ["squared", "absolute", "pinball"]
    return MetaLearner(_classifier_of(learner), regressor, parameters, flexibility, True, losses)


META_LEARNERS = {
    "nonnegative": MetaLearner(
        stack.NonNegativeClassifier,
        stack.NonNegativeRegressor,
        ("shrinkage", "min_weight", "robust"),
        regression_only=("robust",),
    ),
    "greedy": MetaLearner(_calibrated(stack.GreedyClassifier), stack.GreedyRegressor, ("steps",)),
    "average": MetaLearner(_calibrated(stack.VoteClassifier), stack.AverageRegressor),
    "vote": MetaLearner(_calibrated(partial(stack.VoteClassifier, "hard")), None),
    "logistic": _learned("logistic", ("C",), 1),
    "ridge": _learned("ridge", ("alpha",), 1),
    "lightgbm": _learned("lightgbm", ("rounds", *LEARNERS["lightgbm"].parameter_names(True)), 2),
    "mlp": _learned("mlp", ("rounds", *LEARNERS["mlp"].parameter_names(True)), 2),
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
    """A built-in meta-learner by name, or any estimator by import path."""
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
