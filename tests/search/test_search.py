import os
import signal

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.metrics import f1_score, roc_auc_score
from tables import KINDS, mixed_table

from autostack import AutostackError, StackClassifier
from autostack.nesting import crossfit
from autostack.nesting.meta_features import meta_feature_frame
from autostack.search.records import Listener


def test_forty_trials_vary_everything_and_repeat_nothing(search):
    result = search(*mixed_table("binary"), trials=40)
    candidates = [trial.candidate for trial in result.trials]
    assert len({candidate.key for candidate in candidates}) == len(result.study.trials) == 40
    assert len({frozenset(m.slot for m in c.members) for c in candidates}) > 2
    assert len({m.params.get("C") for c in candidates for m in c.members if m.slot == "linear"}) > 2
    assert {candidate.use_probas for candidate in candidates} == {True, False}
    assert len({candidate.meta_learner for candidate in candidates}) > 2
    assert {"single", "average"} & {trial.kind for trial in result.trials}
    assert [t.value for t in result.study.trials] == [t.score for t in result.trials]
    leaders = [trial.score for trial in result.trials if trial.leads]
    assert leaders == sorted(leaders)
    assert result.winner.score == leaders[-1]


def test_a_member_is_fitted_once_and_a_recombining_trial_fits_none(search, monkeypatch):
    fits, real = [], crossfit.Fit
    monkeypatch.setattr(crossfit, "Fit", lambda *a, **k: fits.append(a) or real(*a, **k))
    counts = []

    class Counter(Listener):
        def trial_ended(self, trial):
            counts.append((trial.kind, len(fits)))
            fits.clear()

    result = search(*mixed_table("regression"), trials=15, listeners=[Counter()])
    assert ("recombine", 0) in counts
    assert all(
        count == (3 if kind in ("start", "grow", "explore") else 0) for kind, count in counts
    )
    members = {member.key for trial in result.trials for member in trial.candidate.members}
    assert sum(count for _, count in counts) == 3 * len(members)


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_repeats_the_search(search, kind):
    X, y = mixed_table(kind)
    first, again, other = (search(X, y, trials=8, seed=seed) for seed in (1, 1, 2))
    assert [(t.candidate, t.score) for t in first.trials] == [
        (t.candidate, t.score) for t in again.trials
    ]
    assert first.winner.score != other.winner.score
    np.testing.assert_array_equal(first.model.predict(X), again.model.predict(X))


def test_a_member_that_fails_costs_its_trial_only(search):
    space = {"slots": {"svm": {"gain": 99, "start": {"C": -1}}, "linear": {}, "knn": {}}}
    result = search(*mixed_table("binary"), space, trials=5)
    (failed,) = [trial for trial in result.trials if trial.error]
    assert "'C' parameter" in failed.error
    assert result.winner.score > 0.9
    assert "failed_trials" in [notice.kind for notice in result.notices]


def test_no_working_member_is_one_clear_error(search):
    with pytest.raises(AutostackError, match=r"No trial could be scored.*'C' parameter"):
        search(*mixed_table("binary"), {"slots": {"svm": {"start": {"C": -1}}}})


def test_a_space_with_few_candidates_ends_early(search):
    space = {"slots": {"linear": {}}, "use_probas": [True]}
    result = search(*mixed_table("binary"), space, trials=50)
    assert (len(result.trials), result.stopped_by) == (2, "exhausted")  # untouched, and calibrated


def test_ctrl_c_delivers_the_best_so_far(search):
    class Impatient(Listener):
        def trial_ended(self, trial):
            if trial.number == 2:
                os.kill(os.getpid(), signal.SIGINT)

    X, y = mixed_table("binary")
    handler = signal.getsignal(signal.SIGINT)
    result = search(X, y, trials=500, listeners=[Impatient()])
    assert (len(result.trials), result.stopped_by) == (3, "interrupt")
    assert result.model.score(X, y) > 0.85
    assert signal.getsignal(signal.SIGINT) is handler


def test_the_found_stack_can_be_edited_and_refitted_on_a_raw_table(search):
    X, y = mixed_table("binary")
    stack = search(X, y).model.stack_
    assert isinstance(stack, StackClassifier)
    edited = clone(stack).set_params(use_probas=False).fit(*mixed_table("binary", seed=1))
    assert edited.score(X, y) > 0.8


def test_the_threshold_is_saved_and_can_be_overridden(search):
    X, y = mixed_table("binary", rows=1_500, noise=3)
    y = np.where((y == "leave") & (np.arange(1_500) % 8 == 0), "fraud", "ok")
    model = search(X, y, {"slots": {"linear": {}}}, metric="f1", trials=1).model
    assert model.classes_[model.positive] == "fraud"
    assert model.threshold < 0.3
    tuned, plain = (f1_score(y, model.predict(X, cut), pos_label="fraud") for cut in (None, 0.5))
    assert tuned > plain + 0.05


