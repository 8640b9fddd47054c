"""The end of a search: the final fit, the estimate, and the score on unseen rows."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from autostack.errors import AutostackError, Notice
from autostack.model.searched import Model, SearchedClassifier
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import FoldPrediction, predict_folds
from autostack.search.delivery.assembly import build_model, served_shares
from autostack.search.delivery.estimate import estimate, score_once
from autostack.search.delivery.final_fits import SAFETY, Refits
from autostack.search.delivery.replay import replay
from autostack.search.records import Estimate, TestScore, Trial
from autostack.table.dataset import Dataset

LEAST_TRAINED = 0.3
GRACE_SECONDS = 0.8  # better this late than without a member that the winner counts on


@dataclass(frozen=True)
class Delivery:
    winner: Trial
    model: Model
    estimate: Estimate
    test: TestScore | None
    predictions: np.ndarray
    notices: list[Notice]


def deliver(
    winner: Trial,
    refits: Refits,
    rules: Sequence[Candidate],
    test: Dataset | None,
    seconds_left: Callable[[], float],
    hurry: bool,
) -> Delivery:
    """The estimate is the most cautious of those that replaying `rules` gives."""
    problem, library = refits.problem, refits.library

    def seconds_for_refits() -> float:
        return seconds_left() - refits.closing_seconds(winner)

    shares = served_shares(problem, winner.candidate, library)
    least = refits.plan_copies(winner, shares, -math.inf)
    spare = 0 if hurry else seconds_for_refits() / SAFETY - refits.makespan(winner, least)
    stop_at = time.time() + seconds_for_refits()
    refits.submit(winner, least, stop_at)
    everything = refits.submit(winner, refits.plan_copies(winner, shares, spare), stop_at)

    # While the workers fit:
    predictions = _nested_predictions(winner.candidate, refits)
    estimates = [estimate(problem, replay(problem, library, refits.latency, r)) for r in rules]
    _wait(everything, seconds_for_refits())
    _wait(refits.submit(winner, least, stop_at), seconds_for_refits() + GRACE_SECONDS)

    delivered, served, notices = _what_arrived(winner, shares, refits)
    if delivered is not winner:
        predictions = _nested_predictions(delivered.candidate, refits)
    models = [
        build_model(
            problem,
            replace(delivered.candidate, members=tuple(served)),
            [library[member] for member in served],
            [[one.fit for one in refits.arrived(member, row_set)] for member in served],
        )
        for row_set in range(len(refits.row_sets))
    ]
    scored = None
    if test is not None:
        scored = _score(replace(problem, data=test), models[-1], np.arange(len(test.y)), "test")
    elif problem.held_out.any():
        scored = _score(problem, models[0], np.flatnonzero(problem.held_out), "holdout")
    cautious = max(estimates, key=lambda found: problem.metric.error(found.value))
    return Delivery(delivered, models[-1], cautious, scored, predictions, notices)


def _score(
    problem: Problem, model: Model, rows: np.ndarray, source: Literal["holdout", "test"]
) -> TestScore:
    """Score a model on those rows of the problem's data, which it has not trained on."""
    X, threshold = problem.data.X[rows], None
    if isinstance(model, SearchedClassifier):
        predicted, threshold = model.predict_proba(X), model.threshold
    else:
        predicted = model.predict(X)[:, None]
    score, interval = score_once(problem, FoldPrediction(rows, predicted, threshold, np.ones(0)))
    return TestScore(source, len(rows), score, interval, refitted=source == "holdout")


def _wait(jobs: Sequence[Future[Any]], seconds: float) -> None:
    wait(jobs, None if math.isinf(seconds) else max(seconds, 0))


def _nested_predictions(candidate: Candidate, refits: Refits) -> np.ndarray:
    problem = refits.problem
    predictions = np.full((len(problem.data.y), problem.task.n_classes or 1), np.nan)
    for fold in predict_folds(problem, candidate, [refits.library[m] for m in candidate.members]):
        predictions[fold.rows] = fold.predicted
    return predictions


def _what_arrived(
    winner: Trial, shares: dict[str, float], refits: Refits
) -> tuple[Trial, list[Member], list[Notice]]:
    """The trial to serve, its members that are refitted, and a notice for whatever was cut."""

    def refitted(trial: Trial) -> list[Member]:
        row_sets = range(len(refits.row_sets))
        return [m for m in trial.candidate.members if all(refits.arrived(m, r) for r in row_sets)]

    if not any(member.name in shares for member in refitted(winner)):
        refits.await_fallback()  # late is better than no model at all
    served = [member for member in refitted(winner) if member.name in shares]
    # One that has hardly begun to train would be given the weight of the member that was scored.
    served = [m for m in served if refits.arrived(m, 0)[0].trained >= LEAST_TRAINED] or served
    notices = []
    for member in winner.candidate.members:
        if member.name in shares and member not in served:
            cut = f"is not in the final model, as its refit failed: {refits.why_missing(member)}"
        elif member in served and not refits.arrived(member, 0)[0].complete:
            cut = "was refitted for fewer rounds than it was scored with, to end in time"
        else:
            continue
        notices.append(Notice("cut", f"The member {member.name} {cut}."))
    if served:
        return winner, served, notices
    if (fallback := refits.fallback) and (served := refitted(fallback)):
        notices.append(Notice("cut", f"The model is that of trial {fallback.number} instead."))
        return fallback, served, notices
    raise AutostackError(f"No model could be delivered. {notices[0].message}")
