"""Columns that all but give the target away on their own."""

import math

import numpy as np

from autostack.errors import Notice
from autostack.table.matrix import Matrix
from autostack.validation.task import Task

_SAMPLE_CELLS = 2_000_000
_SUSPICIOUS = {"binary": 0.99, "multiclass": 0.97, "regression": 0.98}
_SCORE = {"binary": "ROC AUC", "multiclass": "accuracy", "regression": "R²"}
_BINS = 64


def find_leaks(X: Matrix, sources: tuple[str, ...], y: np.ndarray, task: Task) -> list[Notice]:
    """Score each column alone, predicting each row from the others with a value like its own."""
    rows = _sample(y, task, int(np.clip(_SAMPLE_CELLS // max(1, len(sources)), 300, 4000)))
    y = y[rows]
    if not _beyond_luck(y, len(sources)):
        return []
    y_ranks, threshold = _ranks(y), _SUSPICIOUS[task.kind]
    if task.kind == "multiclass":  # measured from what the commonest class gets right for nothing
        threshold += (1 - threshold) * np.bincount(y).max() / len(y)
    scores: dict[str, float] = {}
    for values, levels, source in zip(X.values[rows].T, X.levels, sources, strict=True):
        bins = _bins(values, is_category=levels > 0)
        if task.kind == "multiclass":
            score = _accuracy(bins, y)
        elif task.kind == "binary":
            score = _auc(_mean_of_others(bins, y), y)
        else:
            score = min(_r2(_mean_of_others(bins, t), t) for t in (y, y_ranks))
        if not levels and task.kind != "multiclass":
            score = max(score, _monotone_score(values, y, task))
        scores[source] = max(score, scores.get(source, 0))
    return [
        Notice(
            "leak",
            f"Column {source!r} alone predicts the target ({_SCORE[task.kind]} {score:.3f}). If it "
            f"is not known when you predict, leave it out with --drop {source!r}.",
            source,
        )
        for source, score in scores.items()
        if score >= threshold
    ]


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
    return float(np.corrcoef(_ranks(values), _ranks(y))[0, 1] ** 2)


def _ranks(values: np.ndarray) -> np.ndarray:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[codes]


def _auc(scores: np.ndarray, y: np.ndarray) -> float:
    positives = int(y.sum())
    return float((_ranks(scores)[y == 1].mean() - (positives + 1) / 2) / (len(y) - positives))


def _r2(predicted: np.ndarray, y: np.ndarray) -> float:
    return float(1 - np.mean((y - predicted) ** 2) / y.var())