def test_rows_without_weight_have_no_say(search):
    X, y = mixed_table("binary", rows=300)
    weight = np.arange(300) % 2
    flipped = y.where(weight == 1, y.map({"stay": "leave", "leave": "stay"}))
    result = search(X, flipped, weight=weight)
    assert result.estimate.value > 0.93
    assert result.model.score(X, y) > 0.85


def test_a_test_table_is_scored_once_by_the_delivered_model(search):
    (X, y), (X_test, y_test) = mixed_table("binary"), mixed_table("binary", seed=1)
    result = search(X.assign(y=y), "y", test=X_test.assign(y=y_test))
    expected = roc_auc_score(y_test, result.model.predict_proba(X_test)[:, 1])
    assert (result.test.score, result.test.rows) == (pytest.approx(expected), 180)


def test_a_holdout_is_unseen_when_scored_and_then_trained_on(search):
    X, y = mixed_table("binary", rows=400, noise=1e3)
    result = search(X, y, {"slots": {"extra_trees": {"start": {"n_estimators": 10}}}}, holdout=0.25)
    held = result.setup.problem.held_out
    assert result.test.rows == held.sum() == 100
    assert result.test.score < 0.7
    (forest,) = result.model.stack_.members_
    assert forest.score(result.setup.problem.data.X[held], result.setup.problem.data.y[held]) == 1


def test_a_latency_cap_rules_slow_members_out(search):
    slow = {"learner": "adaboost", "gain": 99, "start": {"n_estimators": 400}}
    result = search(
        *mixed_table("binary", noise=2), {"slots": {"slow": slow, "linear": {}}}, max_latency=0.012
    )
    assert [member.name for member in result.winner.candidate.members] == ["linear"]
    assert result.trials[0].pruned


@pytest.mark.parametrize("counts", [(30, 29, 1), (30, 28, 2), (30, 25, 5), (58, 2)])
def test_rare_classes_keep_their_column_and_a_finite_score(search, counts):
    X, _ = mixed_table("binary", rows=60)
    result = search(X, np.repeat([1, 2, 10][: len(counts)], counts), folds=5, task="classification")
    assert np.isfinite(
        [result.winner.score, result.estimate.value, *result.estimate.interval]
    ).all()
    assert result.model.predict_proba(X).shape == (60, len(counts))
    assert not any(trial.error for trial in result.trials)


def test_a_scorer_that_is_undefined_on_some_rows_does_not_end_the_search(search):
    X, _ = mixed_table("binary", rows=60)
    result = search(X, np.repeat(["a", "b", "c"], [30, 27, 3]), metric="neg_log_loss")
    assert result.estimate.interval[0] < result.estimate.value < 0


def test_time_order_copes_with_a_weightless_past_and_with_three_moments(search):
    X, y = mixed_table("regression")
    result = search(X, y, order=np.arange(180) // 45, weight=(np.arange(180) >= 45) * 1.0)
    assert not any(trial.error for trial in result.trials)
    assert result.estimate.interval[1] > 1.05 * result.estimate.value
    assert "cut" not in [notice.kind for notice in result.notices]


def test_a_target_with_a_large_offset_keeps_its_digits(search):
    X, y = mixed_table("regression")
    assert search(X, y + 1.7e9).estimate.value == pytest.approx(
        search(X, y).estimate.value, rel=0.01
    )


@pytest.mark.parametrize("columns", [["a"], ["colour"], ["note"]])
@pytest.mark.parametrize("kind", ["multiclass", "regression"])
def test_the_default_space_copes_with_a_tiny_table_of_one_column(search, kind, columns):
    X, y = mixed_table(kind, rows=24)
    X["note"] = [f"it was {round(a)} or so and rather {a:.2f} today" for a in X["a"]]
    space = {"extends": "default", "slots": {"lightgbm": {"start": {"learning_rate": 0.3}}}}
    result = search(
        X[columns], y, space, trials=34, types={"note": "text"} if "note" in columns else None
    )
    assert [trial.error for trial in result.trials if trial.error] == []
    assert len(result.model.predict(X)) == 24


def test_the_final_weights_come_from_the_logged_inner_predictions(search):
    space = {"slots": {"linear": {}, "knn": {}}, "meta_learners": {"nonnegative": {}}}
    space["meta_learners"]["nonnegative"] = {"start": {"shrinkage": 0.0}}
    result = search(*mixed_table("regression"), space, trials=2)
    candidate = result.winner.candidate
    members = [result.members[member.name] for member in candidate.members]
    frame = meta_feature_frame(result.setup.problem, candidate, members, nested=True)
    inner, stack = frame.query("fold != outer_fold"), result.model.stack_
    by_hand = LinearRegression(positive=True).fit(
        inner[list(stack.named_members_)], inner["target"]
    )
    np.testing.assert_allclose(stack.meta_learner_.weights_, by_hand.coef_, rtol=1e-5)
