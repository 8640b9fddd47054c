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

_ABOUT_THE_TABLE = ("groups", "order", "weight", "drop", "keep", "types")


def continued(old: Setup, new: Setup, X: Any, y: Any, max_latency: float | None) -> Setup:
    """`new`, with the old problem, and the old fingerprints wherever it asks for the same."""

    def same_options(*keys: str) -> bool:
        return all((old.options[key] or None) == (new.options[key] or None) for key in keys)

    data = old.problem.data
    kept = _rows_of(data, X, y)
    same_roles = all(
        np.array_equal(getattr(data, role), getattr(new.problem.data, role))
        for role in ("weight", "order")
    )
    scorer = new.problem.metric.scorer
    metric_name = getattr(scorer, "__name__", repr(scorer)) if scorer else new.problem.metric.name
    same = {
        "data": kept is not None and same_roles and same_options(*_ABOUT_THE_TABLE),
        "folds": same_options("seed", "folds")
        and old.problem.held_out.any() == new.problem.held_out.any(),
        "metric": old.problem.metric.name == metric_name,
        "space": Space.model_validate(old.space) == Space.model_validate(new.space)
        and digest([old.space, max_latency]) == old.fingerprints["space"],
    }
    fingerprints = {key: old.fingerprints[key] if same[key] else "changed" for key in same}
    if kept is None:
        return replace(new, fingerprints=fingerprints)
    return replace(
        new,
        problem=replace(old.problem, data=replace(data, kept=kept)),
        fingerprints=fingerprints,
        options=new.options | {"positive": old.options["positive"]},  # its default has changed
    )


def _rows_of(old: Dataset, X: Any, y: Any) -> np.ndarray | None:
    """Where the old rows are in X, if the old encoder makes of it just what was stored."""
    try:
        if isinstance(y, str):
            y = X[names.find([y], list(X.columns))[0]]
        with warnings.catch_warnings(action="ignore"):
            target, kept = old.encode_target(y)
            matrix = old.encoder.transform(X)[kept]
    except AutostackError:
        return None
    is_same = (
        np.array_equal(target, old.y)
        and np.array_equal(matrix.values, old.X.values, equal_nan=True)
        and (old.X.words is None or not (matrix.words != old.X.words).nnz)
    )
    return np.flatnonzero(kept) if is_same else None
