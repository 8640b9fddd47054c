"""Made-up rows that stand for the training table, since a model must not carry real ones."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from autostack.model.service.sources import Sources
from autostack.table.matrix import Matrix

MAX_SLICES = 64
MAX_WORDS = 5_000
FEWEST_ROWS = 5  # that a kept number is the mean of, and that a kept word occurs in


@dataclass(frozen=True, eq=False)
class Background:
    """Each column's distribution by itself. Nothing says which values went together."""

    sources: Sources
    empty: Matrix  # no rows, but the columns of the table
    slices: np.ndarray  # a value for each equal slice of each sorted column
    words: np.ndarray  # columns of `Matrix.words`
    word_shares: np.ndarray  # of the rows that hold each

    @classmethod
    def of(cls, X: Matrix, sources: Sources) -> "Background":
        count = int(np.clip(len(X) // FEWEST_ROWS, 1, MAX_SLICES))
        slices = np.empty((count, X.shape[1]))
        for source in np.unique(sources.of_values):
            parts = np.flatnonzero(sources.of_values == source)
            if sources.kinds[source] == "text":
                slices[:, parts] = _blended(np.nan_to_num(X.values[:, parts]), count)
            else:
                slices[:, parts] = _sliced(X.values[:, parts], count, X.levels[parts[0]] > 0)
        found = np.zeros(0, int) if X.words is None else X.words.indices
        words, rows_with = np.unique(found, return_counts=True)
        common = np.argsort(-rows_with, kind="stable")[:MAX_WORDS]
        common = common[rows_with[common] >= FEWEST_ROWS]
        return cls(sources, X[np.arange(0)], slices, words[common], rows_with[common] / len(X))

    def rows(self, count: int) -> Matrix:
        """Rows in which each column covers its distribution evenly, in an order of its own."""
        like, random = self.empty, np.random.default_rng(0)
        evenly = np.tile(_middles(len(self.slices), count), (len(self.sources), 1))
        chosen = random.permuted(evenly, axis=1)[self.sources.of_values].T
        values = np.take_along_axis(self.slices, chosen, axis=0)
        if like.words is None:
            return replace(like, values=values)
        row, word = np.nonzero(random.random((count, len(self.words))) < self.word_shares)
        counts = np.ones(len(row), like.words.dtype), (row, self.words[word])
        words = sparse.csr_matrix(counts, shape=(count, like.words.shape[1]))
        return replace(like, values=values, words=words)


def _sliced(parts: np.ndarray, count: int, is_category: bool) -> np.ndarray:
    """The middle of each slice of one source. Of a measurement, the mean: that is nobody's."""
    parts = parts[np.argsort(parts[:, 0])]
    middles = parts[_middles(len(parts), count)]
    if is_category or len(np.unique(parts[:, 0])) <= count:
        return middles
    for middle, values in zip(middles, np.array_split(parts[:, 0], count), strict=True):
        if not np.isnan(middle[0]):
            middle[0] = np.nanmean(values)
    return middles


def _blended(embeddings: np.ndarray, count: int) -> np.ndarray:
    """The means of slices along the main axis, as one row's embedding would give its text away."""
    centred = embeddings - embeddings.mean(axis=0)
    axis = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
    ranked = embeddings[np.argsort(centred @ axis)]
    return np.array([own.mean(axis=0) for own in np.array_split(ranked, count)])


def _middles(length: int, count: int) -> np.ndarray:
    return ((np.arange(count) + 0.5) * length / count).astype(int)
