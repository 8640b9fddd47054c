import gc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from openpyxl import load_workbook

from autostack.errors import AutostackError
from autostack.table import reading, writing
from autostack.table.encoder import TableEncoder, UnseenCategoryWarning
from autostack.table.reading import read_table
from autostack.table.writing import predict_file

pytestmark = pytest.mark.filterwarnings("error")


def doubled(frame):
    return pd.DataFrame({"prediction": frame.iloc[:, 0].astype(float) * 2})


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("ID,x\n007,1.5\nNA,2\n12345678901234567890,\n")
    return path


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(reading, "_CHUNK_CELLS", 1)


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "o.csv.gz", "o.parquet", "o.xlsx"])
def test_every_format_keeps_the_ids(source, name):
    out = source.with_name(name)
    assert predict_file(doubled, source, out, columns=["x"], id_columns=["id"]) == 3
    written = read_table(out)
    assert written["ID"].tolist() == ["007", "NA", "12345678901234567890"]
    assert_array_equal(written["prediction"].astype(float), [3, 4, np.nan])


@pytest.mark.parametrize("name", ["o.csv", "o.parquet", "o.xlsx"])
def test_long_integer_ids_are_not_rounded(tmp_path, name):
    ids = pd.array([2**60 + 1, None], dtype="Int64")
    pd.DataFrame({"id": ids, "x": [1, 2]}).to_parquet(tmp_path / "in.parquet")
    predict_file(
        doubled, tmp_path / "in.parquet", tmp_path / name, columns=["x"], id_columns=["id"]
    )
    assert str(read_table(tmp_path / name)["id"][0]) == str(2**60 + 1)


def test_plain_integer_ids_stay_numbers(source):
    source.write_text("id,x\n5,1\n")
    predict_file(doubled, source, source.with_name("o.xlsx"), columns=["x"], id_columns=["id"])
    assert load_workbook(source.with_name("o.xlsx")).active["A2"].value == 5


@pytest.mark.parametrize("name", ["o.csv", "o.parquet", "o.xlsx"])
def test_no_rows_give_a_header(source, name):
    source.write_text("id,x\n")
    assert (
        predict_file(doubled, source, source.with_name(name), columns=["x"], id_columns=["id"]) == 0
    )
    assert list(read_table(source.with_name(name))) == ["id", "prediction"]


def test_text_never_becomes_a_formula(source):
    ids = ["=1+1", "@SUM(A1)", "+A1", "-5", "-", "#N/A"]
    pd.DataFrame({"=id": ids, "x": -1}).to_csv(source, index=False)
    predict_file(doubled, source, source.with_name("o.xlsx"), columns=["x"], id_columns=["=id"])
    column = load_workbook(source.with_name("o.xlsx")).active["A"]
    assert [(cell.value, cell.data_type) for cell in column] == [(t, "s") for t in ["=id", *ids]]

    with pytest.warns(UserWarning, match="apostrophe before 4"):
        predict_file(doubled, source, source.with_name("o.csv"), columns=["x"], id_columns=["=id"])
    lines = source.with_name("o.csv").read_text().splitlines()
    assert [line.split(",")[0] for line in lines] == [
        "'=id", "'=1+1", "'@SUM(A1)", "'+A1", "-5", "-", "#N/A"
    ]  # fmt: skip


def test_signed_words_are_written_as_they_are(source):
    labels = ["+ve", "-ve", "+/-", "++", "-5 to 0", "+44 20 7946", "-1e-3"]
    formulas = ["+cmd|' /C calc'!A0", "-2+3", "+SUM(1)", " =x", "-\tB2"]

    def predict(frame):
        return pd.DataFrame({"prediction": pd.Categorical(labels + formulas)})

    with pytest.warns(UserWarning, match="apostrophe before 5"):
        predict_file(predict, source, source.with_name("o.csv"), columns=["x"])
    written = pd.read_csv(source.with_name("o.csv"))["prediction"].tolist()
    assert written == labels + ["'" + formula for formula in formulas]


def test_several_ids_keep_their_order(source):
    source.write_text("a,x,b\n1,1,k\n")
    out = source.with_name("o.csv")
    predict_file(doubled, source, out, columns=["x"], id_columns=["b", "A", "b"])
    assert out.read_text().split() == ["b,a,prediction", "k,1,2.0"]


def test_text_too_long_for_a_cell_is_not_cut(source):
    source.write_text(f"id,x\n{'y' * 40_000},1\n")
    with pytest.raises(AutostackError, match="holds only 32,767 characters"):
        predict_file(doubled, source, source.with_name("o.xlsx"), columns=["x"], id_columns=["id"])


@pytest.mark.parametrize("name", ["o.csv.gz", "o.parquet", "o.xlsx"])
def test_a_full_disk_is_one_line(source, name):
    resource = pytest.importorskip("resource")
    source.write_text("x\n" + "\n".join(map(str, np.random.default_rng(0).random(5_000))))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, before[1]))
    try:
        with pytest.raises(AutostackError, match=f"Cannot write .*{name}"):
            predict_file(doubled, source, source.with_name(name), columns=["x"])
        gc.collect()  # a writer that is left open complains as it is collected
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert list(source.parent.iterdir()) == [source]


def test_a_kill_would_leave_only_a_hidden_file(source):
    def predict(frame):
        assert [path.name[:7] for path in sorted(source.parent.iterdir())] == [".o.csv.", "in.csv"]
        return doubled(frame)

    predict_file(predict, source, source.with_name("o.csv"), columns=["x"])
    assert {path.name for path in source.parent.iterdir()} == {"in.csv", "o.csv"}


