"""What a model remembers of the search that made it. None of it is about any one row."""

from dataclasses import dataclass

import numpy as np

from autostack.model.service.drift import ScoreProfile
from autostack.model.service.thresholds import ThresholdTable
from autostack.table.columns import Number, Time
from autostack.table.dataset import Dataset
from autostack.validation.metrics import Metric
from autostack.validation.task import Task

Estimate = tuple[float, tuple[float, float]]  # a score, and its 95% interval


@dataclass(frozen=True, eq=False)
class Origin:
    target: str
    target_format: Number | Time
    task: Task
    metric: Metric
    threshold: float | None
    estimate: Estimate | None
    scores: ScoreProfile | None
    thresholds: ThresholdTable | None  # for two classes
    group: str | None = None  # the column, which the encoder does not mark if it is a feature too

    @classmethod
    def of(
        cls,
        data: Dataset,
        metric: Metric,
        nested: np.ndarray | None,
        threshold: float | None,
        estimate: Estimate | None,
    ) -> "Origin":
        task, scores, thresholds = data.task, None, None
        if nested is not None:
            rows = np.flatnonzero(~np.isnan(nested[:, 0]))
            y, nested = data.y[rows], nested[rows]
            scores = ScoreProfile(task, metric.objective, data.y, nested, independent_rows(data))
            if task.positive is not None:
                weight = None if data.weight is None else data.weight[rows]
                thresholds = ThresholdTable.of(y == task.positive, nested[:, task.positive], weight)
        return cls(
            data.target, data.target_format, task, metric, threshold, estimate, scores, thresholds
        )

    def estimate_at(self, threshold: float | None) -> Estimate | None:
        """A score of decisions says nothing about those that another threshold makes."""
        return None if self.metric.on_labels and threshold != self.threshold else self.estimate


def independent_rows(data: Dataset) -> int:
    """The rows of a group may be all alike, and then show no more than one of them."""
    return len(data.y) if data.groups is None else int(data.groups.max()) + 1
