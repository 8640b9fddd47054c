"""The rows of a request to a served model, and the reasons to refuse one.

A file gets a prediction for every row, and someone reads the warnings. A request's answer is acted
on at once, so a row that shows a fault in its sender is refused, by its number from 1.
"""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from autostack.errors import AutostackError
from autostack.table import names
from autostack.table.columns import Category, Quantity
from autostack.table.columns.cells import Table
from autostack.table.columns.spelling import MISSING
from autostack.table.encoder import TableEncoder

_NULL = "A missing value is null."


def as_table(data: Any, required: list[str]) -> Any:
    """Make a frame of records, columns or lists of cells, in which true stays true among numbers.

    A table is returned as it is. `required` names the fields that every record must have.
    """
    if isinstance(data, np.ndarray) and data.dtype.kind == "U" and data.ndim:
        return np.vectorize(_restore_number, otypes=[object])(data)
    if isinstance(data, Mapping):
        return _of_columns(data)
    if not isinstance(data, list):
        if not hasattr(data, "columns") and not getattr(data, "ndim", 0):
            raise AutostackError("Give a table, such as a list of rows, and not a single value.")
        return data
    if not data:
        return pd.DataFrame(columns=required)
    if any(isinstance(row, Mapping) for row in data):
        return _of_records(data, required)
    check_lengths(data)
    return np.array(data, dtype=object)


def check_lengths(rows: list[Any], width: int | None = None) -> None:
    """Refuse a row that is no list of `width` cells, which by default is the longest row's."""
    lengths = [len(row) if isinstance(row, list | tuple | np.ndarray) else None for row in rows]
    width = width or max(filter(None, lengths), default=1)
    for number, length in enumerate(lengths, start=1):
        if length is None:
            raise AutostackError(f"Row {number} is no record, and no list of values.")
        if length != width:
            raise AutostackError(f"Row {number} should have {width} values, not {length}. {_NULL}")


def _of_records(records: list[Any], required: list[str]) -> pd.DataFrame:
    """Make a frame of the required fields, and refuse a record that lacks one."""
    for number, record in enumerate(records, start=1):
        if not isinstance(record, Mapping) or not record:
            raise AutostackError(f"Row {number} is empty, or is no record.")
    fields = {str(name): name for name in records[0]}
    found = names.match(required, list(fields))
    needed = [fields[found[name]] if name in found else name for name in required]
    all_needed = set(needed)
    for number, record in enumerate(records, start=1):
        if not record.keys() >= all_needed:
            absent = names.shown(str(field) for field in needed if field not in record)
            raise AutostackError(f"Row {number} lacks {absent}. {_NULL}")
    if isinstance(records[0][needed[0]], np.ndarray):
        records = [{field: _unwrapped(record[field]) for field in needed} for record in records]
    table = pd.DataFrame(records, columns=needed)
    return table if needed == required else table.set_axis(required, axis=1)


def _of_columns(given: Mapping[Any, Any]) -> pd.DataFrame:
    """Make a frame of columns, each of which is a single value or a list of them."""
    columns = {}
    for name, values in given.items():
        if not isinstance(values, pd.Series):
            cells = values if isinstance(values, list | tuple) or np.ndim(values) else [values]
            values = pd.Series([_unwrapped(cell) for cell in cells], dtype=object)
            if any(isinstance(cell, np.ndarray | list) for cell in values):
                raise AutostackError("Give each column as one value, or as a list of values.")
        columns[name] = values
    if not columns:
        raise AutostackError("Row 1 is empty, or is no record.")
    lengths = {len(cells) for cells in columns.values()}
    if len(lengths) > 1:
        span = f"from {min(lengths)} to {max(lengths)} values"
        raise AutostackError(f"The columns differ in length, {span}. {_NULL}")
    return pd.DataFrame(columns).infer_objects()


def _unwrapped(cell: Any) -> Any:
    """Take a value out of the array with no dimensions that MLflow may have put it in."""
    if isinstance(cell, np.ndarray):
        cell = cell[()]
    return cell.item() if isinstance(cell, np.str_ | np.bool_) else cell


def _restore_number(text: str) -> float | str:
    """Undo NumPy's writing of a decimal number, which a decimal-comma model would misread."""
    with suppress(ValueError):
        if "." in text and repr(float(text)) == text:
            return float(text)
    return str(text)


def required_cells(encoder: TableEncoder, X: Any) -> pd.DataFrame:
    """Select the columns that a model reads, as they came, but under their names in training."""
    if isinstance(X, pd.DataFrame) and X.columns.tolist() == encoder.required_:
        return X
    table = Table(X)
    positions = encoder._locate(table)
    if isinstance(X, pd.DataFrame):
        cells = X.iloc[:, positions]
    elif isinstance(X, np.ndarray):
        cells = pd.DataFrame(X[:, positions])
    else:
        cells = pd.DataFrame({at: table.column(at).array.to_pylist() for at in positions})
    return cells.set_axis(encoder.required_, axis=1)


def check_rows(encoder: TableEncoder, cells: pd.DataFrame) -> None:
    """Refuse a row of `required_cells` that has no value, or true or false for a quantity."""
    empty = np.ones(len(cells), bool)
    for (name, column), dtype in zip(encoder.kinds_.items(), cells.dtypes.tolist(), strict=True):
        if isinstance(column, Quantity) and dtype.kind in "bO":
            _check_no_truth(cells[name], column)
        if empty.any():
            levels = column.codes if isinstance(column, Category) else {}
            empty[empty] = _are_missing(cells[name].array[empty], levels)
    if empty.any():
        raise AutostackError(f"Row {empty.argmax() + 1} has no value in any of the model's fields.")


def _check_no_truth(cells: pd.Series, column: Quantity) -> None:
    """Refuse true and false, also as text, unless training had those words among its values."""
    refused = {"true", "false"} - set(column.remarks)
    for number, cell in enumerate(cells.tolist(), start=1):
        word = str(cell).lower()
        if word in refused:
            problem = f"has {word} in {cells.name!r}, which should hold a {column.kind}"
            raise AutostackError(f"Row {number} {problem}.")


def _are_missing(cells: Any, levels: Mapping[str, int]) -> np.ndarray:
    """Mark the cells that are null, or text such as "" or "n/a" that is none of the `levels`."""
    missing = np.array(cells.isna())
    if cells.dtype.kind in "OU":
        for at, cell in enumerate(cells.tolist()):
            if isinstance(cell, str) and cell not in levels:
                missing[at] = names.fold(cell) in MISSING
    return missing


def check_readable(encode: Callable[[Any], Any], table: pd.DataFrame) -> None:
    """Refuse the first row that `encode` refuses alone, which is found by halving the table."""
    start, stop = 0, len(table)
    while stop - start > 1:
        middle = (start + stop) // 2
        if _objection(encode, table.iloc[start:middle]):
            stop = middle
        else:
            start = middle
    objection = _objection(encode, table.iloc[start:stop])
    if objection:
        raise AutostackError(f"Row {stop} cannot be read. {objection}")


def _objection(encode: Callable[[Any], Any], table: pd.DataFrame) -> str | None:
    """Return the reason why `encode` refuses a table, if it does."""
    try:
        with warnings.catch_warnings(action="ignore"):
            encode(table)
    except AutostackError as error:
        return str(error)
    return None
