"""Find the table within a text file or a sheet: below its titles, and above its footnotes.

The header is the row, among the first 60, that holds the names that the caller knows: the target's
in training, and the features' in prediction. Titles above it, repeats of it, and footnotes below
the data are passed over. A row of another length, or a row of units, is refused.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autostack.errors import AutostackError
from autostack.formatting import count
from autostack.table import limits
from autostack.table.columns.numerals import is_number
from autostack.table.columns.spelling import MISSING
from autostack.table.names import check_distinct, fold, shown, tidy

HEAD_ROWS = 60  # the header is among so many first rows, and footnotes among so many last ones
_SENTENCE_WORDS = 4
# "* estimated", "(3 rows affected)" and "Source: ours", but not the IDs "#49" and "(49)".
_NOTE_MARK = re.compile(r"^[*†©]|^[#(\[].* |:\s")

Row = list[str]


class Source(Protocol):
    """The rows of a text file or a sheet, each with the number of its line."""

    path: Path
    unit: str  # "Line" or "Row", for messages
    separator: str | None  # None for a sheet

    def head(self) -> Iterator[tuple[int, Row]]:
        """Yield the rows from the top."""

    def body(self, after: int, width: int) -> Iterator[tuple[int, Row | pa.Table]]:
        """Yield the rows below the line `after`. Runs of rows of `width` cells may be tables."""


class Grid:
    """The table in a `source`, whose header holds the `known` names.

    With `every_row`, which predictions need, empty rows among the data are rows too.
    """

    def __init__(self, source: Source, known: Sequence[str], *, every_row: bool) -> None:
        self.source = source
        self.notes: list[str] = []  # the footnotes, once the chunks have been read
        head = list(islice((line for line in source.head() if _has_cells(line[1])), HEAD_ROWS))
        if not head:
            raise AutostackError(f"{source.path} is empty.")
        position, _ = find_header([row for _, row in head], known)
        self._header_number, self._header = head[position]
        below = [row for _, row in head[position + 1 :]]
        self._length = len(self._header)  # of most rows
        if source.separator:
            if _lacks_row_names(self._header, below):
                self._header = ["", *self._header]
            self._length = _usual_length(self._header, below)
        self.names = _column_names(self._header)
        self.nameless = [n for n, c in zip(self.names, self._header, strict=True) if not c.strip()]
        self._every_row = every_row or len(self.names) == 1
        # The rows of a wrong length, by position. Each is an error unless it is at the end.
        self._misfits: dict[int, tuple[int, Row]] = {}
        if below:
            place = f"{source.unit} {head[position + 1][0]:,}"
            _refuse_units([self._padded(row) for row in below], place)

    def chunks(self, size: int) -> Iterator[pa.Table]:
        """Yield the data, in at least one table of up to about `size` rows."""
        held, done = self._to_table([]), 0
        for table in self._tables(size):
            # The last rows are held back until it is clear that they are not the footnotes.
            held = pa.concat_tables([held, table])
            ready = _filled_length(held) - HEAD_ROWS
            if ready > 0:
                done += ready
                self._refuse_misfits(before=done)
                yield from (held[:ready][at : at + size] for at in range(0, ready, size))
                held = held[ready:]
        if len(self.names) > 1:
            held = self._without_notes(held[: _filled_length(held)], done)
        else:
            self._refuse_misfits(before=done + len(held))
        if len(held) or not done:
            yield held

    def _without_notes(self, last: pa.Table, start: int) -> pa.Table:
        """Return the table's last rows, which begin at the position `start`, without footnotes.

        A footnote fills one cell. So does a row that has only its ID, which needs a prediction.
        """
        rows = _as_rows(last)
        full = max((at + 1 for at, row in enumerate(rows) if filled(row) > 1), default=0)
        self._refuse_misfits(before=start + full)
        self.notes, kept = [], list(range(full))
        for at, row in enumerate(rows[full:], start=full):
            text = "".join(row)
            column = row.index(text)
            above = [earlier[column] for earlier in rows[:full] if earlier[column]]
            number, misfit = self._misfits.get(start + at, (0, []))
            if misfit:  # the separator may have split a note, whose start then has to show it
                text = next(cell.strip() for cell in misfit if cell.strip())
            is_stray_line = filled(misfit) == 1 and not self._every_row and not _is_number(text)
            if is_stray_line or (column <= 1 and _is_note(text, above)):
                self.notes.append(text)
            elif misfit and (filled(misfit) > 1 or not self._every_row):
                raise self._misfit_error(number, misfit)
            else:
                kept.append(at)
        last = last.take(pa.array(kept, pa.int64()))
        return last[: _filled_length(last)]

    def _tables(self, size: int) -> Iterator[pa.Table]:
        """Yield all that is below the header, except for repeats of the header."""
        rows: list[Row] = []
        position = 0
        self._misfits.clear()
        for number, piece in self.source.body(self._header_number, self._length):
            if rows and (isinstance(piece, pa.Table) or len(rows) == size):
                yield self._to_table(rows)
                rows = []
            if isinstance(piece, pa.Table):
                table = self._cleaned(piece, number)
                position += len(table)
                yield table
            elif self._is_data(piece):
                rows.append(self._fitted(piece, number, position))
                position += 1
        if rows:
            yield self._to_table(rows)

    def _is_data(self, row: Row) -> bool:
        """Tell a row from a blank line, and from the header of a file that was appended."""
        if not filled(row):
            return self._every_row and len(row) >= min(self._length, len(self.names))
        is_header = len(row) > 1 and list(map(tidy, row)) == list(map(tidy, self._header))
        # A header such as 0,1,2 may well come up as data.
        return not is_header or all(_is_number(cell) or not cell for cell in row)

    def _fitted(self, row: Row, number: int, position: int) -> Row:
        """Pad a row that lacks only empty cells. Record any other as a misfit, in one cell."""
        width = len(self.names)
        if len(row) <= width and (len(row) >= self._length or not filled(self._header[len(row) :])):
            return self._padded(row)
        self._misfits[position] = number, row
        if len(self._misfits) > HEAD_ROWS:
            self._refuse_misfits(before=position)
        return self._padded([", ".join(filter(None, row))])

    def _refuse_misfits(self, before: int) -> None:
        """Refuse the first row of a wrong length above the position `before`."""
        for position, (number, row) in self._misfits.items():
            if position < before:
                raise self._misfit_error(number, row)

    def _misfit_error(self, number: int, row: Row) -> AutostackError:
        unit = self.source.unit
        return AutostackError(
            f"{unit} {number:,} has {count(len(row), 'cell')}, but the header "
            f"({unit.lower()} {self._header_number}) has {len(self.names):,}. "
            f"It starts with {shown(row[:3])}."
        )

    def _cleaned(self, table: pa.Table, number: int) -> pa.Table:
        """Trim the rows that start on the line `number`, and remove those that are no data."""
        width, length = len(self.names), len(table)
        # All columns at once, as a wide table would spend its time on calls.
        cells = _trimmed(pa.concat_arrays([part for c in table.columns for part in c.chunks]))
        is_filled = cells.is_valid().to_numpy(zero_copy_only=False).reshape(-1, length)
        overlong = np.flatnonzero(is_filled[width:].any(axis=0))
        if len(overlong):
            raise self._misfit_error(number + overlong[0], _as_rows(table.take(overlong[:1]))[0])
        columns = [cells.slice(at * length, length) for at in range(min(width, self._length))]
        columns += [pa.nulls(length, cells.type)] * (width - len(columns))
        table = pa.table(columns, self.names)
        kept = is_filled.any(axis=0) | self._every_row
        # One name finds the repeats of the header. The first may follow a byte order mark.
        name = max(self._header[1:], key=len, default="").strip()
        if name:
            for row in pc.indices_nonzero(pc.equal(table[name], name)).to_pylist():
                kept[row] = self._is_data(_as_rows(table.slice(row, 1))[0])
        return table if kept.all() else table.filter(kept)

    def _padded(self, row: Row) -> Row:
        """Cut or pad a row to the header's width."""
        return row[: len(self.names)] + [""] * (len(self.names) - len(row))

    def _to_table(self, rows: list[Row]) -> pa.Table:
        """Convert rows of the header's width to a table of trimmed text."""
        width = len(self.names)
        cells = _trimmed(pa.array(list(chain.from_iterable(rows)), pa.large_string()))
        starts = np.arange(0, len(cells), width)
        return pa.table([cells.take(starts + at) for at in range(width)], names=self.names)


