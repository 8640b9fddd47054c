"""The training rows' labels and structure, as one value."""

from dataclasses import dataclass, replace

import numpy as np

MAX_TARGET_COLUMNS = 8  # with more classes than this, features follow only the commonest


@dataclass(frozen=True, eq=False)
class Labels:
    """What a fit knows about its rows besides their features."""

    y: np.ndarray  # class positions with none missing, or a standardised regression target
    n_classes: int  # 0 for regression
    weight: np.ndarray | None = None  # positive, with a mean of one
    groups: np.ndarray | None = None
    order: np.ndarray | None = None
    seed: int = 0  # for the features' samples and folds, so that a member's copies differ in them

    def __getitem__(self, rows: np.ndarray) -> "Labels":
        per_row = {name: getattr(self, name) for name in ("y", "weight", "groups", "order")}
        return replace(self, **{k: v[rows] for k, v in per_row.items() if v is not None})

    def sample(self, size: int) -> np.ndarray:
        """At most that many rows, in a random order."""
        return np.random.default_rng(self.seed).permutation(len(self.y))[:size]

    def as_columns(self) -> np.ndarray:
        """The target as numbers: one column, or one for each of three or more classes."""
        if self.n_classes > 2:
            return (self.y[:, None] == np.arange(self.n_classes)).astype(np.float32)
        return self.y[:, None].astype(np.float32)

    def main_columns(self) -> np.ndarray:
        """As above, but only for the commonest classes."""
        targets = self.as_columns()
        return targets[:, np.sort(np.argsort(-targets.sum(axis=0))[:MAX_TARGET_COLUMNS])]

    def lightgbm_task(self) -> dict[str, str | int]:
        """The parameters that tell LightGBM what it predicts."""
        if self.n_classes > 2:
            return {"objective": "multiclass", "num_class": self.n_classes}
        return {"objective": "binary" if self.n_classes else "l2"}

    def weight_or_ones(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.weight is None else self.weight
