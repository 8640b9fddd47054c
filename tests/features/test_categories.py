"""Whole numbers that are names."""

from dataclasses import replace

import numpy as np
from tables import fit_member, member_of, problem_of

from autostack.features.categories import Codes
from autostack.features.rows import CodedRows
from autostack.space.binding import BoundSpace
from autostack.space.loading import load_space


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
