"""Write predictions for a file of any length, a chunk at a time: all of them or none.

The output has one row for each data row of the input. Users' text stays text: a cell that a
spreadsheet would run as a formula is marked as text in .xlsx, and gets an apostrophe in CSV.
"""

import csv
import io
import math
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from autostack.errors import AutostackError
from autostack.table import names
from autostack.table.columns.spelling import Survey
from autostack.table.encoder import CellWarning
from autostack.table.files.delimited import COMPRESSIONS
from autostack.table.files.parquet import are_integers
from autostack.table.reading import PARQUET, TableFile, to_frame

BATCH_ROWS = 20_000  # a model's memory grows with rows times classes times members
EXCEL_ROWS = 2**20 - 1  # below the header
EXCEL_CHARACTERS = 32_767  # in a cell

_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
_FORMULA = r"(?s)^\s*[=+\-@]."
# A sign before a number or plain words calls nothing: -5, +ve, +/-. But +A1 reads a cell.
_HARMLESS = r"^[+-][+\-/]*[\pL\pN .,%]*$|^[+-][\d.,]+[eE][+-]?\d+$"
_REFERENCE = r"^[+\-/ ]+[A-Za-z]{1,3}\d+\b"
# What a sheet writes as _x000B_ and the like: what XML cannot hold, and the start of such a code.
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")

Writer = Callable[[Iterator[pa.Table], IO[bytes]], None]


def predict_file(
    predict: Callable[[pd.DataFrame], pd.DataFrame],
    source: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    columns: Sequence[str],
    id_columns: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    batch_rows: int = BATCH_ROWS,
    progress: Callable[[int, int | None], None] | None = None,
) -> int:
    """Write what `predict` returns for the `columns` of `source` to `out`, and count the rows.

    The file is read twice. The first pass checks it and learns how it writes numbers and dates,
    so that no row's reading depends on its chunk. The `id_columns` are copied as they are.
    `progress` gets the rows done and the rows in all, which are None during the first pass.
    """
    out, report = Path(out).expanduser(), progress or (lambda done, total: None)
    _check_destination(Path(source).expanduser(), out)
    write = _writer_for(out)
    file = TableFile(source, [*columns, *id_columns], sheet, encoding, whole=False)
    features = names.find(columns, file.names)
    ids = list(dict.fromkeys(names.find(id_columns, file.names)))

    survey, total = Survey(), 0
    integer_ids = ids if file.untyped else []
    for chunk in file.chunks():
        survey.add_table(chunk)
        total += len(chunk)
        integer_ids = [name for name in integer_ids if are_integers(chunk[name])]
        if total > EXCEL_ROWS and write is _write_excel:
            raise AutostackError(f"A sheet holds only {EXCEL_ROWS:,} rows. Write CSV or Parquet.")
        report(0, None)
    spelling = file.spelling(survey)
    for notice in file.notices:
        warnings.warn(notice.message, stacklevel=2)

    def results() -> Iterator[pa.Table]:
        done = 0
        for chunk in file.chunks():
            for start in range(0, max(1, len(chunk)), batch_rows):
                batch = chunk.slice(start, batch_rows)
                frame = predict(to_frame(batch.select(features), spelling, start=done))
                result = pa.Table.from_pandas(frame.rename(columns=str), preserve_index=False)
                for name in reversed(ids):
                    if name in result.column_names:
                        raise AutostackError(
                            f"The ID column {name!r} has the name of an output column. Rename it."
                        )
                    cells = batch[name].cast(pa.int64()) if name in integer_ids else batch[name]
                    result = result.add_column(0, name, cells)
                yield result.replace_schema_metadata()
                done += len(batch)
                report(done, total)

    with _cell_warnings_summed(), _replacing(out) as stream:
        write(results(), stream)
    return total


def _check_destination(source: Path, out: Path) -> None:
    """Refuse an output that is the input or cannot be a file, before any row is predicted."""
    if out.exists() and source.exists() and out.samefile(source):
        raise AutostackError(f"{out} is the input file. Choose another name for the output.")
    if out.is_dir():
        raise AutostackError(f"{out} is a folder. Give the name of a file.")
    if not out.parent.is_dir():
        raise AutostackError(f"Cannot write {out}: there is no folder {out.parent}.")


