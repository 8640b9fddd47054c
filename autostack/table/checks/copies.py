"""Rows that are copies of each other, and so must not end up on both sides of a split."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from autostack.table.columns import Date, Time
from autostack.table.encoder import TableEncoder
from autostack.table.matrix import Matrix

_MIN_DIFFERENT_ROWS = 15
_BEYOND_CHANCE = 4  # times the repeated rows that chance explains, give or take
_MAX_REMEASURED = 20  # equal rows with differing targets; more are a history, such as a shop's
_MAX_SERIAL_COLUMNS = 2
_RESTAMPED = 0.01  # of the rows; a smaller share that differs in a stamp may be chance
_EPOCH = 1e9  # time stamps as numbers are beyond this
_BLOCK_CELLS = 2**18


class Copies(NamedTuple):
    codes: np.ndarray  # for each row; copies share one
    stamps: tuple[str, ...]  # the columns in which they may differ


def find_copies(X: Matrix, y: np.ndarray, encoder: TableEncoder) -> Copies | None:
    """Rows that are equal but for time stamps and serial numbers; None if chance explains them."""
    stamps = _stamps(X, encoder)
    for ignored in dict.fromkeys([stamps, ()]):
        columns = np.flatnonzero([source not in ignored for source in encoder.sources_])
        columns = np.setdiff1d(columns, X.embedded)  # the words stand for them
        codes = _equal_rows(X, columns, y)
        if codes is not None and (not ignored or codes.max() < (1 - _RESTAMPED) * len(X) - 1):
            return Copies(codes, ignored)
    return None


def _stamps(X: Matrix, encoder: TableEncoder) -> tuple[str, ...]:
    """The dates and times, and the one or two columns that give each row a number of its own."""
    moments = [name for name, kind in encoder.kinds_.items() if isinstance(kind, Date | Time)]
    serial = [
        source
        for source, values in zip(encoder.sources_, X.values.T, strict=True)
        if source not in moments and _is_serial(values[:200]) and _is_serial(values)
    ]
    return (*moments, *serial) if len(serial) <= _MAX_SERIAL_COLUMNS else tuple(moments)


def _is_serial(values: np.ndarray) -> bool:
    whole = ((values % 1 == 0) | (values > _EPOCH)).all()
    return bool(whole and len(pd.unique(values)) > 0.95 * len(values))


def _equal_rows(X: Matrix, columns: np.ndarray, y: np.ndarray) -> np.ndarray | None:
    """Codes of the rows that are equal in these columns and in their text, beyond chance.

    In a table of a few small categories, the left half of a row also turns up beside other right
    halves, and the reverse. How often it does says how many twins the row should have by chance.
    """
    has_text = -1 in X.word_columns
    if len(columns) < 2 and not has_text:
        return None
    halves = [_row_hashes(X.values, half) for half in np.split(columns, [len(columns) // 2])]
    if X.words is not None and has_text:  # it is as telling as many columns, so both halves get it
        digest = X.words.copy()
        digest.data = digest.data * np.sin(digest.indices + 1.0)
        text = _row_hashes(np.asarray(digest.sum(axis=1)), np.arange(1))
        halves = [half + text for half in halves]
    rows, distinct = pd.factorize(halves[0] * np.uint64(3) + halves[1])
    if not _MIN_DIFFERENT_ROWS <= len(distinct) < len(X):
        return None
    twins = _sharing(rows)
    left, right = (_sharing(pd.factorize(half)[0]) for half in halves)
    by_chance = (left - twins) * (right - twins) / len(X)
    # A row that makes up a tenth of the table is a default, such as all zeros, not a copy.
    copied = (twins > 1) & (by_chance < 1) & (twins <= max(2, len(X) / 10))
    expected = -np.expm1(-by_chance).sum()
    if copied.sum() <= _BEYOND_CHANCE * (expected + np.sqrt(expected)):
        return None
    few_categories = not has_text and len(columns) < 4 and X.levels[columns].any()
    if copied.mean() > 0.5 and (few_categories or _are_histories(y, rows, twins)):
        return None  # separate events, such as the sales of a product at its one price
    return pd.factorize(np.where(copied, rows, len(X) + np.arange(len(X))))[0]


def _are_histories(y: np.ndarray, rows: np.ndarray, twins: np.ndarray) -> bool:
    first = np.unique(rows, return_index=True)[1]
    disagreeing = np.count_nonzero(y != y[first][rows]) / (len(rows) - len(first))
    return bool(disagreeing > 0.1 and np.median(twins) > _MAX_REMEASURED)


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


def _row_hashes(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    odd = pd.util.hash_array(columns) | np.uint64(1)
    hashes = []
    for block in np.array_split(values, 1 + values.size // _BLOCK_CELLS):
        bits = np.ascontiguousarray(canonical(block[:, columns])).view(np.uint64)
        bits = (bits ^ (bits >> np.uint64(32))) * odd
        hashes.append((bits ^ (bits >> np.uint64(29))) @ odd)
    return np.concatenate(hashes)


def _sharing(codes: np.ndarray) -> np.ndarray:
    """For each row, how many rows have its code."""
    return np.bincount(codes)[codes]
