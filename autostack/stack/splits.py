"""Which rows train the members, and on which they predict for the meta-learner."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils import check_random_state

from autostack.errors import AutostackError
from autostack.validation.folds import assign_folds
from autostack.validation.rows import Rows

Split = tuple[np.ndarray, np.ndarray]


def make_splits(
    cv: Any, rows: Rows, *, stratify: bool, shuffle: bool, random_state: Any
) -> list[Split]:
    """The (train, test) positions that `cv` stands for."""
    splits: Iterable[Split]
    if isinstance(cv, Integral) and int(cv) >= 2:
        splits = _folds(int(cv), rows, stratify, shuffle, random_state)
    elif isinstance(cv, Real) and 0 < float(cv) < 1:
        late = _progress(rows, stratify, shuffle, random_state) > 1 - float(cv)
        splits = [(np.flatnonzero(~late), np.flatnonzero(late))]
    elif hasattr(cv, "split") and not isinstance(cv, str):
        splits = _from_splitter(cv, rows)
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        splits = cv
    else:
        raise AutostackError(
            f"cv cannot be {cv!r}. Give at least 2 folds, a holdout fraction, a splitter, "
            "a list of (train, test) positions, 'in-sample' or 'prefit'."
        )
    splits = list(splits)
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise AutostackError(
            "cv leaves no rows to train on or none to predict: "
            "there are too few rows, groups or points in time for it."
        )
    everything = np.arange(len(rows.y))  # indexing it turns masks and lists into positions
    return [(everything[train], everything[test]) for train, test in splits]


def _folds(
    n_folds: int, rows: Rows, stratify: bool, shuffle: bool, random_state: Any
) -> Iterable[Split]:
    n_rows = len(rows.y)
    if rows.groups is None and rows.order is None:
        if n_rows < n_folds:
            raise AutostackError(f"{n_folds} folds need as many rows, but n_samples={n_rows}.")
        if stratify and np.bincount(rows.y).max() < n_folds:
            raise AutostackError(f"No class has a row for each of {n_folds} folds: lower cv.")
        kind = StratifiedKFold if stratify else KFold
        splitter = kind(n_folds, shuffle=shuffle, random_state=random_state if shuffle else None)
        return splitter.split(rows.y, rows.y)
    fold = assign_folds(
        n_rows,
        n_folds,
        labels=rows.y if stratify else None,
        groups=rows.groups,
        order=rows.order,
        seed=check_random_state(random_state).randint(2**31 - 1),
    )
    numbers = np.unique(fold)
    if rows.order is None:
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in numbers]
    return [(np.flatnonzero(fold < k), np.flatnonzero(fold == k)) for k in numbers[1:]]


def _progress(rows: Rows, stratify: bool, shuffle: bool, random_state: Any) -> np.ndarray:
    """How far through the table each row is, from 0 to 1. The holdout is the end."""
    n_rows, rng = len(rows.y), check_random_state(random_state)
    if rows.order is not None:
        return _quantiles(assign_folds(n_rows, n_rows, groups=rows.groups, order=rows.order))
    if rows.groups is not None:
        names, codes = np.unique(rows.groups, return_inverse=True)
        return _quantiles(rng.permutation(len(names))[codes])
    places = rng.permutation(n_rows) if shuffle else np.arange(n_rows)
    strata = rows.y if stratify else np.zeros(n_rows)
    progress = np.empty(n_rows)
    for stratum in np.unique(strata):
        progress[strata == stratum] = _quantiles(places[strata == stratum])
    return progress


def _quantiles(values: np.ndarray) -> np.ndarray:
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(sizes) - sizes / 2) / len(values))[codes]


def _from_splitter(splitter: Any, rows: Rows) -> Iterable[Split]:
    if rows.order is None:
        return splitter.split(rows.X, rows.y, rows.groups)
    # Splitters such as TimeSeriesSplit take the rows' order for time's.
    by_time = np.argsort(rows.order, kind="stable")
    rows = rows.take(by_time)
    splits = splitter.split(rows.X, rows.y, rows.groups)
    return [(by_time[train], by_time[test]) for train, test in splits]
