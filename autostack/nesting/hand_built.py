"""Scoring a hand-built stack the way a search scores its candidates."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing

from autostack.errors import AutostackError
from autostack.nesting.problem import Problem, pose_problem
from autostack.nesting.scoring import NestedScore, predict_fold, summarise
from autostack.stack.base import BaseStack
from autostack.stack.members import fit_member
from autostack.table.dataset import prepare


def nested_score(
    stack: BaseStack,
    X: Any,
    y: Any,
    metric: str | Callable[..., float] | None = None,
    folds: int | None = None,
    groups: Any = None,
    order: Any = None,
    sample_weight: Any = None,
    random_state: int = 0,
) -> NestedScore:
    """The stack's nested `score` and `fold_scores`, on the folds that a search would use.

    The stack's own `cv` and `refit` play no part: its meta-learner always trains on inner
    out-of-fold predictions. `y`, `groups`, `order` and `sample_weight` are arrays.
    """
    began, members = time.perf_counter(), stack.named_members
    if prefit := [name for name, member in members.items() if stack._is_prefit(member)]:
        raise AutostackError(f"{prefit[0]} is fitted already, and may have seen the rows to score.")
    task = "classification" if is_classifier(stack) else "regression"
    data = prepare(X, y, task=task, groups=groups, order=order, weight=sample_weight)
    problem = pose_problem(data, metric=metric, folds=folds, seed=random_state)
    X = _safe_indexing(X, np.flatnonzero(data.encode_target(y)[1]))

    plan, classes = problem.plan, data.task.classes
    methods = [stack._method(member) for member in members.values()]
    views = np.zeros((len(members), plan.n_folds, len(data.y), data.task.n_classes or 1))
    for split in plan.splits:
        training = plan.training_rows(split)
        encoded = _encoded_by(stack, problem, X, training)
        held = np.flatnonzero(np.isin(plan.fold, split))
        for view, member, method in zip(views, members.values(), methods, strict=True):
            fitted = fit_member(member, method, encoded.rows(training), classes)
            output = fitted.output(encoded.rows(held).X)
            for outer in plan.outer_folds if plan.ordered else split:
                # An outer fold's own rows get the mean of all the fits that left it out.
                shared = (plan.fold[held] == outer) & (not plan.ordered)
                view[outer, held] += output / np.where(shared, plan.n_folds - 1, 1)[:, None]

    model = stack._new_meta_model(methods, classes)
    predictions = [
        predict_fold(_encoded_by(stack, problem, X, plan.inner_rows(o)), model, [*views[:, o]], o)
        for o in plan.outer_folds
    ]
    return summarise(problem, predictions, time.perf_counter() - began)


@dataclass(frozen=True)
class _RowSource:
    """Stands in for the problem's matrix, so that members get the user's own kind of table."""

    X: Any

    def __getitem__(self, rows: np.ndarray) -> Any:
        return _safe_indexing(self.X, rows)


def _encoded_by(stack: BaseStack, problem: Problem, X: Any, training: np.ndarray) -> Problem:
    if stack.encoder is not None:
        X = clone(stack.encoder).fit(_safe_indexing(X, training)).transform(X)
    source: Any = _RowSource(X)
    return replace(problem, data=replace(problem.data, X=source))
