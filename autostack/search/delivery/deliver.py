"""The end of a search: the model that can be served in time, and the figures that describe it."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from autostack.errors import AutostackError, Notice
from autostack.model.fit import Fit
from autostack.model.searched import Model
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import threshold_notice
from autostack.search.delivery.assembly import build_model
from autostack.search.delivery.estimate import Estimator, score_once
from autostack.search.delivery.final_fits import FinalFits
from autostack.search.delivery.top import Top, final_top
from autostack.search.records import Estimate, TestScore
from autostack.search.state import State
from autostack.search.timing.schedule import Schedule
from autostack.table.dataset import Dataset


@dataclass(frozen=True)
class Delivery:
    top: Top
    model: Model
    estimate: Estimate
    test: TestScore | None
    predictions: np.ndarray
    trained_rows: int
    notices: list[Notice]


def deliver(
    state: State,
    schedule: Schedule,
    final_fits: FinalFits,
    rule: Candidate,
    test: Dataset | None,
    hurry: bool = False,
) -> Delivery:
    """A member whose final fit fails or is late is served by a nested fit, or else left out.

    `rule` is the choice to replay, for the estimate.
    """
    problem, library, policy = state.problem, state.library, state.policy
    final_fits.begin(schedule.seconds_left(), hurry)
    top = final_fits.top
    estimator = Estimator(state, top.candidate, rule)
    _await_fits(state, schedule, final_fits)

    def has_arrived(member: Member) -> bool:
        return all(final_fits.arrived(member, row_set) for row_set in final_fits.row_sets)

    missing = [member for member in top.candidate.members if not has_arrived(member)]
    members = [
        library[member].as_one_fit(problem.plan.fold) if member in missing else library[member]
        for member in top.candidate.members
        if member not in missing or member.key in library.spares
    ]
    notices = list(_about_missing(state, final_fits, missing))
    for job in final_fits.pending():
        state.executor.abort(job)
    if not members:
        raise AutostackError(f"No model could be delivered. {notices[0].message}")
    if missing:
        servable = replace(top.candidate, members=tuple(fitted.member for fitted in members))
        top = final_top(problem, policy, servable, members)
        members = [fitted for fitted in members if fitted.member.name in top.shares]

    def fits_of(member: Member, with_holdout: bool) -> list[Fit]:
        if member in missing:
            return [pickle.loads(library.spares[member.key])]
        return [final.fit for final in final_fits.arrived(member, with_holdout)]

    served = top.candidate.members
    trained_rows = (
        state.costs.shape.rows if all(m in missing for m in served) else final_fits.n_rows
    )
    estimate, predictions = estimator.of(top.candidate, members, trained_rows)
    models = [
        build_model(problem, top, [fits_of(m, row_set) for m in served], predictions, estimate)
        for row_set in final_fits.row_sets
    ]
    rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
    notices += filter(None, [threshold_notice(problem, rows, predictions[rows], top.threshold)])
    scored = None
    if test is not None:
        scored = _score(replace(problem, data=test), models[-1], np.arange(len(test.y)), "test")
    elif problem.held_out.any():
        scored = _score(problem, models[0], np.flatnonzero(problem.held_out), "holdout")
    return Delivery(top, models[-1], estimate, scored, predictions, trained_rows, notices)


def _await_fits(state: State, schedule: Schedule, final_fits: FinalFits) -> None:
    """All while there is time, a member's first a little longer, and longest if it has no spare."""
    policy, members = state.policy, list(final_fits.top.candidate.members)
    without_spare = [member for member in members if member.key not in state.library.spares]

    def wait_for(jobs: Callable[[], list[Future[Any]]], late: float) -> None:
        while jobs() and (left := schedule.seconds_left() - policy.closing_seconds + late) > 0:
            state.clock.wait(jobs(), left)

    wait_for(final_fits.pending, late=0.0)
    wait_for(lambda: final_fits.awaited(members), late=policy.grace_seconds)
    if final_fits.awaited(without_spare):
        late = policy.overhead_seconds + 3 * final_fits.expected_seconds()
        wait_for(lambda: final_fits.awaited(without_spare), late - min(schedule.seconds_left(), 0))


def _about_missing(state: State, final_fits: FinalFits, members: list[Member]) -> Iterator[Notice]:
    """One notice for all that met with the same fate."""
    fates: dict[tuple[str, str], list[str]] = {}
    for member in members:
        fate = "left out"
        if member.key in state.library.spares:
            fate = f"served by a nested fit on about {state.costs.shape.rows:,} rows"
        fates.setdefault((fate, final_fits.why_missing(member)), []).append(member.name)
    for (fate, reason), names in fates.items():
        who = f"The members {', '.join(names)} are" if names[1:] else f"The member {names[0]} is"
        message = f"{who} {fate}, and the estimate allows for that. The final fit: {reason}."
        yield Notice("cut", message)


def _score(
    problem: Problem, model: Model, rows: np.ndarray, source: Literal["holdout", "test"]
) -> TestScore:
    """Score a model on those rows of the problem's data, which it has not trained on."""
    predicted, threshold = (
        model.stack_.output(problem.data.X[rows]),
        getattr(model, "threshold", None),
    )
    score, interval = score_once(problem, rows, predicted, threshold)
    return TestScore(source, len(rows), score, interval, refitted=source == "holdout")
