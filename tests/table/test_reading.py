import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from autostack.errors import AutostackError
from autostack.table import limits
from autostack.table.files import delimited
from autostack.table.reading import read_table

CLEAN = "zip,town,churn\n01234,Köln,yes\n90210,NA,None\n10001,,no\n"
CELLS = {
    "zip": ["01234", "90210", "10001"],
    "town": ["Köln", "NA", None],
    "churn": ["yes", "None", "no"],
}


def cells(frame):
    return {name: [None if pd.isna(v) else v for v in frame[name]] for name in frame}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", columns=("churn",), **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, columns=columns, **options)

    return read


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n") + ",,\n  \n",
    "title": "Customers, by town\n\n" + CLEAN,
    "padded title": "Customers,,\n,,\n" + CLEAN,
    "title is the target": "churn\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": CLEAN.replace("Köln", ' "Köln" '),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("churn,", "churn"),
    "joined files": CLEAN.replace("10001", "\ufeffzip,town,churn\n10001"),
    "all at once": ("Kunden\n" + CLEAN.replace(",", ";").replace("\n", "\r\n")).encode("cp1252"),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_same_cells(read, form):
    frame = read(SAVED[form])
    assert cells(frame) == CELLS
    assert frame.index.tolist() == [0, 1, 2]


@pytest.mark.parametrize("form", ["clean", "semicolons", "tabs", "padded title", "sep line"])
def test_the_header_is_found_without_known_names(read, form):
    assert cells(read(SAVED[form], columns=())) == CELLS


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(read, suffix, module):
    assert cells(read(module.compress(CLEAN.encode()), f"table.csv.{suffix}")) == CELLS


def test_a_zip_file_holds_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    assert cells(read_table(tmp_path / "t.zip")) == CELLS
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("u.csv", CLEAN)
    with pytest.raises(AutostackError, match="holds 2 files"):
        read_table(tmp_path / "t.zip")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_an_accent_far_into_the_file(read, encoding):
    text = "town,churn\n" + f"{'x' * 99},no\n" * 12_000 + "Köln,yes\n"
    assert read(text.encode(encoding))["town"].iloc[-1] == "Köln"


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 1)


ODD_LINES = {
    '1,"a\nb",no\n': [["1", "a\nb", "no"]],
    '1, "a,b" ,no\n': [["1", "a,b", "no"]],
    '1,"a ""b""",no\r\n': [["1", 'a "b"', "no"]],
    '1,5" nail,no\n': [["1", '5" nail', "no"]],
    '1,"a, ""b""\r\nc",no\n': [["1", 'a, "b"\r\nc', "no"]],
    " 1 ,,no\n": [["1", None, "no"]],
    " , ,\n": [],
    "\n": [],
    "n,town,churn\n": [],
}


@pytest.mark.parametrize("odd", ODD_LINES)
def test_odd_lines_deep_in_a_long_file(read, small_blocks, odd):
    plain, row = "2,Ulm,yes\n" * 2000, ["2", "Ulm", "yes"]
    frame = read("n,town,churn\n" + plain + odd + plain)
    rows = [list(row) for row in zip(*cells(frame).values(), strict=True)]
    assert rows == [row] * 2000 + ODD_LINES[odd] + [row] * 2000


def test_a_cell_of_many_lines_may_span_blocks(read, small_blocks):
    plain, note = "no,b\n" * 500, "x,y\n" * 3000 + "z"
    assert read(f'churn,note\n{plain}yes,"{note}"\n{plain}')["note"][500] == note


@pytest.mark.parametrize("last", ["1,2\n", "1,2,3,4\n", 'a,1,"no\nb,2,no\n'])
def test_line_numbers_deep_in_a_long_file(read, small_blocks, last):
    with pytest.raises(AutostackError, match="Line 3,002 "):
        read("item,kg,churn\n" + "a,2,no\n" * 3000 + last)


def test_rows_may_leave_off_a_last_column_that_is_always_empty(read):
    assert cells(read("churn,a,b\nno,1,\nyes,2\nno,3\n")) == {
        "churn": ["no", "yes", "no"],
        "a": ["1", "2", "3"],
        "b": [None] * 3,
    }
    with pytest.raises(AutostackError, match="Line 2 has 2 cells"):
        read("churn,km, total\nyes,2\nno,3\n")


