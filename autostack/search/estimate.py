"""What to expect of the delivered model on new rows.

The winner is the best of many trials on the same folds, so its own nested score is too good. To
measure that selection bias, the choice is *replayed* inside each outer fold: members are picked by
a rule that was fixed in advance, from that fold's inner predictions alone, and then predict the
fold. The replay reads nothing about the winner, and fits no base learner.

The estimate is the delivered stack's nested score, made worse by the selection bias.

The replay takes each slot's two best members, 24 at most, under the space's default meta-learner.
The bias is capped at 1.5 margins of error of the difference, as a larger lead is real.

A search that starts from another's members inherits that search's bias, as far as it has the rows
that chose them (`autostack.workflows.warm_start`). The larger of the two biases counts. Both
include the choice of a stack, so their sum would count that twice, and would grow week by week.

The 95% interval is a jackknife (`autostack.validation.intervals`), with three allowances:

- It is 15% wider, because rows also train each other's models.
- The final model trains on more rows than the nested ones. For each doubling, the good end is
  better by up to 20% of the error: by none where noise rules, and by most where there is little.
- If a regression's residuals have a heavy tail, the bad end allows for one far residual that the
  rows at hand lack. Under RMSE that can be several times the estimate; MAE is much steadier.

If a user's own folds differ by more than their rows explain, the interval is that of their scores.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autostack.model.meta_learners import UNTOUCHED
from autostack.nesting.candidate import Candidate
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import FoldPrediction, meta_model, predict_fold, predict_folds
from autostack.search.records import Comparison, Estimate
from autostack.search.state import State
from autostack.validation.intervals import Errors, Interval, Jackknife, margin, paired_gain


class Estimation:
    """Estimates a stack's score, in two steps.

    Most of the work is done for the `planned` stack while its final fits are running. `finish`
    then corrects for what is served in the end.

    `rule` is the choice to replay: a candidate without members, whose meta-learner each fold gives
    its own best members, or a whole candidate that was not chosen on these rows. A `threshold`
    stands in for the tuned one of every fold.
    """

    def __init__(
        self, state: State, planned: Candidate, rule: Candidate, threshold: float | None = None
    ) -> None:
        problem = state.problem
        self._state = state
        self._planned = planned
        self._threshold = threshold
        rows = np.concatenate([problem.plan.rows(outer) for outer in problem.plan.outer_folds])
        self._jackknife = _jackknife(problem, rows, problem.plan.fold[rows])

        members = [state.library[member] for member in planned.members]
        self._folds = predict_folds(problem, planned, members)
        self._own = self._errors(self._folds)
        best = state.library.best_single(problem.metric)
        alone = Candidate((best.member,), UNTOUCHED)
        self._single = self._errors(predict_folds(problem, alone, [best]))
        self._average = self._own
        if len(members) > 1:
            average = Candidate(planned.members, "average")
            self._average = self._errors(predict_folds(problem, average, members))
        self._margin = float(np.nan_to_num(state.policy.widening * margin(self._own.left_out)))
        inherited = state.warm_start.bias * self._margin if state.warm_start else 0.0
        self._selection_bias = max(self._measure_selection_bias(rule), inherited)

    def finish(
        self, served: Candidate, members: Sequence[NestedMember], trained_rows: int
    ) -> tuple[Estimate, np.ndarray]:
        """Return the estimate for the stack that is served, and its nested predictions by row."""
        state, problem, metric = self._state, self._state.problem, self._state.problem.metric
        folds, own = self._folds, self._own
        are_as_scored = all(fitted is state.library[fitted.member] for fitted in members)
        if served != self._planned or not are_as_scored:
            folds = predict_folds(problem, served, members)
            own = self._errors(folds)

        def versus(other: Errors) -> Comparison:
            gain, (low, high) = paired_gain(own, other, state.policy.widening)
            if len(served.members) > 1:
                low -= self._selection_bias
            return Comparison(metric.score(other.whole), gain, (low, high))

        error = own.whole + self._selection_bias
        widening = state.policy.widening
        if problem.data.fold is not None:
            scores = [fold.score(problem) for fold in folds]
            widening = max(widening, self._jackknife.widening_for_folds(own, scores))
        interval = self._jackknife.interval(own, widening, self._selection_bias)
        interval = self._allow_for_more_rows(interval, error, folds, trained_rows)
        predictions = np.full((len(problem.data.y), problem.objective.width), np.nan)
        for fold in folds:
            predictions[fold.rows] = fold.predicted
        comparisons = versus(self._single), versus(self._average)
        bias = self._selection_bias / self._margin if self._margin else 0.0
        return Estimate(metric.score(error), interval, *comparisons, bias), predictions

    def _measure_selection_bias(self, rule: Candidate) -> float:
        """Take the winner's lead over the replayed choice, but no more than noise could explain."""
        policy = self._state.policy
        replayed = self._errors(_replay(self._state, rule))
        noise = policy.widening * margin(replayed.left_out - self._own.left_out)
        lead = np.clip(replayed.whole - self._own.whole, 0, policy.most_selection_bias * noise)
        return float(np.nan_to_num(lead))

    def _thresholds(self, folds: Sequence[FoldPrediction]) -> list[float | None]:
        if self._threshold is not None:
            return [self._threshold for _ in folds]
        return [fold.threshold for fold in folds]

    def _errors(self, folds: Sequence[FoldPrediction]) -> Errors:
        predicted = np.vstack([fold.predicted for fold in folds])
        return self._jackknife.errors(predicted, self._thresholds(folds))

    def _allow_for_more_rows(
        self, interval: Interval, error: float, folds: Sequence[FoldPrediction], trained_rows: int
    ) -> Interval:
        """Move an interval's good end out, by what rows that the nested fits lacked can gain."""
        state, metric = self._state, self._state.problem.metric
        constant = [np.broadcast_to(f.predicted.mean(axis=0), f.predicted.shape) for f in folds]
        constant_error = self._jackknife.error(np.vstack(constant), self._thresholds(folds))
        if metric.perfect is None or not constant_error > 0:
            return interval
        skill = float(np.clip(1 - error / constant_error, 0, 1))
        doublings = max(math.log2(trained_rows / state.costs.shape.rows), 0)
        doublings = min(doublings, doublings**0.7)  # each gains less than the last
        good, bad = sorted(map(metric.error, interval))
        good *= (1 - state.policy.gain_per_doubling * skill**2) ** doublings
        low, high = sorted(map(metric.score, (good, bad)))
        return low, high


