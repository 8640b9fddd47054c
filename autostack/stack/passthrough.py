"""The original features, made fit for a meta-learner."""

from collections import Counter
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from autostack.errors import AutostackError
from autostack.table.matrix import Matrix

MAX_LEVELS = 50


class PassthroughEncoder(TransformerMixin, BaseEstimator):
    """Changes only what a meta-learner could not take.

    Numbers stay as they are, and a missing one becomes its column's median. Dates are
    standardised. Anything else is one-hot encoded over its commonest values. Sparse input is
    left alone.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        names = getattr(X, "names" if isinstance(X, Matrix) else "columns", None)
        if names is None:
            names = [f"x{position}" for position in range(np.shape(X)[1])]
        self.names_ = [str(name) for name in names]
        self.levels_: dict[int, list[Any]] = {}
        self.medians_: dict[int, float] = {}
        self.date_scales_: dict[int, float] = {}
        for position, column in enumerate([] if sparse.issparse(X) else _columns(X)):
            if column.dtype == object or (isinstance(X, Matrix) and X.levels[position]):
                counts = Counter(_as_levels(column))
                self.levels_[position] = sorted(dict(counts.most_common(MAX_LEVELS)))
                continue
            numbers = _as_numbers(column)
            known = numbers[np.isfinite(numbers)] if np.isfinite(numbers).any() else np.zeros(1)
            self.medians_[position] = float(np.median(known))
            if column.dtype.kind in "mM":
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
            codes = {level: code for code, level in enumerate(self.levels_[position])}
            found = np.array([codes.get(level, -1) for level in _as_levels(column)])
            return (found[:, None] == np.arange(len(codes))).astype(float)
        try:
            numbers = _as_numbers(column)
        except (TypeError, ValueError) as error:
            name = self.names_[position]
            raise AutostackError(f"Column {name!r} changed its type since fit: {error}") from None
        median = self.medians_[position]
        numbers = np.where(np.isfinite(numbers), numbers, median)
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


def _as_levels(column: np.ndarray) -> list[str]:
    """Values as text. True, 1 and 1.0 are one level: a gap in a column changes its dtype."""
    return [
        "" if missing else f"{value:.15g}" if isinstance(value, int | float) else str(value)
        for value, missing in zip(column.tolist(), pd.isna(column), strict=True)
    ]
