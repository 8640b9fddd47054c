"""The rows of a CSV or TSV file: `csv` reads the untidy head, and Arrow the long body."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.files.encoding import encoding_of
from autostack.table.files.header import HEAD_ROWS, Row, filled, find_header

COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_SEPARATORS = ",;\t| "
_BLOCK = 2**20  # bytes
_HEAD_CHARACTERS = 2**20  # enough to choose a separator by, even if not `HEAD_ROWS` lines
_BLOCK_CHARACTERS = 2**22


class DelimitedFile:
    """A text file. `known` are names in its header, which show the separator."""

    unit = "Line"

    def __init__(
        self, path: Path, known: Sequence[str], encoding: str | None, *, whole: bool
    ) -> None:
        self.path = path
        self.lines = 0  # counted only for a file that is read whole
        self.encoding = encoding_of(self._sample(whole), path, encoding)
        # The limit is the process's, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_CHARACTERS))
        with self._text() as stream:
            start = io.StringIO(_read_lines(stream, _HEAD_CHARACTERS), newline="")
        head = list(islice(start, HEAD_ROWS))
        hint = re.fullmatch(r'"?sep=(.)"?[,;\s]*', head[0], re.IGNORECASE) if head else None
        self._ends: dict[int, int] = {}  # the last line of each row of the head, by its first
        self._has_hint = hint is not None
        self.separator = hint[1] if hint else max(_SEPARATORS, key=lambda s: _fit(head, s, known))

    def head(self) -> Iterator[tuple[int, Row]]:
        """The rows from the top, each with the number of the line on which it starts."""
        with self._text() as stream:
            reader, number = _parse(iter(lambda: _read_lines(stream, 0), ""), self.separator), 1
            try:
                for row in reader:
                    self._ends[number] = reader.line_num
                    if number > 1 or not self._has_hint:
                        yield number, row
                    number = reader.line_num + 1
            except csv.Error:
                raise _overlong(number) from None

    def body(self, after: int, width: int) -> Iterator[tuple[int, Row | pa.Table]]:
        """What follows the row of the `head` on the line `after`, with line numbers.

        Rows of `width` cells come as tables, and any other row by itself.
        """
        size, number = max(_BLOCK_CHARACTERS, 2000 * width), self._ends[after] + 1
        with self._text() as stream:
            for _ in range(number - 1):
                stream.readline()
            while block := _read_lines(stream, size):
                if len(block) < size:  # empty lines at the end are no rows
                    block = block.rstrip("\r\n")
                if _has_odd_quotes(block, self.separator):
                    block = self._straightened(block, stream, number)
                if block:
                    yield from self._split(block, width, number)
                number += _count_lines(block)

    def _straightened(self, block: str, stream: TextIO, number: int) -> str:
        """The block up to the end of its last cell, and without spaces around quotes.

        A stray quote would swallow the next rows, so a cell of several lines has to end exactly.
        """
        edge = re.escape(self.separator) + r"\r\n"
        quoted = re.compile(rf'(?<![^{edge}]) *+("(?:[^"]++|"")*+)("?)(?=( *[^ {edge}])?)')
        while (cells := list(quoted.finditer(block))) and not cells[-1][2]:
            too_long = len(cells[-1][1]) > limits.MAX_CELL_CHARACTERS
            if too_long or not (more := _read_lines(stream, len(cells[-1][1]))):
                break
            block += more
        for cell in cells:
            if not cell[2] or (cell[3] and self.separator != " " and _count_lines(cell[1])):
                line = number + _count_lines(block[: cell.start()])
                raise AutostackError(f"Line {line:,} has a quote that is never closed.")
        return quoted.sub(r"\1\2", block)

    def _split(self, block: str, width: int, number: int) -> Iterator[tuple[int, Row | pa.Table]]:
        misfits: list[arrow_csv.InvalidRow] = []

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            misfits.append(row)
            return "skip"

        data, names = block.encode(), [str(position) for position in range(width)]
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=width > 1,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
        for cells in table.columns:
            if cells.nbytes > limits.MAX_CELL_CHARACTERS:
                long = cells.filter(pc.greater(pc.utf8_length(cells), limits.MAX_CELL_CHARACTERS))
                if len(long):
                    start = block.find(long[0].as_py()[:100])
                    raise _overlong(number + _count_lines(block[:start]))
        done = offset = 0
        for earlier, misfit in enumerate(misfits):
            if done < (position := misfit.number - 1 - earlier):
                yield number, table[done:position]
            start = _find_line(block, misfit.text, offset)
            number, done, offset = number + _count_lines(block[offset:start]), position, start
            yield number, next(_parse([misfit.text], self.separator), [])
        if done < len(table):
            yield number + bool(misfits), table[done:]

    def _text(self) -> TextIO:
        return io.TextIOWrapper(self._open(), self.encoding, newline="")

    def _open(self) -> Any:
        suffix = self.path.suffix.lower()
        if suffix != ".zip":
            return COMPRESSIONS.get(suffix, open)(self.path, "rb")
        with zipfile.ZipFile(self.path) as archive:
            files = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
            if len(files) != 1:
                raise AutostackError(f"{self.path} holds {len(files)} files. Unpack the table.")
            return archive.open(files[0])

    def _sample(self, whole: bool) -> bytes:
        """The first bytes that show the encoding. On the way, hold the file to its limit."""
        sample, size = b"", 0
        if whole:
            limits.check_size(unpacked_bytes=self.path.stat().st_size)
        with self._open() as stream:
            while (whole or not sample) and (
                block := stream.read(_BLOCK) + stream.readline(_BLOCK)
            ):
                if not sample and (not block.isascii() or b"\0" in block[:100]):
                    sample = block
                if whole:
                    limits.check_size(unpacked_bytes=(size := size + len(block)))
                    self.lines += block.count(b"\n")
        return sample


def _read_lines(stream: TextIO, characters: int) -> str:
    """About that many characters, up to the end of a line."""
    text, rest = stream.read(characters), stream.readline(limits.MAX_LINE_CHARACTERS)
    if len(rest) == limits.MAX_LINE_CHARACTERS:
        raise AutostackError(f"A line is over the limit of {len(rest):,} characters.")
    return text + rest


def _count_lines(text: str) -> int:
    return text.count("\n") or text.count("\r")


def _find_line(block: str, text: str, start: int) -> int:
    """Where a line with just that text begins."""
    while (start := block.find(text, start)) > 0:
        if (
            block[start - 1] in "\r\n"
            and block[start + len(text) : start + len(text) + 1] in "\r\n"
        ):
            break
        start += 1
    return max(0, start)


def _has_odd_quotes(block: str, separator: str) -> bool:
    """Whether a quote follows a space at the start of a cell, or stays open at a line's end."""
    if '"' not in block:
        return False
    if ' "' in block and re.search(rf'(?:^|[{re.escape(separator)}\r\n]) +"', block):
        return True
    codes = np.frombuffer(block.encode() + b"\n", np.uint8)
    is_open = np.logical_xor.accumulate(codes == ord('"'))
    return bool(is_open[(codes == ord("\n")) | (codes == ord("\r"))].any())


def _overlong(number: int) -> AutostackError:
    return AutostackError(
        f"Line {number:,} has a quote that is never closed, or a cell over the limit of "
        f"{limits.MAX_CELL_CHARACTERS:,} characters."
    )


def _parse(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _fit(head: list[str], separator: str, known: Sequence[str]) -> tuple[float, ...]:
    """How well a separator explains the first lines: known names, then rows of one length."""
    rows: list[Row] = []
    with suppress(csv.Error):
        rows.extend(_parse(head, separator))
    rows = [row[: limits.MAX_COLUMNS + 1] for row in rows if filled(row)]
    if not rows:
        return (-1,)
    position, hits = find_header(rows, known)
    lengths = Counter(map(len, rows[position:]))
    length = len(rows[position])
    is_usual = separator != " "  # spaces part cells only where nothing else explains the names
    return hits, is_usual, length > 1, lengths[length], length
