"""The table's own features, in a form that a meta-learner can read beside the predictions."""

from collections import Counter
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from autostack.errors import AutostackError
from autostack.features.numbers import Scaler
from autostack.table.matrix import Matrix

MAX_LEVELS = 50  # indicators for one column; more would drown the members' few columns


class PassthroughEncoder(TransformerMixin, BaseEstimator):
    """Encode a table for a meta-learner, changing only what that could not take.

    Numbers stay as they are, and a missing one becomes its column's median. Dates and durations
    are standardised. Any other column is one-hot encoded over its 50 commonest values. A sparse
    matrix is left alone. No label is read.

    Parameters
    ----------
    scale : bool, default=False
        Whether to standardise the numbers too, and squeeze far ones.

    Examples
    --------
    >>> X = pd.DataFrame({"age": [30, None, 50], "city": ["Oslo", "Rome", "Oslo"]})
    >>> encoder = PassthroughEncoder().fit(X)
    >>> encoder.get_feature_names_out().tolist()
    ['age', 'city=Oslo', 'city=Rome']
    >>> encoder.transform(X)[1].tolist()
    [40.0, 0.0, 1.0]
    """

    def __init__(self, scale: bool = False) -> None:
        self.scale = scale

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's levels, or its median and scale. `y` is ignored."""
        names = getattr(X, "names" if isinstance(X, Matrix) else "columns", None)
        if names is None:
            names = [f"x{position}" for position in range(np.shape(X)[1])]
        self.names_ = [str(name) for name in names]
        self.levels_: dict[int, list[Any]] = {}
        self.medians_: dict[int, float] = {}
        self.date_scales_: dict[int, float] = {}
        self.scalers_: dict[int, Scaler] = {}
        if sparse.issparse(X):
            return self
        for position, column in enumerate(_columns(X)):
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
        """Encode a table whose columns are in the order of those in `fit`."""
        if not self.levels_ and not self.medians_:  # it was fitted on a sparse matrix
            return X
        columns = _columns(X.toarray() if sparse.issparse(X) else X)
        return np.column_stack([self._encode(*numbered) for numbered in enumerate(columns)])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the output's columns. `input_features` is ignored."""
        names = []
        for position, name in enumerate(self.names_):
            if position in self.levels_:
                names += [f"{name}={level}" for level in self.levels_[position]]
            else:
                names.append(name)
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
    """Take a frame or an array apart into columns of numbers, dates or objects."""
    if not isinstance(X, pd.DataFrame):
        if hasattr(X, "columns"):
            X = pd.DataFrame({name: X[name].to_numpy() for name in X.columns})
        elif np.asarray(X).dtype.kind in "biuf":
            return list(np.asarray(X).T)
        else:
            X = pd.DataFrame(X)
    return [_plain(column) for _, column in X.infer_objects().items()]


def _plain(column: pd.Series) -> np.ndarray:
    """Convert a column from any of pandas' types to floats, naive dates or objects."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    return column.to_numpy() if column.dtype.kind in "mM" else column.to_numpy(dtype=object)


def _as_numbers(column: np.ndarray) -> np.ndarray:
    """Convert a column to floats, which for dates and durations are seconds."""
    if column.dtype.kind == "M":
        column = column - np.datetime64(0, "s")
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "s")
    if column.dtype == object:
        column = np.where(pd.isna(column), np.nan, column)
    return column.astype(float)


def _as_levels(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's values as text, and the position among them of each row's value.

    1 and 1.0 are one level, since a missing value turns a column of integers into floats.
    """
    codes = np.arange(len(column))
    if column.dtype != object:
        column, codes = np.unique(column, return_inverse=True)
    levels = np.array([_as_text(value) for value in column.tolist()], object)
    levels[pd.isna(column)] = ""
    return levels, codes


def _as_text(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, int | float) else str(value)
