"""Metrics on prediction matrices, each with the objective that trains for it.

A search scores thousands of small folds, so these skip scikit-learn's input validation;
the tests hold them equal to scikit-learn's.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from typing import Any

import numpy as np

from autostack.errors import AutostackError
from autostack.validation.objective import Objective
from autostack.validation.task import Task

BINARY = ("binary",)
CLASSIFICATION = ("binary", "multiclass")
REGRESSION = ("regression",)
DEFAULTS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}


@dataclass(frozen=True)
class Metric:
    """How to score predictions, in the metric's own units and sign."""

    name: str
    function: Callable[..., float]  # of the target, predictions, weights and task
    tasks: tuple[str, ...]
    greater_is_better: bool = False
    perfect: float | None = 0.0  # None when unknown, as for a user's scorer
    worst: float | None = None
    on_labels: bool = False  # scores decisions, so a binary threshold is tuned for it
    smooth: bool = True  # steady enough to choose between candidates by itself
    objective: Objective = field(default_factory=Objective)  # what trains for it, in a regression
    variant: str = ""  # what tells it from other metrics of its name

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
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(self._score(task, y, np.asarray(predicted, float), weight, threshold))

    def _score(
        self, task: Task, y: np.ndarray, p: np.ndarray, w: np.ndarray, threshold: float | None
    ) -> float:
        return self.function(
            y, decide(p, task.positive, threshold) if self.on_labels else p, w, task
        )

    def error(self, score: Any) -> Any:
        """The score turned so that lower is better; zero is perfect, where that is known."""
        gap = score - (self.perfect or 0.0)
        return -gap if self.greater_is_better else gap

    def score(self, error: float) -> float:
        """The inverse of `error`."""
        return (self.perfect or 0.0) + (-error if self.greater_is_better else error)

    @property
    def key(self) -> str:
        """Scores can be compared only between metrics with one key."""
        return f"{self.name}[{self.variant}]" if self.variant else self.name

    @property
    def scorer(self) -> Callable[..., float] | None:
        """The user's own callable, for a metric that was not given by name."""
        return None

    def to_dict(self) -> dict[str, Any]:
        """All but the code, for JSON."""
        facts = {each.name: getattr(self, each.name) for each in fields(self)}
        objective = {k: v for k, v in asdict(self.objective).items() if k != "floor"}
        del facts["function"]
        return facts | {"objective": objective, "has_scorer": False}


def decide(probabilities: np.ndarray, positive: int | None, threshold: float | None) -> np.ndarray:
    """Each row's class position: the likeliest, or the positive one from a threshold up."""
    if threshold is None or positive is None:
        return probabilities.argmax(axis=1)
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)


def mean_of_defined(scores: Sequence[float]) -> float:
    defined = [score for score in scores if not np.isnan(score)]
    return float(np.mean(defined)) if defined else np.nan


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


def _precision(y: np.ndarray, decided: np.ndarray, w: np.ndarray, task: Task) -> float:
    right, true, given = (tally[task.positive] for tally in _tallies(y, decided, w, task))
    return right / given if given or not true else 0.0


def _recall(y: np.ndarray, decided: np.ndarray, w: np.ndarray, task: Task) -> float:
    right, true, _ = _tallies(y, decided, w, task)
    return (right / true)[task.positive]


def _fbeta(beta: float, y: np.ndarray, decided: np.ndarray, w: np.ndarray, task: Task) -> float:
    right, true, given = _tallies(y, decided, w, task)
    return ((1 + beta**2) * right / (beta**2 * true + given))[task.positive]


def _f1_macro(y: np.ndarray, decided: np.ndarray, w: np.ndarray, task: Task) -> float:
    right, true, given = _tallies(y, decided, w, task)
    return np.nanmean(2 * right / (true + given))


def _mcc(y: np.ndarray, decided: np.ndarray, w: np.ndarray, task: Task) -> float:
    right, true, given = _tallies(y, decided, w / w.sum(), task)
    spread = (1 - true @ true) * (1 - given @ given)
    return (right.sum() - true @ given) / np.sqrt(spread) if spread > 1e-14 else 0.0


