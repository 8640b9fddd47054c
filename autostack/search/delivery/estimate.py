"""What to expect of the delivered model on new rows.

It is that model's own nested score, less the luck in having picked it.
"""

import math
from collections.abc import Sequence

import numpy as np

from autostack.model.meta_learners import UNTOUCHED
from autostack.nesting.candidate import Candidate
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import FoldPrediction, predict_folds
from autostack.search.delivery.replay import replay
from autostack.search.records import Comparison, Estimate
from autostack.search.state import State
from autostack.validation.intervals import Errors, Interval, Jackknife, margin, paired_gain


class Estimator:
    """Made for the stack that is planned, while its final fits are still running."""

    def __init__(self, state: State, planned: Candidate, rule: Candidate) -> None:
        problem, policy = state.problem, state.policy
        self.state, self._planned = state, planned
        rows = np.concatenate([problem.plan.rows(outer) for outer in problem.plan.outer_folds])
        self._jackknife = _jackknife(problem, rows, problem.plan.fold[rows])
        members = [state.library[member] for member in planned.members]
        self._folds = predict_folds(problem, planned, members)
        self._own = self._errors(self._folds)
        best = state.library.best_single(problem.metric)
        self._single = self._errors(
            predict_folds(problem, Candidate((best.member,), UNTOUCHED), [best])
        )
        self._average = self._own
        if len(members) > 1:
            average = Candidate(planned.members, "average")
            self._average = self._errors(predict_folds(problem, average, members))
        # What a choice that saw nothing of each fold does worse was luck, as far as luck can reach.
        replayed = self._errors(replay(state, rule))
        most = policy.most_luck * policy.widening * margin(replayed.left_out - self._own.left_out)
        self._luck = float(np.nan_to_num(np.clip(replayed.whole - self._own.whole, 0, most)))

    def of(
        self, served: Candidate, members: Sequence[NestedMember], trained_rows: int
    ) -> tuple[Estimate, np.ndarray]:
        """The estimate for what is served in the end, and its nested predictions for all rows."""
        problem, policy, metric = self.state.problem, self.state.policy, self.state.problem.metric
        folds, own = self._folds, self._own
        as_scored = all(fitted is self.state.library[fitted.member] for fitted in members)
        if served != self._planned or not as_scored:
            folds = predict_folds(problem, served, members)
            own = self._errors(folds)

        def versus(other: Errors) -> Comparison:
            gain, (low, high) = paired_gain(own, other, policy.widening)
            luck = self._luck if len(served.members) > 1 else 0.0
            return Comparison(metric.score(other.whole), gain, (low - luck, high))

        error = own.whole + self._luck
        interval = self._jackknife.interval(own, policy.widening, self._luck)
        interval = self._with_more_rows(interval, error, folds, trained_rows)
        predictions = np.full((len(problem.data.y), problem.objective.width), np.nan)
        for fold in folds:
            predictions[fold.rows] = fold.predicted
        comparisons = versus(self._single), versus(self._average)
        return Estimate(metric.score(error), interval, *comparisons), predictions

    def _errors(self, folds: Sequence[FoldPrediction]) -> Errors:
        predicted = np.vstack([fold.predicted for fold in folds])
        return self._jackknife.errors(predicted, [fold.threshold for fold in folds])

    def _with_more_rows(
        self, interval: Interval, error: float, folds: Sequence[FoldPrediction], trained_rows: int
    ) -> Interval:
        """Move the good end out, by what a model can gain from rows that nested fits lacked."""
        metric = self.state.problem.metric
        constant = [np.broadcast_to(f.predicted.mean(axis=0), f.predicted.shape) for f in folds]
        naive = self._jackknife.error(np.vstack(constant), [fold.threshold for fold in folds])
        if metric.perfect is None or not naive > 0:
            return interval
        skill = float(np.clip(1 - error / naive, 0, 1))
        doublings = max(math.log2(trained_rows / self.state.costs.shape.rows), 0)
        doublings = min(doublings, doublings**0.7)  # each gains less than the last
        good, bad = sorted(map(metric.error, interval))
        good *= (1 - self.state.policy.gain_per_doubling * skill**2) ** doublings
        low, high = sorted(map(metric.score, (good, bad)))
        return low, high


def score_once(
    problem: Problem, rows: np.ndarray, predicted: np.ndarray, threshold: float | None
) -> tuple[float, Interval]:
    """A fixed model's score on rows that it never saw, with an interval for their sampling."""
    jackknife = _jackknife(problem, rows)
    errors = jackknife.errors(predicted, [threshold])
    return problem.metric.score(errors.whole), jackknife.interval(errors)


def _jackknife(problem: Problem, rows: np.ndarray, fold: np.ndarray | None = None) -> Jackknife:
    scored = problem.rows(rows, features=False)
    return Jackknife(problem.metric, problem.task, scored, fold, problem.seed)
