import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from autostack.errors import AutostackError
from autostack.table.columns.cells import Cells
from autostack.table.dataset import prepare
from autostack.table.encoder import (
    InfiniteValueWarning,
    TableEncoder,
    UnreadableValueWarning,
    UnseenCategoryWarning,
)
from autostack.table.reading import read_table

pytestmark = pytest.mark.filterwarnings("error")

NAN = np.nan
FRAME = pd.DataFrame(
    {
        "age": [30, 41, 52],
        "sex": ["M", "F", "M"],
        "paid": [True, False, True],
        "rate": [0.5, NAN, 1.25],
        "joined": pd.to_datetime(["2024-01-31", None, "1970-01-02"]),
    }
)
VALUES = [
    [30, 1, 1, 0.5, 19753, 1, 31, 2],
    [41, 0, 0, NAN, NAN, NAN, NAN, NAN],
    [52, 1, 1, 1.25, 1, 1, 2, 4],
]


def fitted(values, kind=None):
    return TableEncoder({"a": kind} if kind else None).fit(pd.DataFrame({"a": values}))


def encoded(encoder, values):
    return encoder.transform(pd.DataFrame({"a": values})).values[:, 0]


FORMS = {
    "plain": FRAME,
    "nullable": FRAME.convert_dtypes(),
    "arrow": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "objects": FRAME.astype(object),
    "text": FRAME.astype(str),
    "categorical": FRAME.assign(sex=pd.Categorical(FRAME.sex, categories=["X", "M", "F"])),
    "time zone": FRAME.assign(joined=FRAME.joined.dt.tz_localize("UTC").dt.tz_convert("-05:00")),
    "polars": pl.from_pandas(FRAME),
    "polars categorical": pl.from_pandas(FRAME).cast({"sex": pl.Categorical, "joined": pl.Date}),
    "array": FRAME.to_numpy(),
    "list": FRAME.to_numpy().tolist(),
    "records": FRAME.to_dict("records"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_container_gives_the_same_matrix(form):
    assert_array_equal(TableEncoder().fit_transform(FORMS[form]).values, VALUES)
    encoder = TableEncoder().fit(FRAME)
    assert_array_equal(encoder.transform(FORMS[form]).values, VALUES)
    for row in range(3):
        assert_array_equal(encoder.transform(FORMS[form][row : row + 1]).values, [VALUES[row]])


def test_names_levels_and_summary():
    encoder = TableEncoder(drop=["PAID", "absent"]).fit(FRAME.assign(same=1, empty=None))
    matrix = encoder.transform(FRAME)
    assert encoder.required_ == ["age", "sex", "rate", "joined"]
    assert encoder.sources_ == ("age", "sex", "rate", *["joined"] * 4)
    assert matrix.names[3:5] == ("joined (date)", "joined (month)")
    assert matrix.levels.tolist() == [0, 2, 0, 0, 0, 0, 0]
    assert [(c.kind, c.detail, c.used) for c in encoder.columns_] == [
        ("number", "30 to 52", True),
        ("category", "2 levels", True),
        ("dropped", "", False),
        ("number", "0.5 to 1.25, 1 missing", True),
        ("date", "1970-01-02 to 2024-01-31, 1 missing", True),
        ("constant", "one value", False),
        ("empty", "no values", False),
    ]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        (["01234", "90210"], "category", [0, 1]),
        (["1", "NA", "2.5"], "number", [1, NAN, 2.5]),
        (["EU", "NA", "None", " EU "], "category", [0, 1, 2, 0]),
        (["1", "2", "3", "4+"], "category", [0, 1, 2, 3]),
        (["1,234", "12,5"], "number", [1.234, 12.5]),
        (["1,234", "12"], "number", [1234, 12]),
        (["3 kg", "500 g"], "number", [3, 0.5]),
        (["TRUE", "false", "NA"], "boolean", [1, 0, NAN]),
        (["é", "e\N{COMBINING ACUTE ACCENT}", "z"], "category", [1, 1, 0]),
        (["x", None, "x"], "category", [0, NAN, 0]),
        (["08:30", "17:00"], "time", [8.5, 17]),
        ([dt.time(8, 30), dt.time(17)], "time", [8.5, 17]),
        (pd.to_timedelta(["90min", None, "1D"]), "time", [1.5, NAN, 24]),
        (pd.period_range("1970-01", periods=2, freq="M"), "date", [0, 31]),
        (pd.cut([1, 7], [0, 5, 9]), "category", [0, 1]),
        (pd.Categorical([10, 20]), "category", [0, 1]),
        ([Decimal("0.1"), Decimal("1.234")], "number", [0.1, 1.234]),
        ([1, "2", 3.5, None], "number", [1, 2, 3.5, NAN]),
        ([[1], {"k": 2}], "category", [0, 1]),
        (pd.arrays.SparseArray([0.0, 2.0]), "number", [0, 2]),
    ],
)
def test_inferred_kinds(values, kind, expected):
    encoder = fitted(values)
    assert encoder.columns_[0].kind == kind
    assert_array_equal(encoded(encoder, values), expected)


