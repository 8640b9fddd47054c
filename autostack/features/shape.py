"""The size of a fit, from which its cost is guessed and its defaults are chosen."""

import math
from dataclasses import dataclass

import numpy as np

from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective

SAMPLE_ROWS = 500
SPARSE = 0.7  # the share of its rows in which a sparse column has its usual value


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    objective: Objective
    seconds: float = math.inf  # what the time limit can comfortably give it
    sparse_columns: int = 0  # those of the columns that have one value in most rows
    sparse_cells: float = 0  # how many other values a row has in them
    terms: float = 0  # words and word pairs in a row
    free_text: bool = False
    embedded: bool = False

    @classmethod
    def of(cls, X: Matrix, rows: int, objective: Objective) -> "Shape":
        """Of a fit on that many of X's rows."""
        values = np.nan_to_num(X[:: len(X) // SAMPLE_ROWS + 1].plain_values)
        usual = (values == np.median(values, axis=0)).mean(axis=0)
        return cls(
            max(2, rows),
            values.shape[1],
            objective,
            sparse_columns=int((usual > SPARSE).sum()),
            sparse_cells=float((1 - usual)[usual > SPARSE].sum()),
            terms=0 if X.words is None else X.words.nnz / len(X),
            free_text=-1 in X.word_columns,
            embedded=bool(X.embedded),
        )

    @property
    def n_classes(self) -> int:
        return self.objective.n_classes

    @property
    def cells(self) -> float:
        """How many values a row has, for a learner that skips each sparse column's usual one."""
        return self.columns - self.sparse_columns + self.sparse_cells

    @property
    def outputs(self) -> int:
        """How many scores a row needs. Quantiles need a centre and two tails at most."""
        return self.n_classes if self.n_classes > 2 else min(3, len(self.objective.quantiles)) or 1
