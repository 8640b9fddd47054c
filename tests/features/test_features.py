"""What the recipes' added columns are for."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tables import fit_member, member_of, problem_of

from autostack.features.codes import Codes
from autostack.features.labels import CodedRows
from autostack.features.numbers import SparseScaler
from autostack.features.pairs import Pairs
from autostack.space.binding import BoundSpace
from autostack.space.loading import load_space


def test_pairs_show_a_linear_model_what_only_two_columns_together_say():
    rng = np.random.default_rng(0)
    day, shop = rng.integers(8, size=(2, 1_200))
    y = rng.normal(size=(8, 8))[day, shop] + rng.normal(0, 0.1, len(day))
    X = pd.DataFrame({"day": day, "shop": np.array(list("abcdefgh"))[shop]})
    problem = problem_of(X.assign(noise=rng.normal(size=len(X))), y)
    plain, paired = (fit_member(problem, member_of("linear", pairs=n)).score for n in (0, 2))
    assert paired < 0.4 * plain


def test_no_training_row_sees_its_own_label_in_a_pair():
    rng = np.random.default_rng(0)
    values, y = rng.integers(40, size=(2_000, 2)).astype(float), rng.normal(size=2_000)
    encoded = Pairs(3, 0).fit_transform(CodedRows(values, y), np.array([40, 40]))
    assert np.abs(np.corrcoef(encoded.T, y)[-1, :-1]).max() < 0.1


def test_no_training_row_sees_its_own_group_in_a_pair():
    groups = np.arange(200) // 10
    rows = CodedRows(groups[:, None] * 1.0, groups.astype(float), groups=groups)
    assert not Pairs(1, 0).fit_transform(rows, np.zeros(1, int)).any()


@pytest.mark.parametrize(("known", "new"), [(np.nan, 4.0), (4.0, np.nan)])
def test_a_new_value_or_a_first_gap_is_no_known_pair(known, new):
    values, pairs = np.array([[1.0], [3.0], [known]] * 20), Pairs(1, 0)
    pairs.fit_transform(CodedRows(values, np.array([1.0, 2, 9] * 20)), np.zeros(1, int))
    assert pairs.transform(values).all()
    assert not pairs.transform(np.array([[0.0], [2.0], [new]])).any()


def test_continuous_columns_add_nothing_without_bins():
    values, pairs = np.arange(100.0)[:, None], Pairs(4, 0)
    rows = CodedRows(values, np.arange(100.0))
    assert pairs.fit_transform(rows, np.zeros(1, int)).shape == (100, 0)
    assert pairs.transform(values[:1]).shape == (1, 0)


def test_a_table_of_continuous_columns_gets_no_paired_starts():
    X = np.random.default_rng(0).normal(size=(200, 3))
    starts = BoundSpace(load_space("default"), problem_of(X, X[:, 0] * X[:, 1])).starts
    assert starts["mlp_paired"].key == starts["mlp"].key


def test_projections_let_a_tree_cut_along_a_slant():
    X = np.random.default_rng(0).normal(size=(400, 10))
    problem = problem_of(X, X.sum(axis=1))
    tree = {"encoding": "dense", "max_depth": 4}
    plain, slanted = (
        fit_member(problem, member_of("decision_tree", projections=n, **tree)).score for n in (0, 2)
    )
    assert slanted < 0.4 * plain


def shops():
    """A shop's number has an effect of its own, a size a smooth one, and a count none."""
    rng = np.random.default_rng(0)
    shop, size, count = rng.integers(200, size=(3, 3_000))
    y = rng.normal(size=200)[shop] + np.sin(size / 10) + rng.normal(0, 0.3, len(shop))
    return np.column_stack([size, shop, count]).astype(float), y


def test_only_numbers_that_act_like_names_become_categories():
    X, y = shops()
    X[::30] = np.nan
    codes = Codes(CodedRows(X, y), np.zeros(3, int))
    assert list(codes.columns) == [1]
    known, new = codes.transform(np.array([[0, 7.0, 0], [0, 999, 0]]))[:, 3]
    assert known < new == codes.levels[3] - 1


def test_a_number_that_only_marks_a_group_is_no_category():
    X, y = shops()
    assert not Codes(CodedRows(X, y, groups=X[:, 1].astype(int)), np.zeros(3, int)).columns


def test_the_default_space_reads_a_shops_number_as_a_category():
    problem = problem_of(*shops())
    space = BoundSpace(load_space("default"), problem)
    members = space.starts["linear_splines"], space.member("linear_splines", {"codes": False})
    with_codes, without = (fit_member(problem, member).score for member in members)
    assert with_codes < 0.8 * without


def test_an_outer_folds_labels_choose_no_columns_and_no_codes():
    problem, member = problem_of(*shops()), member_of("linear", codes=True, top_columns=2)
    y, rows = problem.data.y.copy(), problem.plan.rows(1)
    y[rows] = 50 * problem.data.X.values[rows, 2]
    other = replace(problem, data=replace(problem.data, y=y))
    before, after = (fit_member(each, member) for each in (problem, other))
    np.testing.assert_array_equal(before.view(1), after.view(1))


def test_top_columns_let_a_kernel_find_the_few_that_matter():
    X = np.random.default_rng(0).normal(size=(450, 150))
    problem = problem_of(X, np.abs(X[:, 40]) + np.abs(X[:, 90]))
    plain, narrow = (fit_member(problem, member_of("svm", top_columns=n)).score for n in (0, 3))
    assert narrow < 0.6 * plain


def test_sparse_scaling_weighs_rare_columns_up_a_little_and_keeps_rows_alike_in_length():
    rng = np.random.default_rng(0)
    values = (rng.random((1_000, 40)) < np.linspace(0.01, 0.25, 40)) * 1.0
    scaled = SparseScaler(values).transform(np.array([np.ones(40), 1e30 * np.ones(40)]))
    assert 1 < scaled[0, 0] / scaled[0, -1] < 2.5
    np.testing.assert_allclose(*np.linalg.norm(scaled, axis=1), rtol=0.15)


@pytest.mark.parametrize(
    ("columns", "filled", "expected"),
    [(20, 0.1, set()), (150, 1, {"lightgbm_wide"}), (150, 0.1, {"lightgbm_wide", "mlp_sparse"})],
)
def test_slots_follow_the_tables_width(columns, filled, expected):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, columns)) * (rng.random((100, columns)) < filled)
    slots = BoundSpace(load_space("default"), problem_of(X, rng.normal(size=100))).slots
    assert {"lightgbm_wide", "mlp_sparse"} & set(slots) == expected


@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_a_wide_table_whose_columns_are_all_too_rare_to_split_is_fitted(metric):
    X = np.tile(np.eye(160), (2, 1))
    problem = problem_of(X, np.random.default_rng(0).normal(size=len(X)), metric=metric)
    assert fit_member(problem, member_of("lightgbm")).score < 1.2
