"""The rows of a CSV or TSV file, whatever its encoding, separator and compression."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.files.encoding import encoding_of
from autostack.table.files.header import HEAD_ROWS, Row, filled, find_header

COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_SEPARATORS = ",;\t|"
_BLOCK = 2**20  # bytes
_FEW_CHARACTERS = 2**14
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
        self._has_hint = hint is not None
        self.separator = hint[1] if hint else max(_SEPARATORS, key=lambda s: _fit(head, s, known))

    def rows(self, header: Row | None = None) -> Iterator[tuple[int, Row | pa.Table]]:
        """Each row, with the number of the line on which it starts.

        Given the `header`, stretches of rows that have nothing odd about them come as whole
        tables, which is many times faster. The first rows always come singly.
        """
        waiting: deque[str] = deque()
        record: list[str] = []

        def wait(block: str) -> bool:
            waiting.extend(io.StringIO(block, newline=""))
            return bool(block)

        def lines() -> Iterator[str]:
            while waiting or wait(_read_lines(stream, _FEW_CHARACTERS)):
                record.append(waiting.popleft())
                yield record[-1]

        number, singles = 1, 0
        with self._text() as stream:
            try:
                for row in _parse(lines(), self.separator):
                    if len(record) > 1:
                        self._check_quotes(record, number)
                    if number > 1 or not self._has_hint:
                        yield number, row
                    number, singles = number + len(record), singles + any(row)
                    record.clear()
                    while header and singles > 2 * HEAD_ROWS and not waiting:
                        block = _read_lines(stream, max(_BLOCK_CHARACTERS, 2000 * len(header)))
                        if (table := _parse_plain(block, self.separator, header)) is None:
                            wait(block)
                            break
                        yield number, table
                        number += len(table)
            except csv.Error:
                raise AutostackError(
                    f"Line {number:,} has a quote that is never closed, or a cell over the limit "
                    f"of {limits.MAX_CELL_CHARACTERS:,} characters."
                ) from None

    def _check_quotes(self, record: list[str], number: int) -> None:
        """A stray quote would swallow the next rows, so a cell of several lines has to be exact."""
        padding = re.compile(rf'" +(?={re.escape(self.separator)}|\r|$)')
        try:
            list(_parse((padding.sub('"', line) for line in record), self.separator, strict=True))
        except csv.Error:
            raise AutostackError(f"Line {number:,} has a quote that is never closed.") from None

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


def _parse_plain(block: str, separator: str, header: Row) -> pa.Table | None:
    """The block's cells, if each of its lines is a row of data that fits the header."""
    if not block.endswith("\n") or ' "' in block or len(header) == 1:
        return None
    # A quote that is still open swallows the extra line, and the count of rows shows it.
    data = (block + separator * (len(header) - 1) + "\n").encode()
    names = [str(position) for position in range(len(header))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, block_size=len(data), use_threads=False),
            arrow_csv.ParseOptions(delimiter=separator),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    rows = block.count("\n")
    if len(table) != rows + 1 or _may_repeat(header, table):
        return None
    cells = trimmed(
        pa.concat_arrays([part for cells in table[:rows].columns for part in cells.chunks])
    )
    empty = cells.is_null().to_numpy(zero_copy_only=False).reshape(len(header), rows)
    if (
        empty.all(axis=0).any()
        or pc.max(pc.binary_length(cells)).as_py() > limits.MAX_CELL_CHARACTERS
    ):
        return None
    return pa.table([cells.slice(at * rows, rows) for at in range(len(header))], names=names)


def _may_repeat(header: Row, table: pa.Table) -> bool:
    name = max(header[1:], key=len)
    return bool(pc.any(pc.ends_with(table[header.index(name, 1)], name)).as_py())


def trimmed(cells: pa.Array) -> pa.Array:
    """Without outer spaces, and null where nothing else is there."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(pc.binary_length(cells), 0), None, cells)


def _parse(lines: Iterable[str], separator: str, *, strict: bool = False) -> Iterator[Row]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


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
    return hits, length > 1, lengths[length], length
