"""Confidence intervals for a score, by a jackknife over blocks of rows.

Each block is left out in turn, and the spread of the resulting scores gives the standard error.
Blocks keep groups whole, and in time order they are stretches of time, so rows that depend on
each other widen the interval. Two models that are scored on the same blocks can be compared as a
pair, which cancels the variance that they share.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, stdtrit

from autostack.validation.folds import assign_folds
from autostack.validation.metrics import Metric, mean_of_defined
from autostack.validation.rows import Rows
from autostack.validation.task import Task

FEWEST_BLOCKS = 3  # two would leave Student's t with one degree of freedom
MAX_FOLDS = 10  # for `score_in_folds`: already more rows than an estimate rests on

# The tail index of the largest residuals is about 0.2 for normal noise, 0.3 for exponential and
# 0.6 for log-normal. Past LIGHT_TAIL, the rows at hand may lack the worst residuals.
LIGHT_TAIL, HEAVIEST_TAIL = 0.25, 0.8
TAIL_ROWS = 40  # at most, and no more than a tenth of the rows
FEWEST_ROWS_FOR_TAIL = 30  # their tenth is the three residuals that an index needs
OUTLIER_RARITY = 75.0  # relative to the largest residual; set to cover log-normal targets

Interval = tuple[float, float]  # at 95%, the lower number first


@dataclass(frozen=True)
class Errors:
    """One model's error, which is its score turned so that lower is better."""

    whole: float  # on all rows
    left_out: np.ndarray  # with each block of rows left out in turn
    with_outlier: float  # had the rows held one residual from far out in the tail


