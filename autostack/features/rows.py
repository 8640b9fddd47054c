"""The training rows of one fit, with the target coded as its features and its learner read it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from autostack.validation.folds import assign_folds
from autostack.validation.rows import Rows

MAX_TARGET_COLUMNS = 8  # with more classes, features follow only the commonest, to stay narrow
RANKING_ROWS = 4_000  # enough to rank columns, or to see what kind of values they have


@dataclass(frozen=True, eq=False)
class CodedRows(Rows):
    """Rows whose `y` has class positions with none missing, or a scaled number.

    The weights average one. `n_classes` is 0 in a regression. `seed` draws the features' samples
    and folds, so that the fits of a member with different seeds also differ in those. A
    learner's prediction must never fall as one of the first `n_increasing` columns of X rises.
    """

    n_classes: int = 0
    seed: int = 0
    n_increasing: int = 0

    def take(self, rows: np.ndarray) -> Self:
        """Select rows by their positions or by a mask."""
        return replace(self, **vars(Rows.take(self, rows)))

    def on(self, X: Any) -> Self:
        """Return the same rows with other features."""
        return replace(self, X=X)

    def sample(self, size: int) -> Self:
        """Draw at most `size` rows, in a random order."""
        return self.take(np.random.default_rng(self.seed).permutation(len(self.y))[:size])

    def splits(self, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each of `count` folds, masks of the rows that may predict it and of its own.

        Groups stay whole. In time order a fold is predicted from the earlier ones, so the first
        has no rows to learn from.
        """
        fold = assign_folds(
            len(self.y), count, groups=self.groups, order=self.order, seed=self.seed
        )
        for current in np.unique(fold):
            known = fold != current if self.order is None else fold < current
            yield known, fold == current

    def as_columns(self, most: int | None = None) -> np.ndarray:
        """Return the target as one column, or as indicators of the `most` commonest classes."""
        if self.n_classes <= 2:
            return self.y[:, None].astype(np.float32)
        sizes = np.bincount(self.y, minlength=self.n_classes)
        classes = np.sort(np.argsort(-sizes, kind="stable")[:most])
        return (self.y[:, None] == classes).astype(np.float32)

    def centred_columns(self) -> np.ndarray:
        """Return the columns of the target that features follow, less their means."""
        targets = self.as_columns(MAX_TARGET_COLUMNS)
        return targets - np.average(targets, axis=0, weights=self.weights).astype(np.float32)

    def constraints(self) -> list[int]:
        """Return a 1 for each increasing column and a 0 for any other, as tree libraries ask."""
        return [1] * self.n_increasing + [0] * (self.X.shape[1] - self.n_increasing)

    def lightgbm_task(self) -> dict[str, str | int]:
        """Return the parameters that tell LightGBM what it predicts."""
        if self.n_classes > 2:
            return {"objective": "multiclass", "num_class": self.n_classes}
        return {"objective": "binary" if self.n_classes else "l2"}