@contextmanager
def _cell_warnings_summed() -> Iterator[None]:
    """Give one warning of each kind for the whole file, instead of one for each chunk."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CellWarning)
        yield
    counts: dict[type[CellWarning], Counter[str]] = defaultdict(Counter)
    for record in caught:
        if isinstance(record.message, CellWarning):
            counts[type(record.message)].update(record.message.counts)
        else:
            warnings.warn(record.message, stacklevel=4)
    for kind, summed in counts.items():
        warnings.warn(kind(summed), stacklevel=4)


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """Open a hidden file that becomes `path` if the block succeeds. Only a kill leaves it."""
    final = path.resolve()
    draft = final.with_name(f".{final.name[:50]}.{os.getpid()}.part")
    try:
        draft.touch(final.stat().st_mode if final.is_file() else 0o666)
        with draft.open("wb") as stream:
            yield stream
        draft.replace(final)
    except OSError as error:
        raise AutostackError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def _writer_for(path: Path) -> Writer:
    """Return the function that writes the format which a file's name asks for."""
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        return _write_parquet
    if suffix == ".xlsx":
        return _write_excel
    inner = Path(path.stem).suffix.lower() if suffix in COMPRESSIONS else suffix
    if inner not in _SEPARATORS:
        raise AutostackError(f"End the name {path.name!r} in .csv, .tsv, .parquet or .xlsx.")
    return partial(_write_text, separator=_SEPARATORS[inner], compress=COMPRESSIONS.get(suffix))


def _write_text(
    chunks: Iterator[pa.Table], file: IO[bytes], separator: str, compress: Callable[..., Any] | None
) -> None:
    with compress(file, "wb") if compress else nullcontext(file) as stream:
        for chunk in _defused(_header_first(chunks)):
            text = io.StringIO()
            csv.writer(text, delimiter=separator).writerows(_rows(chunk))
            stream.write(text.getvalue().encode())


def _header_first(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Put before the chunks one that holds the columns' names as its only row."""
    first = next(chunks)
    return chain([pa.table({name: [name] for name in first.column_names}), first], chunks)


def _rows(chunk: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in chunk.columns), strict=True)


def _defused(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Apply `without_formulas` to every text column, and warn of the cells that it changed."""
    changed = 0
    for chunk in chunks:
        columns = chunk.columns
        for at, cells in enumerate(columns):
            kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
            if kind in (pa.string(), pa.large_string(), pa.string_view()):
                columns[at], count = without_formulas(cells.cast(pa.large_string()))
                changed += count
        yield pa.table(columns, chunk.column_names)
    if changed:
        warnings.warn(
            f"Put an apostrophe before {changed:,} of the cells, which a spreadsheet would run as "
            "formulas. Parquet and .xlsx files keep such cells as they are.",
            stacklevel=2,
        )


def without_formulas(cells: pa.ChunkedArray) -> tuple[pa.ChunkedArray, int]:
    """Put an apostrophe before each text that a spreadsheet would run, and count those texts."""
    matches = pc.match_substring_regex
    runs = matches(cells, _FORMULA)
    if not pc.any(runs).as_py():
        return cells, 0
    runs = pc.and_not(runs, pc.and_not(matches(cells, _HARMLESS), matches(cells, _REFERENCE)))
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells), pc.sum(runs).as_py()


def _write_parquet(chunks: Iterator[pa.Table], file: IO[bytes]) -> None:
    first = next(chunks)
    with pq.ParquetWriter(file, first.schema) as writer:
        for chunk in chain([first], chunks):
            writer.write_table(chunk.cast(first.schema))


def _write_excel(chunks: Iterator[pa.Table], file: IO[bytes]) -> None:
    """Write one sheet, in which every value that Excel would alter or run is stored as text."""
    from openpyxl import Workbook  # slow to import, and seldom needed
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any) -> Any:
        if _fits_a_cell(value):
            return value
        escaped = _ESCAPED.sub(lambda c: f"_x{ord(c[0]):04X}_", str(value))
        if len(escaped) > EXCEL_CHARACTERS:
            raise AutostackError(
                f"A cell of a sheet holds only {EXCEL_CHARACTERS:,} characters, and one has "
                f"{len(escaped):,}. Write CSV or Parquet."
            )
        text = WriteOnlyCell(sheet, escaped)
        text.data_type = "s"  # or openpyxl would store "=1+1" as a formula
        return text

    book, packed = Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet("predictions")
    try:
        for chunk in _header_first(chunks):
            for row in _rows(chunk):
                sheet.append([cell(value) for value in row])
    except BaseException:
        with suppress(Exception):
            book.save(packed)  # only this closes and removes openpyxl's temporary file
        raise
    book.save(packed)  # in memory: on a full disk, a half-written archive fails again at exit
    file.write(packed.getbuffer())


def _fits_a_cell(value: Any) -> bool:
    """Tell whether Excel has a type other than text that holds the value exactly."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int):
        return abs(value) < 10**15
    return value is None or (isinstance(value, datetime) and value.tzinfo is None)
