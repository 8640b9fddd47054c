"""What a search is to solve. Each worker gets it once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from autostack.errors import AutostackError
from autostack.table.dataset import Dataset
from autostack.validation.folds import UNUSED, FoldPlan, fold_numbers, hold_out, sample
from autostack.validation.metrics import Metric, loss_of
from autostack.validation.objective import Objective
from autostack.validation.rows import Rows
from autostack.validation.scorers import MetricChoice, get_metric
from autostack.validation.task import Task
from autostack.validation.thresholds import tune_threshold


@dataclass(frozen=True, eq=False)
class Problem:
    """The data, its fold plan and the metric."""

    data: Dataset
    plan: FoldPlan
    metric: Metric
    seed: int
    held_out: np.ndarray  # True for the rows kept back to score the final model

    @property
    def task(self) -> Task:
        return self.data.task

    @cached_property
    def objective(self) -> Objective:
        """Return the objective that members are trained by, for the metric."""
        return replace(self.metric.objective, n_classes=self.task.n_classes).for_target(self.data.y)

    @cached_property
    def loss(self) -> Metric:
        """Return the objective as a metric, which is steady enough to stop and rank members by."""
        return loss_of(self.objective)

    def weight(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.data.weight is None else self.data.weight[rows]

    def rows(self, rows: np.ndarray, features: bool = True) -> Rows:
        """Return the features, labels, weights, groups and order of the rows at these positions."""
        everything = _rows(self.data, features)
        if features and len(rows) == len(everything.y) and (np.diff(rows) == 1).all():
            return replace(everything, X=self.data.X[:])  # a view, as a large copy is slow
        return everything.take(rows)

    def score(
        self,
        rows: np.ndarray,
        predicted: np.ndarray,
        threshold: float | None = None,
        metric: Metric | None = None,
    ) -> float:
        """Score predictions for these rows, by the search's metric unless given another."""
        metric = metric or self.metric
        return metric(self.task, self.data.y[rows], predicted, self.weight(rows), threshold)

    def threshold(self, rows: np.ndarray, predicted: np.ndarray) -> float | None:
        """Tune the decision threshold on these rows, if the metric needs one."""
        y = self.data.y[rows]
        return tune_threshold(self.metric, self.task, y, predicted, self.weight(rows))


def pose_problem(
    data: Dataset,
    *,
    metric: MetricChoice = None,
    quantiles: Sequence[float] | None = None,
    folds: int | None = None,
    seed: int = 0,
    holdout: float | None = None,
    max_rows: int | None = None,
) -> Problem:
    """Set the holdout aside, sample the rest down to about `max_rows`, and plan the folds."""
    everything, stratify = _rows(data, features=False), bool(data.task.n_classes)
    rows = np.arange(len(data.y))
    held_out = np.zeros(len(rows), bool)
    if holdout:
        held_out = hold_out(everything, holdout, stratify=stratify, shuffle=True, seed=seed)
        rows = rows[~held_out]
        if not 0 < len(rows) < len(held_out):
            raise AutostackError(f"These rows cannot be split for a holdout of {holdout:g}.")
    ordered = data.order is not None
    if ordered and data.weight is not None:  # a weightless stretch of time could train nothing
        rows = rows[data.weight[rows] > 0]
    if max_rows is not None and len(rows) > max_rows:
        rows = rows[sample(data.y[rows] if stratify else np.zeros(len(rows)), max_rows, seed)]

    fold = np.full(len(held_out), UNUSED)
    n_folds = (folds or default_folds(int((~held_out).sum()))) + 2 * ordered
    fold[rows] = fold_numbers(everything.take(rows), n_folds, stratify, seed)
    chosen = get_metric(metric, data.task, data.y, quantiles)
    data = replace(data, notices=(*data.notices, *chosen.notices(data.task)))
    problem = Problem(data, FoldPlan(fold, ordered), chosen, seed, held_out)
    _check_plan(problem)
    _check_metric(problem)
    return problem


def default_folds(n_rows: int) -> int:
    """Choose the number of folds. Small tables need rows to train on, and large ones time."""
    if n_rows < 150:
        return min(7, max(3, n_rows // 8))  # a fold's score needs a few rows to mean anything
    if n_rows < 10_000:
        return 5
    return 4 if n_rows < 20_000 else 3


def _rows(data: Dataset, features: bool) -> Rows:
    return Rows(data.X if features else None, data.y, data.weight, data.groups, data.order)


def _check_plan(problem: Problem) -> None:
    if problem.plan.n_folds >= 3:
        return
    if not problem.plan.ordered:
        parts = "rows" if problem.data.groups is None else "groups of rows"
        raise AutostackError(f"Nested folds need at least three {parts}.")
    raise AutostackError("Folds in time order need at least three moments in time.")


def _check_metric(problem: Problem) -> None:
    """Refuse now a metric that no trial could be scored by."""
    metric, task, y = problem.metric, problem.task, problem.data.y
    if lacking := metric.objective.refusal(y):
        raise AutostackError(
            f"The metric {metric.name} is not defined for a target with {lacking}."
        )

    def score_of_truth(rows: np.ndarray) -> float:
        if task.n_classes:
            return problem.score(rows, np.eye(task.n_classes)[y[rows]])
        truth = np.maximum(y[rows, None], problem.objective.floor)
        return problem.score(rows, np.tile(truth, problem.objective.width))

    scores = [score_of_truth(problem.plan.rows(outer)) for outer in problem.plan.outer_folds]
    if not np.isfinite(scores).any():
        raise AutostackError(
            f"The metric {metric.name} is undefined on every fold of this {task.kind} target. "
            "Choose another metric, or fewer folds."
        )
