import pickle

import numpy as np
import pytest

from autostack import AutostackError
from autostack.model.uncertainty import fit_uncertainty
from autostack.table.matrix import Matrix
from autostack.validation.objective import Objective
from autostack.validation.rows import Rows


def noisy(rows, seed, columns=3):
    """Features, a target and its true mean. The noise is five times as large in a third of them."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, columns))
    mean = 3 * values[:, 0]
    y = mean + rng.normal(size=rows) * np.where(values[:, -1] > 0.4, 5, 1)
    return Matrix(values, np.zeros(columns, int), ()), y, mean


def fitted(X, y, predicted, **extras):
    return fit_uncertainty(Rows(X, y, **extras), predicted[:, None], Objective().for_target(y))


def inside(ends, y):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


@pytest.mark.parametrize("columns", [3, 60])
def test_intervals_cover_new_rows_and_are_wider_where_they_are_harder(columns):
    found = fitted(*noisy(3_000, 0, columns))
    X, y, mean = noisy(5_000, 1, columns)
    ends, hard = found.interval(X, mean, 0.9), X.values[:, -1] > 0.4
    assert 0.88 < inside(ends, y).mean() < 0.93
    assert inside(ends, y)[hard].mean() > 0.86
    assert np.diff(ends[hard]).mean() > 2.5 * np.diff(ends[~hard]).mean()
    narrow = found.interval(X, mean, 0.5)
    assert 0.47 < inside(narrow, y).mean() < 0.55
    assert (np.diff([ends[:, 0], narrow[:, 0], mean, narrow[:, 1], ends[:, 1]], axis=0) >= 0).all()
    assert [c.covered for c in found.coverage] == pytest.approx([0.5, 0.8, 0.9, 0.95], abs=0.02)


@pytest.mark.parametrize(("rows", "columns"), [(1_000, 3), (10_000, 3), (10_000, 100)])
def test_the_noisy_levels_of_a_category_are_covered_on_a_skewed_target(rows, columns):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows + 5_000, columns))
    values[:, -1] = rng.integers(20, size=len(values))
    X = Matrix(values, np.r_[np.zeros(columns - 1, int), 20], ())
    hard, mean = values[:, -1] % 2 == 0, np.exp(0.6 * values[:, 0])
    variance = np.where(hard, 0.8, 0.2) ** 2
    y = mean * rng.gamma(1 / variance, variance)
    ends = fitted(X[:rows], y[:rows], mean[:rows]).interval(X[rows:], mean[rows:])
    covered = inside(ends, y[rows:])
    assert covered[hard[rows:]].mean() > 0.86
    assert 0.88 < covered.mean() < 0.93


def test_a_skewed_target_gets_asymmetric_intervals_that_stay_above_zero():
    X, _, _ = noisy(2_000, 0)
    y = np.random.default_rng(0).lognormal(0, 1.2, 2_000)
    median = np.ones(2_000)
    ends = fitted(X, y, median).interval(X, median)
    assert ends.min() >= 0
    assert 0.88 < inside(ends, y).mean() < 0.93


def test_an_interval_reaches_further_to_the_side_of_the_long_tail():
    X, _, mean = noisy(2_000, 0)
    y = mean + np.random.default_rng(1).exponential(size=2_000) - np.log(2)
    lower, upper = fitted(X, y, mean).interval(X, mean).T
    assert np.mean(upper - mean) > 1.5 * np.mean(mean - lower)


def test_weights_say_which_rows_must_be_covered():
    X, _, mean = noisy(2_000, 0)
    rng = np.random.default_rng(1)
    counts = rng.random(2_000) < 0.3
    y = mean + rng.normal(size=2_000) * np.where(counts, 6, 1)
    ends = fitted(X, y, mean, sample_weight=np.where(counts, 50.0, 1)).interval(X, mean)
    assert inside(ends, y)[counts].mean() > 0.87


def test_in_time_order_the_later_rows_calibrate():
    X, _, mean = noisy(2_000, 0)
    order = np.random.default_rng(1).permutation(2_000)
    y = mean + np.random.default_rng(2).normal(size=2_000) * np.where(order < 1_000, 1, 4)
    ends = fitted(X, y, mean, order=order).interval(X, mean)
    assert inside(ends, y)[order >= 1_000].mean() > 0.88


def test_new_groups_are_covered_though_the_features_name_the_old_ones():
    def visits(seed):
        X, y, mean = noisy(30, seed)
        groups = np.arange(30).repeat(40)
        return X[groups], y[groups], mean[groups], groups

    X, y, mean, _ = visits(99)
    rates = []
    for seed in range(8):
        *seen, groups = visits(seed)
        rates.append(inside(fitted(*seen, groups=groups).interval(X, mean), y).mean())
    assert np.mean(rates) > 0.88
    assert fitted(*seen, groups=groups).independent_rows < 30


def test_it_stays_small_and_copes_with_few_rows_or_no_residuals():
    assert len(pickle.dumps(fitted(*noisy(50_000, 0)))) < 100_000
    X, y, mean = noisy(8, 0)
    assert inside(fitted(X, y, mean).interval(X, mean), y).all()
    X, y, _ = noisy(200, 0)
    assert not np.diff(fitted(X, y, y).interval(X, y)).any()
    assert fitted(X, y, y + 1).interval(X[:0], y[:0]).shape == (0, 2)


@pytest.mark.parametrize("level", [0, 1, 90, "0.9", np.nan])
def test_a_level_is_a_probability(level):
    X, y, mean = noisy(20, 0)
    with pytest.raises(AutostackError, match="between 0 and 1"):
        fitted(X, y, mean).interval(X, mean, level)
