"""How far a score could be off by the luck of the rows: a jackknife over blocks of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from autostack.validation.folds import assign_folds
from autostack.validation.metrics import Metric, mean_of_defined
from autostack.validation.rows import Rows
from autostack.validation.task import Task

FEWEST_BLOCKS = 3
# The largest misses of a regression show how heavy its tail is: 0.2 for normal noise, 0.3 for
# exponential and 0.6 for log-normal. Past the first, the rows at hand may lack the worst ones.
TAIL_ROWS, LIGHT_TAIL, HEAVIEST_TAIL = 40, 0.25, 0.8
UNSEEN_MISS = (
    75.0  # how much rarer than the largest one; set so that log-normal targets are covered
)

Interval = tuple[float, float]  # 95%, the lower number first


@dataclass(frozen=True)
class Errors:
    """One model's error, which is its score turned so that lower is better."""

    whole: float
    left_out: np.ndarray  # with each block of rows left out in turn
    with_unseen_miss: float  # had the rows held one more miss, from far out in the tail


class Jackknife:
    """Scores predictions for `rows`, whose features it does not read.

    With `fold`, the rows of each fold are scored apart, and their scores averaged.
    """

    def __init__(
        self, metric: Metric, task: Task, rows: Rows, fold: np.ndarray | None = None, seed: int = 0
    ) -> None:
        self.metric, self.task, self.rows = metric, task, rows
        fold = np.zeros(len(rows.y), int) if fold is None else fold
        self._folds = [np.flatnonzero(fold == number) for number in np.unique(fold)]
        self._block = _blocks(rows, seed)

    def error(self, predicted: np.ndarray, thresholds: Sequence[float | None] = ()) -> float:
        """`thresholds` has one for each fold, if the metric scores decisions."""
        return self._error(self._fold_scores(predicted, thresholds))

    def errors(self, predicted: np.ndarray, thresholds: Sequence[float | None] = ()) -> Errors:
        whole = self._fold_scores(predicted, thresholds)

        def without(block: int) -> float:
            scores = whole.copy()
            for index, own in enumerate(self._folds):
                if not (kept := self._block[own] != block).all():
                    scores[index] = self._score(own[kept], predicted, thresholds, index)
            return self._error(scores)

        left_out = np.array([without(block) for block in range(self._block.max() + 1)])
        error = self._error(whole)
        return Errors(error, left_out, error + self._cost_of_unseen_miss(predicted))

    def interval(self, errors: Errors, widening: float = 1.0, optimism: float = 0.0) -> Interval:
        """Of the score. `optimism` is how far the error is known to be too low."""
        metric, error = self.metric, errors.whole + optimism
        half_width = widening * margin(errors.left_out)
        low, high = error - half_width, error + half_width
        if metric.perfect is not None and error > 0:
            # An error cannot fall below zero, so its interval leans away from there. A bounded
            # one leans likewise from its other end.
            span = np.inf if metric.worst is None else metric.error(metric.worst)
            room = max(1 - error / span, 1e-9)
            stretch = np.exp(min(half_width / error / room, 3))
            odds = error / room / stretch, error / room * stretch
            low, high = (end / (1 + end / span) for end in odds)
        high = max(high, errors.with_unseen_miss + optimism)
        if metric.perfect is not None and self.task.n_classes:
            high = max(high, error + 3 / len(self.rows.y))  # no mistake seen is not none
        if metric.worst is not None:
            high = min(high, metric.error(metric.worst))
        ends = sorted(map(metric.score, (min(low, error), high)))
        return float(ends[0]), float(ends[1])

    def _score(
        self, own: np.ndarray, predicted: np.ndarray, thresholds: Sequence[float | None], fold: int
    ) -> float:
        y, weight = self.rows.y, self.rows.sample_weight
        threshold = thresholds[fold] if thresholds else None
        weight = None if weight is None else weight[own]
        return self.metric(self.task, y[own], predicted[own], weight, threshold)

    def _fold_scores(self, predicted: np.ndarray, cuts: Sequence[float | None]) -> list[float]:
        return [self._score(own, predicted, cuts, index) for index, own in enumerate(self._folds)]

    def _error(self, scores: Sequence[float]) -> float:
        return float(self.metric.error(mean_of_defined(scores)))

    def _cost_of_unseen_miss(self, predicted: np.ndarray) -> float:
        """Leaving rows out cannot show what is lacking, and a heavy tail mostly is."""
        y, weight = self.rows.y, self.rows.sample_weight
        if self.task.n_classes or len(y) < 30:
            return 0.0
        middle = predicted[:, predicted.shape[1] // 2]
        order = np.argsort(np.abs(y - middle))[::-1][: min(len(y) // 10, TAIL_ROWS) + 1]
        misses = np.abs(y - middle)[order]
        if not misses[-1]:
            return 0.0
        tail = min(np.log(misses[:-1] / misses[-1]).mean(), HEAVIEST_TAIL)  # Hill's estimator
        expected_largest = misses[-1] * len(misses) ** tail
        unseen = expected_largest * UNSEEN_MISS ** max(tail - LIGHT_TAIL, 0)
        worse = y.copy()
        farthest, direction = order[0], np.sign(y - middle)[order[0]]
        worse[farthest] = middle[farthest] + direction * max(unseen, misses[0])
        if y.min() >= 0 > worse[farthest]:  # that tail has an end
            return 0.0
        before, after = (self.metric(self.task, truth, predicted, weight) for truth in (y, worse))
        return float(np.nan_to_num(self.metric.error(after) - self.metric.error(before)))


def margin(left_out: np.ndarray) -> float:
    """Half the width of a 95% interval."""
    if len(defined := left_out[~np.isnan(left_out)]) < 2:
        return 0.0
    return float(stdtrit(len(defined) - 1, 0.975) * np.sqrt((len(defined) - 1) * defined.var()))


def paired_gain(ours: Errors, theirs: Errors, widening: float = 1.0) -> tuple[float, Interval]:
    """How much lower our error is on the same rows, in the metric's units."""
    gain, half_width = theirs.whole - ours.whole, widening * margin(theirs.left_out - ours.left_out)
    return gain, (gain - half_width, gain + half_width)


def _blocks(rows: Rows, seed: int) -> np.ndarray:
    """Which block each row is left out with: whole groups, or stretches of time."""
    n_rows = len(rows.y)
    count = 20 if rows.order is not None or n_rows > 20_000 else 50
    # Seeded apart from the folds, which the blocks would otherwise line up with.
    block = assign_folds(n_rows, count, groups=rows.groups, order=rows.order, seed=seed + 1)
    if block.max() + 1 < FEWEST_BLOCKS:  # only the rows' spread is left to show
        return assign_folds(n_rows, count, seed=seed + 1)
    return block
