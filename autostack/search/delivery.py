"""The end of a search: the final fit, the estimate, and the score on unseen rows."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autostack.candidate import Candidate, Member
from autostack.errors import AutostackError, Notice
from autostack.model import Model, SearchedClassifier
from autostack.nested import FoldPrediction, predict_folds
from autostack.problem import Problem
from autostack.records import Estimate, TestScore, Trial
from autostack.search.estimate import estimate, replay_fold, score_once, shortlist
from autostack.search.final import build_model, served_shares
from autostack.search.refits import SAFETY, Refits
from autostack.workers.executor import JobFailed

CLOSING_SECONDS = 0.3  # to put the model together and time it
GRACE_SECONDS = 1.0  # better this late than without a member that the winner counts on


@dataclass(frozen=True)
class Delivery:
    winner: Trial
    model: Model
    estimate: Estimate
    holdout: TestScore | None
    predictions: np.ndarray
    notices: list[Notice]


def deliver(
    winner: Trial,
    refits: Refits,
    rule: Candidate | None,
    seconds_left: Callable[[], float],
    hurry: bool = False,
) -> Delivery:
    """`rule` is the replay's meta-learner; None if the winner was given, and so not selected."""
    problem, library = refits.problem, refits.library
    replays = _submit_replays(winner.candidate, refits, rule)
    shares = served_shares(problem, winner.candidate, library)
    least = refits.plan_copies(winner, shares, -math.inf)
    spare = (seconds_left() - 2 * CLOSING_SECONDS) / SAFETY - refits.makespan(winner, least)
    copies = least if hurry else refits.plan_copies(winner, shares, spare)
    stop_at = time.time() + seconds_left() - CLOSING_SECONDS
    essential = refits.submit(least, winner, stop_at + GRACE_SECONDS / 2)
    optional = refits.submit(copies, winner, stop_at)

    predictions = _nested_predictions(problem, winner.candidate, refits)
    found = estimate(problem, [_result(job) for job in replays])
    _wait(optional, seconds_left() - CLOSING_SECONDS / 2)
    _wait(essential, seconds_left() + GRACE_SECONDS)

    delivered, served, notices = _what_arrived(winner, shares, refits)
    if delivered is not winner:
        predictions = _nested_predictions(problem, delivered.candidate, refits)
    candidate = replace(delivered.candidate, members=tuple(served))
    models = [
        build_model(
            problem,
            candidate,
            [library[member] for member in served],
            [[one.fit for one in refits.arrived(member, row_set)] for member in served],
        )
        for row_set in range(len(refits.row_sets))
    ]
    holdout = None
    if problem.held_out.any():
        rows = np.flatnonzero(problem.held_out)
        holdout = score_unseen(problem, models[0], rows, "holdout")
    return Delivery(delivered, models[-1], found, holdout, predictions, notices)


def score_unseen(problem: Problem, model: Model, rows: np.ndarray, source: Any) -> TestScore:
    """Score a model on those rows of the problem's data, which it must not have trained on."""
    X, threshold = problem.data.X[rows], None
    if isinstance(model, SearchedClassifier):
        predicted, threshold = model.predict_proba(X), model.threshold
    else:
        predicted = model.predict(X)[:, None]
    score, interval = score_once(problem, FoldPrediction(rows, predicted, threshold, np.ones(0)))
    return TestScore(source, len(rows), score, interval, refitted=source == "holdout")


def _submit_replays(winner: Candidate, refits: Refits, rule: Candidate | None) -> list[Future]:
    jobs, library = [], refits.library
    for index, outer in enumerate(refits.problem.plan.outer_folds):
        if rule is None:
            members = sorted(
                (library[m] for m in winner.members), key=lambda m: m.inner_losses[index]
            )
        else:
            members = shortlist(library, refits.latency, rule, index)
        replayed = replace(rule or winner, members=tuple(fitted.member for fitted in members))
        views = [fitted.view(outer) for fitted in members]
        jobs.append(refits.executor.submit(replay_fold, replayed, views, outer, urgent=True))
    return jobs


def _result(job: Future) -> Any:
    try:
        return job.result()
    except JobFailed as failure:
        raise AutostackError(f"The estimate could not be computed: {failure}") from None


def _wait(jobs: list[Future], seconds: float) -> None:
    wait(jobs, None if math.isinf(seconds) else max(seconds, 0))


def _nested_predictions(problem: Problem, candidate: Candidate, refits: Refits) -> np.ndarray:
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

    served = [member for member in refitted(winner) if member.name in shares]
    notices = []
    for member in winner.candidate.members:
        if member.name in shares and member not in served:
            cut = f"is not in the final model, as its refit failed: {refits.problem_of(member)}"
        elif member in served and not refits.arrived(member, 0)[0].complete:
            cut = "was refitted for fewer rounds than it was scored with, to end in time"
        else:
            continue
        notices.append(Notice("cut", f"The member {member.name} {cut}."))
    if served:
        return winner, served, notices
    if refits.fallback is not None and (served := refitted(refits.fallback)):
        notices.append(
            Notice("cut", f"The model is that of trial {refits.fallback.number} instead.")
        )
        return refits.fallback, served, notices
    raise AutostackError(f"No model could be delivered. {notices[0].message}")
