"""Rows that are copies of each other, and so must not end up on both sides of a split."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from autostack.table.matrix import Matrix

_MIN_DIFFERENT_ROWS = 15
_BEYOND_CHANCE = 4  # times as many repeated rows as chance explains


def find_copies(X: Matrix, y: np.ndarray) -> np.ndarray | None:
    """A code for each row, shared by copies; None if chance explains the repeats.

    In a table of a few small categories, the left half of a row also turns up beside other right
    halves, and the reverse. How often it does says how many twins the row should have by chance.
    """
    columns = list(X.values.T)
    if X.words is not None:  # a text is as telling as many columns, so it goes in both halves
        digest = X.words @ np.random.default_rng(0).random(X.words.shape[1])
        columns = [digest, *columns, digest]
    if len(columns) < 2:
        return None
    left, right = _row_codes(columns[: len(columns) // 2]), _row_codes(columns[len(columns) // 2 :])
    rows = pd.factorize(left * len(X) + right)[0]
    twins = _sharing(rows)
    by_chance = (_sharing(left) - twins) * (_sharing(right) - twins) / len(X)
    # A row that makes up a tenth of the table is a default, such as all zeros, not a copy.
    copied = (twins > 1) & (by_chance < 1) & (twins <= max(2, len(X) / 10))
    expected = -np.expm1(-by_chance).sum()
    if rows.max() + 1 < _MIN_DIFFERENT_ROWS or copied.sum() <= _BEYOND_CHANCE * expected:
        return None
    if copied.mean() > 0.5 and _are_observations(X, y, rows):
        return None
    return pd.factorize(np.where(copied, rows, len(X) + np.arange(len(X))))[0]


def _are_observations(X: Matrix, y: np.ndarray, rows: np.ndarray) -> bool:
    """Whether equal rows are separate events, such as the sales of a product at its one price."""
    first = np.unique(rows, return_index=True)[1]
    disagreeing = np.count_nonzero(y != y[first][rows]) / (len(rows) - len(first))
    return bool(disagreeing > 0.1 or (X.words is None and X.shape[1] < 4 and X.levels.any()))


def merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    """The finest groups that split none of either kind; None if that leaves too few for folds."""
    size = len(first)
    links = sparse.coo_matrix((np.ones(size), (first, size + second)), shape=(2 * size, 2 * size))
    merged = pd.factorize(connected_components(links, directed=False)[1][first])[0]
    grown = np.bincount(merged).max() > max(size / 3, np.bincount(first).max())
    return None if grown or merged.max() < min(4, first.max()) else merged


def canonical(values: np.ndarray) -> np.ndarray:
    """The same numbers with one bit pattern for NaN and one for zero."""
    return np.where(np.isnan(values), np.nan, values + 0.0)


def _row_codes(columns: list[np.ndarray]) -> np.ndarray:
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        hashes = pd.util.hash_array(hashes ^ canonical(column).view(np.uint64)) + np.uint64(1)
    return pd.factorize(hashes)[0]


def _sharing(codes: np.ndarray) -> np.ndarray:
    """For each row, how many rows have its code."""
    return np.bincount(codes)[codes]
