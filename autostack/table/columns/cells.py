"""One view of a column, whether it came from pandas, Polars, NumPy or a list."""

import math
import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import check_array

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.names import check_distinct, tidy
from autostack.table.parsing.spelling import Spelling, Survey, as_text, is_text
from autostack.table.parsing.words import HashedWords


@dataclass(eq=False)
class Cells:
    """A column's values, with what is known of how they are written."""

    name: str
    array: pa.Array  # text, numbers, booleans or Arrow's own dates and times
    categorical: bool = False  # its owner declared it a category
    spelling: Spelling = field(default_factory=Spelling)
    _parsed: dict[Hashable, list[float | None]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, name: str, values: Any, spelling: Spelling) -> "Cells":
        array = _to_arrow(values)
        categorical = pa.types.is_dictionary(array.type)
        if categorical:
            array = _to_arrow(array.dictionary).take(array.indices)
        return cls(name, array, categorical, spelling)

    def __len__(self) -> int:
        return len(self.array)

    @property
    def is_text(self) -> bool:
        return is_text(self.array)

    @property
    def is_numeric(self) -> bool:
        return pa.types.is_integer(self.array.type) or pa.types.is_floating(self.array.type)

    @cached_property
    def distinct(self) -> tuple[list[str], np.ndarray]:
        """The distinct cells as tidy text, and each row's position among them.

        The last text is "", and stands for the null cells.
        """
        if len(self) == 1:  # a request to a served model: spare it the Arrow kernels
            values = [value for value in self.array.to_pylist() if value is not None]
            rows = np.zeros(1, dtype=np.intp)
        else:
            encoded = self.array.dictionary_encode()
            values, indices = encoded.dictionary.to_pylist(), encoded.indices
            rows = (indices.fill_null(len(values)) if indices.null_count else indices).to_numpy()
        return [*(tidy(as_text(value)) for value in values), ""], rows

    @cached_property
    def words(self) -> HashedWords:
        """Of the distinct cells."""
        return HashedWords.of(self.distinct[0])

    def counts(self) -> np.ndarray:
        """How many rows hold each distinct cell."""
        texts, rows = self.distinct
        return np.bincount(rows, minlength=len(texts))

    def parse(
        self, read: Callable[..., float | None], *options: Hashable
    ) -> tuple[np.ndarray, np.ndarray]:
        """Call `read(text, *options)` once for each distinct cell, however often it is asked for.

        Returns the rows' values, and which rows `read` refused by returning None.
        """
        texts, rows = self.distinct
        if (values := self._parsed.get((read, options))) is None:
            values = self._parsed[read, options] = [read(text, *options) for text in texts]
        refused = np.array([value is None for value in values])
        return np.array(values, dtype=float)[rows], refused[rows]

    def text_at(self, row: int) -> str:
        texts, rows = self.distinct
        return texts[rows[row]]

    def surveyed(self) -> "Cells":
        """These cells with the spelling that they show themselves, unless a file told it."""
        if self.spelling.untyped or not self.is_text:
            return self
        survey = Survey()
        survey.add({self.name: self.array})
        return replace(self, spelling=survey.spelling())


class Table:
    """Named columns of equal length. Those of an array are called x0, x1 and so on."""

    def __init__(self, X: Any) -> None:
        self.spelling = Spelling.of(X)
        if isinstance(X, list) and X and isinstance(X[0], Mapping):
            X = pd.DataFrame(X)
        self.named = hasattr(X, "columns")
        self._column: Callable[[int], Any]
        if isinstance(X, pd.DataFrame):
            self.names = [str(name) for name in X.columns.tolist()]
            self._column = [series for _, series in X.items()].__getitem__
        elif self.named:
            X = pa.table(X)
            self.names, self._column = X.column_names, X.column
        else:
            X = _as_2d(X)
            self.names = [f"x{position}" for position in range(X.shape[1])]
            self._column = lambda position: X[:, position]
        self.n_rows = len(X)
        self.index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(self.n_rows)

    def column(self, position: int) -> Cells:
        return Cells.of(self.names[position], self._column(position), self.spelling)

    def surveyed_columns(self) -> dict[str, Cells]:
        """Every column, for training: text that no file has explained is surveyed here."""
        limits.check_width(len(self.names))
        check_distinct(self.names)
        columns = {name: self.column(position) for position, name in enumerate(self.names)}
        if self.spelling.untyped:
            return columns
        survey = Survey()
        survey.add({name: cells.array for name, cells in columns.items()})
        spelling = survey.spelling()
        return {name: replace(cells, spelling=spelling) for name, cells in columns.items()}


def _as_2d(X: Any) -> np.ndarray:
    if isinstance(X, list | tuple):
        X = np.array(X, dtype=object)  # or numbers beside text would become text
    try:
        return check_array(X, dtype=None, ensure_all_finite=False, ensure_min_samples=0)
    except ValueError as error:
        # scikit-learn prints the whole array in the middle of its message.
        message = re.sub(r"\n(?:array=)?\[.*\]\.?\n", " ", str(error), flags=re.DOTALL)
        raise AutostackError(message.strip()) from None


def _to_arrow(values: Any) -> pa.Array:
    if isinstance(values, pd.Series):  # unwrapped here, which is quicker than leaving it to Arrow
        values = values.values if isinstance(values.dtype, np.dtype) else values.array
    try:
        is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
        array = values if is_arrow else pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # mixed or unusual Python objects
        if np.iscomplexobj(values):
            raise AutostackError("Complex data not supported.") from None
        return _spelled_out(values)
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind = array.type
    if kind.id in _USABLE or pa.types.is_temporal(kind):
        return array
    if pa.types.is_decimal(kind):
        return array.cast(pa.string()).cast(pa.float64())  # a direct cast rounds differently
    if pa.types.is_float16(kind):
        return array.cast(pa.float64())
    if pa.types.is_string_view(kind):
        return array.cast(pa.large_string())
    return _spelled_out(array.to_pandas())


def _spelled_out(values: Any) -> pa.Array:
    texts = [None if _is_gap(value) else as_text(value, unambiguous=True) for value in values]
    return pa.array(texts, pa.large_string())


def _is_gap(value: Any) -> bool:
    nan = isinstance(value, float | np.floating) and math.isnan(value)
    return nan or value is None or value is pd.NA or value is pd.NaT


_USABLE = {
    kind.id
    for kind in (
        *(pa.from_numpy_dtype(np.dtype(code)) for code in "?bhiqBHIQfd"),
        pa.string(),
        pa.large_string(),
        pa.dictionary(pa.int8(), pa.string()),
    )
}
