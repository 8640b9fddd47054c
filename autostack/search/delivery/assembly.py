"""From a candidate and its members' predictions to a fitted model."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from autostack.learners import get_learner
from autostack.learners.base import StagedLearner
from autostack.model.fit import Fit, MemberClassifier, MemberRegressor, bag_rows
from autostack.model.meta_learners import get_meta_learner
from autostack.model.searched import Model, SearchedClassifier, SearchedRegressor
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.library import Library, NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import fit_meta, member_shares, meta_model, meta_options
from autostack.stack import StackClassifier, StackRegressor
from autostack.stack.meta_model import MetaModel
from autostack.table.matrix import Matrix
from autostack.validation.folds import FoldPlan

MAX_POOLED_ROWS = 20_000  # past this, more of a row's predictions only cost time
MAX_KEPT_META_FEATURES = 500_000  # cells; more would only weigh the model down


@dataclass(frozen=True)
class Refit:
    fit: Fit
    seconds: float
    ended_at: float  # the time of day
    trained: float  # the share of its rounds that the deadline allowed

    @property
    def complete(self) -> bool:
        return self.trained >= 0.8


def final_rounds(fitted: NestedMember) -> int | None:
    learner = get_learner(fitted.member.learner)
    if fitted.rounds is None or not issubclass(learner, StagedLearner):
        return None
    return round(fitted.rounds * learner.refit_factor)


def refit(
    problem: Problem,
    member: Member,
    rounds: int | None,
    copy: int,
    rows: np.ndarray,
    stop_at: float,
) -> Refit:
    """One fit of a member for the final model. `stop_at` is a time of day, as workers share it."""
    began, seed = time.perf_counter(), problem.seed + copy
    if get_learner(member.learner).bagged:
        rows = rows[bag_rows(len(rows), seed)]
    training = problem.rows(rows)
    fit = Fit(member.learner, member.params, member.recipe, problem.objective, seed, training)
    fit.advance(rounds or 0, lambda: time.time() > stop_at)
    trained = fit.rounds / rounds if rounds and fit.rounds else 1.0
    return Refit(fit.finish(), time.perf_counter() - began, time.time(), trained)


def pooled_repeats(plan: FoldPlan, candidate: Candidate) -> int:
    """How many of each row's inner predictions train the final meta-learner."""
    if plan.ordered or get_meta_learner(candidate.meta_learner).flexibility:
        return 1  # a flexible one could recognise a row that comes again
    return min(plan.n_folds - 1, max(1, MAX_POOLED_ROWS // len(plan.predicted_rows)))


def fit_top(
    problem: Problem, candidate: Candidate, members: Sequence[NestedMember]
) -> tuple[MetaModel, float | None]:
    """The final meta-learner and its threshold, trained on inner predictions as the scored were.

    The outer ones are means of several fits, and steadier than a refit is. Weights learned on
    them were overconfident, and cost 2% on small tables.
    """
    plan, model = problem.plan, meta_model(problem, candidate)
    repeats = pooled_repeats(plan, candidate)
    shifts, rows = range(1, repeats + 1), plan.predicted_rows
    outputs = [np.vstack([m.out_of_fold(plan.fold, s)[rows] for s in shifts]) for m in members]
    return model, fit_meta(problem, model, outputs, np.tile(rows, repeats), repeats)


def served_shares(problem: Problem, candidate: Candidate, library: Library) -> dict[str, float]:
    """The members to which the final meta-learner gives any weight, with their shares."""
    model, _ = fit_top(problem, candidate, [library[member] for member in candidate.members])
    return {
        name: share for name, share in zip(model.names, member_shares(model), strict=True) if share
    }


def build_model(
    problem: Problem,
    candidate: Candidate,
    members: Sequence[NestedMember],
    fits: Sequence[list[Fit]],
) -> Model:
    """Fit the meta-learner, and put it over the refitted members."""
    data, task = problem.data, problem.task
    rows = problem.plan.predicted_rows
    outputs = [member.out_of_fold(problem.plan.fold) for member in members]
    estimators = [
        _estimator(problem, member, own) for member, own in zip(members, fits, strict=True)
    ]
    named = [(m.name, clone(one)) for m, one in zip(candidate.members, estimators, strict=True)]
    recipe = (StackClassifier if task.n_classes else StackRegressor)(
        named,
        cv=problem.plan.n_folds,
        encoder=clone(data.encoder),
        **meta_options(problem, candidate),
    )
    top, threshold = fit_top(problem, candidate, members)
    stack = clone(recipe).assemble(
        meta_model=top,
        encoder=data.encoder,
        members=estimators,
        outputs=[output[rows] for output in outputs],
        y=data.y[rows],
        classes=task.classes,
        index=data.row_ids[rows],
        keep_meta_features=sum(output.size for output in outputs) <= MAX_KEPT_META_FEATURES,
    )
    model: Model = SearchedRegressor(recipe)
    if task.n_classes:
        model = SearchedClassifier(recipe, task.positive, threshold)
    model.stack_ = stack
    return model


def _estimator(problem: Problem, fitted: NestedMember, fits: list[Fit]) -> Any:
    member, classes = fitted.member, problem.task.n_classes
    kind = MemberClassifier if classes else MemberRegressor
    estimator = kind(
        member.learner, member.params, final_rounds(fitted), len(fits), problem.seed, member.recipe
    )
    estimator.fits_ = fits
    if classes:
        estimator.classes_ = np.arange(classes)
    return estimator


def held_out_predictor(
    problem: Problem, candidate: Candidate, members: Sequence[NestedMember]
) -> tuple[Callable[[Matrix], np.ndarray], np.ndarray]:
    """The candidate's stack, trained without the last outer fold; and that fold's rows."""
    plan = problem.plan
    outer, model = plan.outer_folds[-1], meta_model(problem, candidate)
    inner = plan.inner_rows(outer)
    fit_meta(problem, model, [member.view(outer)[inner] for member in members], inner)
    training = plan.training_rows((outer,))
    fits = [
        refit(problem, member.member, member.rounds, 0, training, math.inf).fit if share else None
        for member, share in zip(members, member_shares(model), strict=True)
    ]

    def predict(X: Matrix) -> np.ndarray:
        unused = np.full((len(X), problem.task.n_classes or 1), 1 / (problem.task.n_classes or 1))
        outputs = [unused if fit is None else fit.predict(X) for fit in fits]
        if problem.task.n_classes:
            return model.predict_proba(outputs, X)
        return model.predict(outputs, X)[:, None]

    return predict, plan.rows(outer)
