"""Writing a table in chunks, as CSV, Parquet or Excel: all of it or none of it."""

import csv
import glob
import io
import math
import os
import re
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from autostack.errors import AutostackError
from autostack.table.files.delimited import COMPRESSIONS
from autostack.table.reading import PARQUET

EXCEL_ROWS = 2**20 - 1  # below the header
EXCEL_CHARACTERS = 32_767  # in a cell

_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
_FORMULA = r"(?s)^\s*[=+\-@]."
# A sign before a number or plain words calls nothing: -5, +ve, +/-. But +A1 reads a cell.
_HARMLESS = r"^[+-][+\-/]*[\pL\pN .,%]*$|^[+-][\d.,]+[eE][+-]?\d+$"
_REFERENCE = r"^[+\-/ ]+[A-Za-z]{1,3}\d+\b"
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

Writer = Callable[[Iterator[pa.Table], IO[bytes]], None]


def writer_for(path: Path) -> Writer:
    """The function that writes the format which the name asks for."""
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        return _write_parquet
    if suffix == ".xlsx":
        return _write_excel
    inner = Path(path.stem).suffix.lower() if suffix in COMPRESSIONS else suffix
    if inner not in _SEPARATORS:
        raise AutostackError(f"End the name {path.name!r} in .csv, .tsv, .parquet or .xlsx.")

    def write_text(chunks: Iterator[pa.Table], file: IO[bytes]) -> None:
        compress = COMPRESSIONS.get(suffix)
        with compress(file, "wb") if compress else nullcontext(file) as stream:
            for chunk in _defused(_header_first(chunks)):
                text = io.StringIO()
                csv.writer(text, delimiter=_SEPARATORS[inner]).writerows(_rows(chunk))
                stream.write(text.getvalue().encode())

    return write_text


def write_table(chunks: Iterable[pa.Table], path: Path) -> None:
    """Write one or more chunks. `path` appears, or is replaced, only when the last one is in."""
    write, final = writer_for(path), path.resolve()
    try:
        # The long part of the work goes to a file with no name, which not even a kill leaves.
        with TemporaryFile(dir=final.parent) as draft:
            write(iter(chunks), draft)
            _publish(draft, final)
    except OSError as error:
        raise AutostackError(f"Cannot write {path}: {error.strerror or error}.") from None


def _publish(draft: IO[bytes], final: Path) -> None:
    stem = f".{final.name[:50]}"
    partial = final.with_name(f"{stem}.{os.getpid()}.part")
    try:
        partial.touch(final.stat().st_mode if final.is_file() else 0o666)
        with partial.open("wb") as copy:
            draft.seek(0)
            shutil.copyfileobj(draft, copy)
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)
    if stem[1:] == final.name:  # or the leftover might be another output's
        for leftover in final.parent.glob(f"{glob.escape(stem)}.*.part"):
            if leftover.name[len(stem) + 1 : -len(".part")].isdigit():
                with suppress(OSError):
                    leftover.unlink()


def _header_first(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    first = next(chunks)
    return chain([pa.table({name: [name] for name in first.column_names}), first], chunks)


def _rows(chunk: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in chunk.columns), strict=True)


def _defused(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """CSV cannot mark a cell as text, so one that a spreadsheet would run gets an apostrophe."""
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
    """With an apostrophe before each text that a spreadsheet would run; and how many got one."""
    matches = pc.match_substring_regex
    if not pc.any(runs := matches(cells, _FORMULA)).as_py():
        return cells, 0
    runs = pc.and_not(runs, pc.and_not(matches(cells, _HARMLESS), matches(cells, _REFERENCE)))
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells), pc.sum(runs).as_py()


def _write_parquet(chunks: Iterator[pa.Table], file: IO[bytes]) -> None:
    first = next(chunks)
    with pq.ParquetWriter(file, first.schema) as writer:
        for chunk in chain([first], chunks):
            writer.write_table(chunk.cast(first.schema))


def _write_excel(chunks: Iterator[pa.Table], file: IO[bytes]) -> None:
    from openpyxl import Workbook  # slow to import, and seldom needed
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any) -> Any:
        if _fits_a_cell(value):
            return value
        escaped = _NOT_IN_XML.sub(lambda c: f"_x{ord(c[0]):04X}_", str(value))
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
    """Whether Excel has a type other than text that holds the value exactly."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int):
        return abs(value) < 10**15
    return value is None or (isinstance(value, datetime) and value.tzinfo is None)
