"""Dividing rows into those that train and those that are predicted, by their groups and order."""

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
HOLDOUT_PIECES = 50


def make_splits(
    cv: Any, rows: Rows, *, stratify: bool, shuffle: bool, random_state: Any
) -> list[Split]:
    """The (train, test) positions that `cv` stands for."""
    splits: Iterable[Split]
    if isinstance(cv, Integral) and int(cv) >= 2:
        splits = _folds(int(cv), rows, stratify, shuffle, random_state)
    elif isinstance(cv, Real) and 0 < float(cv) < 1:
        seed = _seed(random_state)
        late = holdout(rows, float(cv), stratify=stratify, shuffle=shuffle, seed=seed)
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
    return splits_by_fold(rows, fold_numbers(rows, n_folds, stratify, _seed(random_state)))


def _seed(random_state: Any) -> int:
    return check_random_state(random_state).randint(2**31 - 1)


def fold_numbers(rows: Rows, n_folds: int, stratify: bool, seed: int) -> np.ndarray:
    labels = rows.y if stratify else None
    return assign_folds(
        len(rows.y), n_folds, labels=labels, groups=rows.groups, order=rows.order, seed=seed
    )


def splits_by_fold(rows: Rows, fold: np.ndarray) -> list[Split]:
    """Each fold against the others; in time order, against those before it."""
    numbers = np.unique(fold)
    if rows.order is None:
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in numbers]
    return [(np.flatnonzero(fold < k), np.flatnonzero(fold == k)) for k in numbers[1:]]


def halves(rows: Rows, stratify: bool = False) -> list[Split]:
    """The cheapest cross-fitting. In time order it is one split; with a single group, none."""
    weight = np.ones(len(rows.y)) if rows.sample_weight is None else rows.sample_weight
    splits = splits_by_fold(rows, fold_numbers(rows, 2, stratify, seed=0))
    return [(train, test) for train, test in splits if weight[train].any() and weight[test].any()]


def holdout(rows: Rows, share: float, *, stratify: bool, shuffle: bool, seed: int) -> np.ndarray:
    """True for about that share of the rows, in whole groups; the latest, if there is an order."""
    n_rows, held = len(rows.y), np.zeros(len(rows.y), bool)
    strata = rows.y if stratify else np.zeros(n_rows)
    if rows.order is not None or rows.groups is not None:
        piece = fold_numbers(rows, HOLDOUT_PIECES, stratify, seed)
        if rows.order is None:
            piece = np.random.default_rng(seed).permutation(piece.max() + 1)[piece]
        from_the_end = np.cumsum(np.bincount(piece)[::-1])[::-1]
        return piece >= np.abs(from_the_end - share * n_rows).argmin()
    if shuffle:
        held[sample(strata, max(1, round(share * n_rows)), seed)] = True
        return held
    for stratum in np.unique(strata):  # the last rows of each
        own = np.flatnonzero(strata == stratum)
        held[own] = (np.arange(len(own)) + 0.5) / len(own) > 1 - share
    return held


def sample(strata: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The positions of that many rows, with the strata in proportion."""
    shuffled = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    return np.sort(shuffled[((np.arange(count) + 0.5) * len(strata) / count).astype(int)])


def _from_splitter(splitter: Any, rows: Rows) -> Iterable[Split]:
    if rows.order is None:
        return splitter.split(rows.X, rows.y, rows.groups)
    # Splitters such as TimeSeriesSplit take the rows' order for time's.
    by_time = np.argsort(rows.order, kind="stable")
    rows = rows.take(by_time)
    splits = splitter.split(rows.X, rows.y, rows.groups)
    return [(by_time[train], by_time[test]) for train, test in splits]
