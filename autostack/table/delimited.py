"""The rows of a CSV or TSV file, whatever its encoding, separator and compression."""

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
from typing import Any

from charset_normalizer import from_bytes

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.header import HEAD_ROWS, Row, filled, find_header

COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}

_SEPARATORS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_BLOCK = 2**20
_HEAD_CHARACTERS = 2**21  # enough to choose a separator by, even if not `HEAD_ROWS` lines


class DelimitedFile:
    """A text file. `known` are names in its header, which show the separator."""

    unit = "Line"

    def __init__(self, path: Path, known: Sequence[str], *, whole: bool) -> None:
        self.path = path
        self._encoding = self._find_encoding(whole)
        # The limit is the process's, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_CHARACTERS))
        head, size = [], 0
        for line in islice(self._lines(), HEAD_ROWS):
            head.append(line)
            if (size := size + len(line)) > _HEAD_CHARACTERS:
                break
        hint = re.fullmatch(r'"?sep=(.)"?[,;\s]*', head[0], re.IGNORECASE) if head else None
        self._has_hint = hint is not None
        self.separator = hint[1] if hint else max(_SEPARATORS, key=lambda s: _fit(head, s, known))

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Each row, with the number of the line on which it starts."""
        record: list[str] = []

        def remembered() -> Iterator[str]:
            for line in self._lines():
                record.append(line)
                yield line

        number = 1
        try:
            for row in _parse(remembered(), self.separator):
                if len(record) > 1:
                    self._check_quotes(record, number)
                if number > 1 or not self._has_hint:
                    yield number, row
                number += len(record)
                record.clear()
        except csv.Error:
            raise AutostackError(
                f"Line {number:,} has a quote that is never closed, or a cell over the limit of "
                f"{limits.MAX_CELL_CHARACTERS:,} characters."
            ) from None

    def _check_quotes(self, record: list[str], number: int) -> None:
        """A stray quote would swallow the next rows, so a cell of several lines has to be exact."""
        padding = re.compile(rf'" +(?={re.escape(self.separator)}|\r|$)')
        try:
            list(_parse((padding.sub('"', line) for line in record), self.separator, strict=True))
        except csv.Error:
            raise AutostackError(f"Line {number:,} has a quote that is never closed.") from None

    def _lines(self) -> Iterator[str]:
        with io.TextIOWrapper(self._open(), self._encoding, newline="") as stream:
            while line := stream.readline(limits.MAX_LINE_CHARACTERS):
                if len(line) == limits.MAX_LINE_CHARACTERS:
                    raise AutostackError(f"A line is over the limit of {len(line):,} characters.")
                yield line

    def _open(self) -> Any:
        suffix = self.path.suffix.lower()
        if suffix != ".zip":
            return COMPRESSIONS.get(suffix, open)(self.path, "rb")
        with zipfile.ZipFile(self.path) as archive:
            files = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
            if len(files) != 1:
                raise AutostackError(f"{self.path} holds {len(files)} files. Unpack the table.")
            return archive.open(files[0])

    def _find_encoding(self, whole: bool) -> str:
        """Judge by the first block that is not ASCII. On the way, hold the file to its limit."""
        sample, size = b"", 0
        if whole:
            limits.check_size(unpacked_bytes=self.path.stat().st_size)
        with self._open() as stream:
            while (whole or not sample) and (
                block := stream.read(_BLOCK) + stream.readline(_BLOCK)
            ):
                if not sample and not block.isascii():
                    # End on a whole character: in UTF-16, a line's end is two bytes.
                    sample = block + stream.read(len(block) % 2 if b"\n\0" in block else 0)
                size += len(block)
                limits.check_size(unpacked_bytes=size if whole else 0)
        matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100.0)
        possible = {name for found in matches for name in found.could_be_from_charset}
        if not possible:
            raise AutostackError(f"{self.path} is not text in UTF-8, UTF-16 or Windows-1252.")
        return min(possible, key=_ENCODINGS.index).replace("utf_8", "utf_8_sig")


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
