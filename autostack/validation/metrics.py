"""The built-in metrics, each with the objective that trains for it.

The metric decides what the members minimise, how the meta-learner weighs them, which trial wins
and what the estimate is of. Scores are in the metric's own units and sign, and are taken per fold
and averaged. The first metric of each task is its default:

- Two classes: `roc_auc`, `average_precision`, `log_loss`, `brier`, `accuracy`,
  `balanced_accuracy`, `precision`, `recall`, `f1`, `fbeta`, `f1_macro` and `mcc`.
- More classes: `log_loss`, `roc_auc` (one against the rest), `brier`, `accuracy`,
  `balanced_accuracy`, `f1_macro` and `mcc`.
- Regression: `rmse`, `r2`, `mae`, `mape`, `rmsle`, `poisson` and `tweedie`. Quantiles are scored
  by the mean pinball loss.

A classification is always trained on the log loss. A regression is trained as follows:

====================  =================================  ========================  ============
Metric                Loss                               The prediction is         Refuses
====================  =================================  ========================  ============
`rmse`, `r2`          squared error                      the mean
`mae`                 absolute error                     the median
`mape`, a fraction    absolute error, relative to y      below the median          y = 0
`rmsle`               squared error of log(1 + y)        about the geometric mean  y < 0
`poisson`, `tweedie`  that deviance                      the mean, above zero      y < 0
====================  =================================  ========================  ============

A metric's function takes the encoded target `y`, the predictions `p`, the weights `w` and the
task. A search scores thousands of small folds, so these functions skip scikit-learn's input
validation; the tests hold them equal to scikit-learn's.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from typing import Any

import numpy as np

from autostack.errors import AutostackError, Notice
from autostack.validation.objective import Objective
from autostack.validation.task import Task

BINARY = ("binary",)
CLASSIFICATION = ("binary", "multiclass")
REGRESSION = ("regression",)
DEFAULT_METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}


@dataclass(frozen=True)
class Metric:
    """A way to score predictions, in the metric's own units and sign.

    The metric decides what the members minimise and when they stop, how the meta-learner weighs
    them, which trial wins and what the estimate is of. Stored searches name these fields.
    """

    name: str
    function: Callable[..., float]
    tasks: tuple[str, ...]  # the kinds of task that it is defined for
    greater_is_better: bool = False
    perfect: float | None = 0.0  # None for a scorer or a user's function, whose scale is unknown
    worst: float | None = None  # None if the score has no bound
    on_labels: bool = False  # whether it scores decisions, so that a threshold is tuned for it
    smooth: bool = True  # whether it varies little enough to choose between candidates alone
    objective: Objective = field(default_factory=Objective)  # what a regression is trained for
    variant: str = ""  # what tells it from other metrics of its name

    def __call__(
        self,
        task: Task,
        y: np.ndarray,
        predicted: np.ndarray,
        weight: np.ndarray | None = None,
        threshold: float | None = None,
    ) -> float:
        """Score the predictions. The result is NaN where it is undefined, as AUC on one class."""
        weight = np.ones(len(y)) if weight is None else weight
        if not weight.sum():
            return np.nan
        with np.errstate(invalid="ignore", divide="ignore"):
            return float(self._score(task, y, np.asarray(predicted, float), weight, threshold))

    def _score(
        self, task: Task, y: np.ndarray, p: np.ndarray, w: np.ndarray, threshold: float | None
    ) -> float:
        if self.on_labels:
            p = decide(p, task.positive, threshold)
        return self.function(y, p, w, task)

    def error(self, score: Any) -> Any:
        """Turn a score into an error: lower is better, and zero is perfect where that is known."""
        distance = score - (self.perfect or 0.0)
        return -distance if self.greater_is_better else distance

    def score(self, error: float) -> float:
        """Turn an error back into a score."""
        return (self.perfect or 0.0) + (-error if self.greater_is_better else error)

    @property
    def key(self) -> str:
        """Return the metric's identity. Scores compare only between metrics with one key."""
        return f"{self.name}[{self.variant}]" if self.variant else self.name

    @property
    def scorer(self) -> Callable[..., float] | None:
        """Return the user's own callable, or None for a metric that was given by name."""
        return None

    def notices(self, task: Task) -> tuple[Notice, ...]:
        """Say how the metric is used, unless it is built in."""
        return ()

    def to_dict(self) -> dict[str, Any]:
        """Return all of the metric but its code, as data for JSON."""
        facts = {each.name: getattr(self, each.name) for each in fields(self)}
        objective = asdict(self.objective)
        del facts["function"], objective["floor"]
        return facts | {"objective": objective, "has_scorer": False}


def decide(probabilities: np.ndarray, positive: int | None, threshold: float | None) -> np.ndarray:
    """Return each row's class position: the likeliest, or the positive one from `threshold` up."""
    if threshold is None or positive is None:
        return probabilities.argmax(axis=1)
    return np.where(probabilities[:, positive] >= threshold, positive, 1 - positive)


def mean_of_defined(scores: Sequence[float]) -> float:
    """Average the scores that are not NaN, with no warning if there are none."""
    defined = [score for score in scores if not np.isnan(score)]
    return float(np.mean(defined)) if defined else np.nan


