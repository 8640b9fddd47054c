"""Columns that all but give the target away on their own."""

import math

import numpy as np
from scipy.stats import rankdata

from autostack.errors import Notice
from autostack.table.checks.identifiers import has_id_name
from autostack.table.matrix import Matrix
from autostack.validation.metrics import METRICS
from autostack.validation.task import Task

_SAMPLE_CELLS = 2_000_000
_SUSPICIOUS = {"binary": 0.99, "multiclass": 0.97, "regression": 0.98}
_SCORE = {"binary": "ROC AUC", "multiclass": "accuracy", "regression": "R²"}
_TWO_CLASSES = Task("binary", np.arange(2), 1)
_BINS = 64
_MANY_VALUES, _FEW_ROWS = 20, 30  # a column of so many values with so few rows each names things


def find_leaks(
    X: Matrix, rows: np.ndarray, sources: tuple[str, ...], y: np.ndarray, task: Task
) -> list[Notice]:
    """Score each column alone on some of the `rows`.

    A row is predicted from the others with a value like its own. If that works only because each
    value has a few rows with one target, as a patient's visits do, the rows are not independent.
    """
    size = int(np.clip(_SAMPLE_CELLS // max(1, len(sources)), 300, 4000))
    rows = rows[_sample(y[rows], task, size)]
    y = y[rows]
    if not _beyond_luck(y, len(sources)):
        return []
    threshold = _SUSPICIOUS[task.kind]
    if task.kind == "multiclass":  # measured from what the commonest class gets right for nothing
        threshold += (1 - threshold) * np.bincount(y).max() / len(y)
    leaks: dict[str, float] = {}
    repeating = []
    plain = X[rows].plain_values.T, X.plain_levels, np.delete(sources, X.embedded).tolist()
    for values, levels, source in zip(*plain, strict=True):
        score = _score(values, y, task, is_category=levels > 0)
        if not score >= threshold:
            continue
        once = np.unique(values, return_index=True)[1]
        names_things = len(once) >= max(_MANY_VALUES, 3 * task.n_classes) and (
            has_id_name(source) or len(values) <= _FEW_ROWS * len(once)
        )
        if names_things and not _score(values[once], y[once], task, is_category=levels > 0) > 0.9:
            repeating.append(source)
        else:
            leaks[source] = max(score, leaks.get(source, 0))
    found = [_about_leak(source, score, task) for source, score in leaks.items()]
    return found + ([_about_repeating(max(repeating, key=has_id_name))] if repeating else [])


def _about_leak(name: str, score: float, task: Task) -> Notice:
    message = (
        f"Column {name!r} alone predicts the target ({_SCORE[task.kind]} {score:.3f}). If it "
        f"is not known when you predict, leave it out with --drop {name!r}."
    )
    return Notice("leak", message, name)


def _about_repeating(name: str) -> Notice:
    message = (
        f"Rows with the same {name!r} have the same target. If new rows will bring new values of "
        f"it, search with --group {name!r}."
    )
    return Notice("repeating", message, name)


def _score(values: np.ndarray, y: np.ndarray, task: Task, *, is_category: bool) -> float:
    bins = _bins(values, is_category=is_category)
    if task.kind == "multiclass":
        return _accuracy(bins, y)
    if task.kind == "binary":
        score = _auc(_mean_of_others(bins, y), y)
    elif (score := _r2(_mean_of_others(bins, y), y)) > 0.5:  # which a few outliers can bring about
        score = min(score, _r2(_mean_of_others(bins, rankdata(y)), rankdata(y)))
    return score if is_category else max(score, _monotone_score(values, y, task))


def _sample(y: np.ndarray, task: Task, size: int) -> np.ndarray:
    """Some rows; for two classes, as many of the rare one as there is room for."""
    shuffled = np.random.default_rng(0).permutation(len(y))
    if task.kind == "regression":
        return shuffled[:size]
    if task.kind == "multiclass":  # a row that is alone in its class cannot be predicted
        rows = shuffled[:size]
        return rows[np.bincount(y[rows])[y[rows]] > 1]
    return np.concatenate([shuffled[y[shuffled] == label][: size // 2] for label in (0, 1)])


def _beyond_luck(y: np.ndarray, columns: int) -> bool:
    """Whether there are enough rows that no column lines up with the target by accident."""
    counts = np.unique(y, return_counts=True)[1]
    arrangements = math.lgamma(len(y) + 1) - sum(math.lgamma(count + 1) for count in counts)
    return arrangements > math.log(1000 * max(1, columns))


def _bins(values: np.ndarray, *, is_category: bool) -> np.ndarray:
    """Levels, or ranges of equally many rows. Gaps have a bin of their own."""
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if is_category or 4 * len(distinct) <= len(values):
        return codes
    n_bins = int(np.clip(len(values) // 5, 2, _BINS))
    bins = (np.cumsum(counts) - counts) * n_bins // len(values)
    return np.where(np.isnan(distinct), n_bins, bins)[codes]


def _mean_of_others(bins: np.ndarray, y: np.ndarray) -> np.ndarray:
    others = np.bincount(bins)[bins] - 1
    total = np.bincount(bins, weights=y)[bins] - y
    return np.where(others > 0, total / np.maximum(others, 1), y.mean())


def _accuracy(bins: np.ndarray, y: np.ndarray) -> float:
    """The share of rows whose class is that of most other rows in their bin."""
    _, pairs, counts = np.unique(bins * (y.max() + 1) + y, return_inverse=True, return_counts=True)
    return float(np.mean(2 * (counts[pairs] - 1) > np.bincount(bins)[bins] - 1))


def _monotone_score(values: np.ndarray, y: np.ndarray, task: Task) -> float:
    """Bins blur a column that simply rises or falls with the target; ranks do not."""
    present = ~np.isnan(values)
    values, y = values[present], y[present]
    if present.mean() < 0.9 or np.ptp(values) == 0 or np.ptp(y) == 0:
        return 0.0
    if task.kind == "binary":
        return 0.5 + abs(_auc(values, y) - 0.5)
    return float(np.corrcoef(rankdata(values), rankdata(y))[0, 1] ** 2)


def _auc(scores: np.ndarray, y: np.ndarray) -> float:
    return METRICS["roc_auc"](_TWO_CLASSES, y, np.column_stack([-scores, scores]))


def _r2(predicted: np.ndarray, y: np.ndarray) -> float:
    return METRICS["r2"](Task("regression"), y, predicted[:, None])
