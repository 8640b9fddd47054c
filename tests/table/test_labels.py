import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from autostack.errors import AutostackError
from autostack.table.dataset import prepare
from autostack.table.target import encode_target


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["yes", "no", "yes", "no", " Yes", "NO."], ["no", "yes"]),
        (["yes", "no", "yes", "no", "Yes", "NO", "maybe"], ["maybe", "no", "yes"]),
        (["<=50K", ">50K", "<=50K", ">50K", "<=50K.", "> 50K."], ["<=50K", ">50K"]),
        (["Y", "N", "Y", "N", "yes", "n"], ["N", "Y"]),
        (["not spam"] * 57 + ["spam"] * 60 + ["Not-Spam", "SPAM", "Spam"], ["not spam", "spam"]),
        (["yes"] * 59 + ["no"] * 60 + ["TRUE"], ["no", "yes"]),
        (["Y", "N", "T", "F"], ["F", "N", "T", "Y"]),
        (["re-cover", "recover", "x"], ["re-cover", "recover", "x"]),
        (["1 23 a", "12 3 a", "b..", "b..."], ["1 23 a", "12 3 a", "b..", "b..."]),
        (["<25", "25-29", "30-35", ">35"], ["25-29", "30-35", "<25", ">35"]),
        ([".", "a"], [".", "a"]),
        (["x²", "x2", "x₂"], ["x2", "x²", "x₂"]),
        (["A+", "A-", "A"], ["A", "A+", "A-"]),
        (["1", "1-", "2", "2-"], ["1", "1-", "2", "2-"]),
        (["1-", "2-", "3-"], ["1-", "2-", "3-"]),
        (["(1)", "(2)", "1"], ["(1)", "(2)", "1"]),
        (["10K", "5K"], ["10K", "5K"]),
        (["10K", "5K", "Half"], ["10K", "5K", "Half"]),
        (["2XL", "3XL", "M", "S"], ["2XL", "3XL", "M", "S"]),
        (["1", "2A", "3"], ["1", "2A", "3"]),
    ],
)
def test_which_spellings_are_one_class(plain, saved, written, classes):
    table = plain.assign(y=np.resize(written, 120))
    for data in (prepare(table, "y"), prepare(table.astype({"y": "category"}), "y"), saved(table)):
        assert data.task.classes.tolist() == classes
        assert_array_equal(data.encode_target(table.y)[0], data.y)


@pytest.mark.parametrize(
    ("written", "joined"),
    [
        (["CM7", "Cm7", "GM7", "Gm7", "D"], 3),
        (["AA", "Aa", "aa", "B"], 2),
        (["No", "NO", "Co", "N"], 3),
        (["cat"] * 50 + ["Cat"] * 9 + ["dog"], 2),
        (["Polish"] * 100 + ["polish"] * 10 + ["Czech"] * 10, 2),
    ],
)
def test_labels_that_differ_in_case_need_an_answer(plain, saved, written, joined):
    table = plain.assign(y=np.resize(written, 120))
    with pytest.raises(AutostackError, match=r"only in letter case.*y=category.*y=category:join"):
        saved(table)
    for kind, count in {"category": len(set(written)), "category:join": joined}.items():
        for data in (
            saved(table, types={"y": kind}),
            prepare(table[["u", "v"]], table.y.to_numpy(), types={"y": kind}),
        ):
            assert data.task.n_classes == count
            assert_array_equal(data.encode_target(table.y)[0], data.y)


def test_a_new_class_gets_a_position_of_its_own(plain):
    data = prepare(plain, ["CM7", "Cm7", "GM7"] * 40, types={"target": "category"})
    later = ["GM7.", "Gm7", None, "D", "Gm7", "Cm7"]
    y, kept = encode_target(later, data.task, data.target_format, allow_new=True)
    assert y.tolist() == [2, 3, 4, 3, 1]
    assert kept.tolist() == [True, True, False, True, True, True]
    with pytest.raises(AutostackError, match="not in training: 'E'"):
        encode_target(["E"], data.task, data.target_format, allow_new=True)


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