def test_one_value_is_no_constant_if_only_some_cells_qualify_it():
    table = {"level": ["5%", "<5%", "5%"], "same": ["<5%"] * 3}
    assert TableEncoder().fit_transform(table).values.tolist() == [[0.05, 0], [0.05, 1], [0.05, 0]]


def test_declared_kinds():
    assert encoded(fitted([10, 30], "category"), [30]) == 1
    assert encoded(fitted(["007", "012"], "number"), ["007"]) == 7
    assert encoded(fitted(["1,234", "2,000"], "number:,"), ["1,500"]) == 1.5
    assert encoded(fitted([19700102, 19700105], "date:%Y%m%d"), [19700103]) == 2
    assert encoded(fitted(["01/02/1970", "01/03/1970"], "date:%d/%m/%Y"), ["01/02/1970"]) == 31
    assert encoded(fitted(["y", "n"], "boolean"), [True]) == 1
    for kind, message in [("numbr", "mean 'number'"), ("number", "'x'"), ("date:%Q", "not a date")]:
        with pytest.raises(AutostackError, match=message):
            fitted(["x", "y"], kind)


def test_free_text_is_counted_by_word():
    notes = ["the parcel came late again", "all was fine, thank you", "Late, LATE and broken too"]
    encoder = fitted(notes)
    matrix = encoder.transform(pd.DataFrame({"a": [*notes, None, "late"]}))
    assert matrix.values.shape == (5, 0)
    assert (matrix.words @ matrix.words[4].T).toarray().ravel().tolist() == [1, 0, 2, 0, 1]
    assert encoder.transform(pd.DataFrame({"a": []})).words.shape == (0, matrix.words.shape[1])


def test_any_column_name_works_but_not_twice():
    names = ["a[0]", "km, total", "x:y", "x_y", "größe", 3, "X_Y"]
    frame = pd.DataFrame(np.arange(14).reshape(2, 7), columns=names)
    encoder = TableEncoder().fit(frame)
    matrix = encoder.transform(frame[names[::-1]])
    assert matrix.names == tuple(map(str, names))
    assert_array_equal(matrix.values, frame)
    with pytest.raises(AutostackError, match="no column 'X_Y'"):
        encoder.transform(frame.drop(columns="X_Y"))
    for use in (TableEncoder().fit, encoder.transform):
        with pytest.raises(AutostackError, match="More than one column is named 'x:y'"):
            use(frame[[*names, "x:y"]])


def test_columns_are_matched_by_name():
    encoder = TableEncoder().fit(FRAME)
    later = FRAME.iloc[:, ::-1].assign(extra="x").rename(columns={"age": " AGE "})
    assert_array_equal(encoder.transform(later).values, VALUES)
    assert encoder.transform(FRAME[:0]).values.shape == (0, 8)
    assert np.isnan(encoder.transform([dict.fromkeys(FRAME)]).values).all()
    with pytest.raises(AutostackError, match="no column 'sex', 'rate'"):
        encoder.transform(FRAME.drop(columns=["sex", "rate"]))


