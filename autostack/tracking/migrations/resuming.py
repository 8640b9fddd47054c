"""Recognises the table of an old search, which today's reader may type and fold otherwise."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from autostack.errors import AutostackError
from autostack.nesting.candidate import digest
from autostack.search.records import Setup
from autostack.space.schema import Space
from autostack.table import names
from autostack.table.dataset import Dataset


def continued(old: Setup, new: Setup, X: Any, y: Any, max_latency: float | None) -> Setup:
    """`new`, with the old problem and fingerprints wherever it asks for the same thing."""
    roles_match = all(
        old.options[role] == new.options[role] for role in ("groups", "order", "weight")
    )
    columns_match = all(set(old.options[key]) == set(new.options[key]) for key in ("drop", "keep"))
    same = {
        "data": roles_match and columns_match and _is_same_table(old.problem.data, X, y),
        "folds": all(old.options[key] == new.options[key] for key in ("seed", "folds"))
        and old.problem.held_out.any() == new.problem.held_out.any(),
        "metric": old.problem.metric.name == new.problem.metric.name,
        "space": Space.model_validate(old.space) == Space.model_validate(new.space)
        and digest([old.space, max_latency]) == old.fingerprints["space"],
    }
    fingerprints = {key: old.fingerprints[key] if same[key] else "changed" for key in same}
    return replace(new, problem=old.problem, fingerprints=fingerprints)


def _is_same_table(old: Dataset, X: Any, y: Any) -> bool:
    """Whether the old encoder makes of it the matrix and the target that were stored."""
    try:
        if isinstance(y, str):
            y = X[names.find([y], list(X.columns))[0]]
        with warnings.catch_warnings(action="ignore"):
            target, kept = old.encode_target(y)
            matrix = old.encoder.transform(X)[kept]
    except AutostackError:
        return False
    return (
        np.array_equal(target, old.y)
        and np.array_equal(matrix.values, old.X.values, equal_nan=True)
        and (old.X.words is None or not (matrix.words != old.X.words).nnz)
    )