def test_the_input_is_never_overwritten(source):
    before, link = source.read_bytes(), source.with_name("link.csv")
    link.symlink_to(source)
    for out in (source, link):
        with pytest.raises(AutostackError, match="is the input file"):
            predict_file(doubled, source, out, columns=["x"])
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("o.json", {}, "End the name"),
        ("absent/o.csv", {}, "no folder"),
        ("o.csv", {"columns": ["x", "y"]}, "no column 'y'"),
        ("o.csv", {"id_columns": ["key"]}, "no column 'key'"),
    ],
)
def test_refusals_write_nothing(source, name, options, message):
    with pytest.raises(AutostackError, match=message):
        predict_file(doubled, source, source.parent / name, **{"columns": ["x"], **options})
    assert list(source.parent.iterdir()) == [source]


def test_too_many_rows_for_a_sheet(source, monkeypatch):
    monkeypatch.setattr(writing, "EXCEL_ROWS", 2)
    with pytest.raises(AutostackError, match="holds only 2 rows"):
        predict_file(doubled, source, source.with_name("o.xlsx"), columns=["x"])


@pytest.mark.parametrize("name", ["o.csv", "o.parquet", "o.xlsx"])
def test_an_interruption_leaves_the_old_output(source, small_chunks, name):
    def interrupted(frame):
        if frame.index[0] > 0:
            raise KeyboardInterrupt
        return doubled(frame)

    source.write_text("x\n" + "1\n" * 200)
    out = source.with_name(name)
    out.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        predict_file(interrupted, source, out, columns=["x"])
    assert out.read_text() == "old"
    assert set(source.parent.iterdir()) == {source, out}


def test_the_last_chunk_may_explain_the_first(source, small_chunks):
    trained = {"x": [1.5, 2.5], "day": ["1970-01-01", "1970-01-09"], "plan": ["a", "b"]}
    encoder = TableEncoder().fit(pd.DataFrame(trained))
    source.write_text("x;day;plan\n" + "1,255;01/02/1970;new\n" * 199 + "2,5;13/01/1970;a\n")
    sizes, reports = [], []

    def predict(frame):
        sizes.append(len(frame))
        return pd.DataFrame(encoder.transform(frame).values[:, :2], columns=["x", "day"])

    out = source.with_name("o.csv")
    with pytest.warns(UnseenCategoryWarning) as caught:
        predict_file(
            predict, source, out, columns=list(trained), progress=lambda *r: reports.append(r)
        )
    assert pd.read_csv(out).to_numpy().tolist() == [[1.255, 31]] * 199 + [[2.5, 12]]
    assert len(sizes) > 2
    assert reports[-1] == (200, 200)
    assert [warning.message.counts for warning in caught] == [{"plan": 199}]


def test_an_empty_row_gets_a_prediction(source):
    source.write_text("x,z\n1,1\n,\n2,2\n,\n")
    assert predict_file(doubled, source, source.with_name("o.csv"), columns=["x"]) == 3


@pytest.mark.parametrize("end", ["", ",,"], ids=["short", "padded"])
@pytest.mark.parametrize(
    ("usual", "last"),
    [
        ("{}", "49"),
        ("C{:03}", "C049"),
        ("{}", "#49"),
        ("{}", "(49)"),
        ("{}", "new order"),
        ("order: {}", "order: 49"),
        ("Shop {} of the North", "Shop 49 of the Far North"),
        ("{:c}son", "Smith and Sons of Leeds"),
    ],
)
def test_last_rows_with_only_an_id_get_predictions(source, usual, last, end):
    ids = [usual.format(row + 0x400) for row in range(48)]
    source.write_text(
        "id,x,z\n" + "".join(f"{key},1,2\n" for key in ids) + f"{last}{end}\n" * 2, "utf-8"
    )
    out = source.with_name("o.csv")
    assert predict_file(doubled, source, out, columns=["x"], id_columns=["id"]) == 50
    assert pd.read_csv(out, dtype=str)["id"].tolist() == [*ids, last, last]


@pytest.mark.parametrize("note", ["Source: ours", "(2 rows affected)", "Exported by Ann on Monday"])
def test_a_footnote_gets_no_prediction_and_is_named(source, note):
    source.write_text(f"id,x,z\nC1,1,2\nC2,1,2\nC3,,\n,,\n{note},,\n")
    with pytest.warns(UserWarning, match="Left out the notes"):
        assert predict_file(doubled, source, source.with_name("o.csv"), columns=["x"]) == 3


def test_a_last_row_that_is_cut_short_is_refused(source):
    source.write_text("id,x,z\nC1,1,2\nC2,1\n")
    with pytest.raises(AutostackError, match="Line 3 has 2 cells"):
        predict_file(doubled, source, source.with_name("o.csv"), columns=["x"])


def test_text_that_looks_like_a_sheets_escape_comes_back(source):
    ids = ["_x0041_", "_x0041_x0042_", "_x005F_", "a\x0bb", "a\rb"]
    pd.DataFrame({"id": ids, "x": 1}).to_parquet(source.with_name("in.parquet"))
    out = source.with_name("o.xlsx")
    predict_file(doubled, source.with_name("in.parquet"), out, columns=["x"], id_columns=["id"])
    assert read_table(out)["id"].tolist() == ids
