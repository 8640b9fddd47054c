"""A search's problem: its encoded table, encoder and folds. The metric is stored apart."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from autostack.errors import Notice
from autostack.nesting.problem import Problem
from autostack.table import records
from autostack.table.dataset import Dataset
from autostack.table.matrix import Matrix
from autostack.tracking.formats.plain import to_data
from autostack.validation.folds import FoldPlan
from autostack.validation.metrics import Metric
from autostack.validation.task import Task


def problem_to_data(problem: Problem) -> dict[str, Any]:
    dataset, stored = problem.data, to_data(problem, without={"metric"})
    stored["data"] |= {
        "encoder": dataset.encoder and records.encoder_to_data(dataset.encoder),
        "target_format": records.column_to_data(dataset.target_format),
    }
    if (words := dataset.X.words) is not None:
        parts = ("data", "indices", "indptr", "shape")
        stored["data"]["X"]["words"] = {part: getattr(words, part) for part in parts}
    return stored


def problem_from_data(stored: dict[str, Any], metric: Metric) -> Problem:
    parts: dict[str, Any] = {
        "data": _dataset(stored["data"]),
        "plan": FoldPlan(**stored["plan"]),
        "metric": metric,
    }
    return Problem(**stored | parts)


def _dataset(stored: dict[str, Any]) -> Dataset:
    parts = {
        "encoder": stored["encoder"] and records.encoder_from_data(stored["encoder"]),
        "X": _matrix(stored["X"]),
        "task": Task(**stored["task"]),
        "notices": tuple(Notice(**notice) for notice in stored["notices"]),
        "target_format": records.column_from_data(stored["target_format"]),
    }
    return Dataset(**stored | parts)


def _matrix(stored: dict[str, Any]) -> Matrix:
    parts: dict[str, Any] = {
        name: tuple(value) for name, value in stored.items() if isinstance(value, list)
    }
    if words := stored["words"]:
        counts = words["data"], words["indices"], words["indptr"]
        parts["words"] = sparse.csr_matrix(counts, shape=tuple(words["shape"]))
    return Matrix(**stored | parts)


def without_table(problem: Problem) -> Problem:
    """Only the folds and the task, which are enough to lay out the members' predictions."""
    rows = len(problem.data.y)
    blank = replace(
        problem.data,
        encoder=None,  # type: ignore[arg-type]
        X=Matrix(np.empty((rows, 0)), np.empty(0, int), ()),
        y=np.empty(0),
        weight=None,
        groups=None,
        order=None,
        row_ids=np.arange(rows),
        notices=(),
    )
    return replace(problem, data=blank)
