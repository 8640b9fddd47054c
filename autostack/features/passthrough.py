"""The original features, made fit for a meta-learner."""

from collections import Counter
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from autostack.errors import AutostackError
from autostack.features.numbers import Scaler
from autostack.table.matrix import Matrix

MAX_LEVELS = 50


class PassthroughEncoder(TransformerMixin, BaseEstimator):
    """Changes only what a meta-learner could not take.

    Numbers stay as they are, and a missing one becomes its column's median. Dates are
    standardised. Anything else is one-hot encoded over its commonest values. Sparse input is
    left alone. With `scale`, numbers are standardised too, and far ones squeezed.
    """

    def __init__(self, scale: bool = False) -> None:
        self.scale = scale

    def fit(self, X: Any, y: Any = None) -> Self:
        names = getattr(X, "names" if isinstance(X, Matrix) else "columns", None)
        if names is None:
            names = [f"x{position}" for position in range(np.shape(X)[1])]
        self.names_ = [str(name) for name in names]
        self.levels_: dict[int, list[Any]] = {}
        self.medians_: dict[int, float] = {}
        self.date_scales_: dict[int, float] = {}
        self.scalers_: dict[int, Scaler] = {}
        for position, column in enumerate([] if sparse.issparse(X) else _columns(X)):
            if column.dtype == object or (isinstance(X, Matrix) and X.levels[position]):
                levels, codes = _as_levels(column)
                counts = Counter(levels[codes].tolist())
                self.levels_[position] = sorted(dict(counts.most_common(MAX_LEVELS)))
                continue
            numbers = _as_numbers(column)
            known = numbers[np.isfinite(numbers)] if np.isfinite(numbers).any() else np.zeros(1)
            self.medians_[position] = float(np.median(known))
            if self.scale:
                self.scalers_[position] = Scaler(known[:, None], "standard")
            elif column.dtype.kind in "mM":
                self.date_scales_[position] = float(known.std()) or 1.0
        return self

    def transform(self, X: Any) -> Any:
        if not self.levels_ and not self.medians_:
            return X
        columns = _columns(X.toarray() if sparse.issparse(X) else X)
        return np.column_stack([self._encode(*numbered) for numbered in enumerate(columns)])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        names = []
        for position, name in enumerate(self.names_):
            levels = self.levels_.get(position)
            names += [name] if levels is None else [f"{name}={level}" for level in levels]
        return np.array(names, dtype=object)

    def _encode(self, position: int, column: np.ndarray) -> np.ndarray:
        if position in self.levels_:
            levels, codes = _as_levels(column)
            return (levels[:, None] == self.levels_[position])[codes].astype(float)
        try:
            numbers = _as_numbers(column)
        except (TypeError, ValueError) as error:
            name = self.names_[position]
            raise AutostackError(f"Column {name!r} changed its type since fit: {error}") from None
        median = self.medians_[position]
        numbers = np.where(np.isfinite(numbers), numbers, median)
        if position in self.scalers_:
            return self.scalers_[position].transform(numbers[:, None])
        if position in self.date_scales_:
            return (numbers - median) / self.date_scales_[position]
        return numbers


def _columns(X: Any) -> list[np.ndarray]:
    """Each column as numbers, dates or objects."""
    if not isinstance(X, pd.DataFrame):
        if hasattr(X, "columns"):
            X = pd.DataFrame({name: X[name].to_numpy() for name in X.columns})
        elif (values := np.asarray(X)).dtype.kind in "biuf":
            return list(values.T)
        else:
            X = pd.DataFrame(X)
    if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in X.dtypes):
        return list(X.to_numpy(dtype=float).T)
    return [_plain(column) for _, column in X.infer_objects().items()]


def _plain(column: pd.Series) -> np.ndarray:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    return column.to_numpy() if column.dtype.kind in "mM" else column.to_numpy(dtype=object)


def _as_numbers(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind == "M":
        column = column - np.datetime64(0, "s")
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "s")
    if column.dtype == object:
        column = np.where(pd.isna(column), np.nan, column)
    return column.astype(float)


def _as_levels(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values as text, and which each row has. 1 and 1.0 are one level: a gap changes the dtype."""
    codes = np.arange(len(column))
    if column.dtype != object:
        column, codes = np.unique(column, return_inverse=True)
    levels = [
        "" if missing else f"{value:.15g}" if isinstance(value, int | float) else str(value)
        for value, missing in zip(column.tolist(), pd.isna(column), strict=True)
    ]
    return np.array(levels, object), codes
