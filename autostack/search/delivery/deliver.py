"""The end of a search: the model that can be served in time, and the figures that describe it."""

from dataclasses import dataclass, replace

import numpy as np

from autostack.errors import AutostackError, Notice
from autostack.model.searched import Model
from autostack.nesting.candidate import Candidate
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import threshold_notice
from autostack.search.delivery.arrivals import await_arrivals
from autostack.search.delivery.assembly import build_model
from autostack.search.delivery.estimate import Estimator, score_once
from autostack.search.delivery.final_fits import FinalFits
from autostack.search.delivery.top import Top, final_top
from autostack.search.records import Estimate, TestScore
from autostack.search.state import State
from autostack.search.timing.schedule import Schedule
from autostack.table.dataset import Dataset
from autostack.validation.intervals import Interval


@dataclass(frozen=True)
class Delivery:
    top: Top
    model: Model
    estimate: Estimate
    test: TestScore | None
    predictions: np.ndarray
    trained_rows: int  # for each member, averaged by their shares
    notices: list[Notice]


def deliver(
    state: State,
    schedule: Schedule,
    final_fits: FinalFits,
    rule: Candidate,
    test: Dataset | None,
    hurry: bool = False,
) -> Delivery:
    """`rule` is the choice to replay, for the estimate."""
    problem = state.problem
    final_fits.begin(schedule.seconds_left(), hurry)
    top = final_fits.top
    estimator = Estimator(state, top.candidate, rule)
    arrivals, notices = await_arrivals(state, schedule, final_fits)
    if not arrivals:
        raise AutostackError(f"No model could be delivered. {notices[0].message}")
    if notices:
        servable = replace(top.candidate, members=tuple(one.nested.member for one in arrivals))
        top = final_top(problem, state.policy, servable, [one.nested for one in arrivals])
        arrivals = [one for one in arrivals if one.nested.member.name in top.shares]

    trained_rows = round(sum(top.shares[one.nested.member.name] * one.rows for one in arrivals))
    nested = [one.nested for one in arrivals]
    estimate, predictions = estimator.of(top.candidate, nested, trained_rows)
    rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
    notices += filter(None, [threshold_notice(problem, rows, predictions[rows], top.threshold)])
    fits = [list(one.fits_with_holdout or one.fits) for one in arrivals]
    model, scored = build_model(problem, top, fits, predictions, estimate), None
    if test is not None:
        rows = np.arange(len(test.y))
        scored = TestScore(
            "test", *_score(replace(problem, data=test), model, rows), refitted=False
        )
    elif problem.held_out.any():
        blind = build_model(problem, top, [one.fits for one in arrivals], predictions, estimate)
        figures = _score(problem, blind, np.flatnonzero(problem.held_out))
        scored = TestScore("holdout", *figures, any(one.fits_with_holdout for one in arrivals))
    return Delivery(top, model, estimate, scored, predictions, trained_rows, notices)


def _score(problem: Problem, model: Model, rows: np.ndarray) -> tuple[int, float, Interval]:
    """How many rows, and a model's score on them with its interval. It has not trained on them."""
    predicted = model.stack_.output(problem.data.X[rows])
    return len(rows), *score_once(problem, rows, predicted, getattr(model, "threshold", None))
