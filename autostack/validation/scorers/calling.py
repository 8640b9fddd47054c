"""A user's own metric: a scorer, `f(estimator, X, y)` or `f(y_true, y_pred)`."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from inspect import Parameter, signature
from typing import Any, Literal

import numpy as np

from autostack.errors import AutostackError
from autostack.validation.metrics import Metric
from autostack.validation.task import Task

Scorer = Callable[..., float]


@dataclass(frozen=True)
class StoredScorer:
    """A scorer whose code is loaded only when it is needed."""

    load: Callable[[], Scorer]

    @cached_property
    def scorer(self) -> Scorer:
        return self.load()


@dataclass(frozen=True)
class ScorerMetric(Metric):
    """Its `function` is the user's callable, a `StoredScorer`, or scikit-learn's name for one."""

    function: Any
    takes: Literal["estimator", "predictions"] = "estimator"
    indicators: bool = False  # it wants 1 for the positive class and 0 for the other, not labels

    @property
    def scorer(self) -> Scorer | None:
        if isinstance(self.function, StoredScorer):
            return self.function.scorer
        return None if isinstance(self.function, str) else self.function

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"has_scorer": not isinstance(self.function, str)}

    def _score(
        self, task: Task, y: np.ndarray, p: np.ndarray, w: np.ndarray, threshold: float | None
    ) -> float:
        # Imported late, as reading a leaderboard needs a metric and no scikit-learn.
        from sklearn.metrics import get_scorer

        from autostack.validation.scorers.answers import (
            ClassifierAnswers,
            NoFeatures,
            RegressorAnswers,
        )

        scorer = self.scorer or get_scorer(self.function)
        labels, positive = task.classes, task.positive
        if labels is not None and not self.on_labels:
            p = p / p.sum(axis=1, keepdims=True)  # they may have been kept in single precision
        if self.indicators and positive is not None:
            if positive == 0:
                y, p = 1 - y, p[:, ::-1]
            labels, positive = np.arange(2), 1
        if labels is None:
            truth, answers = y.copy(), RegressorAnswers(p[:, 0])
        else:
            truth, answers = labels[y], ClassifierAnswers(p, labels, positive, threshold)
            scorer = scorer if positive is None else _told(scorer, labels.tolist()[positive])
        X, weighted = NoFeatures(len(y)), {} if (w == 1).all() else {"sample_weight": w}
        try:
            if self.takes == "estimator":
                return float(scorer(answers, X, truth, **weighted))
            if self.on_labels or labels is None:
                return float(scorer(truth, answers.predict(X), **weighted))
            return float(scorer(truth, p if positive is None else p[:, positive], **weighted))
        except Exception as error:  # a user's code can raise anything
            lacks_a_class = len(np.unique(y[w > 0])) < task.n_classes
            if lacks_a_class and isinstance(error, ValueError | ZeroDivisionError):
                return np.nan
            reason = " ".join(str(error).split())
            if weighted and "sample_weight" in reason:
                reason += ". The rows have weights, so the metric must take `sample_weight`."
            raise AutostackError(
                f"The metric {self.name} raised {type(error).__name__}: {reason}"
            ) from error


def takes_estimator(function: Scorer) -> bool:
    """Whether it needs three arguments, as a scorer does, and not two."""
    positional = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
    parameters = [p for p in signature(function).parameters.values() if p.kind in positional]
    needed = sum(parameter.default is Parameter.empty for parameter in parameters)
    return needed > 2 or len(parameters) < 2 or parameters[0].name == "estimator"


def _told(scorer: Scorer, positive: Any) -> Scorer:
    """The scorer with `pos_label` set, if it has one that the user left open."""
    # scikit-learn's scorers keep their function and its arguments in these attributes alone.
    function = getattr(scorer, "_score_func", scorer)
    given = {**getattr(function, "keywords", {}), **getattr(scorer, "_kwargs", {})}
    if "pos_label" not in signature(function).parameters or "pos_label" in given:
        return scorer
    if function is scorer:
        return partial(scorer, pos_label=positive)
    told: Any = copy(scorer)
    told._kwargs = told._kwargs | {"pos_label": positive}
    return told
