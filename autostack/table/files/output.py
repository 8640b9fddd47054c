"""Writing a table in chunks, as CSV, Parquet or Excel: all of it or none of it."""

import csv
import math
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from autostack.errors import AutostackError
from autostack.table.files.delimited import COMPRESSIONS
from autostack.table.reading import PARQUET

EXCEL_ROWS = 2**20 - 1  # below the header

_SEPARATORS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"[+-]\d+([.,]\d+)?([eE][+-]?\d+)?")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

Writer = Callable[[Iterator[pa.Table], Path], None]


def writer_for(path: Path) -> Writer:
    """The function that writes the format which the name asks for."""
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        return _write_parquet
    if suffix == ".xlsx":
        return _write_excel
    opener = COMPRESSIONS.get(suffix, open)
    inner = Path(path.stem).suffix.lower() if suffix in COMPRESSIONS else suffix
    if inner not in _SEPARATORS:
        raise AutostackError(f"End the name {path.name!r} in .csv, .tsv, .parquet or .xlsx.")

    def write_text(chunks: Iterator[pa.Table], target: Path) -> None:
        with opener(target, "wt", encoding="utf-8", newline="") as stream:
            csv.writer(stream, delimiter=_SEPARATORS[inner]).writerows(_defused(_rows(chunks)))

    return write_text


def write_table(chunks: Iterable[pa.Table], path: Path) -> None:
    """Write one or more chunks. `path` appears, or is replaced, only when the last one is in."""
    write, final = writer_for(path), path.resolve()
    partial = final.with_name(f".{final.name[:50]}.{os.getpid()}.part")
    try:
        partial.touch(final.stat().st_mode if final.is_file() else 0o666)
        try:
            write(iter(chunks), partial)
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise AutostackError(f"Cannot write {path}: {error.strerror or error}.") from None


def _rows(chunks: Iterator[pa.Table]) -> Iterator[Iterable[Any]]:
    first = next(chunks)
    yield first.column_names
    for chunk in chain([first], chunks):
        yield from zip(*(column.to_pylist() for column in chunk.columns), strict=True)


def _defused(rows: Iterator[Iterable[Any]]) -> Iterator[list[Any]]:
    """CSV cannot mark a cell as text, so one that a spreadsheet would run gets an apostrophe."""
    changed = 0
    for row in rows:
        cells = list(row)
        for at, cell in enumerate(cells):
            if (
                isinstance(cell, str)
                and _FORMULA.match(cell)
                and not _SIGNED_NUMBER.fullmatch(cell)
            ):
                cells[at], changed = "'" + cell, changed + 1
        yield cells
    if changed:
        warnings.warn(
            f"Put an apostrophe before {changed:,} of the cells, which a spreadsheet would run as "
            "formulas. Parquet and .xlsx files keep such cells as they are.",
            stacklevel=2,
        )


def _write_parquet(chunks: Iterator[pa.Table], path: Path) -> None:
    first = next(chunks)
    with pq.ParquetWriter(path, first.schema) as writer:
        for chunk in chain([first], chunks):
            writer.write_table(chunk.cast(first.schema))


def _write_excel(chunks: Iterator[pa.Table], path: Path) -> None:
    from openpyxl import Workbook  # slow to import, and seldom needed
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any) -> Any:
        if _fits_a_cell(value):
            return value
        text = WriteOnlyCell(sheet, _NOT_IN_XML.sub(lambda c: f"_x{ord(c[0]):04X}_", str(value)))
        text.data_type = "s"  # or openpyxl would store "=1+1" as a formula
        return text

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    try:
        for row in _rows(chunks):
            sheet.append([cell(value) for value in row])
    finally:
        book.save(path)  # also after an error: only this removes openpyxl's temporary file


def _fits_a_cell(value: Any) -> bool:
    """Whether Excel has a type other than text that holds the value exactly."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int):
        return abs(value) < 10**15
    return value is None or (isinstance(value, datetime) and value.tzinfo is None)
