from dataclasses import replace
from datetime import timedelta
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as splitters
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from tables import fit_member, member_of, mixed_table

from autostack import AutostackError, StackRegressor, nested_score
from autostack.nesting import crossfit
from autostack.nesting.candidate import Candidate
from autostack.nesting.independence import other_estimates
from autostack.nesting.problem import pose_problem
from autostack.nesting.scoring import predict_folds
from autostack.settings import Settings
from autostack.table.dataset import prepare
from autostack.table.preprocessor import load_preprocessor

ROWS = np.arange(180)
SITES = np.array(list("dbeac"))[ROWS % 5]
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS // 2, "D")


def posed(X, y, folds=None, holdout=None, max_rows=None, **options):
    return pose_problem(prepare(X, y, **options), folds=folds, holdout=holdout, max_rows=max_rows)


@pytest.mark.parametrize(
    "splitter",
    [
        splitters.KFold(4),
        splitters.StratifiedKFold(3, shuffle=True, random_state=7),
        splitters.GroupKFold(3),
        splitters.PredefinedSplit(ROWS % 4),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_the_folds_are_the_splitters_test_sets_however_they_are_given(splitter):
    X, y = mixed_table("binary")
    groups = [f"shop {row % 23}" for row in ROWS[::-1]] if "Group" in repr(splitter) else None
    splits = list(splitter.split(X, y, groups))
    stored = Settings(cv=splitter).record().cv or splitter
    for cv in (splitter, stored, splits, Settings.from_data({"cv": iter(splits)}).cv):
        plan = posed(X, y, cv=cv, groups=groups).plan
        assert [list(plan.rows(k)) for k in plan.outer_folds] == [list(t) for _, t in splits]


def doubled(frame):
    return frame.join(frame.add_suffix(" again"))


def test_a_fold_column_is_no_feature_and_a_row_without_a_target_needs_no_fold():
    X, y = mixed_table("binary")
    y[:9] = None
    labels = np.where(ROWS < 9, np.nan, 8 + ROWS % 4)
    for cv in ("Fold", labels, splitters.PredefinedSplit(ROWS % 4)):
        problem = posed(X.assign(fold=labels) if isinstance(cv, str) else X, y, cv=cv)
        assert list(problem.plan.fold) == list(ROWS[9:] % 4)
        assert problem.data.encoder.required_ == list(X.columns)
    copied = posed(X.assign(fold=labels), y, cv="fold", preprocessor=load_preprocessor(doubled, 0))
    assert copied.data.encoder.reader.required_ == list(X.columns)
    unseeded = splitters.StratifiedKFold(shuffle=True)
    assert posed(X, y, cv=unseeded).plan.fingerprint == posed(X, y, cv=unseeded).plan.fingerprint


def purged():
    return [(train[3:], test) for train, test in splitters.KFold(3).split(ROWS)]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"cv": splitters.KFold(2)}, "at least 3 folds"),
        ({"cv": splitters.LeaveOneOut()}, "over 20 splits"),
        ({"cv": ROWS % 30}, "30 folds are too many.*--group"),
        ({"cv": splitters.TimeSeriesSplit(4, max_train_size=20)}, "earlier rows only.*order="),
        ({"cv": splitters.RepeatedKFold(n_repeats=2)}, "overlap in 180 rows"),
        ({"cv": splitters.PredefinedSplit(ROWS % 5 - 1)}, "leave out 36 rows"),
        ({"cv": ROWS % 5 - 1}, "is -1 in some rows"),
        ({"cv": purged()}, "not train on all the rows outside"),
        ({"cv": [(ROWS, test) for _, test in purged()]}, "trains on rows that it tests"),
        ({"cv": [(ROWS, ROWS + 1)]}, "out of bounds"),
        ({"cv": splitters.GroupKFold()}, "GroupKFold .* 'groups'"),
        ({"cv": []}, "no splits"),
        ({"cv": ROWS[1:] % 3}, "180 rows, but fold has 179"),
        ({"cv": np.where(ROWS == 4, None, SITES)}, "is missing in row 5"),
        ({"cv": SITES, "groups": ROWS // 2}, "part 90 groups"),
        ({"cv": SITES, "order": ROWS}, "overlap in time"),
        ({"cv": ROWS % 3, "holdout": 0.2}, "leaves 2 of the 3"),
        ({"cv": ROWS % 3, "weight": ROWS % 3}, "too few rows to train on"),
        ({"cv": "flag", "keep": ["flag"]}, "is the fold"),
        ({"gap": 3}, "add --order-by"),
        ({"gap": 3, "order": DAYS}, "needs a unit, as in 3d"),
        ({"gap": "3d", "order": ROWS}, "plain number"),
        ({"gap": "45d", "order": DAYS}, "A gap of 45d leaves too few rows"),
        ({"gap": "80d", "order": DAYS, "holdout": 0.2}, "leaves no rows to search"),
        ({"gap": "20d", "order": DAYS, "cv": ROWS // 36}, "A gap of 20d leaves too few rows"),
    ],
)
def test_a_plan_that_cannot_be_nested_is_refused_with_the_reason(options, reason):
    with pytest.raises(AutostackError, match=reason):
        posed(*mixed_table("regression"), **options)


def test_a_class_that_a_nested_fit_would_lack_is_refused_unless_no_plan_could_spread_it():
    X, y = mixed_table("binary")
    assert posed(X, y.mask(ROWS < 2, "rare"), cv=ROWS // 36).task.n_classes == 3
    with pytest.raises(AutostackError, match="'rare' is in only 2 of your folds"):
        posed(X, y.mask(ROWS < 40, "rare"), cv=ROWS // 36)


@pytest.mark.parametrize(
    ("given", "name", "value"),
    [
        ({"gap": "2 Weeks"}, "gap", "14d"),
        ({"gap": timedelta(hours=36)}, "gap", "36h"),
        ({"gap": np.timedelta64(90, "m")}, "gap", "90min"),
        ({"gap": "2.5"}, "gap", 2.5),
        ({"gap": "0d"}, "gap", None),
        ({"cv": 4}, "folds", 4),
    ],
)
def test_the_options_have_one_stored_spelling(given, name, value):
    assert getattr(Settings.from_data(given).record(), name) == value


@pytest.mark.parametrize("given", [{"gap": "3m"}, {"gap": -1}, {"cv": 0.2}, {"cv": 4, "folds": 5}])
def test_an_option_that_means_nothing_or_two_things_is_refused(given):
    with pytest.raises(AutostackError):
        Settings.from_data(given)


def test_a_holdout_takes_whole_folds_and_a_sample_keeps_every_fold():
    sites = np.where(ROWS == 0, "a tiny one", SITES)
    problem = posed(*mixed_table("binary"), cv=sites, holdout=0.2, max_rows=40)
    assert list(problem.holdout) == list(sites == "e")
    folds = [set(sites[problem.plan.rows(k)]) for k in problem.plan.outer_folds]
    assert folds == [{"a"}, {"a tiny one"}, {"b"}, {"c"}, {"d"}]
    assert len(problem.plan.predicted_rows) < 50


def test_copies_that_the_folds_part_are_a_caution():
    X, y = mixed_table("regression")
    X, y = X.iloc[ROWS // 2], y.iloc[ROWS // 2]
    for cv, kind in [(ROWS % 3, "parted_copies"), (ROWS // 2 % 3, "copies")]:
        assert [notice.kind for notice in prepare(X, y, cv=cv).notices] == [kind]


def test_folds_that_keep_a_columns_values_whole_get_no_advice_to_group_by_it():
    rng, shop = np.random.default_rng(0), np.arange(600) % 40
    X = pd.DataFrame({"shop": [f"s{n}" for n in shop], "x": rng.normal(size=600)})
    y = rng.normal(0, 3, 40)[shop] + rng.normal(size=600)
    assert other_estimates(posed(X, y, cv=np.arange(600) // 200))
    assert not other_estimates(posed(X, y, cv=shop % 3))


@pytest.mark.parametrize(
    ("order", "gap", "days"),
    [(DAYS, "7d", 7), (DAYS, "20d", 20), (ROWS // 2 / 10, 0.7, 7), (DAYS - DAYS[0], "7d", 7)],
)
def test_the_gap_is_left_before_each_fit_each_meta_learner_and_the_holdout(order, gap, days):
    problem = posed(*mixed_table("regression"), order=order, gap=gap, folds=5, holdout=0.1)
    plan, day = problem.plan, ROWS // 2
    pairs = [(plan.training_rows(split), plan.rows(split[0])) for split in plan.splits]
    pairs += [(plan.inner_rows(outer), plan.rows(outer)) for outer in plan.outer_folds]
    pairs += [(~problem.held_out, problem.holdout), (plan.fold >= 0, problem.holdout)]
    assert {day[late].min() - day[early].max() - 1 for early, late in pairs} == {days}
    assert len(plan.outer_folds) == 5


def test_early_stopping_leaves_the_gap_too(monkeypatch):
    problem, seen = posed(*mixed_table("regression"), order=ROWS, gap=10), []
    start, trace = crossfit._start, crossfit._trace
    monkeypatch.setattr(crossfit, "_start", lambda *a: seen.append(a[2]) or start(*a))
    monkeypatch.setattr(crossfit, "_trace", lambda *a, **k: seen.append(a[2]) or trace(*a, **k))
    crossfit.fit_split(problem, member_of("lightgbm"), problem.plan.splits[0])
    assert seen[1].min() - seen[0].max() - 1 == 10


@pytest.mark.parametrize(
    "options",
    [
        {"cv": SITES},
        {"order": DAYS, "gap": "7d"},
        {"order": DAYS, "gap": "3d", "cv": 9 - ROWS // 36},
    ],
    ids=["own", "gap", "both"],
)
def test_the_labels_of_a_fold_and_of_its_gap_change_no_prediction_for_it(options):
    problem = posed(*mixed_table("binary"), **options)
    y, plan = problem.data.y.copy(), problem.plan
    outer = plan.outer_folds[1]
    changed = plan.rows(outer) if plan.too_late is None else plan.too_late[outer]
    y[changed] = 1 - y[changed]
    candidate = Candidate((member_of("linear"), member_of("lightgbm")), "nonnegative")
    before, after = (
        predict_folds(each, candidate, [fit_member(each, m) for m in candidate.members])
        for each in (problem, replace(problem, data=replace(problem.data, y=y)))
    )
    np.testing.assert_array_equal(before[1].predicted, after[1].predicted)
    assert not np.array_equal(before[2].predicted, after[2].predicted)


class Latest(RegressorMixin, BaseEstimator):
    """Records how far each prediction is from the latest training row."""

    distances: ClassVar = []

    def fit(self, X, y):
        self.latest_ = X.max()
        return self

    def predict(self, X):
        self.distances.append(X.min() - self.latest_)
        return X[:, 0]


def test_a_hand_built_stack_is_scored_on_the_same_plans():
    X, y = ROWS[:, None] + 0.5, mixed_table("regression")[1]
    nested_score(StackRegressor([Latest()]), X, y, order=ROWS, gap=10)
    assert min(distance for distance in Latest.distances if distance > 0) == 11
    assert len(nested_score(StackRegressor([Ridge()]), X, y, cv=ROWS % 4).fold_scores) == 4


def test_the_interval_widens_if_the_users_folds_differ_beyond_chance(search):
    X, y = mixed_table("regression", rows=1_000)
    site = np.arange(1_000) % 5

    def width(cv, y):
        options = {"space": {"slots": {"linear": {}}}, "metric": "mae", "trials": 1}
        low, high = search(X, y, folds=None, cv=cv, **options).estimate.interval
        return high - low

    noisy = y + np.random.default_rng(0).normal(size=1_000) * site
    assert width(site, noisy) > 3 * width(np.arange(1_000) // 200, noisy)
    assert width(site, y) < 1.3 * width(None, y)