def filled(row: Row) -> int:
    """Count the cells of a row that hold more than spaces."""
    return len(row) - list(map(str.strip, row)).count("")


def find_header(rows: Sequence[Row], known: Sequence[str]) -> tuple[int, int]:
    """Return the header's position in `rows`, and how many of the known names it holds.

    Titles and export details may hold such a name too, but they are narrow beside the table.
    """
    wanted = {fold(name) for name in known}
    hits = [len(wanted.intersection(map(fold, row))) if wanted else 0 for row in rows]
    first = _first_wide(rows, range(len(rows)))
    most = max(hits)
    best = _first_wide(rows, [at for at, held in enumerate(hits) if held == most])
    if hits[first] < most and first < best and _only_mentions(rows[best:], rows[first], wanted):
        best = first
    return best, hits[best]


def _first_wide(rows: Sequence[Row], candidates: Sequence[int]) -> int:
    """Return the first of the candidate rows that is about as wide as the table."""
    length = Counter(len(row) for row in rows if filled(row)).most_common(1)[0][0]
    usual = max(filled(row) for row in rows if len(row) == length)
    wide = [at for at in candidates if 2 * filled(rows[at]) > usual] or candidates
    return next((at for at in wide if len(rows[at]) >= length - 1), wide[0])


def _only_mentions(rows: Sequence[Row], header: Row, wanted: set[str]) -> bool:
    """Tell whether the first row is data with a wanted name, as if a label was given as target."""
    row, *later = rows
    if len(header) != len(row) or filled(header) < filled(row):
        return False
    column = next(position for position, cell in enumerate(row) if fold(cell) in wanted)
    recurs = any(other[column : column + 1] == [row[column]] for other in later)
    return recurs or sum(map(_is_number, row)) > sum(map(_is_number, header))


