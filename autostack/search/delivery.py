"""The end of a search: the model that can be served in time, and the figures that describe it.

A member whose final fit fails or is late is served by its *fallback*, one of its nested fits. The
estimate is made last, for the model that is really delivered.
"""

import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from autostack.errors import AutostackError, Notice
from autostack.model.fit import Fit
from autostack.model.members import MemberClassifier, MemberRegressor
from autostack.model.repeats import Repeats, fit_repeats
from autostack.model.searched import Model, searched_model
from autostack.model.uncertainty import fit_uncertainty
from autostack.nesting.candidate import Candidate
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import fitted_stack
from autostack.search.estimate import Estimation, score_once
from autostack.search.final_fits import FinalFits
from autostack.search.final_stack import FinalStack, fit_final_stack
from autostack.search.records import Estimate, TestScore
from autostack.search.schedule import Schedule
from autostack.search.serving import Seeds
from autostack.search.state import State
from autostack.stack import StackRegressor
from autostack.table.dataset import Dataset
from autostack.validation.intervals import Interval
from autostack.validation.thresholds import threshold_notice

MOST_REPEATS_BYTES = 8e6  # which is about 300,000 distinct rows


@dataclass(frozen=True)
class Delivery:
    stack: FinalStack
    model: Model
    estimate: Estimate
    test: TestScore | None
    predictions: np.ndarray  # the stack's nested ones
    trained_rows: int  # of each member, averaged by their shares
    notices: list[Notice]


@dataclass(frozen=True)
class _ServedMember:
    nested: NestedMember  # whose predictions describe these fits
    fits: list[Fit]  # none of which has seen a holdout
    n_rows: int  # that each was trained on
    fits_with_holdout: Sequence[Fit] = ()


def deliver(
    schedule: Schedule,
    final_fits: FinalFits,
    rule: Candidate,
    test: Dataset | None = None,
    threshold: float | None = None,
    hurry: bool = False,
) -> Delivery:
    """Turn the leader into a fitted model, and estimate its score.

    `rule` is the choice that the estimate replays, and `threshold` the user's own, which replaces
    the tuned one. In a `hurry`, as after Ctrl-C, the final fits get no further seeds, and no more
    rows than the trials had.
    """
    state, problem = schedule.state, schedule.state.problem
    final_fits.begin(schedule.seconds_left(), hurry)
    stack = final_fits.stack
    estimation = Estimation(state, stack.candidate, rule, threshold)
    _wait_for_final_fits(schedule, final_fits)
    served, notices = _collect(state, final_fits)
    if not served:
        raise AutostackError(f"No model could be delivered. {notices[0].message}")
    if notices:
        stack = fit_final_stack(state, stack.candidate, [one.nested for one in served])
        served = [one for one in served if one.nested.member.name in stack.shares]

    trained_rows = round(sum(stack.shares[one.nested.member.name] * one.n_rows for one in served))
    nested = [one.nested for one in served]
    estimate, predictions = estimation.finish(stack.candidate, nested, trained_rows)
    rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
    if threshold is None:
        y, weight = problem.data.y[rows], problem.weight(rows)
        notice = threshold_notice(
            problem.metric, problem.task, y, predictions[rows], weight, stack.threshold
        )
        if notice is not None:
            notices.append(notice)
    else:
        stack = replace(stack, threshold=threshold)

    uncertainty = None
    if not problem.task.n_classes:
        uncertainty = fit_uncertainty(problem.rows(rows), predictions[rows], problem.objective)
    fitted = _fitted_stack(problem, stack, [one.fits_with_holdout or one.fits for one in served])
    model = searched_model(
        fitted,
        problem.data,
        problem.metric,
        predictions,
        stack.threshold,
        (estimate.value, estimate.interval),
        uncertainty,
        problem.plan.rows_per_fold,
    )
    if not problem.objective.quantiles:
        model.repeats_ = _affordable_repeats(state, stack, final_fits.seeds, predictions)
    if model.repeats_ is not None:
        message = "A row that equals training rows is predicted partly by their labels."
        notices.append(Notice("repeats", f"{message} The estimate is for rows that do not."))

    test_score = None
    if test is not None:
        predicted = fitted.output(test.X)
        if model.repeats_ is not None:
            predicted = model.repeats_.adjust(test.X, predicted)
        figures = _score(replace(problem, data=test), np.arange(len(test.y)), predicted, stack)
        test_score = TestScore("test", *figures, refitted=False)
    elif problem.held_out.any():
        blind = _fitted_stack(problem, stack, [one.fits for one in served])
        rows = np.flatnonzero(problem.holdout)  # which hold all their own copies
        figures = _score(problem, rows, blind.output(problem.data.X[rows]), stack)
        test_score = TestScore("holdout", *figures, all(one.fits_with_holdout for one in served))
    return Delivery(stack, model, estimate, test_score, predictions, trained_rows, notices)


