"""Shapley values of a whole stack, in the user's own columns.

A walk starts at a background row and takes on the explained row's columns one at a time; what
each step moves the prediction is that column's credit. The credits of a walk add up exactly.
Each order is also walked in reverse, which makes effects of pairs of columns exact, so that few
walks are enough. Every row takes the same walks, so its result does not depend on its batch.

The background rows are made up, since a model must not carry real ones. On six columns with strong
interactions, the values lie 12% to 18% from the exact ones against the whole table.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from autostack.errors import AutostackError
from autostack.model.service.sources import Sources
from autostack.table.frames import to_frame
from autostack.table.matrix import Matrix

Predict = Callable[[Matrix], np.ndarray]  # a column for each class, or one in all

PREDICTIONS_PER_ROW = 300  # at most, unless one walk there and back takes more
PREDICTIONS_FOR_IMPORTANCE = 6_000  # about as many as explaining twenty rows takes
PREDICTIONS_FOR_EFFECT = 2_560  # 128 rows at each of twenty values
MAX_BATCH_ROWS = 20_000
MAX_BATCH_CELLS = 2_000_000  # these two bound the memory of one call of `predict`

DIRECTIONS = ("up", "down", "both")
ROUNDING = 1e-9  # of a row's largest contribution, below which another has no direction

MAX_SLICES = 64  # of a column's distribution, which keeps a wide table's background small
MAX_WORDS = 5_000  # the commonest, for the same reason
FEWEST_ROWS = 5  # behind a kept number or word, so that neither gives one row away


@dataclass(frozen=True, eq=False)
class Background:
    """Each training column's own distribution. Nothing says which values went together."""

    sources: Sources
    empty: Matrix  # no rows, but the columns of the table
    slices: np.ndarray  # a value for each equal slice of each sorted column
    words: np.ndarray  # columns of `Matrix.words`
    word_frequencies: np.ndarray  # the fraction of the rows that hold each
    # For the user's own code, which may count on a comma or an @: a string's shape, by column.
    shapes: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, X: Matrix, sources: Sources) -> "Background":
        """Summarise a training matrix."""
        count = int(np.clip(len(X) // FEWEST_ROWS, 1, MAX_SLICES))
        slices = np.empty((count, X.shape[1]))
        for source in np.unique(sources.of_values):
            parts = np.flatnonzero(sources.of_values == source)
            if sources.kinds[source] == "text":
                slices[:, parts] = _slice_embeddings(np.nan_to_num(X.values[:, parts]), count)
            else:
                slices[:, parts] = _slice_values(X.values[:, parts], count, X.levels[parts[0]] > 0)
        found = np.zeros(0, int) if X.words is None else X.words.indices
        words, rows_with = np.unique(found, return_counts=True)
        common = np.argsort(-rows_with, kind="stable")[:MAX_WORDS]
        common = common[rows_with[common] >= FEWEST_ROWS]
        frame = to_frame(X) if sources.of_strings else {}
        shapes = {sources.names[at]: _shape(frame[sources.names[at]]) for at in sources.of_strings}
        frequencies = rows_with[common] / len(X)
        return cls(sources, X[np.arange(0)], slices, words[common], frequencies, shapes)

    def slices_of(self, name: str) -> np.ndarray:
        """Return the slices of one source that are not missing. Those of a date are in days."""
        first_part = self.sources.of_values == self.sources.names.index(name)
        slices = self.slices[:, np.flatnonzero(first_part)[:1]]
        return slices[~np.isnan(slices)]

    def rows(self, count: int) -> Matrix:
        """Make up rows in which each column covers its distribution evenly, in its own order."""
        like, random = self.empty, np.random.default_rng(0)
        evenly = np.tile(_middles(len(self.slices), count), (len(self.sources), 1))
        chosen = random.permuted(evenly, axis=1)[self.sources.of_values].T
        values = np.take_along_axis(self.slices, chosen, axis=0)
        if self.shapes:
            texts = [
                text if like.kinds[name].kind == "text" else ""
                for name, text in self.shapes.items()
            ]
            like = replace(like, strings=np.tile(np.array(texts, object), (count, 1)))
        if like.words is None:
            return replace(like, values=values)
        row, word = np.nonzero(random.random((count, len(self.words))) < self.word_frequencies)
        counts = np.ones(len(row), like.words.dtype), (row, self.words[word])
        words = sparse.csr_matrix(counts, shape=(count, like.words.shape[1]))
        return replace(like, values=values, words=words)


def _shape(column: pd.Series) -> str:
    """Return a string of median length, with an x for each letter and a 0 for each digit."""
    strings = sorted(column.dropna(), key=len) or [""]
    return re.sub(r"[^\W\d]", "x", re.sub(r"\d", "0", strings[len(strings) // 2]))


def _slice_values(parts: np.ndarray, count: int, is_category: bool) -> np.ndarray:
    """Sort one source's rows into `count` equal slices, and return the middle row of each.

    A measurement is replaced by its slice's mean, which is no one row's value.
    """
    parts = parts[np.argsort(parts[:, 0])]
    middles = parts[_middles(len(parts), count)]
    if is_category or len(np.unique(parts[:, 0])) <= count:
        return middles
    for middle, values in zip(middles, np.array_split(parts[:, 0], count), strict=True):
        if not np.isnan(middle[0]):
            middle[0] = np.nanmean(values)
    return middles


def _slice_embeddings(embeddings: np.ndarray, count: int) -> np.ndarray:
    """Average slices along the first principal axis, as one embedding would give its text away."""
    centred = embeddings - embeddings.mean(axis=0)
    axis = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
    ranked = embeddings[np.argsort(centred @ axis)]
    return np.array([own.mean(axis=0) for own in np.array_split(ranked, count)])


def _middles(length: int, count: int) -> np.ndarray:
    """Return the middle position of each of `count` equal slices of a sequence."""
    return ((np.arange(count) + 0.5) * length / count).astype(int)


def starting_rows(background: Background) -> Matrix:
    """Make the rows that predictions are explained against: fewer, the longer a walk is."""
    count = PREDICTIONS_PER_ROW // (2 * len(background.sources))
    return background.rows(int(np.clip(count, 1, MAX_SLICES)))


def contributions(
    predict: Predict, X: Matrix, outputs: np.ndarray, starts: Matrix, sources: Sources
) -> np.ndarray:
    """Estimate the Shapley values, with a row for each row of X and a column for each source.

    `outputs` says for each row which column of `predict` to explain.
    """
    width, random = len(sources), np.random.default_rng(0)
    orders = random.permuted(np.tile(np.arange(width), (len(starts), 1)), axis=1)
    orders = np.vstack([orders, orders[:, ::-1]])  # per walk, the source that joins at each step
    turns = np.argsort(orders, axis=1)  # and the step at which each source joins
    walks = np.arange(len(orders))
    start_of = walks % len(starts)
    first, last = predict(starts)[start_of], predict(X)

    values = np.empty((len(X), width))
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
        # A step that was skipped keeps the last prediction before it.
        known = np.maximum.accumulate(np.where(np.isnan(path), 0, np.arange(width + 1)), axis=2)
        gains = np.diff(np.take_along_axis(path, known, axis=2))
        values[rows] = gains[:, walks[:, None], turns].mean(axis=1)
    return values


def _differing(X: Matrix, starts: Matrix, sources: Sources) -> np.ndarray:
    """Tell, by row, start and source, whether the row may differ from the start there."""
    own, other = X.values[:, None], starts.values[None]
    unequal = (own != other) & ~(np.isnan(own) & np.isnan(other))
    differs = np.ones((len(X), len(starts), len(sources)), bool)
    valued, first = sources.first_columns()
    differs[:, :, valued] = np.logical_or.reduceat(unequal, first, axis=2)
    differs[:, :, [*sources.with_words, *sources.of_strings]] = True
    return differs


def check_reasons(count: int, direction: str) -> None:
    """Refuse a number or a direction of reasons that `reasons` cannot give."""
    if not isinstance(count, int | np.integer) or count < 1:
        raise AutostackError(f"The number of reasons must be 1 or more, not {count!r}.")
    if direction not in DIRECTIONS:
        raise AutostackError(f"The direction is 'up', 'down' or 'both', not {direction!r}.")


def reasons(
    contributions: pd.DataFrame, cells: pd.DataFrame, count: int, direction: str
) -> dict[str, Any]:
    """Rank the columns that moved each row's prediction most in a direction.

    `cells` has the rows' own values, under the same column names. The result has the columns
    of `SearchedModel.reasons`, in which a row with too few reasons has missing values.
    """
    moves, rows = contributions.to_numpy(), np.arange(len(contributions))
    strength = {"up": moves, "down": -moves, "both": np.abs(moves)}[direction]
    counts = strength > ROUNDING * np.abs(moves).max(axis=1, keepdims=True)
    strongest = np.argsort(-strength, axis=1, kind="stable")[:, :count]
    names = contributions.columns.to_numpy()
    values = cells[names].astype(object).to_numpy(na_value=None)
    columns = {}
    for rank, chosen in enumerate(strongest.T, start=1):
        given = counts[rows, chosen] | (direction == "both")
        value = np.where(given, values[rows, chosen], None)
        columns[f"reason_{rank}"] = pd.array(np.where(given, names[chosen], np.nan), "str")
        columns[f"value_{rank}"] = pd.Series(value, cells.index, dtype=object)
        columns[f"contribution_{rank}"] = np.where(given, moves[rows, chosen], np.nan)
    return columns


def rows_for_effect(background: Background, n_points: int) -> Matrix:
    """Make the rows that an effect is averaged over: fewer, the more points it has."""
    count = PREDICTIONS_FOR_EFFECT // n_points
    return background.rows(int(np.clip(count, MAX_SLICES // 2, 4 * MAX_SLICES)))


def effects(predict: Predict, X: Matrix, points: Matrix, name: str, sources: Sources) -> np.ndarray:
    """Average the predictions for X, with one source set in turn to that of each of `points`."""
    replaced = np.array([source == name for source in sources.names])
    means, at_once = [], max(1, _batch_rows(X) // len(X))
    for begin in range(0, len(points), at_once):
        chosen = np.arange(begin, min(begin + at_once, len(points)))
        rows = np.tile(np.arange(len(X)), len(chosen))
        from_point = np.tile(replaced, (len(rows), 1))
        predicted = predict(_mixed(points[chosen.repeat(len(X))], X[rows], from_point, sources))
        means.append(predicted.reshape(len(chosen), len(X), -1).mean(axis=1))
    return np.concatenate(means)


def rows_for_importance(background: Background) -> Matrix:
    """Make the rows that importance is measured on: fewer, the more sources there are."""
    count = PREDICTIONS_FOR_IMPORTANCE // len(background.sources)
    return background.rows(int(np.clip(count, MAX_SLICES // 2, 8 * MAX_SLICES)))


def importances(predict: Predict, X: Matrix, sources: Sources) -> np.ndarray:
    """Measure how far a prediction moves, on average, when each source is shuffled."""
    usual, shuffled = predict(X), X[np.random.default_rng(0).permutation(len(X))]
    means, at_once = [], max(1, _batch_rows(X) // len(X))
    for begin in range(0, len(sources), at_once):
        chosen = np.arange(begin, min(begin + at_once, len(sources)))
        rows = np.tile(np.arange(len(X)), len(chosen))
        kept = np.repeat(chosen, len(X))[:, None] != np.arange(len(sources))
        predicted = predict(_mixed(X[rows], shuffled[rows], kept, sources))
        moves = np.abs(predicted - usual[rows]).max(axis=1)
        means.append(moves.reshape(len(chosen), len(X)).mean(axis=1))
    return np.concatenate(means)


def _batch_rows(X: Matrix) -> int:
    """Return how many rows like these may be predicted at once."""
    words_per_row = 0 if X.words is None else X.words.nnz // max(1, len(X))
    return min(MAX_BATCH_ROWS, MAX_BATCH_CELLS // (1 + X.shape[1] + words_per_row))


def _mixed(own: Matrix, other: Matrix, from_own: np.ndarray, sources: Sources) -> Matrix:
    """Make rows that take the sources in the mask `from_own` from `own`, and else `other`'s."""
    values = np.where(from_own[:, sources.of_values], own.values, other.values)
    if sources.of_strings:
        assert own.strings is not None and other.strings is not None
        strings = np.where(from_own[:, sources.of_strings], own.strings, other.strings)
        other = replace(other, strings=strings)
    if own.words is None:
        return replace(other, values=values)
    words = _words_kept(own, from_own, sources) + _words_kept(other, ~from_own, sources)
    return replace(other, values=values, words=words)


def _words_kept(X: Matrix, kept: np.ndarray, sources: Sources) -> sparse.csr_matrix:
    """Return the word counts of X, without those of the sources that a row does not keep."""
    assert X.words is not None
    words = X.words.copy()
    words.data *= kept[words.tocoo().row, sources.of_words(words)]
    words.eliminate_zeros()
    return words