def _ranked(is_positive: np.ndarray, p: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sum the weights of positives and of negatives at each distinct probability, highest first."""
    rank = np.unique(-p, return_inverse=True)[1]
    return np.bincount(rank, w * is_positive), np.bincount(rank, w * ~is_positive)


def _roc_auc(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    """Compute the AUC. With several classes, average it over each present one against the rest."""
    labels = np.unique(y) if task.positive is None else [task.positive]
    areas = []
    for label in labels:
        positives, negatives = _ranked(y == label, p[:, label], w)
        pairs_in_order = (np.cumsum(positives) - positives / 2) @ negatives
        areas.append(pairs_in_order / (positives.sum() * negatives.sum()))
    return float(np.mean(areas))


def _average_precision(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    positives, negatives = _ranked(y == task.positive, p[:, task.positive], w)
    precision = np.nan_to_num(np.cumsum(positives) / np.cumsum(positives + negatives))
    return positives @ precision / positives.sum()


def _log_loss(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    return -np.average(np.log(np.maximum(p[np.arange(len(y)), y], 1e-15)), weights=w)


def _brier(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    squares = (p**2).sum(axis=1) - 2 * p[np.arange(len(y)), y] + 1
    return np.average(squares, weights=w) / (2 if task.kind == "binary" else 1)


def _class_totals(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> list[np.ndarray]:
    """Sum the weights of each class's correct rows, its actual rows and its predicted rows.

    `y` may hold positions past the task's classes, for labels that training lacked.
    """
    n_classes = max(task.n_classes, y.max() + 1)
    pairs = (y, w * (y == p)), (y, w), (p, w)
    return [np.bincount(labels, weights, n_classes) for labels, weights in pairs]


def _accuracy(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    return np.average(y == p, weights=w)


def _balanced_accuracy(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    correct, actual, _ = _class_totals(y, p, w, task)
    return np.mean(correct[actual > 0] / actual[actual > 0])


def _precision(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    correct, actual, predicted = (total[task.positive] for total in _class_totals(y, p, w, task))
    if actual and not predicted:
        return 0.0
    return correct / predicted


def _recall(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    correct, actual, _ = _class_totals(y, p, w, task)
    return (correct / actual)[task.positive]


def _fbeta(beta: float, y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    correct, actual, predicted = _class_totals(y, p, w, task)
    return ((1 + beta**2) * correct / (beta**2 * actual + predicted))[task.positive]


def _f1_macro(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    correct, actual, predicted = _class_totals(y, p, w, task)
    return np.nanmean(2 * correct / (actual + predicted))


def _mcc(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    correct, actual, predicted = _class_totals(y, p, w / w.sum(), task)
    variances = (1 - actual @ actual) * (1 - predicted @ predicted)
    return (correct.sum() - actual @ predicted) / np.sqrt(variances) if variances > 1e-14 else 0.0


def _mean_loss(
    objective: Objective, y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task
) -> float:
    """Average the objective's loss over the rows, and take the root of a squared error."""
    losses = objective.losses(objective.transform(y)[:, None], objective.transform(p)).mean(axis=1)
    if objective.relative:
        losses /= np.maximum(np.abs(y), np.finfo(float).eps)
    mean = np.average(losses, weights=w)
    return np.sqrt(mean) if objective.loss == "squared" else mean


def _r2(y: np.ndarray, p: np.ndarray, w: np.ndarray, task: Task) -> float:
    variance = np.average((y - np.average(y, weights=w)) ** 2, weights=w)
    return 1 - np.average((y - p[:, 0]) ** 2, weights=w) / variance if variance else np.nan


def _rate(name: str, function: Any, tasks: tuple[str, ...], on_labels: bool = True) -> Metric:
    """Make a classification metric that rises from 0 to 1."""
    return Metric(name, function, tasks, True, 1.0, 0.0, on_labels, smooth=False)


def _loss(name: str, objective: Objective) -> Metric:
    """Make a regression metric that is its own objective."""
    return Metric(name, partial(_mean_loss, objective), REGRESSION, objective=objective)


METRICS = {
    metric.name: metric
    for metric in (
        _rate("roc_auc", _roc_auc, CLASSIFICATION, on_labels=False),
        _rate("average_precision", _average_precision, BINARY, on_labels=False),
        Metric("log_loss", _log_loss, CLASSIFICATION),
        Metric("brier", _brier, CLASSIFICATION),
        _rate("accuracy", _accuracy, CLASSIFICATION),
        _rate("balanced_accuracy", _balanced_accuracy, CLASSIFICATION),
        _rate("precision", _precision, BINARY),
        _rate("recall", _recall, BINARY),
        _rate("f1", partial(_fbeta, 1.0), BINARY),
        _rate("fbeta", partial(_fbeta, 2.0), BINARY),
        _rate("f1_macro", _f1_macro, CLASSIFICATION),
        replace(_rate("mcc", _mcc, CLASSIFICATION), worst=-1.0),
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
    """Return an objective's loss as a metric, by which members are stopped, screened and ranked."""
    if objective.n_classes:
        return METRICS["log_loss"]
    bare = replace(objective, floor=Objective.floor)
    names = (m.name for m in METRICS.values() if m.tasks == REGRESSION and m.objective == bare)
    return _loss(next(names, objective.loss), bare)


def pinball(quantiles: Sequence[float]) -> Metric:
    """Make the metric that is the mean pinball loss over these quantiles."""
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
    """Return the built-in metric of this name, if there is one.

    `fbeta` has a beta of 2 and `tweedie` a power of 1.5. A suffix sets another, as in `fbeta_0.5`
    and `tweedie_1.2`.
    """
    family, _, suffix = name.partition("_")
    if family not in ("fbeta", "tweedie") or not suffix.replace(".", "", 1).isdecimal():
        return METRICS.get(name)
    if family == "fbeta" and float(suffix) > 0:
        return _rate(name, partial(_fbeta, float(suffix)), BINARY)
    if family == "tweedie" and 1 < float(suffix) < 2:
        return _loss(name, Objective(loss="tweedie", power=float(suffix)))
    raise AutostackError(f"{name} is out of range: a beta is above 0, a power between 1 and 2.")
