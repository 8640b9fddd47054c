import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from autostack.errors import AutostackError
from autostack.table.dataset import prepare

EVERY_TENTH = np.arange(120) % 10 == 0


@pytest.mark.parametrize("other", ["on request", "<5", "-999", "9999", "-1", "-100", "123456"])
def test_text_and_sentinels_are_named_and_left_out(plain, saved, other):
    written = plain.y.astype(str).mask(EVERY_TENTH, other)
    data = saved(plain.assign(y=written))
    assert_array_equal(data.y, plain.y[~EVERY_TENTH])
    assert_array_equal(data.kept, np.flatnonzero(~EVERY_TENTH))
    (notice,) = data.notices
    assert f"12 rows in which the target 'y' has {other!r}" in notice.message
    assert_array_equal(data.encode_target(written)[1], ~EVERY_TENTH)


def test_the_training_table_can_be_predicted_with_the_rows_that_were_left_out(plain):
    table = plain.astype(str)
    table.loc[5] = ["see below", "", ""]
    with pytest.warns(UserWarning, match="1 in 'u'"):
        assert len(prepare(table, "y").encoder.transform(table)) == 120


def test_zeros_and_declared_numbers_are_no_sentinels(plain, saved):
    assert len(saved(plain.assign(y=(plain.y + 9000).mask(EVERY_TENTH, 0))).y) == 120
    assert len(saved(plain.assign(y=plain.y.mask(EVERY_TENTH, 99))).y) == 120
    assert (
        saved(plain.assign(y=plain.y.mask(EVERY_TENTH, -999)), types={"y": "number"}).y[0] == -999
    )


def test_text_among_a_few_numbers_is_ambiguous(plain, saved):
    table = plain.assign(y=["1", "2", "3", "refused"] * 30)
    with pytest.raises(
        AutostackError, match="'refused' among the numbers could be classes or gaps"
    ):
        saved(table)
    assert saved(table, types={"y": "number"}).task.classes.tolist() == [1, 2, 3]
    assert saved(table, types={"y": "category"}).task.n_classes == 4
    assert saved(plain.assign(y=["1", "2", "3", "4+"] * 30)).task.n_classes == 4


def test_durations_are_predicted_in_hours_and_the_reading_is_shown(plain, saved):
    minutes = 60 + np.arange(120)
    data = saved(plain.assign(y=[f"{m // 60}:{m % 60:02}:00" for m in minutes]))
    assert_allclose(data.y, minutes / 60)
    assert data.encoder.columns_[-1].detail == "1 to 2.983 hours"


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["yes", "no", "yes", "no", " Yes", "NO."], ["no", "yes"]),
        (["<=50K", ">50K", "<=50K", ">50K", "<=50K.", ">50K."], ["<=50K", ">50K"]),
        (["Y", "N", "Y", "N", "yes", "n"], ["N", "Y"]),
        (["not spam", "spam", "not spam", "ad", "Not-Spam", "ad."], ["ad", "not spam", "spam"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["A+", "A-", "A"], ["A", "A+", "A-"]),
    ],
)
def test_spellings_of_one_label_in_a_frame_and_in_a_file(plain, saved, written, classes):
    table = plain.assign(y=np.resize(written, 120))
    for data in (prepare(table, "y"), prepare(table.astype({"y": "category"}), "y"), saved(table)):
        assert data.task.classes.tolist() == classes
        assert_array_equal(data.encode_target(table.y)[0], data.y)


@pytest.mark.parametrize(
    ("common", "rare", "positive"),
    [
        (1, 0, 1),
        (1.0, -1.0, 1),
        (True, False, True),
        ("Yes", "No", "Yes"),
        (1, 2, 2),
        ("ok", "bad", "bad"),
    ],
)
def test_the_positive_class_is_the_affirming_one_or_else_the_rarer(plain, common, rare, positive):
    y = pd.Series([common] * 100 + [rare] * 20)
    assert prepare(plain, y).task.positive_label == positive


@pytest.mark.parametrize(
    "values",
    [[200, 301, 404, 500, 999], [0, 10, 20, 99], [0, 4.99, 9.99, 99.99], [*range(39), 1000]],
)
def test_a_high_value_among_its_like_is_no_sentinel(plain, saved, values):
    assert len(saved(plain.assign(y=np.resize(values, 120))).y) == 120


def test_a_survey_code_among_a_few_answers_is_a_sentinel(plain, saved):
    assert saved(plain.assign(y=[1, 2, 5, 99] * 30)).task.classes.tolist() == [1, 2, 5]


@pytest.mark.parametrize(
    "labels", [["10K", "5K"], ["10K", "5K", "Half"], ["2XL", "3XL", "M", "S"], ["1", "2A", "3"]]
)
def test_numbers_with_a_letter_are_classes_as_written(plain, saved, labels):
    assert saved(plain.assign(y=np.resize(labels, 120))).task.classes.tolist() == labels