def score_once(
    problem: Problem, rows: np.ndarray, predicted: np.ndarray, threshold: float | None
) -> tuple[float, Interval]:
    """Score a fixed model on rows that it never saw, with an interval for their sampling."""
    jackknife = _jackknife(problem, rows)
    errors = jackknife.errors(predicted, [threshold])
    return problem.metric.score(errors.whole), jackknife.interval(errors)


def _replay(state: State, rule: Candidate) -> list[FoldPrediction]:
    """Predict each outer fold with a stack that was chosen without that fold."""
    problem, library, folds = state.problem, state.library, []
    for index, outer in enumerate(problem.plan.outer_folds):
        candidate = rule
        if not rule.members:
            ranked = sorted(library, key=lambda fitted: fitted.inner_losses[index])
            candidate = _shortlist(state, ranked, rule)
        views = [library[member].view(outer) for member in candidate.members]
        folds.append(predict_fold(problem, meta_model(problem, candidate), views, outer))
    return folds


def _shortlist(state: State, ranked: list[NestedMember], rule: Candidate) -> Candidate:
    """Give the rule's meta-learner each slot's best members, as far as the user's caps allow."""
    policy, serving, candidate = state.policy, state.serving, rule
    for fitted in ranked:
        of_slot = sum(other.slot == fitted.member.slot for other in candidate.members)
        larger = replace(candidate, members=(*candidate.members, fitted.member))
        if of_slot < policy.replayed_per_slot and not serving.objection(serving.of(larger)):
            candidate = larger
        if len(candidate.members) == policy.replayed_members:
            break
    if len(candidate.members) > 1:
        return candidate
    quickest = min(ranked, key=lambda fitted: fitted.latency_ms).member
    return Candidate(candidate.members or (quickest,), UNTOUCHED)


def _jackknife(problem: Problem, rows: np.ndarray, fold: np.ndarray | None = None) -> Jackknife:
    scored = problem.rows(rows, features=False)
    return Jackknife(problem.metric, problem.task, scored, fold, problem.seed)
