"""Finding the header among a file's first rows, and telling when a row is not data."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.names import check_distinct, fold, shown, tidy
from autostack.table.parsing.numerals import GAPS, is_number, parse_number

HEAD_ROWS = 60  # the header is among these

Row = list[str]

_NOTE = re.compile(r"^[#*(\[†©]|:\s|(\S+\s+){3}\S")


def filled(row: Row) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def find_header(rows: Sequence[Row], known: Sequence[str]) -> tuple[int, int]:
    """The header's position in `rows`, and how many of the known names it holds.

    Titles and export details may hold such a name too, but they are narrow beside the table.
    """
    wanted = {fold(name) for name in known}
    hits = [len(wanted.intersection(map(fold, row))) if wanted else 0 for row in rows]
    plain = _first_full(rows, range(len(rows)))
    if not any(hits):
        return plain, 0
    most = max(hits)
    found = _first_full(rows, [at for at, held in enumerate(hits) if held == most])
    if hits[plain] < most and plain < found and _is_data(rows, found, rows[plain], wanted):
        return plain, hits[plain]
    return found, most


def _first_full(rows: Sequence[Row], candidates: Sequence[int]) -> int:
    """The first of the candidates that is about as wide as the table."""
    length = Counter(len(row) for row in rows if filled(row)).most_common(1)[0][0]
    usual = max(filled(row) for row in rows if len(row) == length)
    wide = [at for at in candidates if 2 * filled(rows[at]) > usual] or candidates
    return next((at for at in wide if len(rows[at]) >= length - 1), wide[0])


def _is_data(rows: Sequence[Row], at: int, header: Row, wanted: set[str]) -> bool:
    """Whether a row only happens to hold a wanted name, as when a label is given as the target."""
    row = rows[at]
    if len(header) != len(row) or filled(header) < filled(row):
        return False
    column = next(position for position, cell in enumerate(row) if fold(cell) in wanted)
    recurs = any(later[column : column + 1] == [row[column]] for later in rows[at + 1 :])
    return recurs or sum(map(_is_number, row)) > sum(map(_is_number, header))


def repeats_header(row: Row, header: Row) -> bool:
    """As in files that were joined end to end. Numbers such as 0,1,2 may well be data."""
    pairs = zip(reversed(row), reversed(header), strict=False)
    same = len(row) == len(header) > 1 and all(tidy(cell) == tidy(name) for cell, name in pairs)
    return same and not all(_is_number(cell) or not cell for cell in header)


def lacks_row_names(header: Row, below: Sequence[Row]) -> bool:
    """Whether each row starts with a name of its own, for which R writes no header cell."""
    longer = [row for row in below if len(row) == len(header) + 1]
    if len(longer) < 2 or len(longer) < 0.9 * len(below) or not any(r[-1].strip() for r in longer):
        return False
    return len({row[0] for row in longer}) == len(longer)


def usual_length(header: Row, below: Sequence[Row]) -> int:
    """Most rows may have more or fewer cells than the header, if those cells are always empty."""
    lengths = Counter(map(len, below))
    usual = max(lengths, key=lengths.__getitem__, default=len(header))
    if usual < len(header) and len(header) not in lengths:  # the header may be what is wrong
        return len(header)
    beyond = (row[min(usual, len(header)) :] for row in below if len(row) in (usual, len(header)))
    return len(header) if any(map(filled, beyond)) else usual


def column_names(header: Row) -> list[str]:
    """The header's cells as names. A nameless column is called what pandas would call it."""
    limits.check_width(len(header))
    names = [cell.strip() for cell in header]
    taken = set(names)
    for position in [at for at, name in enumerate(names) if not name]:
        name = f"Unnamed: {position}"
        free = (name + f".{repeat}" * bool(repeat) for repeat in count())
        names[position] = next(name for name in free if name not in taken)
    check_distinct(names)
    return names


def check_not_units(first: Row, following: Sequence[Row], place: str) -> None:
    """Refuse a first row that has words wherever the rows below it have numbers."""
    if len(following) < 3 or any(map(_is_number, first)):
        return
    words = [at for at, cell in enumerate(first) if fold(cell) not in GAPS]
    above_numbers = [at for at in words if _holds_numbers([row[at] for row in following])]
    if len(above_numbers) >= 2 or (above_numbers and above_numbers == words and len(first) > 2):
        raise AutostackError(
            f"{place} looks like units or a second header ({shown([first[at] for at in words], 3)})"
            ", not like data. Delete it."
        )


def may_be_note(row: Row) -> bool:
    """Whether a row that does not fit the header could be a footnote."""
    cells = [cell for cell in row if cell.strip()]
    return bool(_NOTE.search(cells[0])) or (len(cells) == 1 and not _is_number(cells[0]))


def data_length(rows: Sequence[Row], misfits: set[int]) -> int:
    """How many of a table's last rows come before its footnotes and totals."""
    length = len(rows)
    while length:
        *earlier, last = rows[:length]
        if filled(last) and length - 1 not in misfits and not _ends_table(last, earlier):
            break
        length -= 1
    return length


def _ends_table(row: Row, earlier: Sequence[Row]) -> bool:
    """Whether the row's only text is "Total" beside numbers, or a note unlike those above it."""
    words = [at for at, cell in enumerate(row) if fold(cell) not in GAPS and not _is_number(cell)]
    if len(words) != 1 or not earlier:
        return False
    text, above = row[words[0]], [other[words[0]] for other in earlier if filled(other) > 1]
    if filled(row) > 1:
        return False
    is_unusual = 2 * sum(bool(_NOTE.search(cell)) for cell in above) < len(above)
    return words[0] <= 1 and bool(_NOTE.search(text)) and is_unusual


def _fits_in(row: Row, earlier: Sequence[Row]) -> bool:
    """Whether it is filled as the rows above are, with no number that could be their sum."""
    full = [other for other in earlier if len(other) == len(row) and filled(other) > 1]
    for at, cell in enumerate(row):
        sizes = [_size(other[at]) for other in full if _is_number(other[at])]
        if not _is_number(cell):
            if 2 * len(sizes) > len(full):
                return False
        elif len(sizes) > 1 and _size(cell) >= 0.99 * sum(sizes) > 0:
            return False
    return True


def _size(cell: str) -> float:
    return abs(numeral.value) if (numeral := parse_number(tidy(cell))) else 0


def _is_number(cell: str) -> bool:
    return is_number(tidy(cell))


def _holds_numbers(cells: Sequence[str]) -> bool:
    cells = [cell for cell in cells if fold(cell) not in GAPS]
    return len(set(cells)) >= 3 and all(map(_is_number, cells))
