"""Columns that steer a search without being features: weights, groups and order."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from autostack.errors import AutostackError
from autostack.table.columns import Number, Quantity
from autostack.table.columns.cells import Cells
from autostack.table.columns.inference import infer_column
from autostack.table.columns.kinds import level_of
from autostack.table.names import shown
from autostack.table.parsing.spelling import Spelling

# Text that sorts as it should: 2024-Q1, 2024W07, or any digits of one length.
_SORTABLE = r"\d{4}\D{1,2}\d+|\d+"


def as_cells(values: Any, role: str, n_rows: int | None = None) -> Cells:
    """An array-like with one value for each row."""
    spelling, name = Spelling.of(values), getattr(values, "name", None)
    if hasattr(values, "to_arrow") and not hasattr(values, "columns"):
        values = values.to_arrow()
    elif not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        values = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
            raise AutostackError(f"{role} should be a 1d array, but has shape {values.shape}.")
        values = column_or_1d(values, warn=role == "y") if values.ndim == 2 else values
    if n_rows is not None and len(values) != n_rows:
        raise AutostackError(
            f"Found inconsistent numbers of samples: X has {n_rows:,} rows, "
            f"but {role} has {len(values):,}."
        )
    return Cells.of(str(name or role), values, spelling).surveyed()


def check_aligned(X: Any, values: Any, role: str) -> None:
    """Refuse a Series with the frame's rows in another order: either pairing may be meant."""
    index = values.index if isinstance(values, pd.Series | pd.DataFrame) else None
    if not isinstance(X, pd.DataFrame) or index is None or X.index.equals(index):
        return
    if len(index) == len(X) and index.isin(X.index).all() and X.index.isin(index).all():
        raise AutostackError(
            f"{role} has the index of X in another order. Pass {role}.loc[X.index] to pair rows "
            f"by their labels, or {role}.to_numpy() to pair them by position."
        )


def read_weights(cells: Cells, kept: np.ndarray, declared: str | None) -> np.ndarray:
    cells = cells.without(~kept)
    column = infer_column(cells, declared) if declared else None
    weights = (column if isinstance(column, Number) else Number.of(cells)).read_strictly(cells)
    _refuse(cells, "weight", "is missing", kept & np.isnan(weights))
    _refuse(cells, "weight", "is negative or infinite", kept & ((weights < 0) | np.isinf(weights)))
    if not weights[kept].any():
        raise AutostackError(f"Every weight in {cells.name!r} is zero.")
    return weights[kept]


def read_groups(cells: Cells, kept: np.ndarray) -> np.ndarray:
    """Codes in order of first appearance, so that they do not depend on the spelling."""
    texts, rows = cells.distinct
    levels = np.array([level_of(text) for text in texts], dtype=object)
    _refuse(cells, "group", "is missing", kept & (levels == "")[rows])
    return pd.factorize(pd.factorize(levels)[0][rows[kept]])[0]


def read_order(cells: Cells, kept: np.ndarray, declared: str | None) -> np.ndarray:
    """Dense ranks of dates or numbers."""
    cells = cells.without(~kept)
    if cells.categorical:  # sorted by value all the same
        cells = replace(cells, categorical=False)
    column = infer_column(cells, declared)
    values = column.read_strictly(cells) if isinstance(column, Quantity) else _sortable(cells)
    _refuse(cells, "order", "is missing", kept & np.isnan(values))
    return np.unique(values[kept], return_inverse=True)[1]


def _sortable(cells: Cells) -> np.ndarray:
    texts = pd.Series(cells.distinct[0])
    if len(others := texts[~texts.str.fullmatch(_SORTABLE) & (texts != "")]):
        raise AutostackError(
            f"Cannot order rows by {cells.name!r}: {shown(others[:1])} is not a date or a number. "
            f"For dates, give their format, as in --type {cells.name + '=date:%d/%m/%Y'!r}."
        )

    def value(text: str) -> float:
        if not text or text.isdigit():
            return float(text or "nan")
        return 1000 * int(text[:4]) + int("".join(filter(str.isdigit, text[4:])))

    return cells.parse(value)[0]


def _refuse(cells: Cells, role: str, problem: str, rows: np.ndarray) -> None:
    if count := int(rows.sum()):
        others = f" and {count - 1:,} more" if count > 1 else ""
        raise AutostackError(
            f"The {role} {cells.name!r} {problem} in row {rows.argmax() + 1:,}{others}."
        )