class Jackknife:
    """Scores predictions for `rows`, whose features it does not read.

    With `fold`, the rows of each fold are scored apart, and their scores are averaged. The
    methods' `thresholds` then have one decision threshold for each fold.
    """

    def __init__(
        self, metric: Metric, task: Task, rows: Rows, fold: np.ndarray | None = None, seed: int = 0
    ) -> None:
        self.metric, self.task, self.rows = metric, task, rows
        fold = np.zeros(len(rows.y), int) if fold is None else fold
        self._folds = [np.flatnonzero(fold == number) for number in np.unique(fold)]
        self._block = _assign_blocks(rows, seed)

    def error(self, predicted: np.ndarray, thresholds: Sequence[float | None] = ()) -> float:
        """Return the error of the predictions on all rows."""
        return self._mean_error(self._fold_scores(predicted, thresholds))

    def errors(self, predicted: np.ndarray, thresholds: Sequence[float | None] = ()) -> Errors:
        """Return the error of the predictions on all rows, and without each block."""
        whole = self._fold_scores(predicted, thresholds)
        left_out = []
        for block in range(self._block.max() + 1):
            scores = whole.copy()
            for fold, rows in enumerate(self._folds):
                kept = self._block[rows] != block
                if not kept.all():
                    scores[fold] = self._score(rows[kept], predicted, thresholds, fold)
            left_out.append(self._mean_error(scores))
        error = self._mean_error(whole)
        return Errors(error, np.array(left_out), error + self._cost_of_outlier(predicted))

    def interval(self, errors: Errors, widening: float = 1.0, optimism: float = 0.0) -> Interval:
        """Return the 95% interval of the score.

        `widening` multiplies the standard error, and `optimism` is how far the error is known to
        be too low, as by selection bias.
        """
        metric, error = self.metric, errors.whole + optimism
        half_width = widening * margin(errors.left_out)
        worst = np.inf if metric.worst is None else metric.error(metric.worst)
        low, high = error - half_width, error + half_width
        if metric.perfect is not None and error > 0:
            # An error cannot pass zero or `worst`, so the interval is symmetric in its log-odds.
            room = max(1 - error / worst, 1e-9)
            stretch = np.exp(min(half_width / error / room, 3))
            odds = error / room / stretch, error / room * stretch
            low, high = (end / (1 + end / worst) for end in odds)
        high = max(high, errors.with_outlier + optimism)
        if metric.perfect is not None and self.task.n_classes:
            # By the rule of three, a mistake that was never seen can still be this common.
            high = max(high, error + 3 / len(self.rows.y))
        ends = sorted(map(metric.score, (min(low, error), min(high, worst))))
        return float(ends[0]), float(ends[1])

    def widening_for_folds(self, errors: Errors, fold_scores: Sequence[float]) -> float:
        """Return by how much the folds differ more than their rows explain, or 1 if by chance.

        A user's own folds may be sites or years. The evidence is then a few of those, and the
        interval must be at least that of the mean of their scores.
        """
        scores = np.array([score for score in fold_scores if not np.isnan(score)])
        by_rows, degrees_of_freedom = margin(errors.left_out), len(scores) - 1
        if degrees_of_freedom < 1 or not by_rows:
            return 1.0
        variance_of_a_fold = len(scores) * (by_rows / 2) ** 2  # a margin is two standard errors
        if len(scores) * scores.var() < chdtri(degrees_of_freedom, 0.05) * variance_of_a_fold:
            return 1.0
        return margin((scores.sum() - scores) / degrees_of_freedom) / by_rows

    def _score(
        self, rows: np.ndarray, predicted: np.ndarray, thresholds: Sequence[float | None], fold: int
    ) -> float:
        scored, threshold = self.rows, thresholds[fold] if thresholds else None
        weight = None if scored.sample_weight is None else scored.sample_weight[rows]
        return self.metric(self.task, scored.y[rows], predicted[rows], weight, threshold)

    def _fold_scores(
        self, predicted: np.ndarray, thresholds: Sequence[float | None]
    ) -> list[float]:
        return [self._score(rows, predicted, thresholds, k) for k, rows in enumerate(self._folds)]

    def _mean_error(self, scores: Sequence[float]) -> float:
        return float(self.metric.error(mean_of_defined(scores)))

    def _cost_of_outlier(self, predicted: np.ndarray) -> float:
        """Return how much a regression's error would rise with one residual that the rows lack.

        Leaving rows out cannot show what is absent, and most of a heavy tail is. So the tail's
        index is taken by Hill's estimator, and the target with the largest residual is moved out
        to match. A user's own code is given only real targets, and gets no such allowance.
        """
        y, weight = self.rows.y, self.rows.sample_weight
        if self.task.n_classes or len(y) < FEWEST_ROWS_FOR_TAIL or self.metric.scorer is not None:
            return 0.0
        middle = predicted[:, predicted.shape[1] // 2]
        residuals = y - middle
        largest = np.argsort(np.abs(residuals))[::-1][: min(len(y) // 10, TAIL_ROWS) + 1]
        sizes = np.abs(residuals[largest])
        if not sizes[-1]:
            return 0.0
        tail_index = min(np.log(sizes[:-1] / sizes[-1]).mean(), HEAVIEST_TAIL)
        expected_largest = sizes[-1] * len(sizes) ** tail_index
        outlier = expected_largest * OUTLIER_RARITY ** max(tail_index - LIGHT_TAIL, 0)
        row, moved = largest[0], y.copy()
        moved[row] = middle[row] + np.sign(residuals[row]) * max(outlier, sizes[0])
        if y.min() >= 0 > moved[row]:  # that tail ends at zero
            return 0.0
        before, after = (self.metric(self.task, target, predicted, weight) for target in (y, moved))
        return float(np.nan_to_num(self.metric.error(after) - self.metric.error(before)))


def margin(left_out: np.ndarray) -> float:
    """Return half the width of a 95% interval, from a value with each block left out."""
    defined = left_out[~np.isnan(left_out)]
    if len(defined) < 2:
        return 0.0
    degrees_of_freedom = len(defined) - 1
    return float(stdtrit(degrees_of_freedom, 0.975) * np.sqrt(degrees_of_freedom * defined.var()))


def paired_gain(ours: Errors, theirs: Errors, widening: float = 1.0) -> tuple[float, Interval]:
    """Return how much lower our error is than theirs on the same rows, and its interval."""
    gain = theirs.whole - ours.whole
    half_width = widening * margin(theirs.left_out - ours.left_out)
    return gain, (gain - half_width, gain + half_width)


def score_in_folds(
    metric: Metric,
    task: Task,
    rows: Rows,
    predicted: np.ndarray,
    threshold: float | None,
    fold_rows: int,
) -> tuple[float, Interval]:
    """Return the mean score on samples of `fold_rows` rows, and its interval.

    A search's estimate is a mean over its folds. A metric that depends on the number of rows, as
    a sum or a top hundred does, compares with it only on samples of that size. Too few rows are
    repeated to fill one, and the copies of a row share a block, so they add no certainty.
    """
    n_rows = len(rows.y)
    n_folds = int(np.clip(n_rows // fold_rows, 1, MAX_FOLDS))
    drawn = np.resize(np.random.default_rng(0).permutation(n_rows), n_folds * fold_rows)
    if rows.groups is None:
        rows = replace(rows, groups=np.arange(n_rows))
    jackknife = Jackknife(metric, task, rows.take(drawn), np.arange(len(drawn)) // fold_rows)
    errors = jackknife.errors(predicted[drawn], [threshold] * n_folds)
    return metric.score(errors.whole), jackknife.interval(errors)


def _assign_blocks(rows: Rows, seed: int) -> np.ndarray:
    """Give each row the number of the block that it is left out with."""
    n_rows = len(rows.y)
    # Long stretches of time depend less on each other, and a large table is slow to score.
    count = 20 if rows.order is not None or n_rows > 20_000 else 50
    # The seed differs from that of the folds, which the blocks would otherwise line up with.
    block = assign_folds(n_rows, count, groups=rows.groups, order=rows.order, seed=seed + 1)
    if block.max() + 1 < FEWEST_BLOCKS:  # only the variance between rows is left to show
        return assign_folds(n_rows, count, seed=seed + 1)
    return block
