import json
import math
import os
import shutil
import sys
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from stores import client, customers, python, runs, tracking

from autostack.errors import AutostackError
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.scoring import score_candidate
from autostack.search.records import Trial
from autostack.tracking import Tracker, load_best, load_meta_features, load_search
from autostack.tracking.models.champion import Challenge


def test_a_search_is_a_parent_with_a_child_per_trial(logged, recording):
    (search,), trials = runs()
    result = recording.result
    assert (search.info.run_id, search.info.status) == (logged.run_id, "FINISHED")
    assert search.data.metrics["selection_score"] == result.winner.score
    assert search.data.metrics["estimate_low"] == result.estimate.interval[0]
    assert f"Trial {result.winner.number} won" in search.data.tags["mlflow.note.content"]
    steps = client().get_metric_history(logged.run_id, "best_score")
    assert {(m.step, m.value) for m in steps} == {
        (trial.number, trial.score) for trial in result.trials if trial.leads
    }
    assert len(trials) == len(result.trials)
    by_number = {int(run.info.run_name.split()[0]): run.data for run in trials}
    for trial in result.trials:
        data = by_number[trial.number]
        assert data.metrics.get("score") == trial.score
        assert data.params["members"].split(", ") == [m.name for m in trial.candidate.members]
        assert data.params["meta_learner"] == trial.candidate.meta_learner
        assert data.params["use_probas"] == str(trial.candidate.use_probas)


def test_trials_can_be_filtered_by_learner(logged, recording):
    found = client().search_runs([logged.experiment_id], "params.learners LIKE '%lightgbm%'")
    wanted = [
        trial
        for trial in recording.result.trials
        if any(member.learner == "lightgbm" for member in trial.candidate.members)
    ]
    assert 0 < len(found) == len(wanted) < len(recording.result.trials)


def test_the_search_is_read_back_whole(logged, recording):
    stored = load_search()
    assert stored.trials == recording.result.trials
    assert stored.winner == stored.selected == recording.result.winner
    assert stored.setup.space == recording.setup.space
    assert np.array_equal(stored.setup.problem.plan.fold, recording.setup.problem.plan.fold)
    assert len(stored.members()) == len(recording.members)
    assert load_search(run_id=stored.trial_run_ids[1][:10]).selected.number == 1
    stored.save_report("<p>größer</p>")
    assert load_search().report_html() == "<p>größer</p>"


def test_long_odd_and_failed_trials_are_stored_exactly(store, recording):
    members = tuple(
        Member(f"é[{n}]", "é[0]", "my.Learner", {"a:b": "x ü " * 4000, "tiny": 1e-300, "no": None})
        for n in range(3)
    )
    candidate = Candidate(members, "logistic", {"C": 2.0})
    trials = [
        Trial(0, "grow", candidate, error="No memory\n" * 2000, new_member="é[1]"),
        Trial(7, "grow", candidate, score=0.1 + 0.2, fold_scores=[math.nan], loss=math.inf),
    ]
    with tracking() as tracker:
        tracker.started(recording.setup, None)
        for member in members:
            tracker.member_fitted(replace(recording.members[0], member=member))
        for trial in trials:
            tracker.trial_ended(trial)
    assert repr(load_search().trials) == repr(trials)
    (failed,) = [run for run in runs()[1] if run.info.status == "FAILED"]
    assert failed.data.tags["autostack.error"].startswith("No memory")
    with pytest.raises(AutostackError, match="Trial 0 failed"):
        load_meta_features(failed.info.run_id)


def test_the_winners_meta_features_are_a_plain_artifact(logged, store_files):
    frame = load_meta_features(logged.run_id)
    assert frame["row_id"].tolist() == customers()[0].index.tolist()
    pd.testing.assert_frame_equal(pd.read_parquet(store_files / "meta_features.parquet"), frame)
    head = pd.read_csv(store_files / "meta_features_head.csv")
    assert head.columns.tolist() == frame.columns.tolist()
    assert pd.read_parquet(store_files / "folds.parquet")["fold"].equals(frame["fold"])


@pytest.fixture
def store_files(project, logged):
    return project / "mlruns" / "artifacts" / logged.run_id / "artifacts"


def test_every_score_can_be_recomputed_from_the_store(logged):
    stored = load_search()
    for trial in filter(lambda trial: trial.error is None, stored.trials):
        members = [stored.member(member) for member in trial.candidate.members]
        again = score_candidate(stored.setup.problem, trial.candidate, members)
        assert again.score == pytest.approx(trial.score)

    # The first trial has one member, so its meta-feature ranks the rows as the stack does.
    frame = load_meta_features(stored.trial_run_ids[0], nested=True)
    scored = frame[frame["fold"] == frame["outer_fold"]].groupby("fold")
    areas = [roc_auc_score(rows["target"] == "stayed", rows.iloc[:, -1]) for _, rows in scored]
    assert np.mean(areas) == pytest.approx(stored.trials[0].score)


def test_the_caller_finds_everything_as_it_was(store, project, recording, tmp_path, capfd):
    import mlflow

    # An earlier test's abandoned tracker holds its settings until its thread ends.
    for thread in threading.enumerate():
        if thread.name == "autostack-tracking":
            thread.join(20)
    theirs = tmp_path / "theirs.db"
    shutil.copy(store / "mlflow.db", theirs)
    mlflow.set_tracking_uri(f"sqlite:///{theirs}")
    mlflow.sklearn.autolog(log_models=False, silent=True)
    try:
        with mlflow.start_run() as run:
            before = dict(os.environ), list(sys.path)
            capfd.readouterr()
            with tracking("mlruns") as tracker:
                recording.begin(tracker)
                LinearRegression().fit([[0], [1]], [0, 1])
                tracker.finish(recording.result, "", Challenge())
            load_best(tracking_uri="mlruns")
            assert (dict(os.environ), sys.path) == before
            assert capfd.readouterr() == ("", "")
            assert mlflow.active_run() is run
            assert not mlflow.get_run(run.info.run_id).data.params
            LinearRegression().fit([[0], [1]], [0, 1])
            assert mlflow.get_run(run.info.run_id).data.params
        assert len(mlflow.search_runs(search_all_experiments=True)) == 1
    finally:
        mlflow.sklearn.autolog(disable=True)
        mlflow.set_tracking_uri(None)
    assert os.listdir(project) == ["mlruns"]
    assert sorted(os.listdir(store)) == [".autostack", "artifacts", "mlflow.db"]


@pytest.mark.slow
def test_mlflow_is_imported_late_and_without_telemetry():
    code = """
import json, os, sys
for name in ("CI", "GITHUB_ACTIONS", "PYTEST_CURRENT_TEST", "DO_NOT_TRACK"):
    os.environ.pop(name, None)
del os.environ["MLFLOW_DISABLE_TELEMETRY"]
import autostack.tracking
early = "mlflow" in sys.modules
with autostack.tracking.isolated():
    from mlflow.telemetry import get_telemetry_client
print(json.dumps([early, get_telemetry_client() is not None]))
"""
    assert json.loads(python(code)) == [False, False]


def test_a_search_that_never_started_leaves_no_run(store):
    Tracker().close(AutostackError("no such column"))
    assert runs() == ([], [])
