"""What a search is to solve. Each worker gets it once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from autostack.errors import AutostackError
from autostack.nesting.planning import plan_folds
from autostack.table.dataset import Dataset
from autostack.validation.folds import FoldPlan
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
    held_out: np.ndarray  # True for the rows kept from the search: the holdout, and its gap
    holdout_gap: np.ndarray | None = None  # True for the latter

    @property
    def holdout(self) -> np.ndarray:
        """Return the mask of the rows on which the final model is scored."""
        return self.held_out if self.holdout_gap is None else self.held_out & ~self.holdout_gap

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
        data = self.data
        everything = Rows(
            data.X if features else None, data.y, data.weight, data.groups, data.order
        )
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
    plan, held_out, holdout_gap = plan_folds(data, folds, seed, holdout, max_rows)
    chosen = get_metric(metric, data.task, data.y, quantiles)
    data = replace(data, notices=(*data.notices, *chosen.notices(data.task)))
    problem = Problem(data, plan, chosen, seed, held_out, holdout_gap)
    _check_metric(problem)
    return problem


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
