"""Confidence intervals for a score."""

import numpy as np
import pytest
from scipy import stats

from autostack.validation.intervals import Jackknife, paired_gain, score_in_folds
from autostack.validation.metrics import METRICS
from autostack.validation.rows import Rows
from autostack.validation.scorers import get_metric
from autostack.validation.task import Task

REGRESSION, BINARY = Task("regression"), Task("binary", np.arange(2), positive=1)


def interval(name, y, predicted, task=REGRESSION, **extras):
    jackknife = Jackknife(METRICS[name], task, Rows(None, y, **extras))
    return jackknife.interval(
        jackknife.errors(np.broadcast_to(predicted, (len(y), *predicted.shape[1:])))
    )


def test_the_interval_of_a_mean_is_about_students():
    y = np.random.default_rng(0).uniform(5, 6, 50)
    expected = stats.t.interval(0.95, 49, y.mean(), stats.sem(y))
    assert interval("mae", y, np.zeros((1, 1))) == pytest.approx(expected, abs=1e-3)


def test_a_heavy_tail_is_allowed_for():
    mean, true_rmse = stats.lognorm(1.5).mean(), stats.lognorm(1.5).std()
    samples = np.random.default_rng(0).lognormal(0, 1.5, (40, 400))
    ends = [interval("rmse", y, np.full((1, 1), mean)) for y in samples]
    assert sum(high >= true_rmse for _, high in ends) >= 38


def test_a_light_tail_gets_no_allowance():
    low, high = interval("rmse", np.random.default_rng(0).normal(size=400), np.zeros((1, 1)))
    assert 0.85 < low < 1 < high < 1.15


@pytest.mark.parametrize("role", ["groups", "order"])
def test_rows_that_depend_on_each_other_widen_the_interval(role):
    unit = np.arange(20).repeat(25)
    y, zero = np.random.default_rng(0).uniform(5, 6, 20)[unit], np.zeros((1, 1))
    assert np.ptp(interval("mae", y, zero, **{role: unit})) > 3 * np.ptp(interval("mae", y, zero))


def test_a_bounded_score_leans_away_from_its_bound():
    y = np.arange(100) % 2
    predicted = np.eye(2)[np.r_[1 - y[:2], y[2:]]]
    low, high = interval("accuracy", y, predicted, BINARY)
    assert 0 < high - 0.98 < 0.02 < 0.98 - low


def test_a_score_without_mistakes_is_not_certain():
    y = np.arange(100) % 2
    assert interval("accuracy", y, np.eye(2)[y], BINARY) == pytest.approx((0.97, 1))


def test_a_pair_shows_a_gain_that_each_interval_hides():
    y = np.random.default_rng(0).uniform(1, 9, 100)
    jackknife = Jackknife(METRICS["mae"], REGRESSION, Rows(None, y))
    ours, theirs = (jackknife.errors(np.full((100, 1), value)) for value in (0.1, 0.0))
    gain, ends = paired_gain(ours, theirs)
    assert [gain, *ends] == pytest.approx([0.1] * 3)
    assert np.ptp(jackknife.interval(ours)) > 0.5


def test_a_sum_is_scaled_to_the_folds_and_repeated_rows_add_no_certainty():
    y = np.random.default_rng(0).uniform(0, 2, 1_000)
    total = get_metric(lambda y_true, y_pred: np.abs(y_true - y_pred).sum(), REGRESSION, y)
    (few, wide), (many, narrow) = (
        score_in_folds(total, REGRESSION, Rows(None, y[:n]), np.zeros((n, 1)), None, 100)
        for n in (10, 1_000)
    )
    assert [few, many] == pytest.approx([100 * y[:10].mean(), 100 * y.mean()])
    assert np.ptp(wide) > 8 * np.ptp(narrow)
