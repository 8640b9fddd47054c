"""Part a table from its several targets, so that none of them is a feature for another."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from autostack.errors import AutostackError
from autostack.table import names
from autostack.table.columns.cells import Table
from autostack.table.files import FileTable


class ColumnNames(list[str]):
    """Names of columns, which unlike a plain list are never taken for the rows' labels."""


def split_targets(X: Any, y: Any) -> tuple[Any, Any]:
    """Return the features and a dict of the targets' columns, if `y` holds or names several.

    Otherwise return `X` and `y` as a search for one target takes them. The columns of an array
    are called y0, y1 and so on.

    >>> table = pd.DataFrame({"size": [1, 2, 3], "rent": [4, 5, 6], "sold": [0, 1, 0]})
    >>> X, targets = split_targets(table, ["sold", "rent"])
    >>> list(X), list(targets)
    (['size'], ['sold', 'rent'])
    """
    if isinstance(y, ColumnNames) or _lists_columns(X, y):
        return _split_by_name(X, y)
    if sparse.issparse(y):
        y = y.toarray()
    elif isinstance(y, dict):
        raise AutostackError("y cannot be a dict. Give several targets as a frame.")
    elif isinstance(y, list | tuple) and y and pd.api.types.is_list_like(y[0]):
        y = np.array(y, dtype=object)  # or numbers beside labels would become text
    if len(getattr(y, "shape", ())) != 2 or y.shape[1] < 2:
        return X, y
    if not hasattr(y, "columns"):
        return X, {f"y{at}": pd.Series(values, name=f"y{at}") for at, values in enumerate(y.T)}

    given = Table(y)
    names.check_distinct(given.names)
    return _without(X, _copies_in(X, given)), _columns(y, given.names, given.names)


def _columns(table: Any, header: list[str], wanted: list[str]) -> dict[str, Any]:
    """Take some columns of a pandas, Polars or Arrow table, each with its name as text."""
    if isinstance(table, pd.DataFrame):
        return {name: table.iloc[:, header.index(name)].rename(name) for name in wanted}
    if hasattr(table, "to_series"):
        return {name: table[name] for name in wanted}
    return {name: table[name].to_pandas().rename(name) for name in wanted}


def _lists_columns(X: Any, y: Any) -> bool:
    """Tell whether `y` is a list of column names, and not one of the rows' labels."""
    if not hasattr(X, "columns") or not isinstance(y, list | tuple | pd.Index):
        return False
    are_texts = len(y) > 0 and all(isinstance(name, str) for name in y)
    return are_texts and len(y) != len(X) and len(y) <= len(X.columns)


def _split_by_name(X: Any, wanted: Any) -> tuple[Any, Any]:
    header = Table(X).names
    found = [names.find([name], header)[0] for name in wanted]
    for name in found:
        if found.count(name) > 1:
            raise AutostackError(f"The target {name!r} is given twice.")
    if len(found) == 1:
        return X, found[0]
    names.check_distinct(header)
    if len(found) == len(header):
        raise AutostackError("Every column is a target, so none is left to learn from.")
    return _without(X, found), _columns(X, header, found)


def _copies_in(X: Any, targets: Table) -> list[str]:
    """Name the columns of `X` that have the name and the values of a target."""
    if not hasattr(X, "columns"):
        return []
    table = Table(X)
    given = {name: targets.column(at).array for at, name in enumerate(targets.names)}
    return [
        name
        for at, name in enumerate(table.names)
        if name in given and table.column(at).array.equals(given[name])
    ]


def _without(X: Any, columns: list[str]) -> Any:
    """Return a table without some columns, and with what its reader found out about it."""
    if not columns:
        return X
    if not isinstance(X, pd.DataFrame):
        return X.drop(columns)
    rest = X.drop(columns=[label for label in X.columns if str(label) in columns])
    if isinstance(X, FileTable):
        rest = FileTable(rest)
        rest.attrs, rest.notices = X.attrs, X.notices
    return rest