def _lacks_row_names(header: Row, below: Sequence[Row]) -> bool:
    """Tell whether each row starts with a name of its own, for which R writes no header cell."""
    longer = [row for row in below if len(row) == len(header) + 1]
    if len(longer) < max(2, 0.9 * len(below)) or not any(row[-1].strip() for row in longer):
        return False
    return len({row[0] for row in longer}) == len(longer)


def _usual_length(header: Row, below: Sequence[Row]) -> int:
    """Return the length of most rows, if only empty cells set it apart from the header's."""
    lengths = Counter(map(len, below))
    usual = max(lengths, key=lengths.__getitem__, default=len(header))
    if usual < len(header) and len(header) not in lengths:  # the header may be what is wrong
        return len(header)
    beyond = (row[min(usual, len(header)) :] for row in below if len(row) in (usual, len(header)))
    return len(header) if any(map(filled, beyond)) else usual


def _column_names(header: Row) -> list[str]:
    """Return the header's cells as names. A nameless column is called what pandas would call it."""
    limits.check_width(len(header))
    names = [cell.strip() for cell in header]
    taken = set(names)
    for position in [at for at, name in enumerate(names) if not name]:
        names[position] = f"Unnamed: {position}"
        while names[position] in taken:
            names[position] += ".1"
    check_distinct(names)
    return names


def _refuse_units(rows: Sequence[Row], place: str) -> None:
    """Refuse a first row that has words wherever the rows below it have numbers."""
    first, *following = rows
    if any(map(_is_number, first)):
        return
    words = [at for at, cell in enumerate(first) if fold(cell) not in MISSING]
    above_numbers = []
    for at in words:
        cells = {row[at] for row in following if fold(row[at]) not in MISSING}
        if len(cells) >= 3 and all(map(_is_number, cells)):
            above_numbers.append(at)
    if len(above_numbers) >= 2 or (above_numbers and above_numbers == words and len(first) > 2):
        raise AutostackError(
            f"{place} looks like units or a second header ({shown([first[at] for at in words], 3)})"
            ", not like data. Delete it."
        )


def _is_note(text: str, above: Sequence[str]) -> bool:
    """Tell whether a lone cell below the data is a footnote, and cannot be one of the cells above.

    A footnote has a mark that those cells lack, or is a phrase longer than any of them. In a column
    of names or of free text, a long phrase is taken for one more of them.
    """
    if not above:
        return False
    longest = max(len(cell.split()) for cell in above)
    if _NOTE_MARK.search(text):
        return longest < _SENTENCE_WORDS and not any(map(_NOTE_MARK.search, above))
    are_codes = all(re.search(r"\d", cell) for cell in above) and longest < _SENTENCE_WORDS
    are_levels = 2 * len(set(above)) <= len(above)
    return len(text.split()) > max(2, longest) and (are_codes or are_levels)


def _is_number(cell: str) -> bool:
    return is_number(tidy(cell))


def _has_cells(row: Row) -> bool:
    """Tell whether a row has any value, and refuse one that is too wide."""
    limits.check_width(len(row))
    return bool(filled(row))


def _trimmed(cells: pa.Array) -> pa.Array:
    """Strip the cells of outer spaces, and make them null where nothing else is there."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(pc.binary_length(cells), 0), None, cells)


def _filled_length(table: pa.Table) -> int:
    """Count the rows up to the last one that has a value."""
    length = 0
    for cells in table.columns:
        if length < len(table):
            length = max(length, 1 + np.flatnonzero(cells.is_valid().to_numpy()).max(initial=-1))
    return int(length)


def _as_rows(table: pa.Table) -> list[Row]:
    columns = [cells.fill_null("").to_pylist() for cells in table.columns]
    return list(map(list, zip(*columns, strict=True)))
