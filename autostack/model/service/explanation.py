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

PREDICTIONS_PER_ROW = 400  # unless one walk there and back takes more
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
    width = len(sources)
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(width), (len(starts), 1)), axis=1)
    turns = np.vstack([orders, width - 1 - orders])  # per walk, the step at which a source joins
    walks = len(turns)
    # A walk's ends are known: only the stops between them need predicting.
    joined = (turns[:, None, :] < np.arange(1, width)[:, None]).reshape(-1, width)
    start_of_walk = np.arange(walks) % len(starts)
    first, last = predict(starts)[start_of_walk], predict(X)

    found = np.empty((len(X), width))
    at_once = max(1, _batch_rows(X) // max(1, len(joined)))
    for begin in range(0, len(X), at_once):
        rows = np.arange(begin, min(begin + at_once, len(X)))
        path = np.empty((len(rows), walks, width + 1))
        path[:, :, 0] = first[:, outputs[rows]].T
        path[:, :, -1] = last[rows, outputs[rows], None]
        if width > 1:
            own = np.repeat(rows, len(joined))
            others = np.tile(np.repeat(start_of_walk, width - 1), len(rows))
            stops = _mixed(X[own], starts[others], np.tile(joined, (len(rows), 1)), sources)
            predicted = predict(stops)[np.arange(len(own)), outputs[own]]
            path[:, :, 1:-1] = predicted.reshape(len(rows), walks, width - 1)
        found[rows] = np.take_along_axis(np.diff(path), turns[None], axis=2).mean(axis=1)
    return found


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
