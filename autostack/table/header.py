"""Finding the header among a file's first rows, and telling when a row is not data."""

import re
from collections import Counter
from collections.abc import Sequence

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.names import check_distinct, fold, shown, tidy
from autostack.table.numerals import GAPS, parse_number

HEAD_ROWS = 60  # the header is among these

Row = list[str]

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|totale?|totaal):?")


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def find_header(rows: Sequence[Row], known: Sequence[str]) -> tuple[int, int]:
    """The header's position in `rows`, and how many of the known names it holds.

    Titles and export details may hold such a name too, but they are narrow beside the table.
    """
    wanted = {fold(name) for name in known}
    hits = [len(wanted.intersection(map(fold, row))) if wanted else 0 for row in rows]
    most = max(hits)
    widths = {at: filled(row) for at, row in enumerate(rows) if hits[at] == most}
    if most:
        usual = max(widths.values())
    else:
        usual = Counter(width for width in widths.values() if width).most_common(1)[0][0]
    wide = [at for at, width in widths.items() if 2 * width > usual]
    length = Counter(len(row) for row in rows[wide[0] :] if filled(row)).most_common(1)[0][0]
    fitting = [at for at in wide if len(rows[at]) >= length - 1]
    return (fitting or wide)[0], most


def column_names(header: Row) -> list[str]:
    """The header's cells as names. A nameless column is called what pandas would call it."""
    limits.check_width(len(header))
    names = [cell.strip() or f"Unnamed: {position}" for position, cell in enumerate(header)]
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


def check_not_totals(last: Row, earlier: Sequence[Row], place: str) -> None:
    """Refuse a last row that says "Total" and otherwise has only numbers."""
    words = [at for at, cell in enumerate(last) if fold(cell) not in GAPS and not _is_number(cell)]
    if len(words) != 1 or not earlier or not any(map(_is_number, last)):
        return
    word = last[words[0]]
    if _TOTAL.fullmatch(fold(word)) and all(row[words[0]] != word for row in earlier):
        raise AutostackError(f"{place} looks like totals ({word!r}), not like data. Delete it.")


def _is_number(cell: str) -> bool:
    return fold(cell) not in GAPS and parse_number(tidy(cell)) is not None


def _holds_numbers(cells: Sequence[str]) -> bool:
    cells = [cell for cell in cells if fold(cell) not in GAPS]
    return len(set(cells)) >= 3 and all(map(_is_number, cells))
