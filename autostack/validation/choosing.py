"""From what the user asked for, or what a store recorded, to a metric."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autostack.errors import AutostackError, did_you_mean
from autostack.validation.metrics import DEFAULTS, METRICS, Metric, named_metric, pinball
from autostack.validation.objective import Objective
from autostack.validation.scorers.calling import Scorer, ScorerMetric, StoredScorer
from autostack.validation.scorers.examining import scorer_metric
from autostack.validation.task import Task

MetricChoice = str | Scorer | Metric | None


def get_metric(
    metric: MetricChoice,
    task: Task,
    y: np.ndarray | None = None,
    quantiles: Sequence[float] | None = None,
) -> Metric:
    """One of ours by name, a scikit-learn scorer by name, or a callable, which is tried on `y`."""
    if isinstance(metric, Metric):  # an earlier search's, whose classes may have been others
        quantiles = None if isinstance(metric, ScorerMetric) else metric.objective.quantiles
        metric = metric.scorer or metric.name
    if quantiles is not None and np.size(quantiles):
        if metric not in (None, "pinball"):
            raise AutostackError("Quantiles are scored by the pinball loss: leave the metric out.")
        if task.n_classes:
            raise AutostackError(
                "Quantiles are for numbers, and this target is read as classes. "
                "If it holds numbers, ask for a regression."
            )
        found: Metric | None = pinball(quantiles)
    elif metric == "pinball":
        raise AutostackError("The metric pinball needs quantiles, such as 0.1,0.5,0.9.")
    elif callable(metric):
        return scorer_metric(metric, task, y)
    else:
        found = named_metric(DEFAULTS[task.kind] if metric is None else str(metric))

    suitable = [name for name, known in METRICS.items() if task.kind in known.tasks]
    if found is None:
        from sklearn.metrics import get_scorer_names

        if metric not in get_scorer_names():
            raise AutostackError(f"Unknown metric {metric!r}. {did_you_mean(metric, suitable)}")
        return scorer_metric(str(metric), task, y)
    if task.kind not in found.tasks:
        raise AutostackError(
            f"The metric {found.name} is not defined for a {task.kind} target. "
            f"Choose from {', '.join(suitable)}."
        )
    return found


def metric_from_dict(data: dict[str, Any], task: Task, load_scorer: Callable[[], Scorer]) -> Metric:
    """The inverse of `Metric.to_dict`. `load_scorer` is called only when something is scored."""
    objective = Objective(**data["objective"])
    if data["perfect"] is not None:  # one of ours
        ours = get_metric(data["name"], task, quantiles=objective.quantiles)
        return replace(ours, objective=objective)
    facts: dict[str, Any] = data | {"objective": objective, "tasks": tuple(data["tasks"])}
    function = StoredScorer(load_scorer) if facts.pop("has_scorer") else data["name"]
    return ScorerMetric(function=function, **facts)
