"""What combinations of columns are for."""

import numpy as np
import pandas as pd
import pytest
from tables import fit_member, member_of, problem_of

from autostack.features.interactions import Pairs
from autostack.features.rows import CodedRows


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
def test_a_new_value_or_a_first_missing_value_is_no_known_pair(known, new):
    values, pairs = np.array([[1.0], [3.0], [known]] * 20), Pairs(1, 0)
    pairs.fit_transform(CodedRows(values, np.array([1.0, 2, 9] * 20)), np.zeros(1, int))
    assert pairs.transform(values).all()
    assert not pairs.transform(np.array([[0.0], [2.0], [new]])).any()


def test_continuous_columns_add_nothing_without_bins():
    values, pairs = np.arange(100.0)[:, None], Pairs(4, 0)
    rows = CodedRows(values, np.arange(100.0))
    assert pairs.fit_transform(rows, np.zeros(1, int)).shape == (100, 0)
    assert pairs.transform(values[:1]).shape == (1, 0)


def test_projections_let_a_tree_cut_along_a_slant():
    X = np.random.default_rng(0).normal(size=(400, 10))
    problem = problem_of(X, X.sum(axis=1))
    tree = {"encoding": "dense", "max_depth": 4}
    plain, slanted = (
        fit_member(problem, member_of("decision_tree", projections=n, **tree)).score for n in (0, 2)
    )
    assert slanted < 0.4 * plain


def test_top_columns_let_a_kernel_find_the_few_that_matter():
    X = np.random.default_rng(0).normal(size=(450, 150))
    problem = problem_of(X, np.abs(X[:, 40]) + np.abs(X[:, 90]))
    plain, narrow = (fit_member(problem, member_of("svm", top_columns=n)).score for n in (0, 3))
    assert narrow < 0.6 * plain


def test_crosses_give_a_tree_the_ratio_that_it_can_only_approximate():
    X = np.random.default_rng(0).lognormal(size=(450, 4))
    problem = problem_of(X, np.log(X[:, 0] / X[:, 2]))
    plain, crossed = (
        fit_member(problem, member_of("decision_tree", crosses=n)).score for n in (0, 4)
    )
    assert crossed < 0.5 * plain
