"""Small, seeded versions of benchmarks/honesty.py."""

import numpy as np
import pandas as pd
import pytest
from tables import mixed_table

from autostack.table.checks import independence

MEMORISER = {"slots": {"extra_trees": {"start": {"n_estimators": 10}}, "lightgbm": {}}}


def test_on_noise_the_winner_looks_good_but_the_estimate_does_not(search):
    results = []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        results.append(
            search(rng.normal(size=(160, 6)), rng.integers(0, 2, 160), trials=12, seed=seed)
        )
    estimate = np.mean([result.estimate.value for result in results])
    assert estimate == pytest.approx(0.5, abs=0.04)
    assert np.mean([result.winner.score for result in results]) > estimate + 0.02
    assert sum(r.estimate.interval[0] < 0.5 < r.estimate.interval[1] for r in results) >= 14


@pytest.mark.parametrize("kind", ["binary", "regression"])
def test_the_interval_covers_the_score_on_many_new_rows(search, kind):
    covered = 0
    for seed in range(5):
        X, y = mixed_table(kind, rows=5_300, seed=seed, noise=2)
        table = X.assign(y=y)
        result = search(table[:300], "y", test=table[300:], folds=5)
        low, high = result.estimate.interval
        covered += low < result.test.score < high
        assert high - low < 0.35 * result.estimate.value
    assert covered >= 4


def test_a_perfect_score_still_has_an_interval(search):
    y = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 2)) + 30 * y[:, None]
    estimate = search(X, y).estimate
    assert estimate.value == estimate.interval[1] == 1 > estimate.interval[0]


def test_stacking_is_said_to_help_where_members_complement_each_other(search):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 6))
    y = X[:, 1:].sum(axis=1) + 4 * (np.abs(X[:, 0]) > 0.7) + rng.normal(0, 0.3, 600)
    space = {"slots": {"linear": {}, "decision_tree": {"start": {"max_depth": 2}}}}
    versus = search(X, y, space).estimate.versus_single
    assert 0 < versus.interval[0] < versus.gain < versus.interval[1]


def clustered(jitter):
    """Near-identical rows in each of 80 units, with one random label per unit."""
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(80), 5)
    X = pd.DataFrame(rng.normal(size=(80, 5))[unit] + rng.normal(0, jitter, (400, 5)))
    return X, rng.integers(0, 2, 80)[unit], unit


@pytest.mark.parametrize("role", ["groups", "order"])
def test_labels_that_are_random_per_group_or_day_score_near_chance(search, role):
    X, y, unit = clustered(0.01)
    assert search(X, y, MEMORISER, **{role: unit}).estimate.value < 0.68
    assert search(X, y, MEMORISER).estimate.value > 0.9


def test_copied_rows_score_near_chance(search, monkeypatch):
    X, y, _ = clustered(0)
    assert search(X, y, MEMORISER).estimate.value < 0.68
    monkeypatch.setattr(independence, "find_copies", lambda *arguments: (None, []))
    assert search(X, y, MEMORISER).estimate.value > 0.9
