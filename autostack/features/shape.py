"""The size of a fit, from which its cost is guessed and its defaults are chosen."""

import math
from dataclasses import dataclass

from autostack.features.topics import N_TOPICS
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    n_classes: int  # 0 for regression
    seconds: float = math.inf  # what the time limit can comfortably give it

    @classmethod
    def of(cls, X: Matrix, rows: int, objective: Objective) -> "Shape":
        """Of a fit on that many of X's rows."""
        columns = X.shape[1] + (0 if X.words is None else N_TOPICS)
        return cls(max(2, rows), columns, objective.n_classes)

    @property
    def outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1
