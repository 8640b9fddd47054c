"""A table as learners see it: numbers, category codes and word counts."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Matrix:
    """Typed features in which nothing was learned from labels or from other rows' values.

    Scaling, imputing and the like come later, inside each fit, from its training rows alone.
    Indexing selects rows, and `numpy.asarray` gives `values`.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns)
        Finite floats, or NaN for a missing value. A category is its code, or NaN if it is unseen.
    levels : ndarray of shape (n_columns,)
        The number of levels of each category, and 0 for each number.
    names : tuple of str
        The name of each column of `values`, as reports show it.
    words : sparse matrix or None
        Hashed counts of words, in one block of equal width for each of `word_columns`.
    word_columns : tuple of int
        For each block of `words`, the position of its category in `values`, or -1 for free text.
    embedded : tuple of int
        The positions in `values` of the embeddings of text.
    cache : dict
        Encodings that fits on these rows can share. It is neither copied nor pickled.
    """

    values: np.ndarray
    levels: np.ndarray
    names: tuple[str, ...]
    words: sparse.csr_matrix | None = None
    word_columns: tuple[int, ...] = ()
    embedded: tuple[int, ...] = ()
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """Return the shape of `values`."""
        return self.values.shape

    @property
    def plain_values(self) -> np.ndarray:
        """Return `values` without the embeddings."""
        return np.delete(self.values, self.embedded, axis=1) if self.embedded else self.values

    @property
    def plain_levels(self) -> np.ndarray:
        """Return `levels` without the embeddings."""
        return np.delete(self.levels, self.embedded)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Matrix":
        if isinstance(rows, tuple):  # scikit-learn selects rows as X[rows, ...]
            rows = rows[0]
        words = None if self.words is None else self.words[rows]
        return replace(self, values=self.values[rows], words=words)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "cache": {}}
