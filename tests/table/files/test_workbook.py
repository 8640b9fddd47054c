import re
import zipfile

import pytest
from openpyxl import Workbook

from autostack.errors import AutostackError
from autostack.table.reading import read_table


def workbook(path, **cells):
    book = Workbook()
    for place, value in {"A1": "a", "B1": "y", "A2": 1, "B2": 2, **cells}.items():
        book.active[place] = value
    book.save(path)
    return path


def test_escapes_are_decoded_and_strict_workbooks_read(tmp_path):
    with (
        zipfile.ZipFile(workbook(tmp_path / "t.xlsx", A2="one_x000D_two")) as usual,
        zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as strict,
    ):
        for name in usual.namelist():
            xml = usual.read(name).decode()
            for part in ("spreadsheetml", "officeDocument"):
                xml = xml.replace(
                    f"schemas.openxmlformats.org/{part}/2006", f"purl.oclc.org/ooxml/{part}"
                )
            strict.writestr(name, xml)
    assert read_table(tmp_path / "strict.xlsx").a.tolist() == ["one\rtwo"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [({"B3": "=A2*2"}, "Cell B3 .* no saved value"), ({"XFD1000000": 1}, "limit")],
)
def test_refused_workbooks(tmp_path, cells, message):
    with pytest.raises(AutostackError, match=message):
        read_table(workbook(tmp_path / "t.xlsx", **cells))


def test_open_document_sheets(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(f"<table:table-row>{cell.format(text)}</table:table-row>" for text in "yab")
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="Data">{rows}</table:table>')
    assert read_table(tmp_path / "t.ods").y.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("cell", "saved"),
    [
        ('<c r="B3"><f>A2</f></c>', False),
        ('<c s="0" r="B3"><f>A2</f><v/></c>', False),
        ('<c r="B3" t="str"><f>A2</f></c>', False),
        ('<c r="B3" t="str"><f>A2</f><v></v></c>', True),
        ('<c r="B3"><f>A2</f><v>1</v></c>', True),
    ],
)
@pytest.mark.parametrize("prefix", ["", "x"])
def test_a_formula_needs_a_saved_value_in_any_spelling(tmp_path, cell, saved, prefix):
    with (
        zipfile.ZipFile(workbook(tmp_path / "t.xlsx", A3=3, B3=4)) as usual,
        zipfile.ZipFile(tmp_path / "other.xlsx", "w") as other,
    ):
        for name in usual.namelist():
            xml = re.sub(r'<c r="B3".*?</c>', cell, usual.read(name).decode())
            if prefix and "worksheets/" in name:
                xml = re.sub(r"<(/?)(?=\w)", r"<\1x:", xml).replace("xmlns=", "xmlns:x=")
            other.writestr(name, xml)
    if saved:
        assert read_table(tmp_path / "other.xlsx").a.tolist() == ["1", "3"]
    else:
        with pytest.raises(AutostackError, match=r"Cell B3 .* no saved value"):
            read_table(tmp_path / "other.xlsx")
