"""Read the rows of a spreadsheet as text.

A formula is read as the value that was saved with it. The reader, calamine, holds a whole sheet in
memory, and refuses one that spans more than 100,000,000 cells.
"""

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
from autostack.table.columns.spelling import as_text
from autostack.table.files.grid import HEAD_ROWS, Row, find_header
from autostack.table.names import fold, shown

_BLOCK = 2**22  # bytes
_OVERLAP = 2**14  # more than a formula can have
# The end of a cell with a formula and no value. Some programs write <x:c> for <c>, and so on.
_UNSAVED_FORMULA = re.compile(
    rb"<(?:/(?:\w+:)?f>|(?:\w+:)?f [^>]*/>)\s*"
    rb"(?P<value><(?:\w+:)?v ?(?:/|></(?:\w+:)?v)>)?\s*</(?P<tag>(?:\w+:)?c)>"
)


class Sheet:
    """The sheet of that name or, without a name, the one whose header has the `known` names."""

    unit = "Row"
    separator: str | None = None

    def __init__(self, path: Path, known: Sequence[str], name: str | None) -> None:
        self.path = path
        with path.open("rb") as stream:
            archive = zipfile.ZipFile(stream) if zipfile.is_zipfile(stream) else None
            if archive:
                limits.check_size(unpacked_bytes=sum(part.file_size for part in archive.infolist()))
            with CalamineWorkbook.from_path(path) as book:
                name = _find_sheet(book, known) if name is None else _named(book, name)
                self._sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            cell = archive and _unsaved_formula(archive, name)
        if cell:
            raise AutostackError(
                f"{cell} of {path} has a formula with no saved value. "
                "Open the file in a spreadsheet program, and save it again."
            )

    def head(self) -> Iterator[tuple[int, Row]]:
        """Yield each row with its number, without the empty cells at its end."""
        return enumerate(_rows(self._sheet), start=1)

    def body(self, after: int, width: int) -> Iterator[tuple[int, Row]]:
        """Yield the rows below row number `after`, with at least `width` cells."""
        for number, row in islice(self.head(), after, None):
            yield number, row + [""] * (width - len(row))


def _rows(sheet: Any) -> Iterator[Row]:
    """Yield the rows of a sheet as text, in which an error is what it shows, such as #N/A."""
    for values in sheet.iter_rows(preserve_errors=True):
        row = [
            v.value if isinstance(v, CellError) else as_text(v, unambiguous=True) for v in values
        ]
        while row and not row[-1]:
            row.pop()
        yield row


def _named(book: CalamineWorkbook, name: str) -> str:
    """Return the title of the sheet that the user means by `name`."""
    for title in book.sheet_names:
        if fold(title) == fold(name):
            return title
    hint = did_you_mean(name, book.sheet_names)
    raise AutostackError(f"The workbook has no sheet {name!r}. {hint}")


def _find_sheet(book: CalamineWorkbook, known: Sequence[str]) -> str:
    """Return the title of the one visible sheet whose header holds most of the known names."""
    titles = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(titles) < 2:
        return (titles or book.sheet_names)[0]
    hits = {}
    for title in titles:
        rows = _rows(book.get_sheet_by_name(title, load_merged_cells=False))
        head = list(islice(filter(None, rows), HEAD_ROWS))
        if head:
            hits[title] = find_header(head, known)[1]
    best = [title for title, count in hits.items() if count == max(hits.values())]
    if len(best) > 1 and (hits[best[0]] or not known):
        raise AutostackError(f"The sheets {shown(best)} could all be meant. Choose with --sheet.")
    return (best or titles)[0]


def _sheet_part(archive: zipfile.ZipFile, title: str) -> str | None:
    """Return the name of the file that holds a sheet, if the archive is an .xlsx workbook."""
    present = set(archive.namelist())
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= present:
        return None
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    attributes = next((sheet.items() for sheet in sheets if sheet.get("name") == title), ())
    ids = [value for key, value in attributes if key.endswith("}id")]
    for link in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels")):
        part = str(PurePosixPath("/xl", link.get("Target", "")))[1:]
        if link.get("Id") in ids and part in present:
            return part
    return None


def _unsaved_formula(archive: zipfile.ZipFile, title: str) -> str | None:
    """Name the first cell of a sheet whose formula has no saved value, and would pass for empty."""
    part = _sheet_part(archive, title)
    if part is None:
        return None
    xml = b""
    with archive.open(part) as stream:
        while block := stream.read(_BLOCK):
            xml = xml[-_OVERLAP:] + block
            if b"</f>" not in xml and b":f>" not in xml:  # which is far quicker than the pattern
                continue
            for formula in _UNSAVED_FORMULA.finditer(xml):
                start = xml.rfind(b"<" + formula["tag"], 0, formula.start())
                tag = xml[start : xml.find(b">", start)].decode(errors="replace").replace("'", '"')
                # In a cell of the type "str", an empty value is a saved one.
                if start >= 0 and not (formula["value"] and 't="str"' in tag):
                    place = re.search(r'\sr="(\w+)"', tag)
                    return f"Cell {place[1]}" if place else "A cell"
    return None
