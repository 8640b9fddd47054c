"""The one reader of tables: CSV and its kin, Parquet and spreadsheets.

Cells of text files and sheets stay text. What they mean is for the encoder to say, which at
prediction time knows what the column was in training.
"""

import lzma
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from autostack.errors import AutostackError, Notice
from autostack.table import limits, names
from autostack.table.files import FileTable
from autostack.table.files.delimited import DelimitedFile
from autostack.table.files.encoding import UTF_8
from autostack.table.files.grid import Grid
from autostack.table.files.header import HEAD_ROWS
from autostack.table.files.parquet import ParquetTable
from autostack.table.files.workbook import Sheet
from autostack.table.parsing.spelling import Spelling, Survey

PARQUET = (".parquet", ".pq")
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNSUPPORTED = (".numbers", ".json", ".jsonl", ".feather", ".pkl", ".pdf")

_CHUNK_CELLS = 500_000
_DAMAGE = (
    *(OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile),
    *(ParseError, CalamineError, pa.ArrowException),
)


def read_table(
    path: str | PathLike[str],
    *,
    columns: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
) -> FileTable:
    """Read a text file, a spreadsheet, or a Parquet file or folder. The index counts from 0.

    `columns` are names that the header must hold. They show where it is, and the separator.
    `encoding` overrules the guess at that of a text file.
    """
    file = TableFile(path, columns=columns, sheet=sheet, encoding=encoding, whole=True)
    chunks, cells = [], 0
    for chunk in file.chunks():
        chunks.append(chunk)
        limits.check_size(cells=(cells := cells + chunk.num_rows * chunk.num_columns))
    table = pa.concat_tables(chunks).combine_chunks()  # or each later use would make this copy
    del chunks, chunk
    pa.default_memory_pool().release_unused()
    blank = [name for name in file.nameless if table[name].null_count == len(table)]
    table = table.drop_columns(blank)
    survey = Survey()
    survey.add_table(table)
    spelling = file.spelling(survey)
    frame = FileTable(to_frame(table, spelling))
    spelling.attach(frame)
    frame.notices = file.notices
    return frame


def to_frame(table: pa.Table, spelling: Spelling, start: int = 0) -> pd.DataFrame:
    # Plain NumPy integers cannot hold a gap, and floats would round long IDs.
    # Python's dates have no year 0.
    kept = {c.type for c in table.columns if c.null_count and pa.types.is_integer(c.type)}
    kept |= {pa.date32(), pa.date64()}
    frame = table.to_pandas(
        ignore_metadata=True, types_mapper=lambda t: pd.ArrowDtype(t) if t in kept else None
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
        self._table: Grid | ParquetTable
        self._encoding = UTF_8
        suffix, columns = self.path.suffix.lower(), [str(name) for name in columns]
        if suffix in UNSUPPORTED:
            raise AutostackError(f"Cannot read {suffix} files. Save it as CSV, .xlsx or Parquet.")
        if sheet is not None and suffix not in SPREADSHEETS:
            raise AutostackError(f"--sheet is for spreadsheets, and {self.path} is not one.")
        with self._explained():
            if self.path.exists() and not (self.path.is_file() or self.path.is_dir()):
                raise AutostackError(f"{self.path} is not a file.")
            if suffix in PARQUET or self.path.is_dir():
                self._table = ParquetTable(self.path, whole=whole)
            elif suffix in SPREADSHEETS:
                self._table = Grid(Sheet(self.path, columns, sheet), columns, every_row=not whole)
            else:
                text = DelimitedFile(self.path, columns, encoding, whole=whole)
                self._encoding = text.encoding
                self._table = Grid(text, columns, every_row=not whole)
        self.names = self._table.names
        self.nameless = self._table.nameless if isinstance(self._table, Grid) else []
        names.find(columns, self.names)

    @property
    def untyped(self) -> bool:
        return isinstance(self._table, Grid)

    @property
    def notices(self) -> list[Notice]:
        """What there is to say of the file, once its chunks have been read."""
        found = []
        if self._encoding != UTF_8:
            message = f"Read {self.path.name} as {self._encoding}. --encoding overrules that."
            found.append(Notice("encoding", message))
        if isinstance(self._table, Grid) and self._table.notes:
            notes = names.shown(self._table.notes, limit=3)
            message = f"Left out the totals or notes at the end of {self.path.name}: {notes}."
            found.append(Notice("left_out_rows", message))
        return found

    def chunks(self) -> Iterator[pa.Table]:
        """The rows in order, a bounded number at a time. There is at least one chunk."""
        with self._explained():
            yield from self._table.chunks(max(HEAD_ROWS, _CHUNK_CELLS // len(self.names)))

    def spelling(self, survey: Survey) -> Spelling:
        separator = self._table.source.separator if isinstance(self._table, Grid) else None
        return survey.spelling(separator=separator, untyped=self.untyped)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise AutostackError(
                f"{self.path} has bytes that do not fit its encoding. "
                "Name the right one with --encoding, or save it as UTF-8."
            ) from None
        except _DAMAGE as error:
            cause = getattr(error, "strerror", None) or " ".join(str(error).split())
            raise AutostackError(f"Cannot read {self.path}: {cause.rstrip('.')}.") from None
