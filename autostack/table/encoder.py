"""From a user's table to a `Matrix`, in the same way in training and ever after.

The warnings must stay in this module: the code that a stored model carries finds their public
classes by its path.
"""

import warnings
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from autostack import formatting
from autostack.errors import AutostackError
from autostack.table import names
from autostack.table.columns import Boolean, Category, Column, Date, Number, Quantity, Text
from autostack.table.columns.cells import Cells, Table
from autostack.table.columns.kinds import infer_column, level_of
from autostack.table.matrix import Matrix

if TYPE_CHECKING:
    from autostack.table.preprocessor import Step

HUGE = 1e30  # larger numbers are missing, like infinities: some learners compute in float32
_MADE = "preprocessed"  # the key, in a raw matrix's cache, of what the step makes of it


class CellWarning(UserWarning):
    """Some cells were treated as missing values.

    Attributes
    ----------
    counts : dict
        The number of such cells in each column.
    """

    what: ClassVar[str] = "Cells"

    def __init__(self, counts: Mapping[str, int]) -> None:
        super().__init__(dict(counts))
        self.counts = dict(counts)

    def __str__(self) -> str:
        listed = ", ".join(f"{count:,} in {name!r}" for name, count in self.counts.items())
        return f"{self.what} were treated as missing: {listed}."


class UnseenCategoryWarning(CellWarning):
    """Levels that training did not have were treated as missing values.

    Attributes
    ----------
    counts : dict
        The number of such cells in each column.

    Examples
    --------
    >>> print(UnseenCategoryWarning({"city": 2}))
    Categories not seen in training were treated as missing: 2 in 'city'.
    """

    what = "Categories not seen in training"


class InfiniteValueWarning(CellWarning):
    """Infinities, or numbers beyond 1e30 either way, were treated as missing values."""

    what = "Infinite or huge numbers"


class UnreadableValueWarning(CellWarning):
    """New text among numbers, dates or times was treated as a missing value.

    This happens only in a column that had text in training too, or whose type was declared. In
    any other column such a cell is an error.
    """

    what = "Cells that do not fit their column's type"


_Lost = dict[type[CellWarning], Counter[str]]  # cells treated as missing, by cause and column


@dataclass(frozen=True)
class ColumnSummary:
    """How one input column was understood.

    Attributes
    ----------
    name : str
        The column's name.
    kind : str
        Its kind, such as "number", or why it is no feature, such as "constant" or "identifier".
    detail : str
        Its range or number of levels, and how it was written.
    used : bool
        Whether it is a feature.
    """

    name: str
    kind: str
    detail: str
    used: bool