def bytes_without_members(problem: Problem) -> int:
    """Measure what a model stores about the table's columns, such as the levels of categories."""
    empty = StackRegressor([])
    empty.encoder_ = problem.data.encoder
    return len(cloudpickle.dumps(searched_model(empty, problem.data, problem.metric, None)))


def _wait_for_final_fits(schedule: Schedule, final_fits: FinalFits) -> None:
    """Wait for the final fits, each for as long as the model needs it.

    Further seeds are awaited until the deadline, and a member's first fit a moment longer. A member
    without a fallback, as after a resume, would be lost, so its fit is awaited until it must have
    hung, and is tried a second time if it fails.
    """
    state, policy = schedule.state, schedule.state.policy

    def wait(jobs: Callable[[], list[Future[Any]]], late: float) -> None:
        while jobs():
            seconds = schedule.seconds_left() - policy.closing_seconds + late
            if seconds <= 0:
                return
            state.clock.wait(jobs(), seconds)

    members = list(final_fits.stack.candidate.members)
    wait(final_fits.pending, late=0.0)
    wait(lambda: final_fits.awaited(members), late=policy.grace_seconds)

    unprotected = [member for member in members if member.key not in state.library.fallbacks]
    expected = sum(final_fits.size.seconds(member) for member in unprotected)
    already_late = max(-schedule.seconds_left(), 0)
    late = already_late + policy.overhead_seconds + policy.patience * expected
    wait(lambda: final_fits.awaited(unprotected), late)
    final_fits.retry(unprotected)
    wait(lambda: final_fits.awaited(unprotected), late)


def _collect(state: State, final_fits: FinalFits) -> tuple[list[_ServedMember], list[Notice]]:
    """Gather the fits that serve each member, with notices about those that have no final fit."""
    plan, served = state.problem.plan, []
    fallback_rows = len(plan.training_rows(plan.splits[0]))
    names_by_fate: dict[str, list[str]] = {}
    for member in final_fits.stack.candidate.members:
        nested = state.library[member]
        fits = final_fits.arrived(member, with_holdout=False)
        if fits:
            with_holdout = final_fits.arrived(member, with_holdout=True)
            served.append(_ServedMember(nested, fits, final_fits.size.n_rows, with_holdout))
            continue
        fate = "left out"
        if member.key in state.library.fallbacks:
            fate = f"served by a nested fit on {fallback_rows:,} rows, as the estimate allows for"
            fallback = pickle.loads(state.library.fallbacks[member.key])
            served.append(_ServedMember(nested.as_one_fit(plan.fold), [fallback], fallback_rows))
        fate += f". The final fit: {final_fits.why_missing(member)}"
        names_by_fate.setdefault(fate, []).append(member.name)
    for job in final_fits.pending():
        state.executor.abort(job)

    notices = []
    for fate, names in names_by_fate.items():
        subject = "The members {} are" if len(names) > 1 else "The member {} is"
        notices.append(Notice("cut", f"{subject.format(', '.join(names))} {fate}."))
    return served, notices


def _affordable_repeats(
    state: State, stack: FinalStack, seeds: Seeds, predictions: np.ndarray
) -> Repeats | None:
    """Keep the labels of repeated rows, if they help and the model has room for them."""
    problem, serving = state.problem, state.serving
    repeats = fit_repeats(problem.data, predictions, partial(problem.score, metric=problem.loss))
    if repeats is None or repeats.nbytes > MOST_REPEATS_BYTES * serving.effort:
        return None
    footprint = serving.of(stack.candidate, seeds)
    if serving.objection(replace(footprint, bytes=footprint.bytes + repeats.nbytes)):
        return None
    return repeats


def _fitted_stack(problem: Problem, stack: FinalStack, fits: Sequence[Sequence[Fit]]) -> Any:
    """Put the meta-model over each member's fits, as a scikit-learn estimator."""
    kind = MemberClassifier if problem.task.n_classes else MemberRegressor
    members = [kind.from_fits(own) for own in fits]
    return fitted_stack(problem, stack.candidate, members, stack.meta_model)


def _score(
    problem: Problem, rows: np.ndarray, predicted: np.ndarray, stack: FinalStack
) -> tuple[int, float, Interval]:
    """Return the number of rows, and the score and interval of a stack that never saw them."""
    return len(rows), *score_once(problem, rows, predicted, stack.threshold)
