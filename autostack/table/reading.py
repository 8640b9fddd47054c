"""Read tables from files: CSV and its kin, Parquet and spreadsheets.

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
from autostack.table.columns.spelling import Spelling, Survey
from autostack.table.files import FileTable
from autostack.table.files.delimited import UTF_8, DelimitedFile
from autostack.table.files.grid import HEAD_ROWS, Grid
from autostack.table.files.parquet import ParquetTable
from autostack.table.files.workbook import Sheet

PARQUET = (".parquet", ".pq")
SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
UNSUPPORTED = (".numbers", ".json", ".jsonl", ".feather", ".pkl", ".pdf", ".duckdb")

_CHUNK_CELLS = 500_000  # bounds the memory that predicting a file takes
# What the libraries raise for a file that is absent, damaged or not what its name says.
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
    """Read a table from a file, as every command does.

    The cells of text files and sheets stay text, for `prepare` or a model to interpret. Titles, a
    ``sep=`` line, empty rows, repeated headers and final footnotes are passed over. A row with too
    many or too few cells, an unclosed quote, two columns of one name and a row of units are
    refused, as is a table beyond the limits in `autostack.table.limits`.

    Parameters
    ----------
    path : str or path
        Text (.csv, .tsv or .txt, also in .gz, .bz2, .xz or .zip) that is separated by commas,
        semicolons, tabs, pipes or spaces. Or a spreadsheet (.xlsx, .xlsm, .xlsb, .xls or .ods),
        whose formulas need saved values. Or Parquet (.parquet, .pq or a partitioned folder), which
        keeps its types. A folder of Delta Lake, Hudi or Iceberg is refused.
    columns : sequence of str
        Names that the header must hold, in any letter case. They show which of the first 60 rows
        is the header, and the separator or the sheet.
    sheet : str, optional
        The sheet to read. By default it is the one whose header holds `columns`.
    encoding : str, optional
        The encoding of a text file. By default it is guessed among Unicode, Windows-1251, -1252 and
        -1253, and the Chinese, Japanese and Korean ones. A notice names any but UTF-8.

    Returns
    -------
    FileTable
        A pandas frame with an index that counts from 0, and with `notices` about the file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "orders.csv")
    ...     _ = path.write_text("Orders of May\\nzip;price\\n01234;2,50\\n")
    ...     read_table(path, columns=["price"])
         zip price
    0  01234  2,50
    """
    file = TableFile(path, columns, sheet, encoding, whole=True)
    chunks, cells = [], 0
    for chunk in file.chunks():
        chunks.append(chunk)
        cells += chunk.num_rows * chunk.num_columns
        limits.check_size(cells=cells)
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
    """Convert rows to a frame that carries their file's spelling, with an index from `start`."""
    # Plain NumPy integers cannot be missing, and floats would round long IDs.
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
    """A table on disk, to be read in chunks. The first arguments are those of `read_table`.

    With `whole`, the table has to fit the size limits. Without it, the file may be of any length,
    and empty rows among its data are kept, so that each row gets a prediction.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        columns: Sequence[str],
        sheet: str | None,
        encoding: str | None,
        *,
        whole: bool,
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
                limits.check_size(cells=text.lines * len(self._table.names))
        self.names = self._table.names
        self.untyped = isinstance(self._table, Grid)  # every cell is text, whatever it stands for
        self.nameless = self._table.nameless if isinstance(self._table, Grid) else []
        names.find(columns, self.names)

    @property
    def notices(self) -> list[Notice]:
        """Return what there is to say of the file, once its chunks have been read."""
        found = []
        if self._encoding != UTF_8:
            message = f"Read {self.path.name} as {self._encoding}. --encoding overrules that."
            found.append(Notice("encoding", message))
        if isinstance(self._table, Grid) and self._table.notes:
            notes = names.shown(self._table.notes, limit=3)
            message = f"Left out the notes at the end of {self.path.name}: {notes}."
            found.append(Notice("left_out_rows", message))
        return found

    def chunks(self) -> Iterator[pa.Table]:
        """Yield the rows in order, a bounded number at a time, in at least one chunk."""
        with self._explained():
            yield from self._table.chunks(max(HEAD_ROWS, _CHUNK_CELLS // len(self.names)))

    def spelling(self, survey: Survey) -> Spelling:
        """Return how the file writes numbers and dates, from a survey of all its chunks."""
        separator = self._table.source.separator if isinstance(self._table, Grid) else None
        return survey.spelling(separator=separator, untyped=self.untyped)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a library's error about the file into one line for the user."""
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
