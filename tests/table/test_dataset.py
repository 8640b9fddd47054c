import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from autostack.errors import AutostackError
from autostack.table.dataset import prepare
from autostack.table.reading import read_table

pytestmark = pytest.mark.filterwarnings("error")


def noise(rows=60, columns=4, seed=0):
    values = np.random.default_rng(seed).normal(size=(rows, columns)).round(4)
    return pd.DataFrame(values).add_prefix("x")


def coin(rows, sides=2, seed=1):
    return np.random.default_rng(seed).integers(sides, size=rows)


def noticed(data, kind):
    return [notice for notice in data.notices if notice.kind == kind]


@pytest.fixture
def from_file(tmp_path):
    def from_file(labels, **options):
        noise().assign(y=np.resize(labels, 60)).to_csv(tmp_path / "t.csv", index=False)
        return prepare(read_table(tmp_path / "t.csv", columns=["y"]), " Y ", **options)

    return from_file


@pytest.mark.parametrize(
    ("labels", "dtype", "kind"),
    [
        ([-1, 1], "int32", "i"),
        ([10, 1, 2], "Int64", "i"),
        ([0.0, 1.0], "float64", "f"),
        ([True, False], "bool", "b"),
        ([True, False], "boolean", "b"),
        ([True, False], "object", "b"),
        (["H", "D", "A"], "str", "O"),
        (["01", "02"], "str", "O"),
        (["1", "2"], "object", "O"),
        (["None", "NA"], "category", "O"),
        ([7, 3], "category", "i"),
    ],
)
def test_labels_keep_their_values_and_type(labels, dtype, kind):
    y = pd.Series(labels * (60 // len(labels)), dtype=dtype)
    data = prepare(noise(), y)
    assert data.task.classes.tolist() == sorted(labels)
    assert data.task.classes.dtype.kind == kind
    assert data.task.classes[data.y].tolist() == y.tolist()
    assert_array_equal(data.encode_target(y)[0], data.y)


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["1", "10", "2", "NA"], [1, 2, 10]),
        (["1.0", "0.0", ""], [0, 1]),
        (["TRUE", "false"], [False, True]),
        (["01", "02"], ["01", "02"]),
        (["None", "Mild", ""], ["Mild", "None"]),
        (["None", "1", "2"], ["1", "2", "None"]),
        (["+", "-"], ["+", "-"]),
        (["yes", "no", "yes", "Yes", "no", "NO"], ["no", "yes"]),
    ],
)
def test_labels_from_a_text_file(from_file, written, classes):
    found = from_file(written).task.classes.tolist()
    assert found == classes
    assert type(found[0]) is type(classes[0])


def test_na_in_a_text_target_is_ambiguous(from_file):
    with pytest.raises(AutostackError, match=r"'NA' could be a class or a missing.*y=category"):
        from_file(["EU", "NA"])
    assert from_file(["EU", "NA"], types={"y": "category"}).task.classes.tolist() == ["EU", "NA"]


