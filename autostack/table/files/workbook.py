"""The rows of a spreadsheet, as text."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from autostack.errors import AutostackError, did_you_mean
from autostack.table import limits
from autostack.table.files.header import HEAD_ROWS, Row, find_header
from autostack.table.names import fold, shown
from autostack.table.parsing.spelling import as_text

_BLOCK = 2**22  # bytes
_OVERLAP = 2**14  # more than a formula can have
_UNSAVED_FORMULA = re.compile(rb"(?:</f>|<f [^>]*/>)\s*(?:<v ?/>|<v></v>)?\s*</c>")
_CELL = re.compile(rb'<c r="(\w+)"([^>]*)>')


class Sheet:
    """The sheet of that name or, without a name, the one whose header has the `known` names."""

    unit = "Row"
    separator = None
    lines = 0  # not counted beforehand

    def __init__(self, path: Path, known: Sequence[str], name: str | None) -> None:
        self.path = path
        self._unsaved: dict[str, str] = {}  # by sheet, a cell whose formula has no saved value
        with path.open("rb") as stream:
            if zipfile.is_zipfile(stream):
                with zipfile.ZipFile(stream) as archive:
                    self._inspect(archive)
        with CalamineWorkbook.from_path(path) as book:
            name = self._search(book, known) if name is None else _named(book, name)
            self._sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if name in self._unsaved:
            raise AutostackError(
                f"Cell {self._unsaved[name]} of {path} has a formula with no saved value. "
                "Open the file in a spreadsheet program, and save it again."
            )

    def head(self) -> Iterator[tuple[int, Row]]:
        """Each row with its number. Empty cells at its end are left off."""
        return enumerate(_rows(self._sheet), start=1)

    def body(self, after: int, width: int) -> Iterator[tuple[int, Row]]:
        """The rows below row number `after`."""
        for number, row in islice(self.head(), after, None):
            yield number, row + [""] * (width - len(row))

    def _search(self, book: CalamineWorkbook, known: Sequence[str]) -> str:
        titles = [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
        hits = {}
        for title in titles if len(titles) > 1 else ():
            rows = _rows(book.get_sheet_by_name(title, load_merged_cells=False))
            if head := list(islice(filter(None, rows), HEAD_ROWS)):
                hits[title] = find_header(head, known)[1]
        best = [title for title, count in hits.items() if count == max(hits.values())]
        if len(best) > 1 and (hits[best[0]] or not known):
            raise AutostackError(
                f"The sheets {shown(best)} could all be meant. Choose with --sheet."
            )
        return (best or titles or book.sheet_names)[0]

    def _inspect(self, archive: zipfile.ZipFile) -> None:
        """Hold the file to its limit, and find the formulas that would pass for empty cells."""
        limits.check_size(unpacked_bytes=sum(part.file_size for part in archive.infolist()))
        for title, part in _sheet_parts(archive).items():
            text = b""
            with archive.open(part) as stream:
                while title not in self._unsaved and (block := stream.read(_BLOCK)):
                    if cell := _unsaved_formula(text := text[-_OVERLAP:] + block):
                        self._unsaved[title] = cell


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """The file that holds each sheet of an .xlsx workbook."""
    present = set(archive.namelist())
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= present:
        return {}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): PurePosixPath("/xl", link.get("Target", "")) for link in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    parts = {
        sheet.get("name", ""): str(targets.get(link))[1:]
        for sheet in sheets
        for key, link in sheet.items()
        if key.endswith("}id")
    }
    return {title: part for title, part in parts.items() if part in present}


def _unsaved_formula(xml: bytes) -> str | None:
    """The first such cell. One of the type "str" has a value, which is empty text."""
    for formula in _UNSAVED_FORMULA.finditer(xml) if b"</f>" in xml else ():
        cell = _CELL.match(xml, max(0, xml.rfind(b"<c ", 0, formula.start())))
        if cell and b't="str"' not in cell[2]:
            return cell[1].decode()
    return None


def _rows(sheet: Any) -> Iterator[Row]:
    for values in sheet.iter_rows(preserve_errors=True):
        row = [
            v.value if isinstance(v, CellError) else as_text(v, unambiguous=True) for v in values
        ]
        while row and not row[-1]:
            row.pop()
        yield row


def _named(book: CalamineWorkbook, name: str) -> str:
    for title in book.sheet_names:
        if fold(title) == fold(name):
            return title
    hint = did_you_mean(name, book.sheet_names)
    raise AutostackError(f"The workbook has no sheet {name!r}. {hint}")
