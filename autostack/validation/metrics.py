"""Metrics on prediction matrices, and the decision threshold for those that need labels.

A search scores thousands of small folds, so these skip scikit-learn's input validation;
the tests hold them equal to scikit-learn's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from autostack.errors import AutostackError, did_you_mean
from autostack.validation.task import Task

BINARY = ("binary",)
CLASSIFICATION = ("binary", "multiclass")
REGRESSION = ("regression",)
DEFAULTS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}


@dataclass(frozen=True)
class Metric:
    """How to score predictions, in the metric's own units and sign."""

    name: str
    function: Callable[[np.ndarray, np.ndarray, np.ndarray, Task], float]
    tasks: tuple[str, ...]
    greater_is_better: bool = False
    perfect: float | None = 0.0  # None when unknown, as for a user's scorer
    worst: float | None = None
    on_labels: bool = False  # scores decisions, so a binary threshold is tuned for it
    smooth: bool = True  # steady enough to choose between candidates by itself

    def __call__(
        self,
        task: Task,
        y: np.ndarray,
        predicted: np.ndarray,
        weight: np.ndarray | None = None,
        threshold: float | None = None,
    ) -> float:
        """NaN where the metric is undefined, as AUC is on one class."""
        weight = np.ones(len(y)) if weight is None else weight
        if not weight.sum():
            return np.nan
        if self.on_labels:
            predicted = decide(predicted, task.positive, threshold)
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(self.function(y, predicted, weight, task))

    def error(self, score: Any) -> Any:
        """The score turned so that lower is better; zero is perfect, where that is known."""
        gap = score - (self.perfect or 0.0)
        return -gap if self.greater_is_better else gap

    def score(self, error: float) -> float:
        """The inverse of `error`."""
        return (self.perfect or 0.0) + (-error if self.greater_is_better else error)


def decide(probabilities: np.ndarray, positive: int | None, threshold: float | None) -> np.ndarray:
    """Each row's class position: the likeliest, or the positive one from a threshold up."""
    if threshold is None or positive is None:
        return probabilities.argmax(axis=1)
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)


def tune_threshold(
    metric: Metric, task: Task, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None
) -> float | None:
    """The threshold that serves a metric on labels best; None where there is none to tune."""
    if not metric.on_labels or task.positive is None:
        return None
    chances = predicted[:, task.positive]
    # Quantiles of the positive rows put the grid where the decisions change the score.
    spread = np.quantile(chances[y == task.positive], np.linspace(0, 1, 40)) if y.std() else []
    grid = np.unique(np.concatenate([spread, np.linspace(0.05, 0.95, 19)]))
    errors = np.array([metric.error(metric(task, y, predicted, weight, cut)) for cut in grid])
    smoothed = np.convolve(np.pad(errors, 2, mode="edge"), [1, 2, 4, 2, 1], mode="valid")
    best = np.flatnonzero(smoothed == smoothed.min())
    return float(grid[best[np.abs(grid[best] - 0.5).argmin()]]) if len(best) else 0.5


