"""What is being predicted."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True, eq=False)
class Task:
    """The kind of target and, for classification, its one class list.

    Inside the engine a label is its position in `classes`, and a prediction is a matrix with
    one column per class (one column in all, for regression).
    """

    kind: Literal["binary", "multiclass", "regression"]
    classes: np.ndarray | None = None  # the user's own labels, sorted
    positive: int | None = None  # position of the positive class; binary only
    reason: str = ""  # why the task was taken to be this kind

    @property
    def n_classes(self) -> int:
        """Zero for regression."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def positive_label(self) -> Any:
        """None unless there are two classes."""
        if self.classes is None or self.positive is None:
            return None
        return self.classes.tolist()[self.positive]