class TableEncoder(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turn a pandas or Polars frame, a 2-D array or a sparse matrix into a `Matrix`.

    The encoder learns each column's kind, notation and levels, and nothing from labels or
    distributions. Empty and constant columns are left out. A row's encoding never depends on the
    other rows that come with it.

    ========  ============================================  ==================================
    Kind      Recognised from                               Becomes
    ========  ============================================  ==================================
    number    1,234.5, 1.234,5, (12), $1.2M, 12 kg, 2h 50m  the number, in the commonest unit
    boolean   true and false                                1 or 0
    date      2024-01-31, 31/01/2024, 31 Jan 2024           date, month, day, weekday and hour
    time      13:45, 1:45 PM, 1:00:10                       hours
    text      phrases that seldom repeat                    hashed counts of words and pairs
    category  anything else, 01234, and categorical types   codes, and counts of shared words
    ========  ============================================  ==================================

    Parameters
    ----------
    types : mapping of str to str, optional
        Overrides the kind of some columns: "number", "category", "boolean", "date", "time", "text"
        or "embedded". "number:," gives the decimal mark, "date:%d/%m/%Y" a date format,
        "date:1930" or "date:%d/%m/%y:1930" the earliest year that two digits stand for, and
        "embedded:SOURCE" a sentence model in a folder or on the Hugging Face hub.
    drop : sequence of str
        Columns to leave out. They need not be present.
    monotonic : mapping of str to int, optional
        The columns with which a search's members must rise (1) or fall (-1): in their prediction,
        or in the probability of the second of two classes. An infinity in one of these columns
        counts as its farthest value, and not as a missing one.
    reversible : bool, default=False
        Whether to keep what it takes to give the columns back to a user's own code: their strings,
        and also the columns that are empty or constant.
    step : Step, optional
        The user's preprocessor. The other parameters and the attributes are then about the columns
        that it returns, and `reader` is the encoder of those that it is given.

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

    Notes
    -----
    25% is 0.25. Other cells among numbers, dates or times, such as "unknown" or the "<" of <0.35,
    become a category beside the value. NA, null, None, ?, - and spreadsheet errors are missing
    values, except in a category.

    Nothing is converted on a guess. A cell with two meanings, such as 50- among age bands, 6M
    beside 2Y, or 4,6 among whole codes, is kept as written, and a column with more than a few of
    them is a category. 1,234 and 01/02/2024 are read as their column shows, or else the table's
    other columns. Failing that, the point is the decimal mark and 01.02.2024 has the day first;
    other such dates, and such numbers in a file with semicolons, are refused. Two-digit years
    stand for 1969 to 2049, and those from 50 to 68 are refused until `types` settles them.

    Examples
    --------
    >>> table = {"weight": ["3 kg", "500 g", "2 kg"], "age": ["50-", "60-", "50-"]}
    >>> encoder = TableEncoder().fit(table)
    >>> [(column.kind, column.detail) for column in encoder.columns_]
    [('number', '0.5 to 3 kg'), ('category', '2 levels')]
    >>> encoder.transform({"age": "60-", "weight": "250 g"}).values.tolist()
    [[0.25, 1.0]]
    """

    step_: "Step | None" = None

    def __init__(
        self,
        types: Mapping[str, str] | None = None,
        drop: Sequence[str] = (),
        monotonic: Mapping[str, int] | None = None,
        reversible: bool = False,
        step: "Step | None" = None,
    ) -> None:
        self.types = types
        self.drop = drop
        self.monotonic = monotonic
        self.reversible = reversible
        self.step = step

    @property
    def reader(self) -> "TableEncoder":
        """Return the encoder of the user's raw columns, which is this one unless it has a step."""
        return self if self.step_ is None else self.step_.reader_

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the kind of each column of `X`, and return the encoder. `y` is ignored."""
        if self.step is not None:
            self.step_ = clone(self.step).fit(X)
            X = self.step_.transform(self.reader.read_cells(X)[0])
        table = Table(X)
        return self.fit_columns(table.surveyed_columns(), named=table.named)

    def fit_columns(self, columns: Mapping[str, Cells], *, named: bool) -> Self:
        """Fit on the columns of a `Table`. `named` says whether their names are the user's."""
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
            if self.reversible:
                summaries[-1] = replace(summaries[-1], used=True)
                if isinstance(column, Boolean):
                    column = Boolean(had_missing=bool(np.isnan(column.read(cells)[0]).any()))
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
        """Become fitted, given the kinds of the columns in use and a summary of every column."""
        self.kinds_, self.columns_, self.named_ = kinds, summaries, named
        self.n_features_in_, self.required_ = len(summaries), list(kinds)
        outputs = [(name, *part) for name, kind in kinds.items() for part in parts_of(kind)]
        self.sources_ = tuple(name for name, _, _ in outputs)
        self.names_ = tuple(f"{name} ({part})" if part else name for name, part, _ in outputs)
        self.levels_ = np.array([levels for _, _, levels in outputs], dtype=int)
        texts = {name for name, kind in kinds.items() if isinstance(kind, Text)}
        self.embedded_ = tuple(at for at, name in enumerate(self.sources_) if name in texts)
        self.word_sources_ = tuple(name for name, kind in kinds.items() if _as_text(kind))
        self.word_columns_ = tuple(
            -1 if name in texts else self.sources_.index(name) for name in self.word_sources_
        )
        self.directions_ = self._find_directions()
        return self

    def _find_directions(self) -> tuple[int, ...]:
        """Return `Matrix.directions`, and refuse a monotone column that is no ordered feature."""
        if not self.monotonic:
            return ()
        columns = {column.name: column for column in self.columns_}
        directions = [0] * len(self.sources_)
        found = names.find(self.monotonic, list(columns))
        for name, direction in zip(found, self.monotonic.values(), strict=True):
            refusal, kind = f"Column {name!r} cannot be monotone", columns[name].kind
            if name not in self.kinds_:
                raise AutostackError(f"{refusal}, as it is not a feature ({kind}).")
            if isinstance(self.kinds_[name], Category | Date | Text):
                raise AutostackError(
                    f"{refusal}, as it is read as a {self.kinds_[name].kind}. Write it as numbers."
                )
            directions[self.sources_.index(name)] = direction
        return tuple(directions)

    def leave_out(self, reasons: Mapping[str, str]) -> None:
        """Drop columns after fitting, each with a word for what it is, such as "target"."""
        self.drop = tuple(dict.fromkeys([*self.drop, *reasons]))
        self.describe([ColumnSummary(name, why, "", used=False) for name, why in reasons.items()])
        kinds = {name: kind for name, kind in self.kinds_.items() if name not in reasons}
        self.adopt(kinds, self.columns_, named=self.named_)

    def give_role(self, features: Container[str], role: str) -> None:
        """Say in `columns_` that some features are also the rows' "order" or their "group"."""
        self.describe(
            replace(column, kind=role, detail=f"also a feature: {column.detail}")
            for column in self.columns_
            if column.name in features and column.kind != role
        )

    def tolerate(self, columns: Mapping[str, Cells]) -> None:
        """Make lenient the columns that have irregular cells in these rows, which had no target.

        The model can then predict for the whole of its own training file.
        """
        for name, cells in columns.items():
            column = self.kinds_[name]
            if isinstance(column, Quantity):
                try:
                    column.read_strictly(cells)
                except AutostackError:
                    self.kinds_[name] = replace(column, lenient=True)

    def settled_types(self) -> dict[str, str]:
        """Return the `types` that make a new fit use the same centuries and sentence models."""
        types = {}
        for name, column in self.kinds_.items():
            if isinstance(column, Text) and column.model:
                types[name] = f"embedded:{column.model}"
            if isinstance(column, Date) and column.last_year != Date.last_year:
                types[name] = column.as_option()
        return types

    def describe(self, summaries: Iterable[ColumnSummary]) -> None:
        """Replace what `columns_` says of some columns."""
        new = {summary.name: summary for summary in summaries}
        self.columns_ = [new.get(old.name, old) for old in self.columns_]

    def transform(self, X: Any) -> Matrix:
        """Encode a table as the training table was encoded.

        Columns are matched by name, in any order and letter case, and those of an array by
        position. Extra columns are ignored. An unseen category is a missing value, with an
        `UnseenCategoryWarning`. Numbers may come as text, or in a unit that converts. A bare
        number is refused where training had percentages or several units, as is new text among
        numbers or dates (but see `UnreadableValueWarning`).

        Parameters
        ----------
        X : frame, array, sparse matrix, list of records, or mapping
            The rows to encode.

        Returns
        -------
        Matrix
            A row for each row of `X`.
        """
        check_is_fitted(self, "kinds_")
        X = self.read(X)
        if not X.is_raw:
            return X
        if _MADE not in X.cache:  # as for an explanation's made-up rows, which must not warn
            X.cache[_MADE] = self._preprocess(X)[0]
        return X.cache[_MADE]

    def read(self, X: Any) -> Matrix:
        """Encode a table's raw columns, which `transform` then takes, and warn of lost cells."""
        if isinstance(X, Matrix):  # the search scores its model on rows that it has encoded
            return X
        matrix, problems = self.reader.read_cells(X)
        if self.step_ is not None:
            matrix = replace(matrix, is_raw=True)
            matrix.cache[_MADE], later = self._preprocess(matrix)
            problems = with_step(problems, later)
        for problem in problems:
            warnings.warn(problem, stacklevel=3)
        return matrix

    def _preprocess(self, raw: Matrix) -> tuple[Matrix, list[CellWarning]]:
        """Run the step on the raw columns, and encode those that it returns."""
        assert self.step_ is not None
        if not len(raw):  # which scikit-learn's transformers refuse
            return self.read_cells({name: np.empty(0, object) for name in self.required_})
        made = self.step_.transform(raw)
        try:
            return self.read_cells(made)
        except AutostackError as error:
            raise self.step_.error(f"returned other columns than in training. {error}") from None

    def read_cells(self, X: Any) -> tuple[Matrix, list[CellWarning]]:
        """Find the `required_` columns in a table, and `encode` them."""
        table = Table(X)
        positions = self._locate(table)
        kinds = zip(positions, self.kinds_.values(), strict=True)
        floats = table.floats(at for at, kind in kinds if type(kind) is Number and kind.is_plain)
        columns = [floats[at] if at in floats else table.column(at) for at in positions]
        return self.encode(columns)

    def encode(self, columns: Sequence[Cells | np.ndarray]) -> tuple[Matrix, list[CellWarning]]:
        """Return the matrix of the `required_` columns, and what had to be treated as missing.

        A column of plain numbers may come as an array of its values.
        """
        values = np.empty((len(columns[0]), len(self.sources_)))
        lost: _Lost = defaultdict(Counter)
        counts, position = [], 0
        for (name, column), cells in zip(self.kinds_.items(), columns, strict=True):
            if isinstance(cells, np.ndarray):
                values[:, position] = cells
                position += 1
                continue
            if text := _as_text(column):
                counts.append(text.count(cells))
            for output in _outputs(name, column, cells, lost):
                values[:, position] = output
                position += 1
        for position in np.flatnonzero(self.directions_).tolist():
            values[:, position] = values[:, position].clip(-HUGE, HUGE)
        huge = (values > HUGE) | (values < -HUGE)
        for position in np.flatnonzero(huge.any(axis=0)).tolist():
            lost[InfiniteValueWarning][self.sources_[position]] = int(huge[:, position].sum())
            values[huge[:, position], position] = np.nan
        words = sparse.hstack(counts, format="csr") if counts else None
        matrix = Matrix(
            values,
            self.levels_,
            self.names_,
            words,
            self.word_columns_,
            self.embedded_,
            self.directions_,
        )
        if self.reversible:
            matrix = replace(matrix, strings=self._strings(columns), kinds=self.kinds_)
        return matrix, [warning(counted) for warning, counted in lost.items()]

    def _strings(self, columns: Sequence[Any]) -> np.ndarray | None:
        """Return `Matrix.strings` for the cells of the `required_` columns."""
        strings = []
        for column, cells in zip(self.kinds_.values(), columns, strict=True):
            if isinstance(column, Text):
                strings.append(cells.array.cast("large_string").to_numpy(zero_copy_only=False))
            elif isinstance(column, Category):
                texts, rows = cells.distinct
                levels = np.array([level_of(text) for text in texts], dtype=object)
                strings.append(np.where(column.read(cells)[1], levels[rows], ""))
        return np.column_stack(strings) if strings else None

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns of `Matrix.values`, such as "joined (month)"."""
        check_is_fitted(self, "kinds_")
        return np.array(self.names_, dtype=object)

    def _locate(self, table: Table) -> list[int]:
        """Find the required columns: by name if both tables have names, and else by position."""
        if table.named and (self.named_ or set(self.required_) <= set(table.names)):
            found = names.find(self.required_, table.names)
            positions = {name: position for position, name in enumerate(table.names)}
            if len(positions) < len(table.names):
                names.check_distinct([name for name in table.names if name in found])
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


def with_step(raw: list[CellWarning], made: list[CellWarning]) -> list[CellWarning]:
    """Join the warnings about a preprocessor's input and output.

    Unseen levels in the input are no loss, as the preprocessor gets them as they came.
    """
    return [one for one in raw if not isinstance(one, UnseenCategoryWarning)] + made


def parts_of(column: Column) -> list[tuple[str, int]]:
    """Return the name and number of levels of each column of the matrix that a column makes."""
    if isinstance(column, Text):
        return [(f"embedding {number}", 0) for number in range(column.size)]
    if isinstance(column, Category):
        return [("", len(column.codes))]
    parts = [(part, 0) for part in column.parts] if isinstance(column, Date) else [("", 0)]
    if isinstance(column, Quantity) and column.remarks:
        parts.append(("remark", 1 + len(column.remarks)))
    return parts


def _outputs(name: str, column: Column, cells: Cells, lost: _Lost) -> list[np.ndarray]:
    """Return the values of each of a column's parts, and count its unread cells in `lost`."""
    if isinstance(column, Text):
        return list(column.embed(cells).T) if column.model else []
    values, unread = column.read(cells)
    remarks = []
    if isinstance(column, Quantity) and column.remarks:
        remarks.append(column.remark_codes(cells, unread))
        unread = np.isnan(remarks[0])
    if unread.any():
        if isinstance(column, Quantity) and not column.lenient:
            raise column.unreadable(cells, unread)
        cause = UnreadableValueWarning if isinstance(column, Quantity) else UnseenCategoryWarning
        lost[cause][name] = int(unread.sum())
        values = np.where(unread, np.nan, values)
    if isinstance(column, Date):
        return [*column.expand(values), *remarks]
    return [values, *remarks]


def _as_text(column: Column) -> Text | None:
    """Return the `Text` that counts a column's words, or None if they are not counted."""
    if isinstance(column, Category) and column.worded:
        return Text(symbols=column.symbols)
    return column if isinstance(column, Text) else None


def _summarise(column: Column, cells: Cells) -> ColumnSummary:
    """Describe a training column, and mark it as unused if it is empty or constant."""
    if isinstance(column, Text):
        texts, rows = cells.distinct
        values = np.where(np.array([bool(text) for text in texts])[rows], rows, np.nan)
    else:
        values, _ = column.read(cells)
    present = values[np.abs(values) <= HUGE]
    n_missing = len(values) - len(present)
    if not len(present):
        return ColumnSummary(cells.name, "empty", "no values", used=False)
    # The cells 5% and <5% have one value, and yet tell the rows apart.
    remarks_vary = isinstance(column, Quantity) and column.remarks and len(cells.distinct[0]) > 2
    if not n_missing and not remarks_vary and present.min() == present.max():
        return ColumnSummary(cells.name, "constant", "one value", used=False)
    if isinstance(column, Quantity):
        detail = column.describe(present.min(), present.max())
        if column.remarks:
            detail += f", also {names.shown(column.remarks, limit=2)}"
    elif isinstance(column, Category):
        detail = formatting.count(len(column.codes), "level")
    elif isinstance(column, Text):
        detail = "counted by word" + (", and embedded" if column.model else "")
    else:
        detail = "true or false"
    if n_missing:
        detail += f", {n_missing:,} missing"
    return ColumnSummary(cells.name, column.kind, detail, used=True)