def _ranked(hit: np.ndarray, chance: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weight of hits and of misses at each distinct chance, highest first."""
    rank = np.unique(-chance, return_inverse=True)[1]
    return np.bincount(rank, w * hit), np.bincount(rank, w * ~hit)


def _roc_auc(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    """For several classes, the mean of each present class against the rest."""
    areas = []
    for label in np.unique(y) if task.positive is None else [task.positive]:
        hits, misses = _ranked(y == label, p[:, label], w)
        areas.append((np.cumsum(hits) - hits / 2) @ misses / (hits.sum() * misses.sum()))
    return float(np.mean(areas))


def _average_precision(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    hits, misses = _ranked(y == task.positive, p[:, task.positive], w)
    precision = np.nan_to_num(np.cumsum(hits) / np.cumsum(hits + misses))
    return hits @ precision / hits.sum()


def _log_loss(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    return -np.average(np.log(np.maximum(p[np.arange(len(y)), y], 1e-15)), weights=w)


def _brier(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    squares = (p**2).sum(axis=1) - 2 * p[np.arange(len(y)), y] + 1
    return np.average(squares, weights=w) / (2 if task.kind == "binary" else 1)


def _tallies(y: np.ndarray, decided: np.ndarray, w: np.ndarray, task: Task) -> list[np.ndarray]:
    """Per class, the weight of rows that are right, that have it, and that were given it."""
    pairs = (y, w * (y == decided)), (y, w), (decided, w)
    return [np.bincount(labels, weights, task.n_classes) for labels, weights in pairs]


def _accuracy(y: np.ndarray, decided: np.ndarray, w: np.ndarray, task: Task) -> float:
    return np.average(y == decided, weights=w)


def _balanced_accuracy(y: np.ndarray, decided: np.ndarray, w: np.ndarray, task: Task) -> float:
    right, true, _ = _tallies(y, decided, w, task)
    return np.mean(right[true > 0] / true[true > 0])


def _f1(y: np.ndarray, decided: np.ndarray, w: np.ndarray, task: Task) -> float:
    right, true, given = _tallies(y, decided, w, task)
    return (2 * right / (true + given))[task.positive]


def _f1_macro(y: np.ndarray, decided: np.ndarray, w: np.ndarray, task: Task) -> float:
    right, true, given = _tallies(y, decided, w, task)
    return np.nanmean(2 * right / (true + given))


def _mcc(y: np.ndarray, decided: np.ndarray, w: np.ndarray, task: Task) -> float:
    right, true, given = _tallies(y, decided, w / w.sum(), task)
    spread = (1 - true @ true) * (1 - given @ given)
    return (right.sum() - true @ given) / np.sqrt(spread) if spread > 1e-14 else 0.0


def _rmse(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    return np.sqrt(np.average((y - p[:, 0]) ** 2, weights=w))


def _mae(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    return np.average(np.abs(y - p[:, 0]), weights=w)


def _r2(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    variance = np.average((y - np.average(y, weights=w)) ** 2, weights=w)
    return 1 - _rmse(y, p, w, task) ** 2 / variance if variance else np.nan


def _rmsle(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    return _rmse(np.log1p(y), np.log1p(np.maximum(p, 0)), w, task)


_SHARE: dict[str, Any] = {"greater_is_better": True, "perfect": 1.0, "worst": 0.0, "smooth": False}
METRICS = {
    metric.name: metric
    for metric in (
        Metric("roc_auc", _roc_auc, CLASSIFICATION, **_SHARE),
        Metric("average_precision", _average_precision, BINARY, **_SHARE),
        Metric("log_loss", _log_loss, CLASSIFICATION),
        Metric("brier", _brier, CLASSIFICATION),
        Metric("accuracy", _accuracy, CLASSIFICATION, on_labels=True, **_SHARE),
        Metric("balanced_accuracy", _balanced_accuracy, CLASSIFICATION, on_labels=True, **_SHARE),
        Metric("f1", _f1, BINARY, on_labels=True, **_SHARE),
        Metric("f1_macro", _f1_macro, CLASSIFICATION, on_labels=True, **_SHARE),
        replace(Metric("mcc", _mcc, CLASSIFICATION, on_labels=True, **_SHARE), worst=-1.0),
        Metric("rmse", _rmse, REGRESSION),
        Metric("mae", _mae, REGRESSION),
        Metric("r2", _r2, REGRESSION, greater_is_better=True, perfect=1.0),
        Metric("rmsle", _rmsle, REGRESSION),
    )
}


def mean_of_defined(scores: Sequence[float]) -> float:
    defined = [score for score in scores if not np.isnan(score)]
    return float(np.mean(defined)) if defined else np.nan


def smooth_loss(task: Task) -> Metric:
    """The loss that learners minimise."""
    return METRICS["log_loss" if task.n_classes else "rmse"]


class _AnswersOfClassifier(ClassifierMixin, BaseEstimator):
    """Hands a scorer predictions that were made already, given as X."""

    def __init__(self, classes_: np.ndarray) -> None:
        self.classes_ = classes_

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return X

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[X if X.ndim == 1 else X.argmax(axis=1)]


class _AnswersOfRegressor(RegressorMixin, BaseEstimator):
    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0]


@dataclass(frozen=True)
class _Scorer:
    """A scikit-learn scorer as a metric's function. It sees the user's own labels."""

    scorer: Callable[..., float]

    def __call__(self, y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
        weighted = {} if (w == 1).all() else {"sample_weight": w}
        try:
            if task.classes is None:
                return self.scorer(_AnswersOfRegressor(), p, y, **weighted)
            return self.scorer(_AnswersOfClassifier(task.classes), p, task.classes[y], **weighted)
        except ValueError:  # how scikit-learn says "undefined", as for rows that lack a class
            return np.nan


def get_metric(metric: str | Callable[..., float] | None, task: Task) -> Metric:
    """One of ours by name, or any scikit-learn scorer, by name or as a callable."""
    metric = DEFAULTS[task.kind] if metric is None else metric
    suitable = [name for name, known in METRICS.items() if task.kind in known.tasks]
    if isinstance(metric, str) and metric in METRICS:
        if metric not in suitable:
            raise AutostackError(
                f"The metric {metric} is not defined for a {task.kind} target. "
                f"Choose from {', '.join(suitable)}."
            )
        return METRICS[metric]

    from sklearn.metrics import get_scorer, get_scorer_names

    if not callable(metric) and metric not in get_scorer_names():
        raise AutostackError(f"Unknown metric {metric!r}. {did_you_mean(metric, suitable)}")
    scorer = get_scorer(metric)
    name = metric if isinstance(metric, str) else getattr(scorer, "__name__", repr(scorer))
    # A scorer says what it reads through this attribute alone; a plain function may read either.
    on_labels = bool(task.n_classes) and getattr(scorer, "_response_method", None) == "predict"
    return Metric(name, _Scorer(scorer), (task.kind,), True, None, None, on_labels, smooth=False)
