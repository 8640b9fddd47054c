"""From a `Matrix` back to named columns, for the user's own preprocessor or learner.

The frame is made from what the encoder read, and not from the cells as a file or a request spelled
them. Each column therefore has one type in training and ever after, whichever rows come with it.
"""

from typing import Any

import numpy as np
import pandas as pd

from autostack.table.columns import Boolean, Category, Column, Date, Quantity, Text, Time
from autostack.table.encoder import parts_of
from autostack.table.matrix import Matrix


def to_frame(X: Matrix) -> pd.DataFrame:
    """Return a new frame of the table behind a matrix, which a `reversible` encoder has made.

    Numbers are floats, dates are datetimes in UTC, times are timedeltas, and booleans are nullable,
    or objects beside NaN if training lacked some. Categories and text are strings, or categorical
    if they were so in training. Where training had remarks such as "unknown" among a column's
    values, they follow it as "NAME (remark)".
    """
    if not X.kinds:  # an array of numbers, given to a member outside a search
        return pd.DataFrame(X.values, columns=list(X.names), copy=True)
    columns: dict[str, Any] = {}
    strings, start = iter(() if X.strings is None else X.strings.T), 0
    for name, kind in X.kinds.items():
        parts = X.values[:, start : start + len(parts_of(kind))]
        start += parts.shape[1]
        if isinstance(kind, Text):
            columns[name] = pd.array(next(strings), "str")
        elif isinstance(kind, Category):
            columns[name] = _levels(kind, parts[:, 0], unseen=next(strings))
        else:
            columns[name] = _quantities(kind, parts[:, 0])
        if isinstance(kind, Quantity) and kind.remarks:
            columns[f"{name} (remark)"] = _look_up([None, *kind.remarks], parts[:, -1])
    return pd.DataFrame(columns)


def _levels(kind: Category, codes: np.ndarray, unseen: np.ndarray) -> Any:
    """Return a category's levels, and as they came those that training did not have."""
    levels = _look_up(list(kind.codes), codes)
    if kind.categorical:
        return pd.Categorical(levels, list(kind.codes))
    new = np.flatnonzero(np.isnan(codes))
    new = new[unseen[new] != ""]
    if len(new):
        levels[new] = unseen[new]
    return levels


def _look_up(labels: list[Any], codes: np.ndarray) -> Any:
    """Return the string that each code stands for, which is missing for NaN."""
    positions, used = pd.factorize(codes)  # as one row must not pay for a million levels
    return pd.array([*(labels[int(code)] for code in used), None], "str").take(positions)


def _quantities(kind: Column, values: np.ndarray) -> Any:
    """Give numbers the type of what they stand for: a date is in days, and a time in hours."""
    if isinstance(kind, Date):
        return (values * 86_400_000).round().astype("datetime64[ms]").astype("datetime64[us]")
    if isinstance(kind, Time):
        return (values * 3_600_000_000).round().astype("timedelta64[us]")
    if isinstance(kind, Boolean) and kind.had_missing:  # scikit-learn's imputers fail on pd.NA
        return np.where(np.isnan(values), np.nan, (values > 0.5).astype(object))
    if isinstance(kind, Boolean):
        return pd.arrays.BooleanArray(values > 0.5, np.isnan(values))
    return values
