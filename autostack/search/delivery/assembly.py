"""From a candidate and its members' predictions to a fitted model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import SupportsFloat

import numpy as np

from autostack.clock import Clock
from autostack.learners import get_learner
from autostack.model.fit import Fit
from autostack.model.members import MemberClassifier, MemberRegressor, bag_rows
from autostack.model.searched import Model, searched_model
from autostack.model.uncertainty import fit_uncertainty
from autostack.nesting.candidate import Member
from autostack.nesting.crossfit import Allowance, shared_rows
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import fitted_stack
from autostack.search.delivery.top import Top
from autostack.search.records import Estimate


@dataclass(frozen=True)
class FinalFit:
    fit: Fit
    seconds: float


def fit_finally(
    problem: Problem,
    member: Member,
    seed: int,
    rows: np.ndarray,
    rounds: tuple[int, int],
    seconds: SupportsFloat = math.inf,
    clock: Clock = Clock(),
    threads: int = 1,
) -> FinalFit:
    """A staged learner trains for the first of `rounds`, and up to the second as time allows."""
    allowance, seed = Allowance(clock, float(seconds)), problem.seed + seed
    if get_learner(member.learner).bagged:
        rows = rows[bag_rows(len(rows), seed)]
    training = shared_rows(problem, rows)
    fit = Fit(
        member.learner, member.params, member.recipe, problem.objective, seed, training, threads
    )
    prepared = allowance.elapsed()

    def has_time_for_a_round() -> bool:
        per_round = (allowance.elapsed() - prepared) / max(fit.rounds, 1)
        return allowance.elapsed() + per_round < allowance.seconds

    fit.advance(rounds[0])
    if has_time_for_a_round():
        fit.advance(rounds[1], lambda: not has_time_for_a_round())
    return FinalFit(fit.finish(), allowance.elapsed())


def build_model(
    problem: Problem,
    top: Top,
    fits: Sequence[list[Fit]],
    predictions: np.ndarray,
    estimate: Estimate,
) -> Model:
    """Put the meta-learner over each member's fits. `predictions` are the stack's nested ones."""
    kind = MemberClassifier if problem.task.n_classes else MemberRegressor
    members = [kind.from_fits(own) for own in fits]
    stack = fitted_stack(problem, top.candidate, members, top.meta_model)
    uncertainty = None
    if not problem.task.n_classes:
        rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
        uncertainty = fit_uncertainty(problem.rows(rows), predictions[rows], problem.objective)
    promised = estimate.value, estimate.interval
    return searched_model(
        stack,
        problem.data,
        problem.metric,
        predictions,
        top.threshold,
        promised,
        uncertainty,
        problem.plan.rows_per_fold,
    )
