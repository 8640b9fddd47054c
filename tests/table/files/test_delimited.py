import sqlite3
from contextlib import closing

import pytest

from autostack.errors import AutostackError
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


def test_a_sqlite_file_is_called_one(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("create table orders (y)")
    with pytest.raises(AutostackError, match="is a SQLite database"):
        read_table(tmp_path / "shop.db")
