"""The features of a table whose predictions may move only one way with some of its columns."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from autostack.features.encoder import STATISTICS_ROWS, Encoder
from autostack.features.numbers import Filler, Scaler, Splines
from autostack.features.recipe import Recipe
from autostack.features.rows import CodedRows
from autostack.table.matrix import Matrix


class MonotoneEncoder(Encoder):
    """An encoder that keeps the monotone columns away from every step that could lose their order.

    The recipe sees only the other columns, so no cross, pair, code or projection depends on a
    monotone one. Those are negated if they are decreasing, filled and, in the dense encoding,
    scaled and cut into ramps. They make the first `n_increasing` columns of the output, with which
    a learner's prediction must never fall. A missing value has no place in the order, so its flag
    is an ordinary column.

    The output is never sparse, because XGBoost would take a zero in it for a missing value.
    """

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe, takes_sparse=False)

    def fit_transform(self, rows: CodedRows) -> Any:
        directions = np.array(rows.X.directions)
        self.is_monotone = directions != 0
        values = rows.X.values[:, self.is_monotone]
        sample = rows.on(values).sample(STATISTICS_ROWS).X
        self.monotone = _Increasing(sample, directions[self.is_monotone], self.recipe)
        self.n_increasing = self.monotone.width
        others = super().fit_transform(rows.on(self._others(rows.X)))
        return np.hstack([*self.monotone.transform(values), others], dtype=np.float32)

    def transform(self, X: Matrix) -> Any:
        monotone = self.monotone.transform(X.values[:, self.is_monotone])
        return np.hstack([*monotone, super().transform(self._others(X))], dtype=np.float32)

    def _others(self, X: Matrix) -> Matrix:
        """Return the table without its monotone columns, for members to share its encodings."""
        key = MonotoneEncoder, self.is_monotone.tobytes()
        if key not in X.cache:
            kept, position = ~self.is_monotone, (np.cumsum(~self.is_monotone) - 1).tolist()
            X.cache[key] = replace(
                X,
                values=X.values[:, kept],
                levels=X.levels[kept],
                names=tuple(compress(X.names, kept)),
                word_columns=tuple(-1 if at < 0 else position[at] for at in X.word_columns),
                embedded=tuple(position[at] for at in X.embedded),
                directions=(),
            )
        return X.cache[key]


class _Increasing:
    """Turn monotone columns into `width` increasing ones, followed by flags of missing values."""

    def __init__(self, values: np.ndarray, signs: np.ndarray, recipe: Recipe) -> None:
        self.signs, self.filler = signs, Filler(values)
        filled = self.filler.transform(values)[0]
        is_dense = recipe.encoding == "dense"
        self.scaler = Scaler(filled, recipe.scaling) if is_dense else None
        self.splines = Splines(self._scale(filled), recipe.splines if is_dense else 0)
        self.width = len(signs) + len(self.splines.columns)

    def transform(self, values: np.ndarray) -> list[np.ndarray]:
        filled, flags = self.filler.transform(values)
        scaled = self._scale(filled)
        return [scaled, self.splines.transform(scaled), flags]

    def _scale(self, filled: np.ndarray) -> np.ndarray:
        if self.scaler is not None:  # In float32, rounding would swap some far values.
            filled = self.scaler.transform(filled, np.float64)
        return filled * self.signs
