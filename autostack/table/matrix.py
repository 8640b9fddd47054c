"""A table as learners see it: numbers, category codes and word counts."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

_BLOCK_CELLS = 2**18  # hashed at a time, so that the copies stay in the processor's cache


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
    directions : tuple of int
        For each column, 1 if the prediction must never fall as it rises, -1 if it must never rise,
        and otherwise 0. Of two classes, that is the second's probability. Empty if all are 0.
    strings : ndarray of objects, or None
        What `values` cannot hold, in a column for each category and text: the levels that training
        lacked, and the texts. Only a `reversible` encoder keeps them.
    kinds : mapping of str to Column
        How a `reversible` encoder read each column, by which `to_frame` gives them back.
    is_raw : bool
        Whether these are the columns before the user's preprocessor, which no learner reads.
    cache : dict
        Encodings that fits on these rows can share. It is neither copied nor pickled.
    """

    values: np.ndarray
    levels: np.ndarray
    names: tuple[str, ...]
    words: sparse.csr_matrix | None = None
    word_columns: tuple[int, ...] = ()
    embedded: tuple[int, ...] = ()
    directions: tuple[int, ...] = ()
    strings: np.ndarray | None = None
    kinds: Mapping[str, Any] = field(default_factory=dict, repr=False, metadata={"stored": False})
    is_raw: bool = False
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

    def row_hashes(self, columns: np.ndarray | None = None, words: bool = True) -> np.ndarray:
        """Hash each row's values in these columns, and its words, to 64 bits.

        By default all columns count but the embeddings, whose last digits differ between
        processors. The words of the text stand for them.
        """
        if columns is None:
            columns = np.delete(np.arange(self.shape[1]), self.embedded)
        odd = pd.util.hash_array(columns) | np.uint64(1)
        parts = []
        for block in np.array_split(self.values, 1 + self.values.size // _BLOCK_CELLS):
            bits = np.ascontiguousarray(canonical(block[:, columns])).view(np.uint64)
            bits = (bits ^ (bits >> np.uint64(32))) * odd
            parts.append((bits ^ (bits >> np.uint64(29))) @ odd)
        hashes = np.concatenate(parts)
        if words and self.words is not None:
            terms = self.words.tocoo()
            term_hashes = pd.util.hash_array(terms.col.astype(np.int64))
            np.add.at(hashes, terms.row, term_hashes * terms.data.astype(np.uint64))
        return hashes

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Matrix":
        if isinstance(rows, tuple):  # scikit-learn selects rows as X[rows, ...]
            rows = rows[0]
        words = None if self.words is None else self.words[rows]
        strings = None if self.strings is None else self.strings[rows]
        return replace(self, values=self.values[rows], words=words, strings=strings)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype=dtype, copy=copy)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "cache": {}}


def canonical(values: np.ndarray) -> np.ndarray:
    """Return the same numbers with one bit pattern for NaN and one for zero, ready for hashing."""
    return np.where(np.isnan(values), np.nan, values + 0.0)
