"""One view of a column, whether it came from pandas, Polars, NumPy or a list."""

import math
import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import issparse
from sklearn.utils import check_array

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.names import check_distinct, shown, tidy
from autostack.table.parsing.numerals import GAPS
from autostack.table.parsing.spelling import Spelling, Survey, as_text, is_text
from autostack.table.parsing.words import HashedWords

_SAMPLE = 200  # cells that are enough to tell a column's kind


@dataclass(eq=False)
class Cells:
    """A column's values, with what is known of how they are written."""

    name: str
    array: pa.Array  # text, numbers, booleans or Arrow's own dates and times
    categorical: bool = False  # its owner declared it a category
    spelling: Spelling = field(default_factory=Spelling)
    _parsed: dict[Hashable, list[Any]] = field(default_factory=dict, init=False)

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
            values = [value for value in _to_python(self.array) if value is not None]
            rows = np.zeros(1, dtype=np.intp)
        else:
            encoded = self.array.dictionary_encode()
            values, indices = _to_python(encoded.dictionary), encoded.indices
            rows = (indices.fill_null(len(values)) if indices.null_count else indices).to_numpy()
        return [*(tidy(as_text(value)) for value in values), ""], rows

    @cached_property
    def words(self) -> HashedWords:
        """Of the distinct cells."""
        return HashedWords.of(self.distinct[0])

    @cached_property
    def floats(self) -> np.ndarray | None:
        """The values of text that is all numbers as programs write them."""
        try:
            if len(self) > _SAMPLE:  # Arrow goes on to the end after a failure, and slowly
                self.array[:20].cast(pa.float64())
            return self.array.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None

    def counts(self) -> np.ndarray:
        """How many rows hold each distinct cell."""
        texts, rows = self.distinct
        return np.bincount(rows, minlength=len(texts))

    def each(self, read: Callable[..., Any], *options: Hashable) -> list[Any]:
        """`read(text, *options)` of each distinct cell, computed once however often it is asked."""
        if (results := self._parsed.get((read, options))) is None:
            results = [read(text, *options) for text in self.distinct[0]]
            self._parsed[read, options] = results
        return results

    def parse(
        self, read: Callable[..., float | None], *options: Hashable
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows' values by `read`, and which rows it refused by returning None."""
        values, rows = self.each(read, *options), self.distinct[1]
        refused = np.array([value is None for value in values])
        return np.array(values, dtype=float)[rows], refused[rows]

    def where(self, rows: np.ndarray) -> "Cells":
        """The cells of the rows in a mask."""
        return replace(self, array=self.array.filter(rows))

    def without(self, rows: np.ndarray) -> "Cells":
        """These cells, with gaps in the rows of a mask."""
        if not rows.any():
            return self
        return replace(self, array=self.array.take(pa.array(np.arange(len(self)), mask=rows)))

    @cached_property
    def sample(self) -> dict[str, int]:
        """Some distinct cells that are not gaps, from all over the column, with their counts."""
        filled = self.array.drop_null()
        for cells in (replace(self, array=filled[:: max(1, len(filled) // _SAMPLE)]), self):
            counted = zip(cells.distinct[0], cells.counts().tolist(), strict=True)
            written = ((text, count) for text, count in counted if text.casefold() not in GAPS)
            if sample := dict(islice(written, 2 * _SAMPLE)):
                return sample
        return {}

    def examples(self, rows: np.ndarray) -> str:
        """The first few distinct cells of the rows in a mask, for a message."""
        return shown(filter(None, self.where(rows).distinct[0][:1000]), limit=3)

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
        # A mapping holds columns, or one row's cells, unless it is a sparse matrix.
        if isinstance(X, Mapping) and not hasattr(X, "shape"):
            X = pd.DataFrame(X if all(map(pd.api.types.is_list_like, X.values())) else [X])
        elif isinstance(X, list) and X and isinstance(X[0], Mapping):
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
            self._column = lambda at: X[:, [at]].toarray()[:, 0] if issparse(X) else X[:, at]
        self.n_rows = X.shape[0]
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


def _as_2d(X: Any) -> Any:
    if isinstance(X, list | tuple):
        X = np.array(X, dtype=object)  # or numbers beside text would become text
    if issparse(X):  # its zeros will take room
        limits.check_size(cells=math.prod(X.shape))
    try:
        return check_array(X, "csc", dtype=None, ensure_all_finite=False, ensure_min_samples=0)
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
    if pa.types.is_timestamp(kind) and kind.tz:  # the same moments, in a zone that all know
        return array.cast(pa.timestamp(kind.unit, "UTC"))
    if kind.id in _USABLE or pa.types.is_temporal(kind):
        return array
    if pa.types.is_decimal(kind):
        return _from_decimals(array)
    if pa.types.is_float16(kind):
        return array.cast(pa.float64())
    if pa.types.is_string_view(kind):
        return array.cast(pa.large_string())
    return _spelled_out(array.to_pandas())


def _from_decimals(array: pa.Array) -> pa.Array:
    """Floats, or text for whole numbers that are too long for a float, such as keys."""
    texts = array.cast(pa.string())  # a direct cast rounds differently
    if pc.any(pc.match_substring_regex(texts, r"^\d{16,}(\.0*)?$")).as_py():
        return pc.replace_substring_regex(texts, r"\.0*$", "")
    return texts.cast(pa.float64())


def _to_python(array: pa.Array) -> list[Any]:
    try:
        return array.to_pylist()
    except (OverflowError, ValueError):  # Python has no year 0
        return array.cast(pa.string()).to_pylist()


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
