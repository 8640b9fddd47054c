"""Filling and scaling numbers."""

import numpy as np
import pytest

from autostack.features.numbers import Filler, Scaler, SparseScaler


def test_sparse_scaling_weighs_rare_columns_up_a_little_and_keeps_rows_alike_in_length():
    rng = np.random.default_rng(0)
    values = (rng.random((1_000, 40)) < np.linspace(0.01, 0.25, 40)) * 1.0
    scaled = SparseScaler(values).transform(np.array([np.ones(40), 1e30 * np.ones(40)]))
    assert 1 < scaled[0, 0] / scaled[0, -1] < 2.5
    np.testing.assert_allclose(*np.linalg.norm(scaled, axis=1), rtol=0.15)


def test_missing_values_become_the_median_and_are_flagged():
    values = np.array([[1, 5], [2, 5], [np.nan, 5], [9, 5]])
    filled, flags = Filler(values).transform(values)
    assert filled[:, 0].tolist() == [1, 2, 2, 9]
    assert flags.tolist() == [[False], [False], [True], [False]]


@pytest.mark.parametrize("scaling", ["standard", "log", "quantile"])
def test_one_wild_cell_neither_dominates_nor_flattens_its_column(scaling):
    values = np.append(np.random.default_rng(0).normal(size=999), 1e12)[:, None]
    scaled = Scaler(values, scaling).transform(values)
    assert scaled.max() <= 6
    assert scaled[:-1].std() == pytest.approx(1, abs=0.1)
