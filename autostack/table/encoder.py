"""From a user's table to a `Matrix`, in the same way in training and ever after."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from autostack.errors import AutostackError
from autostack.table import names
from autostack.table.columns import Category, Column, Date, Quantity, Text
from autostack.table.columns.cells import Cells, Table
from autostack.table.columns.inference import infer_column
from autostack.table.matrix import Matrix

HUGE = 1e30  # larger numbers are gaps, like infinities: some learners compute in float32
_BATCH_CELLS = 4_000_000


class CellWarning(UserWarning):
    """Some cells were treated as missing. `counts` says how many, by column."""

    what: ClassVar[str] = "Cells"

    def __init__(self, counts: Mapping[str, int]) -> None:
        super().__init__(dict(counts))
        self.counts = dict(counts)

    def __str__(self) -> str:
        listed = ", ".join(f"{count:,} in {name!r}" for name, count in self.counts.items())
        return f"{self.what} were treated as missing: {listed}."


class UnseenCategoryWarning(CellWarning):
    what = "Categories not seen in training"


class InfiniteValueWarning(CellWarning):
    what = "Infinite or huge numbers"


class UnreadableValueWarning(CellWarning):
    what = "Cells that do not fit their column's type"


_Lost = dict[type[CellWarning], Counter[str]]  # cells treated as missing, by column


@dataclass(frozen=True)
class ColumnSummary:
    """How one input column was understood."""

    name: str
    kind: str
    detail: str
    used: bool


class TableEncoder(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn a pandas or Polars frame, a 2-D array or a sparse matrix, into a `Matrix`.

    It learns the columns' types, formats and level names, and nothing from labels or
    distributions. A row's encoding never depends on the other rows that come with it.

    Parameters
    ----------
    types : mapping of column name to str, optional
        Overrides what is inferred: "number", "category", "boolean", "date", "time", "text" or
        "embedded". "number:," gives a decimal mark, "date:%d/%m/%Y" a date format, and
        "embedded:FOLDER" a sentence model.
    drop : sequence of str
        Columns to leave out. They need not be present.

    Attributes
    ----------
    columns_ : list of ColumnSummary
        How each input column was understood.
    required_ : list of str
        The columns that `transform` needs.
    sources_ : tuple of str
        The input column behind each column of `Matrix.values`.
    word_sources_ : tuple of str
        The input column behind each block of `Matrix.words`.
    """

    def __init__(self, types: Mapping[str, str] | None = None, drop: Sequence[str] = ()) -> None:
        self.types = types
        self.drop = drop

    def fit(self, X: Any, y: Any = None) -> Self:
        table = Table(X)
        return self.fit_columns(table.surveyed_columns(), named=table.named)

    def fit_columns(self, columns: Mapping[str, Cells], *, named: bool) -> Self:
        """Like `fit`, for a table that has been taken apart already."""
        header = list(columns)
        types = {str(name): kind for name, kind in (self.types or {}).items()}
        declared = dict(zip(names.find(types, header), types.values(), strict=True))
        dropped = set(names.match(map(str, self.drop), header).values())
        kinds, summaries = {}, []
        for name, cells in columns.items():
            if name in dropped:
                summaries.append(ColumnSummary(name, "dropped", "", used=False))
                continue
            column = infer_column(cells, declared.get(name))
            summaries.append(_summarise(column, cells))
            if summaries[-1].used:
                kinds[name] = column
        if not kinds:
            rows = max(map(len, columns.values()), default=0)
            raise AutostackError(
                "No column is left to learn from: each is empty, constant or left out "
                f"(n_samples={rows}, n_features={len(header)})."
            )
        return self.adopt(kinds, summaries, named=named)

    def adopt(
        self, kinds: dict[str, Column], summaries: list[ColumnSummary], *, named: bool
    ) -> Self:
        """Become fitted, with these kinds for the columns in use."""
        self.kinds_, self.columns_, self.named_ = kinds, summaries, named
        self.n_features_in_, self.required_ = len(summaries), list(kinds)
        outputs = [(name, *part) for name, kind in kinds.items() for part in _parts(kind)]
        self.sources_ = tuple(name for name, _, _ in outputs)
        self.names_ = tuple(f"{name} ({part})" if part else name for name, part, _ in outputs)
        self.levels_ = np.array([levels for _, _, levels in outputs], dtype=int)
        self.word_sources_ = tuple(name for name, kind in kinds.items() if _as_text(kind))
        self.word_columns_ = tuple(
            -1 if isinstance(kinds[name], Text) else self.sources_.index(name)
            for name in self.word_sources_
        )
        is_text = (isinstance(kinds[name], Text) for name in self.sources_)
        self.embedded_ = tuple(compress(range(len(outputs)), is_text))
        return self

    def leave_out(self, reasons: Mapping[str, str]) -> None:
        """Drop columns after fitting, each with a word for what it is, such as "target"."""
        self.drop = tuple(dict.fromkeys([*self.drop, *reasons]))
        kinds = {name: kind for name, kind in self.kinds_.items() if name not in reasons}
        summaries = [
            ColumnSummary(c.name, reasons[c.name], "", used=False) if c.name in reasons else c
            for c in self.columns_
        ]
        self.adopt(kinds, summaries, named=self.named_)

    def tolerate(self, columns: Mapping[str, Cells]) -> None:
        """Expect odd cells in the columns that have some here, in rows that were not trained on."""
        for name, cells in columns.items():
            if isinstance(column := self.kinds_[name], Quantity):
                with suppress(AutostackError):
                    if (odd := column.read(cells)[1]) is not None and odd.any():
                        self.kinds_[name] = replace(column, lenient=True)

    def describe(self, summary: ColumnSummary) -> None:
        """Replace what `columns_` says of one column."""
        self.columns_ = [summary if c.name == summary.name else c for c in self.columns_]

    def transform(self, X: Any) -> Matrix:
        check_is_fitted(self, "kinds_")
        if isinstance(X, Matrix):  # the search scores its model on rows that it has encoded
            return X
        table = Table(X)
        matrix, problems = self.encode([table.column(at) for at in self._locate(table)])
        for problem in problems:
            warnings.warn(problem, stacklevel=2)
        return matrix

    def encode(self, columns: Sequence[Cells]) -> tuple[Matrix, list[CellWarning]]:
        """The matrix of the `required_` columns, and what had to be treated as missing."""
        values = np.empty((len(columns[0]), len(self.sources_)))
        lost: _Lost = defaultdict(Counter)
        counts, waiting, position = [], [], 0
        for (name, column), cells in zip(self.kinds_.items(), columns, strict=True):
            if text := _as_text(column):
                counts.append(text.count(cells))
            waiting += _outputs(name, column, cells, lost)
            # Rows are contiguous, so columns are quicker to fill in some at a time.
            if waiting and (
                len(waiting) * len(values) >= _BATCH_CELLS or name == self.required_[-1]
            ):
                block = np.array(waiting)
                huge = np.abs(block) > HUGE
                for at in np.flatnonzero(huge.any(axis=1)).tolist():
                    lost[InfiniteValueWarning][self.sources_[position + at]] = int(huge[at].sum())
                    block[at, huge[at]] = np.nan
                values[:, position : position + len(block)] = block.T
                waiting, position = [], position + len(block)
        words = sparse.hstack(counts, format="csr") if counts else None
        matrix = Matrix(
            values, self.levels_, self.names_, words, self.word_columns_, self.embedded_
        )
        return matrix, [warning(counted) for warning, counted in lost.items()]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self, "kinds_")
        return np.array(self.names_, dtype=object)

    def _locate(self, table: Table) -> list[int]:
        """Where the required columns are: by name if both tables have names, else by position."""
        if table.named and (self.named_ or set(self.required_) <= set(table.names)):
            found = names.find(self.required_, table.names)
            positions = {name: position for position, name in enumerate(table.names)}
            if len(positions) < len(table.names):
                needed = set(found)
                names.check_distinct([name for name in table.names if name in needed])
            return [positions[name] for name in found]
        if len(table.names) != self.n_features_in_:
            raise AutostackError(
                f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return [position for position, column in enumerate(self.columns_) if column.used]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = []
        return tags


def _parts(column: Column) -> list[tuple[str, int]]:
    """The name and number of levels of each column of the matrix that this one makes."""
    if isinstance(column, Text):
        return [(f"embedding {number}", 0) for number in range(column.size)]
    if isinstance(column, Category):
        return [("", len(column.codes))]
    parts = [(part, 0) for part in (column.parts if isinstance(column, Date) else [""])]
    if isinstance(column, Quantity) and column.remarks:
        parts.append(("remark", 1 + len(column.remarks)))
    return parts


def _outputs(name: str, column: Column, cells: Cells, lost: _Lost) -> list[np.ndarray]:
    """The values of each of the column's `_parts`."""
    if isinstance(column, Text):
        return list(column.embed(cells).T) if column.model else []
    values, odd = column.read(cells)
    if not isinstance(column, Quantity):
        if odd is not None and (count := np.count_nonzero(odd)):
            lost[UnseenCategoryWarning][name] = int(count)
        return [values]
    remarks = [column.remark_codes(cells, odd)] if column.remarks else []
    unreadable = np.isnan(remarks[0]) if remarks else odd
    if unreadable is not None and (count := np.count_nonzero(unreadable)):
        if not column.lenient:
            raise column.unreadable(cells, unreadable)
        lost[UnreadableValueWarning][name] = int(count)
        values = np.where(unreadable, np.nan, values)
    return [*column.expand(values).T, *remarks] if isinstance(column, Date) else [values, *remarks]


def _as_text(column: Column) -> Text | None:
    """How a column's words are counted, if they are."""
    if isinstance(column, Category) and column.worded:
        return Text()
    return column if isinstance(column, Text) else None


def _summarise(column: Column, cells: Cells) -> ColumnSummary:
    if isinstance(column, Text):
        texts, rows = cells.distinct
        values = np.where(np.array([bool(text) for text in texts])[rows], rows, np.nan)
    else:
        values, _ = column.read(cells)
    present = values[np.abs(values) <= HUGE]
    gaps = len(values) - len(present)
    if not len(present):
        return ColumnSummary(cells.name, "empty", "no values", used=False)
    if not gaps and present.min() == present.max():
        return ColumnSummary(cells.name, "constant", "one value", used=False)
    details = [_describe(column, present), f"{gaps:,} missing" if gaps else ""]
    return ColumnSummary(cells.name, column.kind, ", ".join(filter(None, details)), used=True)


def _describe(column: Column, present: np.ndarray) -> str:
    if isinstance(column, Quantity):
        remarks = f", also {names.shown(column.remarks, limit=2)}" if column.remarks else ""
        return column.describe(present.min(), present.max()) + remarks
    if isinstance(column, Category):
        return f"{len(column.codes):,} level{'s' * (len(column.codes) > 1)}"
    if isinstance(column, Text):
        return "counted by word" + (", and embedded" if column.model else "")
    return "true or false"
