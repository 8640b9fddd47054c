"""The task: what kind of target is predicted, and its classes."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True, eq=False)
class Task:
    """The kind of target and, for a classification, its one list of classes.

    Inside the engine a label is its position in `classes`, and a prediction is a matrix with one
    column for each class. A regression has one column, or one for each quantile.
    """

    kind: Literal["binary", "multiclass", "regression"]
    classes: np.ndarray | None = None  # the user's own labels, sorted
    positive: int | None = None  # the position of the positive class, if there are two
    reason: str = ""  # why the task was taken to be of this kind

    @property
    def n_classes(self) -> int:
        """Return the number of classes, which is zero for a regression."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def positive_label(self) -> Any:
        """Return the user's label of the positive class, or None unless there are two classes."""
        if self.classes is None or self.positive is None:
            return None
        return self.classes.tolist()[self.positive]
