"""Shapley values of a whole stack, in the user's own columns.

A walk starts at a background row and takes on the explained row's columns one at a time; what
each step moves the prediction is that column's credit. The credits of a walk add up exactly.
Each order is also walked in reverse, which makes effects of pairs of columns exact, so that few
walks are enough. Every row takes the same walks, so its result does not depend on its batch.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from autostack.model.service.background import MAX_SLICES, Background
from autostack.model.service.sources import Sources
from autostack.table.matrix import Matrix

Predict = Callable[[Matrix], np.ndarray]  # a column for each class, or one in all

PREDICTIONS_PER_ROW = 300  # at most, unless one walk there and back takes more
PREDICTIONS_FOR_IMPORTANCE = 6_000
MAX_BATCH_ROWS = 20_000
MAX_BATCH_CELLS = 2_000_000


def starting_rows(background: Background) -> Matrix:
    """The rows that predictions are explained against: fewer, the longer a walk is."""
    count = PREDICTIONS_PER_ROW // (2 * len(background.sources))
    return background.rows(int(np.clip(count, 1, MAX_SLICES)))


def contributions(
    predict: Predict, X: Matrix, outputs: np.ndarray, starts: Matrix, sources: Sources
) -> np.ndarray:
    """Rows by sources. `outputs` says for each row which column of `predict` to explain."""
    width, random = len(sources), np.random.default_rng(0)
    orders = random.permuted(np.tile(np.arange(width), (len(starts), 1)), axis=1)
    orders = np.vstack([orders, orders[:, ::-1]])  # per walk, the source that joins at each step
    turns = np.argsort(orders, axis=1)  # and the step at which each source joins
    walks = np.arange(len(orders))
    start_of = walks % len(starts)
    first, last = predict(starts)[start_of], predict(X)

    found = np.empty((len(X), width))
    at_once = max(1, _batch_rows(X) // orders.size)
    for begin in range(0, len(X), at_once):
        rows = np.arange(begin, min(begin + at_once, len(X)))
        path = np.full((len(rows), len(walks), width + 1), np.nan)
        path[:, :, 0] = first[:, outputs[rows]].T
        path[:, :, -1] = last[rows, outputs[rows], None]
        # The ends are known, and a step that changes no cell needs no prediction either.
        moves = _differing(X[rows], starts, sources)[:, start_of[:, None], orders]
        row, walk, step = np.nonzero(moves[:, :, :-1])
        if len(row):
            joined = turns[walk] <= step[:, None]
            predicted = predict(_mixed(X[rows[row]], starts[start_of[walk]], joined, sources))
            path[row, walk, step + 1] = predicted[np.arange(len(row)), outputs[rows[row]]]
        known = np.maximum.accumulate(np.where(np.isnan(path), 0, np.arange(width + 1)), axis=2)
        gains = np.diff(np.take_along_axis(path, known, axis=2))
        found[rows] = gains[:, walks[:, None], turns].mean(axis=1)
    return found


def _differing(X: Matrix, starts: Matrix, sources: Sources) -> np.ndarray:
    """Rows by starts by sources: whether the two may differ there."""
    own, other = X.values[:, None], starts.values[None]
    unequal = (own != other) & ~(np.isnan(own) & np.isnan(other))
    differs = np.ones((len(X), len(starts), len(sources)), bool)
    valued, main = sources.main_values()
    differs[:, :, valued] = np.logical_or.reduceat(unequal, main, axis=2)
    differs[:, :, sources.with_words] = True
    return differs


def rows_for_importance(background: Background) -> Matrix:
    count = PREDICTIONS_FOR_IMPORTANCE // len(background.sources)
    return background.rows(int(np.clip(count, MAX_SLICES // 2, 8 * MAX_SLICES)))


def importances(predict: Predict, X: Matrix, sources: Sources) -> np.ndarray:
    """Per source, how far a prediction moves on average when that column is shuffled."""
    usual, shuffled = predict(X), X[np.random.default_rng(0).permutation(len(X))]
    found, at_once = [], max(1, _batch_rows(X) // len(X))
    for begin in range(0, len(sources), at_once):
        chosen = np.arange(begin, min(begin + at_once, len(sources)))
        rows = np.tile(np.arange(len(X)), len(chosen))
        kept = np.repeat(chosen, len(X))[:, None] != np.arange(len(sources))
        predicted = predict(_mixed(X[rows], shuffled[rows], kept, sources))
        moves = np.abs(predicted - usual[rows]).max(axis=1)
        found.append(moves.reshape(len(chosen), len(X)).mean(axis=1))
    return np.concatenate(found)


def _batch_rows(X: Matrix) -> int:
    words_per_row = 0 if X.words is None else X.words.nnz // max(1, len(X))
    return min(MAX_BATCH_ROWS, MAX_BATCH_CELLS // (1 + X.shape[1] + words_per_row))


def _mixed(own: Matrix, other: Matrix, from_own: np.ndarray, sources: Sources) -> Matrix:
    """Rows that take the sources marked in `from_own` from `own`, and the rest from `other`."""
    values = np.where(from_own[:, sources.of_values], own.values, other.values)
    if own.words is None:
        return replace(own, values=values)
    words = _words_kept(own, from_own, sources) + _words_kept(other, ~from_own, sources)
    return replace(own, values=values, words=words)


def _words_kept(X: Matrix, kept: np.ndarray, sources: Sources) -> sparse.csr_matrix:
    assert X.words is not None
    words = X.words.copy()
    words.data *= kept[np.repeat(np.arange(len(X)), np.diff(words.indptr)), sources.of_words(X)]
    words.eliminate_zeros()
    return words
