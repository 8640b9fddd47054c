"""Read the rows of a CSV file and its kin: `csv` reads the untidy head, and Arrow the long body.

Arrow alone would let a quote that is never closed swallow all later rows, with no error. So each
block's quotes are checked first.
"""

import bz2
import codecs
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
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.files.grid import HEAD_ROWS, Row, filled, find_header

COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

UTF_8 = "utf-8-sig"  # with or without a byte order mark

# Only one code page for Latin letters: a few accents cannot tell such code pages apart.
_GUESSED = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp1253", "cp932", "cp949", "gb18030"),
)
_SEPARATORS = ",;\t| "
_BLOCK = 2**20  # bytes
_HEAD_CHARACTERS = 2**20  # enough to choose a separator by, even if not `HEAD_ROWS` lines
_BLOCK_CHARACTERS = 2**22  # that Arrow reads at once
_COLUMN_CHARACTERS = 2000  # but at least so many for each column, as a call costs by column


def read_text(path: str | PathLike[str]) -> str:
    """Return the text of a small file, in whichever encoding it has."""
    data = Path(path).read_bytes()
    return data.decode(_encoding_of(data, path, None))


def _encoding_of(sample: bytes, path: str | PathLike[str], encoding: str | None) -> str:
    """Return Python's name for the given `encoding`, or else for that which the bytes suggest."""
    if sample.startswith(b"SQLite format 3\0"):
        raise AutostackError(f"{path} is a SQLite database. Export a table as CSV or Parquet.")
    if b"\0" not in sample:  # digits and repeats would drown the few letters that tell
        sample = b" ".join(dict.fromkeys(re.findall(rb"[@-\xff]+", sample)))
    name = encoding or chardet.detect(sample, include_encodings=_GUESSED)["encoding"]
    if name is None:
        raise AutostackError(f"{path} is not text. Save the table as CSV, .xlsx or Parquet.")
    try:
        "a".encode(name)
    except LookupError:
        raise AutostackError(f"Unknown encoding {name!r}. Give one such as cp1250.") from None
    name = codecs.lookup(name).name
    return UTF_8 if name == "utf-8" else name


class DelimitedFile:
    """A text file, which may be compressed. The `known` names of its header show the separator.

    With `whole`, what the file unpacks to has to fit the size limit, and its `lines` are counted.
    """

    unit = "Line"

    def __init__(
        self, path: Path, known: Sequence[str], encoding: str | None, *, whole: bool
    ) -> None:
        self.path = path
        self.lines = 0
        self.encoding = _encoding_of(self._sample(whole), path, encoding)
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
        """Yield the rows from the top, each with the number of the line on which it starts."""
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
        """Yield what follows the row of the `head` on the line `after`, with line numbers.

        Rows of `width` cells come as tables, and any other row by itself.
        """
        size, number = max(_BLOCK_CHARACTERS, _COLUMN_CHARACTERS * width), self._ends[after] + 1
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
        """Read on to the end of the block's last cell, and remove the spaces around quotes.

        A stray quote would swallow the next rows, so a cell of several lines has to end exactly.
        """
        edge = re.escape(self.separator) + r"\r\n"
        quoted = re.compile(
            rf'(?<![^{edge}]) *+(?P<text>"(?:[^"]++|"")*+)(?P<end>"?)(?=(?P<after> *[^ {edge}])?)'
        )
        cells = list(quoted.finditer(block))
        while cells and not cells[-1]["end"]:
            length = len(cells[-1]["text"])
            more = _read_lines(stream, length)
            if not more or length > limits.MAX_CELL_CHARACTERS:
                break
            block += more
            cells = list(quoted.finditer(block))
        for cell in cells:
            runs_on = cell["after"] and self.separator != " " and _count_lines(cell["text"])
            if runs_on or not cell["end"]:
                line = number + _count_lines(block[: cell.start()])
                raise AutostackError(f"Line {line:,} has a quote that is never closed.")
        return quoted.sub(r"\g<text>\g<end>", block)

    def _split(self, block: str, width: int, number: int) -> Iterator[tuple[int, Row | pa.Table]]:
        """Parse a block that starts on the line `number`, into tables and the misfits between."""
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
            position = misfit.number - 1 - earlier
            if done < position:
                yield number, table[done:position]
            start = _find_line(block, misfit.text, offset)
            number += _count_lines(block[offset:start])
            done, offset = position, start
            yield number, next(_parse([misfit.text], self.separator), [])
        if done < len(table):
            yield number + bool(misfits), table[done:]

    def _text(self) -> TextIO:
        return io.TextIOWrapper(self._open(), self.encoding, newline="")

    def _open(self) -> Any:
        """Open the file for reading its unpacked bytes."""
        suffix = self.path.suffix.lower()
        if suffix != ".zip":
            return COMPRESSIONS.get(suffix, open)(self.path, "rb")
        with zipfile.ZipFile(self.path) as archive:
            files = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
            if len(files) != 1:
                raise AutostackError(f"{self.path} holds {len(files)} files. Unpack the table.")
            return archive.open(files[0])

    def _sample(self, whole: bool) -> bytes:
        """Return the first block that is not plain ASCII, and hold the file to its size limit."""
        sample, size = b"", 0
        if whole:
            limits.check_size(unpacked_bytes=self.path.stat().st_size)
        with self._open() as stream:
            while block := stream.read(_BLOCK) + stream.readline(_BLOCK):
                if not sample and (not block.isascii() or b"\0" in block[:100]):
                    sample = block
                if whole:
                    size += len(block)
                    limits.check_size(unpacked_bytes=size)
                    self.lines += block.count(b"\n")
                elif sample:
                    break
        return sample


def _read_lines(stream: TextIO, characters: int) -> str:
    """Read about that many characters, up to the end of a line."""
    text, rest = stream.read(characters), stream.readline(limits.MAX_LINE_CHARACTERS)
    if len(rest) == limits.MAX_LINE_CHARACTERS:
        raise AutostackError(f"A line is over the limit of {len(rest):,} characters.")
    return text + rest


def _count_lines(text: str) -> int:
    return text.count("\n") or text.count("\r")


def _find_line(block: str, text: str, start: int) -> int:
    """Return the first offset from `start` on at which a line with just that text begins."""
    line = re.compile(rf"(?<![^\r\n]){re.escape(text)}(?![^\r\n])").search(block, start)
    return line.start() if line else start


def _has_odd_quotes(block: str, separator: str) -> bool:
    """Tell whether a quote follows a space at a cell's start, or stays open at a line's end."""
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
    """Rank a separator by the known names that it shows, and then by the rows of one length."""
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
