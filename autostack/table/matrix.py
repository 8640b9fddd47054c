"""A table as learners see it: numbers, category codes and word counts."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Matrix:
    """Typed features in which nothing was learned from labels or from other rows' values.

    Scaling, imputing and the like come later, inside each fit, from its training rows alone.
    """

    values: np.ndarray  # float64, finite or NaN; a category is its code, NaN if absent or unseen
    levels: np.ndarray  # per column of `values`: its number of categories, or 0 for a number
    names: tuple[str, ...]  # per column of `values`, as reports show it
    words: sparse.csr_matrix | None = None  # term counts: an equal block for each `word_columns`
    word_columns: tuple[int, ...] = ()  # a category's position in `values`, or -1 for free text
    embedded: tuple[int, ...] = ()  # the columns of `values` that are embeddings of text
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)  # encodings

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def plain_values(self) -> np.ndarray:
        """Without the embeddings."""
        return np.delete(self.values, self.embedded, axis=1) if self.embedded else self.values

    @property
    def plain_levels(self) -> np.ndarray:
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
