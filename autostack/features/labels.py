"""The training rows' labels and structure, as one value."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Labels:
    """What a fit knows about its rows besides their features."""

    y: np.ndarray  # class positions with none missing, or a standardised regression target
    n_classes: int  # 0 for regression
    weight: np.ndarray | None = None  # positive, with a mean of one
    groups: np.ndarray | None = None
    order: np.ndarray | None = None

    def as_columns(self) -> np.ndarray:
        """The target as numbers: one column, or one for each of three or more classes."""
        if self.n_classes > 2:
            return (self.y[:, None] == np.arange(self.n_classes)).astype(np.float32)
        return self.y[:, None].astype(np.float32)

    def weight_or_ones(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.weight is None else self.weight
