"""Scoring a candidate from its members' nested predictions. No member is fitted here.

The meta-model for an outer fold trains on the inner predictions of the other folds. It is scored on
the outer fold, whose meta-features are the mean of the fits that left that fold out.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autostack.features.passthrough import PassthroughEncoder
from autostack.model.meta_learners import UNTOUCHED, get_meta_learner
from autostack.nesting.candidate import Candidate
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.stack import StackClassifier, StackRegressor
from autostack.stack.meta_model import MetaModel
from autostack.validation.metrics import METRICS, mean_of_defined
from autostack.validation.rows import Rows
from autostack.validation.thresholds import may_need_threshold

COMMON_METRICS = {
    "binary": ("roc_auc", "log_loss", "brier", "accuracy"),
    "multiclass": ("log_loss", "brier", "accuracy", "f1_macro"),
    "regression": ("rmse", "mae", "r2"),
}


@dataclass(frozen=True)
class FoldPrediction:
    """A stack's prediction for one outer fold, made without that fold's labels."""

    rows: np.ndarray
    predicted: np.ndarray
    threshold: float | None
    shares: np.ndarray  # each member's part in it

    def score(self, problem: Problem, metric: Any = None) -> float:
        return problem.score(self.rows, self.predicted, self.threshold, metric)


@dataclass(frozen=True)
class NestedScore:
    """A stack's score by nested cross-validation."""

    score: float  # the mean of the fold scores that are defined
    fold_scores: list[float]
    metrics: dict[str, float]
    shares: list[float]  # each member's mean part
    seconds: float


def meta_model(problem: Problem, candidate: Candidate) -> MetaModel:
    """Build a candidate's meta-model, unfitted."""
    return MetaModel(
        get_meta_learner(candidate.meta_learner).build(problem.objective, candidate.meta_params),
        [member.name for member in candidate.members],
        problem.task.classes,
        passthrough=candidate.passthrough and PassthroughEncoder(scale=True),
        **_columns(problem, candidate),
    )


def _columns(problem: Problem, candidate: Candidate) -> dict[str, Any]:
    """Return the options that say which of the members' columns a classifier is given."""
    if not problem.task.n_classes:
        return {}
    if candidate.meta_learner == UNTOUCHED:
        # A dropped column would come back as one minus the others, which is not quite the same.
        return {"drop_proba_col": None}
    return {"use_probas": candidate.use_probas}


def fit_meta_model(
    problem: Problem,
    candidate: Candidate,
    outputs: Sequence[np.ndarray],
    rows: np.ndarray,
    repeats: int = 1,
) -> tuple[MetaModel, float | None]:
    """Fit a candidate's meta-model and its threshold on its members' outputs for these rows."""
    model = meta_model(problem, candidate)
    return model, _fit_with_threshold(problem, model, outputs, rows, repeats)


def _fit_with_threshold(
    problem: Problem,
    model: MetaModel,
    outputs: Sequence[np.ndarray],
    rows: np.ndarray,
    repeats: int = 1,
) -> float | None:
    training = problem.rows(rows, features=bool(model.passthrough))
    if problem.plan.ordered:
        model.fit(outputs, _favouring_later_folds(training, problem.plan.fold[rows]), repeats)
    else:
        model.fit(outputs, training, repeats)
    if not may_need_threshold(problem.metric, problem.task, training.y, training.sample_weight):
        return None
    return problem.threshold(rows, model.output(outputs, training.X))


def _favouring_later_folds(training: Rows, fold: np.ndarray) -> Rows:
    """Weigh rows in time order by the cube of their fold's number.

    The early folds were predicted from very few rows. A meta-learner would learn to correct the
    bias of those fits, and so give the final fits the opposite one.
    """
    recency = fold.astype(float) ** 3
    return replace(training, sample_weight=training.weights * recency / recency.mean())


def fitted_stack(
    problem: Problem, candidate: Candidate, estimators: Sequence[Any], model: MetaModel
) -> StackClassifier | StackRegressor:
    """Join a candidate's fitted members and meta-model into a scikit-learn estimator."""
    kind = StackClassifier if problem.task.n_classes else StackRegressor
    return kind.from_fitted(
        [(member.name, one) for member, one in zip(candidate.members, estimators, strict=True)],
        model,
        problem.data.encoder,
        problem.task.classes,
        cv=problem.plan.n_folds,
        shuffle=True,
        random_state=problem.seed,
        **_columns(problem, candidate),
    )


def member_shares(model: MetaModel) -> np.ndarray:
    """Return each member's part of the weight, or equal parts if there are no weights."""
    weights = getattr(model.meta_learner_, "weights_", ())
    if len(weights) != len(model.names):
        weights = np.ones(len(model.names))
    elif not np.sum(weights):  # on noise no member helps, but a stack needs one
        weights = np.eye(len(model.names))[0]
    return np.asarray(weights) / np.sum(weights)


def predict_fold(
    problem: Problem, model: MetaModel, views: Sequence[np.ndarray], outer: int
) -> FoldPrediction:
    """Train on the fold's inner predictions, and predict from its outer ones."""
    inner, rows = problem.plan.inner_rows(outer), problem.plan.rows(outer)
    threshold = _fit_with_threshold(problem, model, [view[inner] for view in views], inner)
    X = problem.data.X[rows] if model.passthrough else None
    predicted = model.output([view[rows] for view in views], X)
    if not np.isfinite(predicted).all():
        raise ValueError("the meta-learner's predictions are not finite")
    return FoldPrediction(rows, predicted, threshold, member_shares(model))


def predict_folds(
    problem: Problem, candidate: Candidate, members: Sequence[NestedMember]
) -> list[FoldPrediction]:
    """Predict each outer fold with a meta-model that has not seen its labels."""
    model = meta_model(problem, candidate)
    return [
        predict_fold(problem, model, [member.view(outer) for member in members], outer)
        for outer in problem.plan.outer_folds
    ]


def summarise(problem: Problem, folds: Sequence[FoldPrediction], seconds: float) -> NestedScore:
    """Score each fold and take the mean. Pooling the rows would mix the folds' scales."""
    scores = [fold.score(problem) for fold in folds]
    if not problem.task.n_classes:  # the common metrics read one value per row
        point = problem.objective.point
        folds = [replace(fold, predicted=point(fold.predicted)[:, None]) for fold in folds]
    metrics = {
        name: mean_of_defined([fold.score(problem, METRICS[name]) for fold in folds])
        for name in COMMON_METRICS[problem.task.kind]
    }
    shares = np.mean([fold.shares for fold in folds], axis=0).tolist()
    return NestedScore(mean_of_defined(scores), scores, metrics, shares, seconds)


def score_candidate(
    problem: Problem, candidate: Candidate, members: Sequence[NestedMember]
) -> NestedScore:
    """Compute a candidate's nested score."""
    began = time.perf_counter()
    folds = predict_folds(problem, candidate, members)
    return summarise(problem, folds, time.perf_counter() - began)
