"""The table within a text file or a sheet: below its titles and header, and above its notes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.files import header
from autostack.table.files.delimited import DelimitedFile
from autostack.table.files.header import HEAD_ROWS, Row
from autostack.table.files.workbook import Sheet
from autostack.table.names import shown

_CHUNK_CHARACTERS = 30_000_000


class Grid:
    """`known` are names in the header. With `every_row`, empty rows among the data are kept."""

    def __init__(
        self, source: Sheet | DelimitedFile, known: Sequence[str], *, every_row: bool
    ) -> None:
        self.source = source
        self.notes: list[str] = []  # what stood below the data, once it has been read
        self._misfits: dict[int, AutostackError] = {}  # by row: errors, unless they are notes
        head = list(islice((line for line in source.head() if _has_cells(line[1])), HEAD_ROWS))
        if not head:
            raise AutostackError(f"{source.path} is empty.")
        position, _ = header.find_header([row for _, row in head], known)
        self._header_number, self._header = head[position]
        below = [row for _, row in head[position + 1 :]]
        if isinstance(source, DelimitedFile) and header.lacks_row_names(self._header, below):
            self._header = ["", *self._header]
        self.names = header.column_names(self._header)
        self.nameless = [n for n, c in zip(self.names, self._header, strict=True) if not c.strip()]
        limits.check_size(cells=source.lines * len(self.names))
        self._every_row = every_row or len(self.names) == 1
        self._length = len(self.names)  # of most rows
        if isinstance(source, DelimitedFile):
            self._length = header.usual_length(self._header, below)
        if below:
            place = f"{source.unit} {head[position + 1][0]:,}"
            first, *following = (self._padded(row) for row in below)
            header.check_not_units(first, following, place)

    def chunks(self, size: int) -> Iterator[pa.Table]:
        """The data. Rows are held back until it is clear that they are not the notes below it."""
        held, done = self._to_table([]), 0
        for table in self._tables(size):
            held = pa.concat_tables([held, table])
            if (ready := _filled_length(held) - HEAD_ROWS) > 0:
                self._check_misfits(done := done + ready)
                yield from (held[:ready][at : at + size] for at in range(0, ready, size))
                held = held[ready:]
        if len(self.names) > 1:
            held = held[: _filled_length(held)]
            rows = _as_rows(held)
            length = header.data_length(rows, {row - done for row in self._misfits})
            self.notes = [next(filter(None, row)) for row in rows[length:] if any(row)]
            held = held[:length]
        self._check_misfits(done + len(held))
        if len(held) or not done:
            yield held

    def _tables(self, size: int) -> Iterator[pa.Table]:
        """All that is below the header, but for its repeats."""
        rows: list[Row] = []
        count = characters = 0
        self._misfits.clear()
        for number, piece in self.source.body(self._header_number, self._length):
            is_table = isinstance(piece, pa.Table)
            if rows and (is_table or len(rows) == size or characters > _CHUNK_CHARACTERS):
                yield self._to_table(rows)
                rows, characters = [], 0
            if isinstance(piece, pa.Table):
                table = self._cleaned(piece, number)
                count += len(table)
                yield table
            elif self._is_row(piece):
                rows.append(self._fitted(piece, number, count))
                count, characters = count + 1, characters + sum(map(len, piece))
        if rows:
            yield self._to_table(rows)

    def _is_row(self, row: Row) -> bool:
        if header.filled(row):
            return not header.repeats_header(row, self._header)
        return self._every_row and len(row) >= min(self._length, len(self.names))

    def _fitted(self, row: Row, number: int, position: int) -> Row:
        """A row of another length than the header, if only empty cells make the difference."""
        width = len(self.names)
        lacks_names = len(row) <= width and not header.filled(self._header[len(row) :])
        if lacks_names or self._length <= len(row) <= width:
            return self._padded(row)
        self._misfits[position] = self._misfit(row, number)
        if not header.may_be_note(row) or len(self._misfits) > HEAD_ROWS:
            raise next(iter(self._misfits.values()))
        return self._padded([", ".join(filter(None, row))])

    def _misfit(self, row: Row, number: int) -> AutostackError:
        unit = self.source.unit
        return AutostackError(
            f"{unit} {number:,} has {len(row):,} cell{'s' * (len(row) > 1)}, but the header "
            f"({unit.lower()} {self._header_number}) has {len(self.names):,}. "
            f"It starts with {shown(row[:3])}."
        )

    def _check_misfits(self, data_rows: int) -> None:
        for position, error in self._misfits.items():
            if position < data_rows:
                raise error

    def _cleaned(self, table: pa.Table, number: int) -> pa.Table:
        """Rows that start on the line `number`, trimmed and without those that are no data."""
        width, length = len(self.names), len(table)
        # All columns at once, as a wide table would spend its time on calls.
        cells = _trimmed(pa.concat_arrays([part for c in table.columns for part in c.chunks]))
        filled = cells.is_valid().to_numpy(zero_copy_only=False).reshape(-1, length)
        if (overlong := filled[width:].any(axis=0)).any():
            row = int(overlong.argmax())
            raise self._misfit(_row_at(table, row), number + row)
        columns = [cells.slice(at * length, length) for at in range(min(width, self._length))]
        columns += [pa.nulls(length, cells.type)] * (width - len(columns))
        table = pa.table(columns, self.names)
        kept = filled.any(axis=0) | self._every_row
        if name := max(self._header[1:], key=len, default="").strip():
            column = table[[cell.strip() for cell in self._header].index(name, 1)]
            for row in pc.indices_nonzero(pc.equal(column, name)).to_pylist():
                kept[row] = self._is_row(_row_at(table, row))
        return table if kept.all() else table.filter(kept)

    def _padded(self, row: Row) -> Row:
        return row[: len(self.names)] + [""] * (len(self.names) - len(row))

    def _to_table(self, rows: Iterable[Row]) -> pa.Table:
        width = len(self.names)
        cells = _trimmed(pa.array(list(chain.from_iterable(rows)), pa.large_string()))
        starts = np.arange(0, len(cells), width)
        if not len(cells):
            return pa.table([cells] * width, names=self.names)
        return pa.table([cells.take(starts + at) for at in range(width)], names=self.names)


def _has_cells(row: Row) -> bool:
    limits.check_width(len(row))
    return bool(header.filled(row))


def _trimmed(cells: pa.Array) -> pa.Array:
    """Without outer spaces, and null where nothing else is there."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(pc.binary_length(cells), 0), None, cells)


def _filled_length(table: pa.Table) -> int:
    """Up to the last row that has a value."""
    length = 0
    for cells in table.columns:
        if length == len(table):
            break
        filled = np.flatnonzero(cells.is_valid().to_numpy())
        length = max(length, int(filled[-1]) + 1 if len(filled) else 0)
    return length


def _row_at(table: pa.Table, position: int) -> Row:
    return _as_rows(table.slice(position, 1))[0]


def _as_rows(table: pa.Table) -> list[Row]:
    rows = zip(*(cells.to_pylist() for cells in table.columns), strict=True)
    return [[cell or "" for cell in row] for row in rows]