def _mean_loss(
    objective: Objective, y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task
) -> float:
    losses = objective.losses(objective.transform(y)[:, None], objective.transform(p)).mean(axis=1)
    if objective.relative:
        losses /= np.maximum(np.abs(y), np.finfo(float).eps)
    mean = np.average(losses, weights=w)
    return np.sqrt(mean) if objective.loss == "squared" else mean


def _r2(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    variance = np.average((y - np.average(y, weights=w)) ** 2, weights=w)
    return 1 - np.average((y - p[:, 0]) ** 2, weights=w) / variance if variance else np.nan


def _share(name: str, function: Any, tasks: tuple[str, ...], on_labels: bool = True) -> Metric:
    """A metric that rises to 1."""
    return Metric(name, function, tasks, True, 1.0, 0.0, on_labels, smooth=False)


def _loss(name: str, objective: Objective) -> Metric:
    """A regression metric that is its own objective."""
    return Metric(name, partial(_mean_loss, objective), REGRESSION, objective=objective)


METRICS = {
    metric.name: metric
    for metric in (
        _share("roc_auc", _roc_auc, CLASSIFICATION, on_labels=False),
        _share("average_precision", _average_precision, BINARY, on_labels=False),
        Metric("log_loss", _log_loss, CLASSIFICATION),
        Metric("brier", _brier, CLASSIFICATION),
        _share("accuracy", _accuracy, CLASSIFICATION),
        _share("balanced_accuracy", _balanced_accuracy, CLASSIFICATION),
        _share("precision", _precision, BINARY),
        _share("recall", _recall, BINARY),
        _share("f1", partial(_fbeta, 1.0), BINARY),
        _share("fbeta", partial(_fbeta, 2.0), BINARY),
        _share("f1_macro", _f1_macro, CLASSIFICATION),
        replace(_share("mcc", _mcc, CLASSIFICATION), worst=-1.0),
        _loss("rmse", Objective()),
        Metric("r2", _r2, REGRESSION, greater_is_better=True, perfect=1.0),
        _loss("mae", Objective(loss="absolute")),
        _loss("mape", Objective(loss="absolute", relative=True)),
        _loss("rmsle", Objective(log1p=True)),
        _loss("poisson", Objective(loss="poisson")),
        _loss("tweedie", Objective(loss="tweedie")),
    )
}


def loss_of(objective: Objective) -> Metric:
    """The objective as a metric: what stops, screens and ranks members."""
    if objective.n_classes:
        return METRICS["log_loss"]
    bare = replace(objective, floor=Objective.floor)
    names = (m.name for m in METRICS.values() if m.tasks == REGRESSION and m.objective == bare)
    return _loss(next(names, objective.loss), bare)


def pinball(quantiles: Sequence[float]) -> Metric:
    """The mean pinball loss over these quantiles."""
    try:
        levels = tuple(sorted({float(level) for level in np.ravel(quantiles)}))
    except (TypeError, ValueError):
        levels = ()
    if not levels or not all(0 < level < 1 for level in levels):
        raise AutostackError(
            f"Quantiles are numbers between 0 and 1, such as 0.1,0.5,0.9, not {quantiles!r}."
        )
    metric = _loss("pinball", Objective(loss="pinball", quantiles=levels))
    return replace(metric, variant=",".join(f"{level:g}" for level in levels))


def named_metric(name: str) -> Metric | None:
    """One of ours. `fbeta_0.5` sets that metric's beta, and `tweedie_1.2` its power."""
    family, _, suffix = name.partition("_")
    if family not in ("fbeta", "tweedie") or not suffix.replace(".", "", 1).isdecimal():
        return METRICS.get(name)
    if family == "fbeta" and float(suffix) > 0:
        return _share(name, partial(_fbeta, float(suffix)), BINARY)
    if family == "tweedie" and 1 < float(suffix) < 2:
        return _loss(name, Objective(loss="tweedie", power=float(suffix)))
    raise AutostackError(f"{name} is out of range: a beta is above 0, a power between 1 and 2.")
