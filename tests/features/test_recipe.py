"""The recipes and slots that a table's shape calls for."""

import numpy as np
import pytest
from tables import fit_member, member_of, problem_of

from autostack.space.binding import BoundSpace
from autostack.space.loading import load_space


def test_a_table_of_continuous_columns_gets_no_pairs():
    X = np.random.default_rng(0).normal(size=(200, 3))
    starts = BoundSpace(load_space("default"), problem_of(X, X[:, 0] * X[:, 1])).starts
    assert "pairs" not in starts["mlp_paired"].recipe | starts["lightgbm_paired"].recipe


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