def test_a_single_column_is_not_split(read):
    assert cells(read("target\n1,5\n2,5\n", columns=["target"])) == {"target": ["1,5", "2,5"]}


def test_a_row_that_equals_a_numeric_header_is_data(read):
    assert len(read("0,1,2\n3,4,5\n0,1,2\n", columns=["2"])) == 2


def test_a_quoted_cell_may_have_several_lines(read):
    assert read('note,churn\n"a,\n""b""" ,yes\n')["note"].tolist() == ['a,\n"b"']


NUMBERS = "item,kg,churn\na,1,0\nb,2,1\nc,3,0\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CLEAN + "1,2\n", "Line 5 has 2 cells, but the header .line 1. has 3"),
        (CLEAN + "1,a,b,c\n", "Line 5 has 4 cells"),
        (CLEAN + "1,Bonn, Germany,\n", "Line 5 has 4 cells"),
        ('churn,note\nno,"5 inch\nyes,b\nno,c\n', "Line 2 has a quote that is never closed"),
        ('churn,note\nno,"5 inch\nyes,"b"\n', "Line 2 has a quote that is never closed"),
        ("a,a,churn\n1,2,3\n", "More than one column is named 'a'"),
        ("Churn,CHURN\n1,2\n", "could be any of the columns 'Churn', 'CHURN'"),
        ("a;chrun\n1;2\n", "no column 'churn'. Did you mean 'chrun'"),
        ("age,label\n30,stay\n41,churn\n52,stay\n", "no column 'churn'"),
        (NUMBERS + "See: below\nd,4,1\n", "Line 5 has 1 cell,"),
        (NUMBERS.replace("churn\n", "churn\n,(kg),\n"), "Line 2 looks like units"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(AutostackError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.csv.gz", "t.csv.xz", "t.zip", "t.xls"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(AutostackError, match="Cannot read"):
        read(CLEAN, name)


def test_absent_files_and_folders(tmp_path):
    with pytest.raises(AutostackError, match="No such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(AutostackError, match="holds no table"):
        read_table(tmp_path)


def test_sheets(tmp_path):
    book, path = Workbook(), tmp_path / "t.xlsx"
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in [["Customers"], [], list(CELLS), *zip(*CELLS.values(), strict=True)]:
        sheet.append(row)
    book.save(path)
    assert cells(read_table(path, columns=["churn"])) == CELLS
    with pytest.raises(AutostackError, match="Did you mean 'Data'"):
        read_table(path, sheet="Date")

    book.create_sheet("Later").append(list(CELLS))
    book.save(path)
    with pytest.raises(AutostackError, match=r"'Data', 'Later'.*--sheet"):
        read_table(path, columns=["churn"])
    assert cells(read_table(path, sheet="data")) == CELLS


def test_parquet_keeps_long_integers_and_a_named_index(tmp_path):
    ids = pd.array([2**60 + 1, None], dtype="Int64")
    pd.DataFrame({"id": ids}, index=pd.Index(["a", "b"], name="key")).to_parquet(tmp_path / "t.pq")
    frame = read_table(tmp_path / "t.pq")
    assert cells(frame) == {"id": [2**60 + 1, None], "key": ["a", "b"]}
    assert frame.index.tolist() == [0, 1]


def test_too_long_a_cell_deep_in_a_file(read):
    with pytest.raises(AutostackError, match=r"Line 102 .* limit of 1,000,000 characters"):
        read("a,churn\n" + "b,0\n" * 100 + "x" * (limits.MAX_CELL_CHARACTERS + 1) + ",1\n")


def test_too_many_columns_and_too_long_a_cell(read):
    with pytest.raises(AutostackError, match="the limit is 20,000"):
        read(",".join(["churn", *map(str, range(limits.MAX_COLUMNS))]))
    with pytest.raises(AutostackError, match=r"Line 2 .* limit of 1,000,000 characters"):
        read("a,churn\n" + "x" * (limits.MAX_CELL_CHARACTERS + 1) + ",1\n")


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_CELLS"])
@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet", "t.xlsx"])
def test_the_unpacked_size_is_limited(tmp_path, monkeypatch, limit, name):
    frame = pd.DataFrame({"a": np.arange(1500), "churn": 1})
    save = {"gz": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}
    save[name.rpartition(".")[2]](tmp_path / name, index=False)
    monkeypatch.setattr(limits, limit, 2000)
    with pytest.raises(AutostackError, match="over the limit"):
        read_table(tmp_path / name)
