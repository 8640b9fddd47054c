"""The rows of an Excel sheet, as text."""

import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from autostack.errors import AutostackError, did_you_mean
from autostack.table import limits
from autostack.table.files.header import HEAD_ROWS, Row, find_header
from autostack.table.names import fold, shown
from autostack.table.parsing.spelling import as_text


class Sheet:
    """The sheet of that name or, without a name, the one whose header has the `known` names."""

    unit = "Row"
    separator = None
    lines = 0  # not known beforehand

    def __init__(self, path: Path, known: Sequence[str], name: str | None) -> None:
        self.path = path
        with zipfile.ZipFile(path) as archive:
            limits.check_size(unpacked_bytes=sum(part.file_size for part in archive.infolist()))
        with self._book() as book:
            self.name = _search(book, known) if name is None else _named(book, name)

    def rows(self, header: Row | None = None) -> Iterator[tuple[int, Row]]:
        """Each row with its number. Empty cells at its end are left off."""
        with self._book() as book:
            yield from enumerate(_rows(book[self.name]), start=1)

    @contextmanager
    def _book(self) -> Iterator[Any]:
        from openpyxl import load_workbook  # slow to import, and seldom needed

        with self.path.open("rb") as stream:
            try:
                with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter
                    book = load_workbook(stream, read_only=True, data_only=True)
            except (KeyError, TypeError, ValueError):
                raise AutostackError(f"Cannot read {self.path} as an Excel workbook.") from None
            yield book


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs store a wrong size, which would cut rows off
    for values in sheet.iter_rows(values_only=True):
        row = ["" if value is None else as_text(value, unambiguous=True) for value in values]
        while row and not row[-1]:
            row.pop()
        yield row


def _named(book: Any, name: str) -> str:
    titles = [sheet.title for sheet in book.worksheets]
    for title in titles:
        if fold(title) == fold(name):
            return str(title)
    raise AutostackError(f"The workbook has no sheet {name!r}. {did_you_mean(name, titles)}")


def _search(book: Any, known: Sequence[str]) -> str:
    hits = {}
    for sheet in book.worksheets:
        head = list(islice(filter(None, _rows(sheet)), HEAD_ROWS))
        if head and sheet.sheet_state == "visible":
            hits[str(sheet.title)] = find_header(head, known)[1]
    best = [title for title, count in hits.items() if count == max(hits.values())]
    if len(best) > 1 and (hits[best[0]] or not known):
        raise AutostackError(f"The sheets {shown(best)} could all be meant. Choose with --sheet.")
    return best[0] if best else str(book.worksheets[0].title)
