"""Scoring a hand-built stack the way a search scores its candidates."""

import time
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing

from autostack.errors import AutostackError
from autostack.nesting.problem import Problem, pose_problem
from autostack.nesting.scoring import FoldPrediction, NestedScore, member_shares, summarise
from autostack.stack.base import BaseStack
from autostack.table.dataset import prepare
from autostack.validation.fold_options import parse_gap
from autostack.validation.objective import with_unseen_classes
from autostack.validation.scorers import MetricChoice


def nested_score(
    stack: BaseStack,
    X: Any,
    y: Any,
    metric: MetricChoice = None,
    folds: int | None = None,
    groups: Any = None,
    order: Any = None,
    sample_weight: Any = None,
    random_state: int = 0,
    *,
    cv: Any = None,
    gap: Any = None,
) -> NestedScore:
    """Score a hand-built stack by nested cross-validation, on the folds that a search would use.

    The score can therefore stand beside a search's leaderboard. The stack's own `cv` and `refit`
    play no part: its meta-learner always trains on inner out-of-fold predictions.

    Parameters
    ----------
    stack : StackClassifier or StackRegressor
        The stack to score. None of its members may be fitted already.
    X : DataFrame or array-like of shape (n_samples, n_features)
        The features, which the stack is given as they are.
    y : array-like of shape (n_samples,)
        The target.
    metric : str or callable, optional
        The metric, as for a search. The default is ROC AUC for two classes, log loss for more, and
        RMSE for a regression.
    folds : int, optional
        The number of outer folds. By default it depends on the number of rows.
    groups : array-like of shape (n_samples,), optional
        Rows of one group stay in one fold.
    order : array-like of shape (n_samples,), optional
        The time of each row. Each fold is then predicted from earlier rows only.
    sample_weight : array-like of shape (n_samples,), optional
        The weight of each row, in fitting and in scoring.
    random_state : int, default=0
        The seed of the folds.
    cv : int, splitter, iterable of splits or array-like of shape (n_samples,), optional
        Your own outer folds, as for a search.
    gap : str, timedelta or float, optional
        With `order`, the stretch before each fold that does not train for it, as for a search.

    Returns
    -------
    NestedScore
        A record whose `score` is the mean of its `fold_scores`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from autostack import StackClassifier, nested_score
    >>> stack = StackClassifier([GaussianNB(), KNeighborsClassifier()])
    >>> scored = nested_score(stack, *load_iris(return_X_y=True), metric="accuracy", folds=3)
    >>> len(scored.fold_scores), scored.score > 0.9
    (3, True)
    """
    began = time.perf_counter()
    if prefit := [name for name, one in stack.named_members.items() if stack.is_prefit(one)]:
        raise AutostackError(f"{prefit[0]} is fitted already, and may have seen the rows to score.")
    task = "classification" if is_classifier(stack) else "regression"
    if isinstance(cv, Integral):
        folds, cv = int(cv), None
    per_row = {"groups": groups, "order": order, "weight": sample_weight, "cv": cv}
    data = prepare(X, y, task=task, gap=parse_gap(gap or 0), seed=random_state, **per_row)
    problem = pose_problem(data, metric=metric, folds=folds, seed=random_state)
    X = _safe_indexing(X, np.flatnonzero(data.encode_target(y)[1]))
    predictions = [_predict_fold(stack, problem, X, outer) for outer in problem.plan.outer_folds]
    return summarise(problem, predictions, time.perf_counter() - began)


def _predict_fold(stack: BaseStack, problem: Problem, X: Any, outer: int) -> FoldPrediction:
    """Fit the stack without one fold, with the others as its `cv`, and predict that fold."""
    plan, classes = problem.plan, problem.task.classes
    training, scored = plan.training_rows((outer,)), plan.rows(outer)
    rows, own_X = problem.rows(training, features=False), _safe_indexing(X, training)
    splits = [
        (np.isin(training, plan.training_rows((inner, outer))), plan.fold[training] == inner)
        for inner in plan.inner_folds(outer)
    ]
    # As in a search, the fold models predict together; in time order, one on all earlier rows.
    fitted = clone(stack).set_params(cv=splits, refit=plan.ordered)
    fitted.fit(own_X, rows.y if classes is None else classes[rows.y], **rows.extras)

    def widened(output: np.ndarray) -> np.ndarray:
        if classes is None:
            return fitted.meta_model_.layout.objective.point(output)[:, None]
        return with_unseen_classes(output, np.unique(rows.y), len(classes), len(training))

    threshold = None
    if problem.task.positive is not None:
        inner, output = fitted.held_out_output(own_X)
        threshold = problem.threshold(training[inner], widened(output))
    predicted = widened(fitted.output(_safe_indexing(X, scored)))
    return FoldPrediction(scored, predicted, threshold, member_shares(fitted.meta_model_))
