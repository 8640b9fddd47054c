"""What to expect on new rows, with an interval from a jackknife over blocks of rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from autostack.nesting.problem import Problem
from autostack.nesting.scoring import FoldPrediction
from autostack.search.delivery.replay import Replay
from autostack.search.records import Comparison, Estimate
from autostack.validation.folds import assign_folds
from autostack.validation.metrics import mean_of_defined

FEWEST_BLOCKS = 3
# Rows train each other's models, so leaving rows out with the models fixed shows too little spread.
WIDENING = 1.15
# The final model trains on more rows than the nested ones. Its error may be lower by this share
# of the skill that those showed: little where noise rules, and more where there is none.
LEARNING_ALLOWANCE = 0.15


def estimate(problem: Problem, replays: Sequence[Replay]) -> Estimate:
    metric, rows = problem.metric, np.concatenate([replay.stack.rows for replay in replays])
    block = _blocks(problem, rows)
    error, jackknife = _errors(problem, [replay.stack for replay in replays], block)

    def versus(folds: list[FoldPrediction]) -> Comparison:
        other, their_jackknife = _errors(problem, folds, block)
        gain, margin = other - error, WIDENING * _margin(their_jackknife - jackknife)
        return Comparison(metric.score(other), gain, (gain - margin, gain + margin))

    naive, _ = _errors(problem, [_without_skill(problem, r.stack) for r in replays], block[:0])
    allowance = 0.0
    if metric.perfect is not None and naive > 0:
        allowance = LEARNING_ALLOWANCE * float(np.clip(1 - error / naive, 0, 1)) ** 2
    return Estimate(
        metric.score(error),
        _interval(problem, error, WIDENING * _margin(jackknife), allowance, len(rows)),
        versus([replay.single for replay in replays]),
        versus([replay.average for replay in replays]),
    )


def score_once(problem: Problem, fold: FoldPrediction) -> tuple[float, tuple[float, float]]:
    """A fixed model's score on rows that it never saw, with an interval for their sampling."""
    error, jackknife = _errors(problem, [fold], _blocks(problem, fold.rows))
    interval = _interval(problem, error, _margin(jackknife), 0.0, len(fold.rows))
    return problem.metric.score(error), interval


def _blocks(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """Per row of the data, which block it is left out with: whole groups, or stretches of time."""
    data = problem.data
    count = 20 if data.order is not None or len(rows) > 20_000 else 50
    groups, order = (None if part is None else part[rows] for part in (data.groups, data.order))
    block = np.full(len(data.y), -1)
    # Seeded apart from the folds, which the blocks would otherwise line up with.
    block[rows] = assign_folds(len(rows), count, groups=groups, order=order, seed=problem.seed + 1)
    if block.max() + 1 < FEWEST_BLOCKS:  # only the rows' spread is left to show
        block[rows] = assign_folds(len(rows), count, seed=problem.seed + 1)
    return block


def _errors(
    problem: Problem, folds: Sequence[FoldPrediction], block: np.ndarray
) -> tuple[float, np.ndarray]:
    """The mean error over folds, and the same with each block left out in turn."""
    whole = [fold.score(problem) for fold in folds]

    def without(left_out: int) -> float:
        scores = []
        for fold, score in zip(folds, whole, strict=True):
            if not (kept := block[fold.rows] != left_out).all():
                score = problem.score(fold.rows[kept], fold.predicted[kept], fold.threshold)
            scores.append(score)
        return mean_of_defined(scores)

    jackknife = np.array([without(left_out) for left_out in range(block.max(initial=-1) + 1)])
    return float(problem.metric.error(mean_of_defined(whole))), problem.metric.error(jackknife)


def _margin(jackknife: np.ndarray) -> float:
    """Half the width of a 95% interval."""
    if len(defined := jackknife[~np.isnan(jackknife)]) < 2:
        return 0.0
    return float(stdtrit(len(defined) - 1, 0.975) * np.sqrt((len(defined) - 1) * defined.var()))


def _without_skill(problem: Problem, fold: FoldPrediction) -> FoldPrediction:
    constant = np.broadcast_to(fold.predicted.mean(axis=0), fold.predicted.shape)
    return replace(fold, predicted=constant)


def _interval(
    problem: Problem, error: float, margin: float, allowance: float, n_rows: int
) -> tuple[float, float]:
    metric = problem.metric
    low, high = error - margin, error + margin
    if metric.perfect is not None and error > 0:
        # An error cannot fall below zero, so its interval leans away from there. A bounded one
        # leans likewise from its other end.
        span = np.inf if metric.worst is None else metric.error(metric.worst)
        odds = error / max(1 - error / span, 1e-9)
        stretch = np.exp(min(margin / error / max(1 - error / span, 1e-9), 3))
        low, high = (end / (1 + end / span) for end in (odds / stretch, odds * stretch))
    if metric.perfect is not None and problem.task.n_classes:
        high = max(high, error + 3 / n_rows)  # the rule of three: no mistake seen is not none
    if metric.worst is not None:
        high = min(high, metric.error(metric.worst))
    ends = sorted(map(metric.score, (min(low, error) * (1 - allowance), high)))
    return float(ends[0]), float(ends[1])