def test_unseen_categories_are_missing_and_counted():
    with pytest.warns(UnseenCategoryWarning, match="2 in 'a'") as caught:
        values = encoded(fitted(["a", "b"]), ["c", "", None, "b", "c"])
    assert_array_equal(values, [NAN, NAN, NAN, 1, NAN])
    assert pickle.loads(pickle.dumps(caught[0].message)).counts == {"a": 2}


def test_levels_survive_what_pandas_does_to_them():
    assert_array_equal(encoded(fitted(["01234", "90210"]), [1234.0, NAN, 90210.0]), [0, NAN, 1])
    assert_array_equal(encoded(fitted(["EU", "NA"]), [NAN, "eu"]), [1, 0])
    assert_array_equal(encoded(fitted(["EU", "NA", None]), [NAN]), [NAN])
    with pytest.warns(UnseenCategoryWarning):
        assert np.isnan(encoded(fitted(["012", "0012"]), [12]))


def test_an_empty_cell_of_a_file_is_not_the_level_na(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n,1\nNA,2\n")
    matrix = fitted(["EU", "NA"]).transform(read_table(tmp_path / "t.csv"))
    assert_array_equal(matrix.values[:, 0], [NAN, 1])


def test_changed_dtypes_and_unreadable_cells():
    encoder = fitted([1, 2])
    assert_array_equal(encoded(encoder, ["7", None, "n/a"]), [7, NAN, NAN])
    assert_array_equal(encoded(encoder, pd.Categorical([None])), [NAN])
    with pytest.raises(AutostackError, match=r"'a' should hold numbers, but has 'seven'\. Correct"):
        encoded(encoder, ["7", "seven"])
    with pytest.warns(UnreadableValueWarning):
        assert np.isnan(encoded(fitted([*map(str, range(40)), "about 3"]), ["seven"]))


def test_infinite_and_huge_numbers_are_missing():
    values = [np.inf, -np.inf, 1e300, 1, 2]
    with pytest.warns(InfiniteValueWarning, match="3 in 'a'"):
        assert_array_equal(encoded(fitted(values), values), [NAN, NAN, NAN, 1, 2])


def test_day_and_month():
    with pytest.raises(AutostackError, match="'01/02/1970' could have the day or the month first"):
        fitted(["01/02/1970", "03/04/1970"])
    with pytest.raises(AutostackError, match="day first and dates with the month first"):
        fitted(["01/02/1970", "13/04/1970", "04/13/1970"])
    day_first = fitted(["01/02/1970", "13/04/1970"])
    assert encoded(day_first, ["01/02/1970"]) == 31
    with pytest.raises(AutostackError, match="could have the day or the month first"):
        encoded(day_first, ["01/02/1970", "04/13/1970"])
    with pytest.raises(AutostackError, match="could have the day or the month first"):
        encoded(fitted(["1970-01-01", "1970-01-05"]), ["01/02/1970"])


POINTS, COMMAS = "a,b\n1.5,1\n2.5,2\n", "a;b\n1,5;1\n2,5;2\n"


@pytest.mark.parametrize(
    ("trained", "later", "expected"),
    [
        (COMMAS, "a;b\n1,234;1\n", 1.234),
        (COMMAS, "a;b\n1.234;1\n", 1234),
        (COMMAS, "a,b\n1.234,1\n", 1.234),
        (POINTS, 'a,b\n"1,234",1\n', 1234),
        (POINTS, "a;b\n1,234;1,5\n", 1.234),
        (POINTS, "a;b\n1.234;1\n2,5;1\n", 1234),
        (POINTS, "a;b\n1,234;1\n", None),
        ('a,b\n"1,5",1\n"2,5",2\n', 'a,b\n"1,234",1\n', 1.234),
        ("a;b\n1.234;1\n2.000;2\n", POINTS, None),
    ],
)
def test_a_later_file_may_spell_numbers_otherwise(tmp_path, trained, later, expected):
    def first_value():
        (tmp_path / "old.csv").write_text(trained)
        (tmp_path / "new.csv").write_text(later)
        encoder = TableEncoder().fit(read_table(tmp_path / "old.csv"))
        return encoder.transform(read_table(tmp_path / "new.csv")).values[0, 0]

    if expected is None:
        with pytest.raises(AutostackError, match="could have decimals or thousands"):
            first_value()
    else:
        assert first_value() == expected


def test_other_rows_of_a_frame_never_change_a_reading():
    encoder = fitted([1.5, 2.5])
    assert encoded(encoder, ["1,234"]) == 1234
    with pytest.raises(AutostackError, match="could have decimals or thousands"):
        encoded(encoder, ["1,234", "2,5"])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones((2, 3)), "X has 3 features, but TableEncoder is expecting 2 features"),
        (np.ones(2), "Reshape your data"),
        (np.ones((2, 2), dtype=complex), "Complex data not supported"),
        (pd.DataFrame(np.ones((2, 2), dtype=complex)), "Complex data not supported"),
    ],
)
def test_bad_arrays_get_scikit_learns_wording(X, message):
    with pytest.raises((AutostackError, TypeError), match=message) as caught:
        TableEncoder().fit(np.eye(2)).transform(X)
    assert "\n" not in str(caught.value)


