import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from autostack.errors import AutostackError
from autostack.table.dataset import prepare

EVERY_TENTH = np.arange(120) % 10 == 0


def test_rows_with_a_word_for_a_number_are_named_and_left_out(plain, saved):
    written = plain.y.astype(str).mask(EVERY_TENTH, "on request")
    data = saved(plain.assign(y=written))
    assert_array_equal(data.y, plain.y[~EVERY_TENTH])
    (notice,) = data.notices
    assert "12 rows in which the target 'y' has 'on request'" in notice.message
    assert_array_equal(data.encode_target(written)[1], ~EVERY_TENTH)


@pytest.mark.parametrize("bound", ["<5", "100+", "about 70"])
def test_a_bound_is_a_value_so_its_rows_are_not_left_out_unasked(plain, saved, bound):
    table = plain.assign(y=plain.y.astype(str).mask(EVERY_TENTH, bound))
    with pytest.raises(AutostackError, match=f"{re.escape(bound)}.*y=number"):
        saved(table)
    assert len(saved(table, types={"y": "number"}).y) == 108


@pytest.mark.parametrize("code", [-999, -9999, -99, -9, 999, 9999, 99999, -999.9, -999.25, -32768])
def test_a_sentinel_needs_an_answer(plain, saved, code):
    table = plain.assign(y=plain.y.mask(EVERY_TENTH, code))
    with pytest.raises(AutostackError, match=f"{code} fills 12 rows") as refusal:
        saved(table)
    missing, real = re.findall(r"--type 'y=(\S+)'", str(refusal.value))

    data = saved(table, types={"y": missing})
    assert_array_equal(data.y, plain.y[~EVERY_TENTH])
    assert_array_equal(data.encode_target(table.y)[1], ~EVERY_TENTH)
    data = saved(table, types={"y": real})
    assert_array_equal(data.y, table.y)
    assert data.encode_target(table.y)[1].all()


def test_all_sentinels_are_named_at_once(plain, saved):
    plain.loc[:5, "y"] = [-9999, -999, 9999] * 2
    with pytest.raises(AutostackError, match="y=number:missing:-9999,-999,9999"):
        saved(plain)


@pytest.mark.parametrize(("columns", "key"), [(["u", "v"], "y"), (["x", "y"], "target")])
def test_an_array_target_has_a_name_for_its_type(plain, columns, key):
    X = plain[["u", "v"]].set_axis(columns, axis=1)
    y = plain.y.mask(EVERY_TENTH, -999.9).to_numpy(np.float32)
    with pytest.raises(AutostackError, match=f"types={{'{key}': ") as refusal:
        prepare(X, y)
    missing = re.search(r"number:missing:[^']+", str(refusal.value))[0]
    assert len(prepare(X, y, types={key: missing}).y) == 108
    assert len(prepare(X, y, types={key: "number"}).y) == 120


@pytest.mark.parametrize("value", [-500, -100, -1, 0, 99, 123456, 1e6])
def test_no_value_is_a_sentinel_by_its_distance(plain, saved, value):
    table = plain.assign(y=plain.y.mask(EVERY_TENTH, value))
    data = saved(table)
    assert_array_equal(data.y, table.y)
    assert data.encode_target(table.y)[1].all()


@pytest.mark.parametrize(
    "values",
    [
        [200, 301, 404, 500, 999],
        [4.99, 9.99, 19.99, 999.99],
        [10.5, 20.5, 30.5] + [999] * 9,
        [*range(100, 119), -999] + [50.5] * 100,  # once
        [-2000, -999, 500.5, 9999, 20000],
    ],
)
def test_a_real_number_may_look_like_a_sentinel(plain, saved, values):
    assert len(saved(plain.assign(y=np.resize(values, 120)), task="regression").y) == 120


@pytest.mark.parametrize("code", [99, -999, 9999])
def test_a_code_among_classes_is_a_class_unless_declared_missing(plain, saved, code):
    table = plain.assign(y=[1, 2, 5, code] * 30)
    assert saved(table).task.classes.tolist() == sorted([1, 2, 5, code])
    assert saved(table, types={"y": f"number:missing:{code}"}).task.classes.tolist() == [1, 2, 5]


def test_missing_takes_only_numbers(plain):
    with pytest.raises(AutostackError, match="List numbers after 'missing:'"):
        prepare(plain, "y", types={"y": "number:missing:none"})


def test_the_training_table_can_be_predicted_with_the_rows_that_were_left_out(plain):
    table = plain.astype(str)
    table.loc[5] = ["see below", "", ""]
    with pytest.warns(UserWarning, match="1 in 'u'"):
        assert len(prepare(table, "y").encoder.transform(table)) == 120


def test_text_among_a_few_numbers_is_ambiguous(plain, saved):
    table = plain.assign(y=["1", "2", "3", "refused"] * 30)
    with pytest.raises(AutostackError, match="'refused' among the numbers could be classes"):
        saved(table)
    assert saved(table, types={"y": "number"}).task.classes.tolist() == [1, 2, 3]
    assert saved(table, types={"y": "category"}).task.n_classes == 4
    assert saved(plain.assign(y=["1", "2", "3", "4+"] * 30)).task.n_classes == 4


def test_text_among_numbers_is_a_class_if_classes_are_asked_for(plain, saved):
    data = saved(plain.assign(y=["1", "2", "3", "refused"] * 30), task="classification")
    assert data.task.n_classes == 4
    assert "took 'refused' for classes" in data.notices[0].message


def test_small_counts_can_pose_a_regression_but_labels_cannot(plain, saved):
    assert saved(plain.assign(y=[0, 0, 1, 2] * 30), prefer_regression=True).task.n_classes == 0
    assert saved(plain.assign(y=["a", "b"] * 60), prefer_regression=True).task.n_classes == 2


def test_durations_are_predicted_in_hours_and_the_reading_is_shown(plain, saved):
    minutes = 60 + np.arange(120)
    data = saved(plain.assign(y=[f"{m // 60}:{m % 60:02}:00" for m in minutes]))
    assert_allclose(data.y, minutes / 60)
    assert data.encoder.columns_[-1].detail == "1 to 2.983 hours"