def test_the_task_is_guessed_with_a_reason_and_can_be_set():
    prices, ratings = 1000 + coin(200, 900), 1 + coin(200, 5)
    assert prepare(noise(200), prices).task.kind == "regression"
    guessed = prepare(noise(200), ratings).task
    assert (guessed.kind, guessed.n_classes) == ("multiclass", 5)
    assert "5 different whole numbers" in guessed.reason
    told = prepare(noise(200), ratings, task="regression")
    assert (told.task.kind, told.y.dtype) == ("regression", np.float64)
    assert prepare(noise(200), prices // 25, task="classification").task.kind == "multiclass"


def test_the_positive_class_is_the_rarer_one_unless_given():
    y = ["fraud"] * 10 + ["ok"] * 50
    assert prepare(noise(), y).task.positive == 0
    assert prepare(noise(), y, positive="OK").task.positive == 1
    assert prepare(noise(), np.arange(60) < 10, positive="false").task.positive == 0
    assert prepare(noise(), np.arange(60) // 50, positive="0").task.positive == 0


def test_a_rare_class_is_kept_and_named():
    data = prepare(noise(), ["a"] * 30 + ["b"] * 29 + ["c"])
    (notice,) = noticed(data, "rare_class")
    assert np.bincount(data.y).tolist() == [30, 29, 1]
    assert notice.message == "Class 'c' has only 1 row, so the estimate is unreliable."


def test_rows_without_a_target_are_left_out_of_everything():
    rows = np.arange(60)
    frame = noise().assign(y=coin(60) * 1.0, w=rows / 2, g=rows // 6, t=-(rows // 2))
    frame.index = [f"r{row}" for row in rows]
    frame.loc[["r0", "r7"], ["y", "w"]] = np.nan
    data = prepare(frame, "y", weight="w", groups="g", order="t")
    kept = np.delete(rows, [0, 7])
    assert data.row_ids.tolist() == [f"r{row}" for row in kept]
    assert_array_equal(data.X.values, frame[[*noise(), "t"]].iloc[kept])
    assert_array_equal(
        [data.weight, data.groups, data.order], [kept / 2, kept // 6, 29 - kept // 2]
    )
    assert "2 rows" in noticed(data, "missing_target")[0].message
    assert [c.kind for c in data.encoder.columns_[4:]] == ["target", "weight", "group", "order"]
    assert b"pandas" not in pickle.dumps(data)


def test_arrays_are_aligned_by_position():
    y = pd.Series(coin(60), index=np.arange(60)[::-1])
    with pytest.raises(AutostackError, match="y has the index of X in another order"):
        prepare(noise(), y)
    y.index += 100
    assert_array_equal(prepare(noise(), y).y, coin(60))
    assert_array_equal(prepare(pl.from_pandas(noise()), pl.Series(coin(60))).y, coin(60))


@pytest.mark.parametrize(
    "times",
    [
        ["9", "10", "11"],
        ["31/12/2023", "01/02/2024", "13/02/2024"],
        ["2023W52", "2024W9", "2024W10"],
    ],
)
def test_order_follows_time_not_the_alphabet(times):
    assert prepare(noise(), coin(60), order=times * 20).order.tolist() == [0, 1, 2] * 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": [1] * 60}, "only one class"),
        ({"y": [None] * 60}, "no values"),
        ({"y": [0, 1] * 4 + [None] * 52}, "at least 10 rows with a target"),
        ({"y": [0.5, np.inf, 1.5] * 20}, "infinite or too large in row 2"),
        ({"y": [0, 1]}, "X has 60 rows, but y has 2"),
        ({"y": np.ones((60, 2))}, "1d array"),
        ({"y": "x0", "task": "classification"}, "Unknown label type"),
        ({"y": [f"c{row}" for row in range(60)]}, "60 classes in 60 rows"),
        ({"y": ["a", "b"] * 30, "task": "regression"}, "should hold numbers"),
        ({"y": "x0", "weight": "x0"}, "both the target and the weight"),
        ({"y": "x0", "keep": ["x0"]}, "cannot be kept"),
        ({"task": "regresion"}, "Did you mean 'regression'"),
        ({"positive": "7"}, "not in the target"),
        ({"weight": [1, -1] * 30}, "negative or infinite in row 2"),
        ({"weight": [1, None] * 30}, "missing in row 2"),
        ({"weight": [0] * 60}, "weight.*zero"),
        ({"weight": coin(60)}, "Only one class"),
        ({"groups": ["a", None] * 30}, "missing in row 2"),
        ({"order": ["spring", "fall"] * 30}, "not a date or a number"),
        ({"drop": ["x9"]}, "no column 'x9'"),
        ({"drop": list(noise())}, "No column is left"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(AutostackError, match=message):
        prepare(noise(), **{"y": coin(60), **options})


def test_a_test_files_labels(from_file):
    y, kept = from_file(["0", "1"]).encode_target(["1.0", "NA", "0"])
    assert (y.tolist(), kept.tolist()) == ([1, 0], [True, False, True])
    with pytest.raises(AutostackError, match="not in training: 'maybe'"):
        from_file(["yes", "no"]).encode_target(["Yes", "maybe"])
    assert prepare(noise(), "x0").encode_target(["1,5", None])[0].tolist() == [1.5]


@pytest.mark.parametrize("rows", [40, 400])
@pytest.mark.parametrize("sides", [2, 3])
def test_leaks_are_named_and_kept(rows, sides):
    y = coin(rows, sides)
    frame = noise(rows).assign(copy=y, recoded=np.array(list("qpr"))[y])
    if sides == 2:
        frame["refund"] = frame.x0.where(y == 1)
    data = prepare(frame, y)
    assert [notice.column for notice in noticed(data, "leak")] == list(frame)[4:]
    assert "1.000" in noticed(data, "leak")[0].message
    assert data.encoder.required_ == list(frame)


def test_a_regression_leak_may_be_any_rising_function():
    frame = noise(200).assign(y=lambda f: np.exp(f.x0), strong=lambda f: f.x0 + f.x1 / 3)
    assert [notice.column for notice in noticed(prepare(frame, "y"), "leak")] == ["x0"]


@pytest.mark.parametrize("rows", [10, 20, 300])
def test_noise_raises_no_alarm(rows):
    frame = noise(rows, 200).assign(town=coin(rows, rows // 3, seed=5).astype(str) + "t")
    for y in (np.arange(rows) % 2, np.arange(rows) % 3, noise(rows, 1, seed=9).x0):
        assert {notice.kind for notice in prepare(frame, y).notices} <= {"rare_class"}


@pytest.mark.parametrize("columns", [2, 10])
def test_copied_rows_share_a_group(columns):
    source = np.tile(np.arange(100), 5)
    frame = noise(100, columns).assign(y=coin(100)).iloc[source].assign(id=np.arange(500))
    data = prepare(frame, "y")
    assert_array_equal(data.groups, source)
    assert "400 rows" in noticed(data, "copies")[0].message
    assert not noticed(data, "leak")
    assert prepare(frame, "y", order="id").groups is None


def test_copies_join_the_users_groups_unless_too_few_would_be_left():
    frame = noise()
    frame.iloc[59] = frame.iloc[0]
    groups = prepare(frame, coin(60), groups=np.arange(60) // 3).groups
    assert groups.tolist() == [*(np.arange(57) // 3), 0, 0, 0]
    data = prepare(frame, coin(60), groups=np.arange(60) // 20)
    assert_array_equal(data.groups, np.arange(60) // 20)
    assert "may part copies" in noticed(data, "parted_copies")[0].message


@pytest.mark.parametrize("rows", [60, 500, 5000])
def test_natural_repeats_keep_ordinary_folds(rows):
    small = pd.DataFrame({f"c{n}": coin(rows, n, seed=n) for n in (3, 4, 5, 6)}).astype("category")
    product = coin(rows, 40, seed=7)
    sales = pd.DataFrame({"product": product.astype(str) + "p", "price": product * 1.5})
    skewed = np.random.default_rng(0).random((rows, 12)) < 0.15
    for X in (small, pd.get_dummies(small), sales, skewed):
        assert prepare(X, coin(rows)).groups is None


def test_odd_cells_are_counted():
    frame = noise().astype(object).assign(plan=["pro", "Pro", "basic"] * 20)
    frame.iloc[0, 0], frame.iloc[1, 1] = np.inf, "about 3"
    found = {notice.kind: notice.column for notice in prepare(frame, coin(60)).notices}
    assert found == {"infinite": "x0", "unreadable": "x1", "similar_levels": "plan"}


def test_the_fingerprint_changes_with_anything_that_matters():
    X, y, rows = noise(12_000), coin(12_000), np.arange(12_000)
    edited = X.copy()
    edited.iloc[-1, -1] += 1e-9
    variants = [
        prepare(X, y),
        prepare(edited, y),
        prepare(X, y[::-1]),
        prepare(X, y + 1),
        prepare(X, y, weight=rows),
        prepare(X, y, groups=rows),
        prepare(X, y, order=rows),
    ]
    assert len({data.fingerprint for data in variants}) == len(variants)
    assert prepare(X.astype(str), y).fingerprint == variants[0].fingerprint
