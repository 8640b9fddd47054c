"""Encodings, R's tables, spreadsheets and Parquet."""

import datetime as dt
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.dataset import prepare
from autostack.table.reading import read_table


@pytest.mark.parametrize(
    ("labels", "encoding", "told"),
    [
        (["да", "нет"], "cp1251", None),
        (["東京", "大阪"], "cp932", None),
        (["£5", "Zürich"], "cp1252", None),
        (["Łódź", "Kraków"], "cp1250", "windows-1250"),
    ],
)
def test_an_encoding_is_guessed_or_given_and_named(tmp_path, plain, labels, encoding, told):
    plain.assign(y=labels * 60).to_csv(tmp_path / "t.csv", index=False, encoding=encoding)
    data = prepare(read_table(tmp_path / "t.csv", encoding=told), "y")
    assert set(data.task.classes) == set(labels)
    assert f"as {encoding}" in data.notices[0].message


@pytest.mark.parametrize(("encoding", "message"), [("utf-8", "do not fit"), ("hex", "Unknown")])
def test_a_wrong_encoding_is_refused(tmp_path, encoding, message):
    (tmp_path / "t.csv").write_bytes("a,y\nKöln,1\n".encode("cp1252"))
    with pytest.raises(AutostackError, match=message):
        read_table(tmp_path / "t.csv", encoding=encoding)


@pytest.mark.parametrize("sep", [" ", "\t", ","])
def test_r_writes_no_header_cell_for_its_row_names(plain, saved, sep):
    table = plain.assign(town=["New York", "Rome"] * 60).rename(index=lambda row: str(row + 1))
    text = table.to_csv(sep=sep, index_label=False, quoting=2)
    assert saved(text).fingerprint == saved(table).fingerprint


def test_each_line_of_one_column_is_a_row(tmp_path):
    (tmp_path / "t.csv").write_text('x\n1\n\n3\n""\n\n')
    assert read_table(tmp_path / "t.csv").x.fillna("").tolist() == ["1", "", "3", ""]


@pytest.mark.parametrize("end", ["(3 rows affected)\n", "Note: a, b, c, d\n,,\n"])
def test_what_stands_below_the_data_is_left_out_and_named(tmp_path, end):
    (tmp_path / "t.csv").write_text("item,kg,y\na,1,0\nb,2,1\nc,3,0\n" + end)
    frame = read_table(tmp_path / "t.csv")
    assert frame.item.tolist() == ["a", "b", "c"]
    assert end[:4] in frame.notices[0].message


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


def test_parquet_from_spark(tmp_path, plain):
    columns = {
        "until": pa.array([dt.datetime(9999, 12, 31), dt.datetime(2020, 1, 1)] * 60),
        "since": pa.array([-719528, 0] * 60, pa.date32()),
        "key": pa.array([Decimal(10**25 + row // 6) for row in range(120)], pa.decimal128(38, 4)),
        "region": ["east"] * 60 + ["west"] * 60,
    }
    table = pa.table({**plain, **columns})
    pq.write_to_dataset(table, tmp_path / "t", ["region"], use_deprecated_int96_timestamps=True)
    (tmp_path / "t" / "_SUCCESS").touch()
    data = prepare(read_table(tmp_path / "t"), "y", groups="key")
    details = {column.name: column.detail for column in data.encoder.columns_}
    assert details["until"] == "2020-01-01 to 9999-12-31"
    assert details["since"] == "0000-01-01 to 1970-01-01"
    assert details["region"] == "2 levels"
    assert len(set(data.groups)) == 20


def test_the_zone_z(tmp_path, plain):
    moments = pa.array(np.arange(120) * 86_400_000, pa.timestamp("ms", "Z"))
    pq.write_table(pa.table({**plain, "at": moments}), tmp_path / "t.parquet")
    assert prepare(read_table(tmp_path / "t.parquet"), "y").X.values[:, 2].tolist() == [*range(120)]


def test_the_limit_counts_what_a_dictionary_unpacks_to(tmp_path, monkeypatch):
    pd.DataFrame({"text": ["x" * 1000] * 5000}).to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10**6)
    with pytest.raises(AutostackError, match="over the limit"):
        read_table(tmp_path / "t.parquet")
