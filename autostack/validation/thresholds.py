"""Where to cut the positive class's probability, in a target with two classes."""

import numpy as np

from autostack.validation.metrics import Metric
from autostack.validation.objective import weighted_quantiles
from autostack.validation.task import Task

# A class is starved when it is predicted under this fraction as often as it occurs.
STARVED = 0.25
RARE = 0.2  # a class with more of the rows is left to the likeliest-class rule


def tune_threshold(
    metric: Metric, task: Task, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None
) -> float | None:
    """The threshold to save; None where the likeliest class will do.

    A metric on labels gets its best one. Under any other, a rare class that would be starved is
    predicted as often as it occurs.
    """
    if not may_need_threshold(metric, task, y, weight):
        return None
    chances = np.asarray(predicted[:, task.positive], float)
    true = float(np.average(y == task.positive, weights=weight))
    if metric.on_labels:
        return _best_cut(metric, task, y, predicted, weight, true)
    if not is_starved(true, _flagged(chances, [0.5], weight)[0]):
        return None
    cuts = np.r_[0.5, weighted_quantiles(chances, (1 - true,), weight)]
    nearest = np.abs(_flagged(chances, cuts, weight) - true).argmin()
    return float(cuts[nearest]) if nearest else None


def may_need_threshold(
    metric: Metric, task: Task, y: np.ndarray, weight: np.ndarray | None
) -> bool:
    """False where no predictions could call for one."""
    if task.positive is None or (weight is not None and not weight.any()):
        return False
    true = np.average(y == task.positive, weights=weight)
    return bool(metric.on_labels or 0 < min(true, 1 - true) < RARE)


def is_starved(true: float, flagged: float) -> bool:
    """Given the shares of the rows that are positive, and that are predicted so."""
    return flagged < STARVED * true or 1 - flagged < STARVED * (1 - true)


def _best_cut(
    metric: Metric,
    task: Task,
    y: np.ndarray,
    predicted: np.ndarray,
    weight: np.ndarray | None,
    true: float,
) -> float:
    if not y.std():
        return 0.5
    chances = np.asarray(predicted[:, task.positive], float)
    # Quantiles of the positive rows put the grid where the decisions change the score.
    spread = np.quantile(chances[y == task.positive], np.linspace(0, 1, 40))
    grid = np.unique(np.r_[spread, np.linspace(0.05, 0.95, 19)])
    if _is_one_sided(metric, task):
        # Each class must then be predicted between half and twice as often as it occurs.
        least, most = max(true / 2, 2 * true - 1), min(2 * true, (1 + true) / 2)
        grid = np.union1d(
            grid, weighted_quantiles(chances, 1 - np.linspace(least, most, 25), weight)
        )
        flagged = _flagged(chances, grid, weight)
        outside = np.abs(flagged - np.clip(flagged, least, most))
        grid = grid[outside == outside.min()]
    errors = np.array([metric.error(metric(task, y, predicted, weight, cut)) for cut in grid])
    smoothed = np.convolve(np.pad(errors, 2, mode="edge"), [1, 2, 4, 2, 1], mode="valid")
    smoothed = np.nan_to_num(smoothed, nan=np.inf)
    best = grid[smoothed == smoothed.min()]
    return float(best[np.abs(best - 0.5).argmin()])


def _is_one_sided(metric: Metric, task: Task) -> bool:
    """Whether it is blind to one kind of mistake, as precision and recall are."""
    y = np.array([0, 0, 1, 1])
    answers = y, [0, 1, 1, 1], [0, 0, 0, 1]
    faultless, *mistaken = (metric(task, y, np.eye(2)[answer]) for answer in answers)
    return faultless in mistaken


def _flagged(
    chances: np.ndarray, cuts: np.ndarray | list[float], weight: np.ndarray | None
) -> np.ndarray:
    """The share of the rows that each cut calls positive."""
    return np.array([np.average(chances >= cut, weights=weight) for cut in cuts])
