"""Which rows train the model behind each meta-feature."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB

from autostack import AutostackError, StackClassifier, StackRegressor

N = 40
X, Y = np.arange(N).reshape(-1, 1), np.arange(N) * 1.0
SHUFFLED = np.random.default_rng(0).permutation(N)


class Witness(RegressorMixin, BaseEstimator):
    """Predicts a number whose bits are the rows that it was trained on."""

    def fit(self, X, y, sample_weight=None, groups=None, order=None):
        self.rows_, self.extras_ = X[:, 0], (sample_weight, groups, order)
        return self

    def predict(self, X):
        return np.full(len(X), (2.0**self.rows_).sum())


def trainers(cv, groups=None, order=None, **options):
    """For each row that the meta-learner saw, the rows that trained its member."""
    stack = StackRegressor([Witness(), Witness()], DummyRegressor(), cv, **options)
    features = stack.fit(X, Y, groups=groups, order=order).train_meta_features_
    assert_array_equal(features["witness-1"], features["witness-2"])
    bits = features["witness-1"].astype(int)
    return {row: [n for n in range(N) if seen >> n & 1] for row, seen in bits.items()}


@pytest.mark.parametrize("cv", [4, np.int64(4), KFold(4, shuffle=True), list(KFold(4).split(X))])
def test_members_share_folds_that_hold_each_row_out(cv):
    found = trainers(cv, shuffle=True, random_state=None)
    assert list(found) == list(range(N))
    assert all(row not in rows and len(rows) == 30 for row, rows in found.items())


def test_shuffled_folds_repeat_unless_the_seed_changes():
    first = trainers(4, shuffle=True)
    assert first == trainers(4, shuffle=True)
    assert first not in (trainers(4, shuffle=True, random_state=1), trainers(4))


@pytest.mark.parametrize("cv", [3, 0.3])
def test_a_number_as_cv_keeps_groups_whole(cv):
    groups = np.array([f"shop {n % 7}" for n in SHUFFLED])
    found = trainers(cv, groups=groups)
    assert len(found) == N if cv == 3 else 8 <= len(found) <= 16
    assert all(groups[row] not in groups[rows] for row, rows in found.items())


@pytest.mark.parametrize(("cv", "tie"), [(4, 3), (0.25, 3), (TimeSeriesSplit(3), 1)])
def test_with_an_order_only_the_past_predicts(cv, tie):
    days = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(SHUFFLED // tie, "D"))
    found = trainers(cv, order=days)
    assert list(found) == sorted(found)
    assert days.argmax() in found
    assert all(days[rows].max() < days[row] for row, rows in found.items())


def test_an_ordered_category_keeps_its_own_order():
    names = ["spring", "summer", "autumn", "winter"]
    found = trainers(4, order=pd.Categorical(np.repeat(names, 10), names, ordered=True))
    assert found[20] == list(range(20))


def test_blending_holds_out_the_end_and_in_sample_nothing():
    assert trainers(0.25) == {row: list(range(30)) for row in range(30, N)}
    assert trainers("in-sample") == {row: list(range(N)) for row in range(N)}


def test_a_holdout_is_stratified_even_in_a_sorted_table():
    stack = StackClassifier([GaussianNB()], cv=0.2).fit(X, Y >= 30)
    assert list(stack.train_meta_features_.index) == [*range(24, 30), 38, 39]


def test_a_row_held_out_twice_gets_the_mean():
    cv = RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)
    stack = StackRegressor([DummyRegressor()], cv=cv).fit(X, Y)
    expected = np.mean([Y[train].mean() for train, test in cv.split(X) if 5 in test])
    assert stack.train_meta_features_.iloc[5, 0] == pytest.approx(expected)


def test_without_refit_the_fold_models_are_averaged_and_got_their_own_rows():
    stack = StackRegressor([Witness()], DummyRegressor(), cv=4, refit=False)
    stack.fit(X, Y, sample_weight=Y + 1, groups=Y + 2, order=Y + 3)
    models = stack.named_members_.witness
    assert [len(model.rows_) for model in models] == [10, 20, 30]
    for model in models:
        assert_array_equal(model.extras_, model.rows_ + np.array([[1], [2], [3]]))
    mean = np.mean([model.predict(X) for model in models], axis=0)
    assert_allclose(stack.predict_meta_features(X)["witness"], mean)


@pytest.mark.parametrize(
    ("cv", "arguments", "message"),
    [
        *[(cv, {}, "cv cannot be") for cv in (1, 1.0, None, "insample")],
        (N + 1, {}, "41 folds"),
        (0.001, {}, "too few rows"),
        (3, {"groups": [0] * N}, "too few rows, groups"),
        (3, {"order": [0] * N}, "points in time"),
        (3, {"groups": [0, 1]}, "one value for each"),
        (3, {"order": [None, *range(N - 1)]}, "order is missing in 1 of"),
        (3, {"sample_weight": -Y}, "non-negative"),
    ],
)
def test_impossible_splits_are_explained(cv, arguments, message):
    with pytest.raises(AutostackError, match=message):
        StackRegressor([Witness()], cv=cv).fit(X, Y, **arguments)
