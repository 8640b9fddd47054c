"""A fit's training rows, with the target coded as its features and its learner read it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from autostack.validation.folds import assign_folds
from autostack.validation.rows import Rows

MAX_TARGET_COLUMNS = 8  # with more classes than this, features follow only the commonest


@dataclass(frozen=True, eq=False)
class CodedRows(Rows):
    """`y` has class positions with none missing, or a scaled number. Weights average one."""

    n_classes: int = 0  # 0 for regression
    seed: int = 0  # for the features' samples and folds, so that a member's seeds differ in them

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, **vars(Rows.take(self, rows)))

    def on(self, X: Any) -> Self:
        """The same rows, with other features."""
        return replace(self, X=X)

    def sample(self, size: int) -> Self:
        """At most that many rows, in a random order."""
        return self.take(np.random.default_rng(self.seed).permutation(len(self.y))[:size])

    def splits(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Masks of the rows that may be learned from, and of each fold that they speak for."""
        fold = assign_folds(
            len(self.y), count, groups=self.groups, order=self.order, seed=self.seed
        )
        for current in np.unique(fold):
            yield fold != current if self.order is None else fold < current, fold == current

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight

    def as_columns(self, most: int | None = None) -> np.ndarray:
        """The target as one column, or one for each of the `most` commonest of several classes."""
        if self.n_classes <= 2:
            return self.y[:, None].astype(np.float32)
        sizes = np.bincount(self.y, minlength=self.n_classes)
        classes = np.sort(np.argsort(-sizes, kind="stable")[:most])
        return (self.y[:, None] == classes).astype(np.float32)

    def centred_columns(self) -> np.ndarray:
        """What features follow: the target's main columns, less their means."""
        targets = self.as_columns(MAX_TARGET_COLUMNS)
        return targets - np.average(targets, axis=0, weights=self.weights).astype(np.float32)

    def lightgbm_task(self) -> dict[str, str | int]:
        """The parameters that tell LightGBM what it predicts."""
        if self.n_classes > 2:
            return {"objective": "multiclass", "num_class": self.n_classes}
        return {"objective": "binary" if self.n_classes else "l2"}
