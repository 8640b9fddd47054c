"""Scoring a candidate from its members' nested predictions. No base learner is fitted here."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autostack.features.passthrough import Passthrough
from autostack.model.meta_learners import UNTOUCHED, get_meta_learner
from autostack.nesting.candidate import Candidate
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.stack.meta_model import MetaModel
from autostack.validation.metrics import METRICS, mean_of_defined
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
    score: float  # the mean of the fold scores that are defined
    fold_scores: list[float]
    metrics: dict[str, float]
    shares: list[float]  # each member's mean part
    seconds: float


def meta_options(problem: Problem, candidate: Candidate) -> dict[str, Any]:
    """The top of a candidate's stack, as arguments that scoring and serving both use."""
    objective, meta_learner = problem.objective, get_meta_learner(candidate.meta_learner)
    options: dict[str, Any] = {"meta_learner": meta_learner.build(objective, candidate.meta_params)}
    if candidate.meta_learner == UNTOUCHED:
        # A dropped column would come back as one minus the others, which is not quite the same.
        return options | ({"drop_proba_col": None} if objective.n_classes else {})
    options["passthrough"] = candidate.passthrough and Passthrough()
    return options | ({"use_probas": candidate.use_probas} if objective.n_classes else {})


def meta_model(problem: Problem, candidate: Candidate) -> MetaModel:
    names = [member.name for member in candidate.members]
    return MetaModel(names=names, classes=problem.task.classes, **meta_options(problem, candidate))


def fit_top(
    problem: Problem,
    candidate: Candidate,
    outputs: Sequence[np.ndarray],
    rows: np.ndarray,
    repeats: int = 1,
) -> tuple[MetaModel, float | None]:
    """The candidate's top and its threshold, fitted on its members' outputs for those rows."""
    model = meta_model(problem, candidate)
    return model, fit_meta(problem, model, outputs, rows, repeats)


def fit_meta(
    problem: Problem,
    model: MetaModel,
    outputs: Sequence[np.ndarray],
    rows: np.ndarray,
    repeats: int = 1,
) -> float | None:
    """Fit the model on the members' outputs for those rows, and give its decision threshold."""
    X, y = _passed_through(problem, model, rows), problem.data.y[rows]
    model.fit(outputs, X, y, problem.weight(rows), repeats)
    if not may_need_threshold(problem.metric, problem.task, y, problem.weight(rows)):
        return None
    return problem.threshold(rows, apply_meta(problem, model, outputs, rows))


def apply_meta(
    problem: Problem, model: MetaModel, outputs: Sequence[np.ndarray], rows: np.ndarray
) -> np.ndarray:
    inputs = outputs, _passed_through(problem, model, rows)
    if not problem.task.n_classes:
        return model.predict(*inputs)[:, None]
    if hasattr(model.meta_learner_, "predict_proba"):
        return model.predict_proba(*inputs)
    return np.eye(problem.task.n_classes)[model.predict(*inputs)]


def member_shares(model: MetaModel) -> np.ndarray:
    """Each member's part of the weight; equal parts, where the meta-learner has no weights."""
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
    threshold = fit_meta(problem, model, [view[inner] for view in views], inner)
    predicted = apply_meta(problem, model, [view[rows] for view in views], rows)
    if not np.isfinite(predicted).all():
        raise ValueError("the meta-learner's predictions are not finite")
    return FoldPrediction(rows, predicted, threshold, member_shares(model))


def predict_folds(
    problem: Problem, candidate: Candidate, members: Sequence[NestedMember]
) -> list[FoldPrediction]:
    model = meta_model(problem, candidate)
    return [
        predict_fold(problem, model, [member.view(outer) for member in members], outer)
        for outer in problem.plan.outer_folds
    ]


def summarise(problem: Problem, folds: Sequence[FoldPrediction], seconds: float) -> NestedScore:
    """Scores are taken per fold and averaged, as pooling would mix the folds' scales."""
    scores = [fold.score(problem) for fold in folds]
    metrics = {
        name: mean_of_defined([fold.score(problem, METRICS[name]) for fold in folds])
        for name in COMMON_METRICS[problem.task.kind]
    }
    shares = np.mean([fold.shares for fold in folds], axis=0).tolist()
    return NestedScore(mean_of_defined(scores), scores, metrics, shares, seconds)


def score_candidate(
    problem: Problem, candidate: Candidate, members: Sequence[NestedMember]
) -> NestedScore:
    began = time.perf_counter()
    folds = predict_folds(problem, candidate, members)
    return summarise(problem, folds, time.perf_counter() - began)


def _passed_through(problem: Problem, model: MetaModel, rows: np.ndarray) -> Any:
    return problem.data.X[rows] if model.passthrough else None