def test_the_stored_form_holds_no_pandas_or_arrow():
    encoder = clone(TableEncoder({"age": "category"})).fit(FRAME)
    stored = pickle.dumps(encoder)
    assert b"pandas" not in stored
    assert b"pyarrow" not in stored
    assert_array_equal(pickle.loads(stored).transform(FRAME).values[:, 0], [0, 1, 2])


def test_a_dict_is_one_row_or_whole_columns():
    columns = {"a": [1.0, 2.0, 4.0], "shop": ["east", "west", "east"]}
    encoder = TableEncoder().fit(pd.DataFrame(columns))
    assert encoder.transform(columns).values.tolist() == [[1, 0], [2, 1], [4, 0]]
    assert encoder.transform({"shop": "west", "a": 3}).values.tolist() == [[3, 1]]


def test_text_in_a_row_without_a_target_does_not_stop_predicting_that_file(plain):
    table = plain.astype({"u": str})
    table.loc[0, ["u", "y"]] = ["pending", NAN]
    with pytest.warns(UnreadableValueWarning, match="1 in 'u'"):
        prepare(table, "y").encoder.transform(table)


def test_the_numbers_of_a_wide_frame_are_converted_together_and_alike(monkeypatch):
    numbers = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 40))).add_prefix("x")
    frame = FRAME.join(numbers).assign(
        single=np.float32([0.1, NAN, 3]),
        large=np.uint64([2**64 - 1, 2**53 + 1, 0]),
        nullable=pd.array([1, None, 3], "Int64"),
        code=pd.Categorical([7, 8, 9]),
        dose=["1", "<2", "3"],
        part=["1%", "2%", "3%"],
    )
    encoder = TableEncoder({"dose": "number"}).fit(frame)
    new = frame.assign(code=[9, 8, 7], dose=[1, 2, 3], x0=["1", "2", "3"]).iloc[:, ::-1]
    expected = encoder.transform(pl.from_pandas(new)).values
    with pytest.raises(AutostackError, match="'part'"):
        encoder.transform(new.assign(part=1.5))
    with pytest.warns(InfiniteValueWarning, match="3 in 'x1'"):
        encoder.transform(new.assign(x1=np.inf))
    year_zero = pd.array([-719_500] * 3, "int32[pyarrow]").astype("date32[pyarrow]")
    assert_array_equal(encoder.transform(new.assign(extra=year_zero)).values, expected)

    read, wrap = [], Cells.of
    monkeypatch.setattr(Cells, "of", lambda name, *rest: read.append(name) or wrap(name, *rest))
    assert_array_equal(encoder.transform(new).values, expected)
    assert set(read) & set(numbers) == {"x0"}
