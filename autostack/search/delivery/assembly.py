"""From a candidate and its members' predictions to a fitted model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from autostack.clock import Clock
from autostack.learners import get_learner
from autostack.model.fit import Fit, MemberClassifier, MemberRegressor, bag_rows
from autostack.model.searched import Model, SearchedClassifier, SearchedRegressor
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.crossfit import Allowance
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import fit_meta, member_shares, meta_model, meta_options
from autostack.search.delivery.top import Top
from autostack.stack import StackClassifier, StackRegressor
from autostack.table.matrix import Matrix


@dataclass(frozen=True)
class FinalFit:
    fit: Fit
    seconds: float


def final_rounds(fitted: NestedMember, factor: float) -> int | None:
    return None if fitted.rounds is None else max(1, round(fitted.rounds * factor))


def fit_finally(
    problem: Problem,
    member: Member,
    seed: int,
    rows: np.ndarray,
    rounds: tuple[int, int],
    seconds: float | None = None,
    clock: Clock = Clock(),
) -> FinalFit:
    """A staged learner trains for the first of `rounds`, and up to the second as time allows."""
    allowance, seed = Allowance(clock, seconds), problem.seed + seed
    if get_learner(member.learner).bagged:
        rows = rows[bag_rows(len(rows), seed)]
    training = problem.rows(rows)
    fit = Fit(member.learner, member.params, member.recipe, problem.objective, seed, training)
    fit.advance(rounds[0])
    fit.advance(rounds[1], allowance.is_spent)
    return FinalFit(fit.finish(), allowance.elapsed())


def build_model(
    problem: Problem,
    top: Top,
    members: Sequence[NestedMember],
    fits: Sequence[list[Fit]],
) -> Model:
    """Put the meta-learner over the members' fits."""
    data, task, candidate = problem.data, problem.task, top.candidate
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
    stack = clone(recipe).assemble(
        meta_model=top.meta_model,
        encoder=data.encoder,
        members=estimators,
        outputs=[output[rows] for output in outputs],
        y=data.y[rows],
        classes=task.classes,
        keep_meta_features=False,
    )
    model: Model = SearchedRegressor(recipe)
    if task.n_classes:
        model = SearchedClassifier(recipe, task.positive, top.threshold)
    model.stack_ = stack
    return model


def _estimator(problem: Problem, fitted: NestedMember, fits: list[Fit]) -> Any:
    member, classes = fitted.member, problem.task.n_classes
    kind = MemberClassifier if classes else MemberRegressor
    estimator = kind(
        member.learner,
        member.params,
        fits[0].rounds or None,
        len(fits),
        problem.seed,
        member.recipe,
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
        fit_finally(problem, member.member, 0, training, (member.rounds or 0,) * 2).fit
        if share
        else None
        for member, share in zip(members, member_shares(model), strict=True)
    ]

    def predict(X: Matrix) -> np.ndarray:
        unused = np.full((len(X), problem.task.n_classes or 1), 1 / (problem.task.n_classes or 1))
        outputs = [unused if fit is None else fit.predict(X) for fit in fits]
        if problem.task.n_classes:
            return model.predict_proba(outputs, X)
        return model.predict(outputs, X)[:, None]

    return predict, plan.rows(outer)
