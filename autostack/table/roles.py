"""Read the columns that steer a search: the rows' weights, their groups and their order.

Each reader takes the cells of all rows and the mask `kept` of those with a target. It returns a
value for each kept row, and refuses a kept row that has none.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from autostack.errors import AutostackError
from autostack.table.columns import Number, Quantity, Time
from autostack.table.columns.cells import Cells
from autostack.table.columns.kinds import infer_column, level_of
from autostack.table.columns.spelling import Spelling
from autostack.table.encoder import TableEncoder
from autostack.table.matrix import Matrix
from autostack.table.names import shown
from autostack.validation.fold_options import Gap, length_of

_COMPARED_ROWS = 2_000  # enough to see that a column sorts the rows as their order does
# Text that can be put in order: a year and a period, as in 2024-Q1 or 2024W07, or digits alone.
_SORTABLE = r"\d{4}\D{1,2}\d+|\d+"


def as_cells(values: Any, role: str, n_rows: int | None = None) -> Cells:
    """Convert an array-like with one value for each of `n_rows` rows into cells."""
    spelling, name = Spelling.of(values), getattr(values, "name", None)
    is_polars_series = hasattr(values, "to_arrow") and not hasattr(values, "columns")
    is_pandas = isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray)
    if not is_polars_series and not is_pandas:
        values = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
            raise AutostackError(f"{role} should be a 1d array, but has shape {values.shape}.")
        if values.ndim == 2:
            values = column_or_1d(values, warn=role == "y")
    if n_rows is not None and len(values) != n_rows:
        raise AutostackError(
            f"Found inconsistent numbers of samples: X has {n_rows:,} rows, "
            f"but {role} has {len(values):,}."
        )
    return Cells.of(str(name or role), values, spelling).surveyed()


def check_aligned(X: Any, values: Any, role: str) -> None:
    """Refuse a Series with the frame's rows in another order, as either pairing may be meant."""
    if not isinstance(X, pd.DataFrame) or not isinstance(values, pd.Series | pd.DataFrame):
        return
    index = values.index
    if len(index) != len(X) or X.index.equals(index):
        return
    if index.isin(X.index).all() and X.index.isin(index).all():
        raise AutostackError(
            f"{role} has the index of X in another order. Pass {role}.loc[X.index] to pair rows "
            f"by their labels, or {role}.to_numpy() to pair them by position."
        )


def read_weights(cells: Cells, kept: np.ndarray, declared: str | None) -> np.ndarray:
    """Read weights, which must be finite and non-negative, and not all zero."""
    cells = cells.without(~kept)
    column = infer_column(cells, declared) if declared else None
    if not isinstance(column, Number):
        column = Number.of(cells)
    weights = column.read_strictly(cells)
    _refuse(cells, "weight", "is missing", kept & np.isnan(weights))
    _refuse(cells, "weight", "is negative or infinite", kept & ((weights < 0) | np.isinf(weights)))
    if not weights[kept].any():
        raise AutostackError(f"Every weight in {cells.name!r} is zero.")
    return weights[kept]


def read_groups(cells: Cells, kept: np.ndarray, role: str = "group") -> np.ndarray:
    """Read groups as codes in order of first appearance, which no spelling can change."""
    texts, rows = cells.distinct
    levels = np.array([level_of(text) for text in texts], dtype=object)
    _refuse(cells, role, "is missing", kept & (levels == "")[rows])
    return pd.factorize(pd.factorize(levels)[0][rows[kept]])[0]


def read_order(cells: Cells, kept: np.ndarray, declared: str | None) -> np.ndarray:
    """Read dates, numbers or periods such as 2024-Q1 as dense ranks."""
    return np.unique(_read_times(cells, kept, declared)[0], return_inverse=True)[1]


def read_gap(cells: Cells, kept: np.ndarray, declared: str | None, gap: Gap) -> np.ndarray:
    """Return, for each rank of the order, the first rank that is within the gap before it."""
    times, are_seconds = _read_times(cells, kept, declared)
    if are_seconds and not isinstance(gap, str):
        raise AutostackError(
            f"The order {cells.name!r} holds dates or times, so the gap needs a unit, as in {gap}d."
        )
    if isinstance(gap, str) and not are_seconds:
        raise AutostackError(
            f"The order {cells.name!r} holds no dates, so the gap is a plain number, and not {gap}."
        )
    moments = np.unique(times)
    return np.searchsorted(moments, moments - length_of(gap) * (1 + 1e-9))  # despite rounding


def _read_times(cells: Cells, kept: np.ndarray, declared: str | None) -> tuple[np.ndarray, bool]:
    """Read an order as numbers, and tell whether they are seconds. Periods are counted."""
    cells = replace(cells.without(~kept), categorical=False)  # categories are sorted by value too
    column = infer_column(cells, declared)
    values = column.read_strictly(cells) if isinstance(column, Quantity) else _sortable(cells)
    _refuse(cells, "order", "is missing", kept & np.isnan(values))
    if not isinstance(column, Quantity):
        return np.unique(values[kept], return_inverse=True)[1], False
    if isinstance(column, Time):  # which is read in hours
        return 3_600 * values[kept], True
    return values[kept], not isinstance(column, Number)


def label_time_columns(encoder: TableEncoder, X: Matrix, order: np.ndarray) -> None:
    """Give the kind "order" to each numeric feature that sorts the rows just as `order` does.

    Such a column is the rows' time, also if the order was given as an array. It is then no
    surprise if it predicts the target, or if new rows leave its range.
    """
    rows = np.argsort(order)[:: len(order) // _COMPARED_ROWS + 1]
    rises = np.sign(np.diff(order[rows]))
    agrees = (np.sign(np.diff(X.values[rows], axis=0)) == rises[:, None]).all(axis=0)
    names = {encoder.sources_[column] for column in np.flatnonzero(agrees & (X.levels == 0))}
    encoder.give_role(names, "order")


def _sortable(cells: Cells) -> np.ndarray:
    """Turn text such as 2024-Q1 into numbers that sort in the order of time."""
    texts = pd.Series(cells.distinct[0])
    others = texts[~texts.str.fullmatch(_SORTABLE) & (texts != "")]
    if len(others):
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
    """Raise an error that names the first of the masked `rows`, if there are any."""
    count = int(rows.sum())
    if count:
        others = f" and {count - 1:,} more" if count > 1 else ""
        raise AutostackError(
            f"The {role} {cells.name!r} {problem} in row {rows.argmax() + 1:,}{others}."
        )
