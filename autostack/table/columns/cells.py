"""One view of a table and of its columns, whether they came from pandas, Polars, NumPy or lists.

Every column becomes an Arrow array. Text is parsed once for each distinct cell and not once for
each row, which is what makes it affordable to parse in Python.
"""

import math
import re
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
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
from autostack.table.columns.spelling import MISSING, Spelling, Survey, as_text, is_text, matching
from autostack.table.names import check_distinct, shown, tidy
from autostack.validation.rows import refuse_lazy

_SAMPLE_ROWS = 200  # enough to tell a column's kind
# A frame's numbers are converted together where the cost of a column outweighs that of its cells.
_BLOCK_MIN_COLUMNS, _BLOCK_MAX_ROWS = 32, 100
# The Polars types that Arrow cannot take over, or not as it takes the same values from pandas.
_POLARS_OBJECTS = ("List", "Array", "Struct", "Object", "Int128", "UInt128")


@dataclass(eq=False)
class Cells:
    """The values of one column, with what is known of how they are written.

    Attributes
    ----------
    name : str
        The column's name.
    array : pyarrow.Array
        Text, numbers, booleans, or Arrow's own dates and times.
    categorical : bool
        Whether the column had a categorical type.
    spelling : Spelling
        How the column's table writes numbers and dates.
    """

    name: str
    array: pa.Array
    categorical: bool = False
    spelling: Spelling = field(default_factory=Spelling)
    _parsed: dict[Hashable, list[Any]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, name: str, values: Any, spelling: Spelling) -> "Cells":
        """Wrap a pandas or Polars series, an Arrow or NumPy array, or a list."""
        array = _to_arrow(values)
        categorical = pa.types.is_dictionary(array.type)
        if categorical:
            array = _to_arrow(array.dictionary).take(array.indices)
        return cls(name, array, categorical, spelling)

    def __len__(self) -> int:
        return len(self.array)

    @property
    def is_text(self) -> bool:
        """Tell whether the cells are strings."""
        return is_text(self.array)

    @property
    def is_numeric(self) -> bool:
        """Tell whether the cells are integers or floats."""
        return pa.types.is_integer(self.array.type) or pa.types.is_floating(self.array.type)

    @cached_property
    def distinct(self) -> tuple[list[str], np.ndarray]:
        """Return the distinct cells as tidy text, and each row's position among them.

        The last text is "", and stands for the null cells.
        """
        if len(self) == 1:  # a request to a served model is quicker without Arrow's kernels
            values = [value for value in _to_python(self.array) if value is not None]
            rows = np.zeros(1, dtype=np.intp)
        else:
            encoded = self.array.dictionary_encode()
            values = _to_python(encoded.dictionary)
            rows = encoded.indices.fill_null(len(values)).to_numpy()
        return [*(tidy(as_text(value)) for value in values), ""], rows

    @cached_property
    def floats(self) -> np.ndarray | None:
        """Return the values of text that is all numbers as programs write them, or else None."""
        try:
            if len(self) > _SAMPLE_ROWS:  # Arrow goes on to the end after a failure, and slowly
                self.array[:20].cast(pa.float64())
            return self.array.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None

    @cached_property
    def sample(self) -> dict[str, int]:
        """Return some distinct cells from all over the column, with their counts in the sample.

        Missing values are left out. If evenly spaced rows hold nothing else, all rows are searched.
        """
        filled = self.array.drop_null()
        spaced = replace(self, array=filled[:: max(1, len(filled) // _SAMPLE_ROWS)])
        for cells in (spaced, self):
            counted = zip(cells.distinct[0], cells.counts().tolist(), strict=True)
            written = ((text, count) for text, count in counted if text.casefold() not in MISSING)
            if sample := dict(islice(written, 2 * _SAMPLE_ROWS)):
                return sample
        return {}

    def as_written(self) -> list[str]:
        """Return the `distinct` cells of a text column as they were before they were tidied."""
        return [*self.array.drop_null().unique().to_pylist(), ""]

    def counts(self) -> np.ndarray:
        """Count the rows that hold each distinct cell."""
        texts, rows = self.distinct
        return np.bincount(rows, minlength=len(texts))

    def each(self, read: Callable[..., Any], *options: Hashable) -> list[Any]:
        """Return `read(text, *options)` for each distinct cell. The result is cached."""
        if (read, options) not in self._parsed:
            self._parsed[read, options] = [read(text, *options) for text in self.distinct[0]]
        return self._parsed[read, options]

    def parse(
        self, read: Callable[..., float | None], *options: Hashable
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's value by `read`, and the mask of the rows for which it gave None."""
        values, rows = self.each(read, *options), self.distinct[1]
        refused = np.array([value is None for value in values])
        return np.array(values, dtype=float)[rows], refused[rows]

    def where(self, rows: np.ndarray) -> "Cells":
        """Return the cells of the rows in a mask."""
        return replace(self, array=self.array.filter(rows))

    def containing(self, pattern: str) -> "Cells":
        """Return the text cells that contain a pattern, in Arrow's syntax (RE2)."""
        return self.where(matching(self.array, pattern))

    def without(self, rows: np.ndarray) -> "Cells":
        """Return these cells with missing values in the rows of a mask."""
        if not rows.any():
            return self
        return replace(self, array=self.array.take(pa.array(np.arange(len(self)), mask=rows)))

    def examples(self, rows: np.ndarray) -> str:
        """Quote the first few distinct cells of the rows in a mask, for a message."""
        return shown(filter(None, self.where(rows).distinct[0][:1000]), limit=3)

    def surveyed(self) -> "Cells":
        """Return these cells with the spelling that they show, unless their file has told it."""
        return _surveyed({self.name: self}, self.spelling)[self.name]


class Table:
    """Named columns of equal length, each of which is converted only when it is asked for.

    `X` is a pandas, Polars or Arrow table, an array, a sparse matrix, a list of rows or records,
    or a mapping of names to columns or to the cells of one row. The columns of an array are
    called x0, x1 and so on, and `named` is then false.
    """

    def __init__(self, X: Any) -> None:
        self.spelling = Spelling.of(X)
        if isinstance(X, Mapping) and not issparse(X):
            are_columns = all(map(pd.api.types.is_list_like, X.values()))
            X = pd.DataFrame(X if are_columns else [X])
        elif isinstance(X, list) and X and isinstance(X[0], Mapping):
            X = pd.DataFrame(X)
        refuse_lazy(X)
        self.named = hasattr(X, "columns")
        self._column: Callable[[int], Any]
        self._block: set[int] = set()
        if isinstance(X, pd.DataFrame):
            self.names = [str(name) for name in X.columns.tolist()]
            self._frame, self._block = X, _block_of_numbers(X)
            if self._block:
                self._column = lambda at: X.iloc[:, at]
            else:  # quicker where most columns will be asked for
                self._column = [series for _, series in X.items()].__getitem__
        elif hasattr(X, "to_series"):
            self.names, self._column = X.columns, X.to_series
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
        """Return the cells of the column at a position."""
        return Cells.of(self.names[position], self._column(position), self.spelling)

    def floats(self, positions: Iterable[int]) -> dict[int, np.ndarray]:
        """Return by position those of these columns that are quicker to convert together."""
        if not self._block:
            return {}
        chosen = [at for at in positions if at in self._block]
        # Selecting first is slow if each column is stored apart, as after `read_csv`.
        values = self._frame.to_numpy(object)[:, chosen].astype(float)
        return dict(zip(chosen, values.T, strict=True))

    def to_pandas(self, names: Container[str]) -> pd.DataFrame:
        """Return some columns as a frame that is encoded alike, and that Parquet can hold."""
        columns = {
            name: self.column(at).array for at, name in enumerate(self.names) if name in names
        }
        return pa.table(columns).to_pandas(integer_object_nulls=True)

    def surveyed_columns(self) -> dict[str, Cells]:
        """Return every column by name, with the spelling that they show together, for training."""
        limits.check_width(len(self.names))
        check_distinct(self.names)
        columns = {name: self.column(position) for position, name in enumerate(self.names)}
        return _surveyed(columns, self.spelling)


def _block_of_numbers(X: pd.DataFrame) -> set[int]:
    """Return the positions of NumPy's numbers in a short, wide frame that holds mostly those."""
    if X.shape[1] < _BLOCK_MIN_COLUMNS or len(X) > _BLOCK_MAX_ROWS:
        return set()
    numbers = set()
    for position, dtype in enumerate(X.dtypes.tolist()):
        if isinstance(dtype, np.dtype) and dtype.kind in "fiu":
            numbers.add(position)
        elif isinstance(dtype, pd.ArrowDtype | pd.DatetimeTZDtype):
            return set()  # these can hold dates that no Python object can
    return numbers if 2 * len(numbers) > X.shape[1] else set()


def _surveyed(columns: dict[str, Cells], known: Spelling) -> dict[str, Cells]:
    """Give columns the spelling that they show, unless the reader has surveyed their whole file."""
    if known.untyped:
        return columns
    survey = Survey()
    survey.add({name: cells.array for name, cells in columns.items()})
    spelling = survey.spelling()
    return {name: replace(cells, spelling=spelling) for name, cells in columns.items()}


def _as_2d(X: Any) -> Any:
    """Check an array or a sparse matrix as scikit-learn does, keeping the type of each cell."""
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
    """Convert a column to Arrow. Values of mixed or unusual types are written out as text."""
    if isinstance(values, pd.Series):  # unwrapped here, which is quicker than leaving it to Arrow
        values = values.values if isinstance(values.dtype, np.dtype) else values.array
    elif hasattr(values, "to_arrow"):
        are_objects = str(values.dtype).startswith(_POLARS_OBJECTS)
        values = values.to_list() if are_objects else values.to_arrow()
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError, TypeError):
            if np.iscomplexobj(values[:1]):
                raise AutostackError("Complex data not supported.") from None
            return _written_out(values)
    return _with_usual_type(values)


def _with_usual_type(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return an Arrow column in one piece, and of a type that the kinds of column can read."""
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    kind, types = array.type, pa.types
    if types.is_timestamp(kind) and kind.tz:  # the same moments, in a zone that every system knows
        return array.cast(pa.timestamp(kind.unit, "UTC"))
    if types.is_float16(kind):
        return array.cast(pa.float64())
    if types.is_string_view(kind):
        return array.cast(pa.large_string())
    if types.is_decimal(kind):
        texts = array.cast(pa.string())  # a direct cast to floats rounds differently
        if matching(texts, r"^\d{16,}(\.0*)?$").any():  # keys, which a float would round
            return pc.replace_substring_regex(texts, r"\.0*$", "")
        return texts.cast(pa.float64())
    is_usual = types.is_primitive(kind) or types.is_dictionary(kind) or is_text(array)
    if is_usual and not types.is_null(kind):
        return array
    return _written_out(array.to_pandas())


def _to_python(array: pa.Array) -> list[Any]:
    """Return an array's values as Python objects, or as text if Python cannot hold them."""
    try:
        return array.to_pylist()
    except (OverflowError, ValueError):  # Python has no year 0
        return array.cast(pa.string()).to_pylist()


def _written_out(values: Any) -> pa.Array:
    """Return any Python objects as an array of text, with nulls for the missing values."""
    texts = [None if pd.isna(v) is True else as_text(v, unambiguous=True) for v in values]
    return pa.array(texts, pa.large_string())
