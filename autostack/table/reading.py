"""The one reader of tables: CSV and its kin, Parquet and Excel.

Cells of text files and sheets stay text. What they mean is for the encoder to say, which at
prediction time knows what the column was in training.
"""

import lzma
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from os import PathLike
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from autostack.errors import AutostackError, Notice
from autostack.table import limits, names
from autostack.table.checks import notices
from autostack.table.files import header
from autostack.table.files.delimited import DelimitedFile, trimmed
from autostack.table.files.encoding import UTF_8
from autostack.table.files.header import HEAD_ROWS, Row
from autostack.table.files.workbook import Sheet
from autostack.table.parsing.spelling import Spelling, Survey

PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm")
UNSUPPORTED = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".feather", ".pkl", ".pdf")

_CHUNK_CELLS = 500_000
_CHUNK_CHARACTERS = 30_000_000
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, ParseError, pa.ArrowException)


def read_table(
    path: str | PathLike[str],
    *,
    columns: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet or Excel file. The index is the 0-based data row.

    `columns` are names that the header must hold. They show where it is, and the separator.
    """
    file = TableFile(path, columns=columns, sheet=sheet, encoding=encoding, whole=True)
    chunks, cells = [], 0
    for chunk in file.chunks():
        chunks.append(chunk)
        limits.check_size(cells=(cells := cells + chunk.num_rows * chunk.num_columns))
    table = pa.concat_tables(chunks)
    blank = [name for name in file.nameless if table[name].null_count == len(table)]
    table = table.drop_columns(blank)
    survey = Survey()
    survey.add_table(table)
    frame = to_frame(table, file.spelling(survey))
    notices.attach(frame, file.notices)
    return frame


def to_frame(table: pa.Table, spelling: Spelling, start: int = 0) -> pd.DataFrame:
    # Plain NumPy integers cannot hold a gap, and floats would round long IDs.
    gappy = {c.type for c in table.columns if c.null_count and pa.types.is_integer(c.type)}
    frame = table.to_pandas(
        ignore_metadata=True, types_mapper=lambda t: pd.ArrowDtype(t) if t in gappy else None
    )
    frame.index = pd.RangeIndex(start, start + len(frame))
    spelling.attach(frame)
    return frame


class TableFile:
    """A table on disk, to be read in chunks. With `whole`, it has to fit the size limits."""

    def __init__(
        self,
        path: str | PathLike[str],
        *,
        columns: Sequence[str],
        sheet: str | None,
        whole: bool,
        encoding: str | None = None,
    ) -> None:
        self.path = Path(path).expanduser()
        self.nameless: list[str] = []
        self.skipped_rows = 0  # rows without values that lie between the others
        self.notices: list[Notice] = []
        self._source: Sheet | DelimitedFile | None = None
        suffix, columns = self.path.suffix.lower(), [str(name) for name in columns]
        if suffix in UNSUPPORTED:
            raise AutostackError(f"Cannot read {suffix} files. Save it as CSV, .xlsx or Parquet.")
        if sheet is not None and suffix not in EXCEL:
            raise AutostackError(f"--sheet is for Excel files, and {self.path} is not one.")
        with self._explained():
            if self.path.exists() and not self.path.is_file():
                raise AutostackError(f"{self.path} is not a file.")
            if suffix in PARQUET:
                self._open_parquet(whole)
            elif suffix in EXCEL:
                self._open_rows(Sheet(self.path, columns, sheet), columns)
            else:
                self._open_rows(DelimitedFile(self.path, columns, encoding, whole=whole), columns)
        if isinstance(self._source, DelimitedFile) and self._source.encoding != UTF_8:
            message = (
                f"Read {self.path.name} as {self._source.encoding}. --encoding overrules that."
            )
            self.notices.append(Notice("encoding", message))
        names.find(columns, self.names)

    @property
    def untyped(self) -> bool:
        return self._source is not None

    def chunks(self) -> Iterator[pa.Table]:
        """The rows in order, a bounded number at a time. There is at least one chunk."""
        size = max(HEAD_ROWS, _CHUNK_CELLS // len(self.names))
        with self._explained():
            if self._source is not None:
                yield from self._text_chunks(self._source, size)
                return
            with pq.ParquetFile(self.path) as file:
                if not file.metadata.num_rows:
                    yield file.schema_arrow.empty_table().select(self.names)
                for batch in file.iter_batches(size, columns=self.names):
                    yield pa.Table.from_batches([batch])

    def spelling(self, survey: Survey) -> Spelling:
        separator = self._source.separator if self._source else None
        return survey.spelling(separator=separator, untyped=self.untyped)

    def _open_parquet(self, whole: bool) -> None:
        with self.path.open("rb") as stream:
            file = pq.ParquetFile(stream)
            stored, metadata = file.schema_arrow.names, file.metadata
        self.names = [name for name in stored if not name.startswith("__index_level_")]
        if not self.names:
            raise AutostackError(f"{self.path} is empty.")
        limits.check_width(len(self.names))
        names.check_distinct(self.names)
        if whole:
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            size = sum(group.total_byte_size for group in groups)
            limits.check_size(unpacked_bytes=size, cells=metadata.num_rows * len(self.names))

    def _open_rows(self, source: Sheet | DelimitedFile, known: Sequence[str]) -> None:
        self._source, head = source, []
        for number, row in source.rows():
            limits.check_width(len(row))
            if header.filled(row):
                head.append((number, row))
            if len(head) == HEAD_ROWS:
                break
        if not head:
            raise AutostackError(f"{self.path} is empty.")
        position, _ = header.find_header([row for _, row in head], known)
        self._header_number, self._header = head[position]
        # Every row may end in a separator, as long as the first one does.
        self._usual_length = len(head[min(position + 1, len(head) - 1)][1])
        self.names = header.column_names(self._header)
        limits.check_size(cells=source.lines * len(self.names))
        self.nameless = [n for n, c in zip(self.names, self._header, strict=True) if not c.strip()]

    def _text_chunks(self, source: Sheet | DelimitedFile, size: int) -> Iterator[pa.Table]:
        """The data, of which the first row must not be units, nor the last one totals."""
        first: list[Row] = []
        last = None
        for numbers, chunk in self._batches(source, size):
            if last is None:
                first = _as_rows(chunk[:HEAD_ROWS])
                header.check_not_units(first[0], first[1:], f"{source.unit} {numbers[0]:,}")
            last = numbers[-1], chunk
            yield chunk
        if last is None:
            yield self._to_table([])
            return
        *earlier, final = _as_rows(last[1][-HEAD_ROWS:])
        header.check_not_totals(final, first[:-1] + earlier, f"{source.unit} {last[0]:,}")

    def _batches(
        self, source: Sheet | DelimitedFile, size: int
    ) -> Iterator[tuple[Sequence[int], pa.Table]]:
        """Tables of at least one row, each with the rows' line numbers."""
        width, characters, blank = len(self.names), 0, 0
        rows: dict[int, Row] = {}
        for number, row in source.rows(self._header):
            is_table = isinstance(row, pa.Table)
            if rows and (is_table or len(rows) == size or characters > _CHUNK_CHARACTERS):
                yield list(rows), self._to_table(rows.values())
                rows, characters = {}, 0
            if isinstance(row, pa.Table):
                self.skipped_rows = blank
                yield range(number, number + len(row)), row.rename_columns(self.names)
            elif number <= self._header_number or header.repeats_header(row, self._header):
                continue
            elif (joined := "".join(row)).strip():
                rows[number] = row if len(row) == width else self._fitted(row, number, source)
                characters, self.skipped_rows = characters + len(joined), blank
            else:
                blank += len(row) == width or isinstance(source, Sheet)
        if rows:
            yield list(rows), self._to_table(rows.values())

    def _fitted(self, row: Row, number: int, source: Sheet | DelimitedFile) -> Row:
        """A row of another length than the header, if only empty cells make the difference."""
        width = len(self.names)
        if len(row) > width:
            if len(row) == self._usual_length and not header.filled(row[width:]):
                return row[:width]
        elif isinstance(source, Sheet) or not header.filled(self._header[len(row) :]):
            return row + [""] * (width - len(row))
        raise AutostackError(
            f"{source.unit} {number:,} has {len(row):,} cell{'s' * (len(row) > 1)}, but the header "
            f"({source.unit.lower()} {self._header_number}) has {width:,}. "
            f"It starts with {names.shown(row[:3])}."
        )

    def _to_table(self, rows: Iterable[Row]) -> pa.Table:
        width = len(self.names)
        cells = trimmed(pa.array(list(chain.from_iterable(rows)), pa.large_string()))
        starts = np.arange(0, len(cells), width)
        return pa.table([cells.take(starts + at) for at in range(width)], names=self.names)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise AutostackError(f"{self.path} mixes text encodings. Save it as UTF-8.") from None
        except (OSError, *_DAMAGE) as error:
            cause = getattr(error, "strerror", None) or " ".join(str(error).split())
            raise AutostackError(f"Cannot read {self.path}: {cause.rstrip('.')}.") from None


def _as_rows(table: pa.Table) -> list[Row]:
    rows = zip(*(cells.to_pylist() for cells in table.columns), strict=True)
    return [[cell or "" for cell in row] for row in rows]
