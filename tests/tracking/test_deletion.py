import shutil

import pytest
from stores import client, customers, runs, snapshot, tracking

from autostack.errors import AutostackError
from autostack.tracking import (
    delete_search,
    describe_deletion,
    load_best,
    load_search,
)
from autostack.tracking.models.folder import folder_bytes
from autostack.tracking.runs.pages import shown_search
from autostack.tracking.store.store import open_store

X, _ = customers()


def test_deleting_frees_the_space_of_one_search(logged, project, recording):
    load_best()
    before = folder_bytes(project / "mlruns" / "artifacts")
    loser = recording.play(promote=False)
    deletion = describe_deletion(loser.run_id[:8])
    assert (deletion.name, deletion.trials) == ("churn", len(recording.result.trials))
    assert deletion.bytes > loser.model_bytes
    with pytest.raises(AutostackError, match="made the champion"):
        delete_search(logged.run_id)
    with pytest.raises(AutostackError, match="one trial"):
        delete_search(load_search(run_id=loser.run_id).trial_run_ids[0])

    database = (project / "mlruns" / "mlflow.db").stat().st_size
    delete_search(loser.run_id)
    assert folder_bytes(project / "mlruns" / "artifacts") == before
    assert (project / "mlruns" / "mlflow.db").stat().st_size < database
    assert len(client().search_runs([logged.experiment_id], run_view_type=3)) == 1 + deletion.trials
    assert [version.run_id for version in client().search_model_versions()] == [logged.run_id]
    assert len(load_best().predict(X)) == len(X)
    with open_store(None) as store:
        assert shown_search(store, logged.experiment_id) == logged.run_id


def test_a_running_search_is_not_deleted(store, recording):
    recording.interrupt(1)
    run_id = load_search().run_id
    with tracking() as tracker:
        recording.begin(tracker, 1)
        with pytest.raises(AutostackError, match="still running"):
            delete_search(run_id)
    delete_search(run_id)
    assert runs() == ([], [])


def test_deleting_in_a_copy_leaves_the_original_alone(logged, project, recording, tmp_path):
    loser = recording.play(promote=False)
    copy, before = shutil.copytree(project, tmp_path / "copy"), snapshot()
    delete_search(loser.run_id, copy / "mlruns")
    assert snapshot() == before
    assert len(snapshot(copy)) < len(before)


def test_a_version_that_another_registered_model_uses_is_kept(logged, recording):
    loser = recording.play(promote=False)
    mlflow = client()
    original = mlflow.get_model_version("churn", "2")
    mlflow.create_registered_model("scoring")
    mlflow.create_model_version("scoring", original.source, original.run_id, original.tags)
    with pytest.raises(AutostackError, match="registered model 'scoring'"):
        delete_search(loser.run_id)
    assert len(mlflow.search_model_versions()) == 3
    assert len(load_best(version=2).predict(X)) == len(X)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_version_in_production_is_kept(logged, recording):
    loser = recording.play(promote=False)
    client().transition_model_version_stage("churn", "2", "Production")
    with pytest.raises(AutostackError, match="Production version"):
        delete_search(loser.run_id)


def test_a_version_that_was_registered_by_hand_and_has_an_alias_is_kept(logged, recording):
    loser, mlflow = recording.play(promote=False), client()
    mlflow.create_model_version(
        "churn", mlflow.get_model_version("churn", "2").source, loser.run_id
    )
    mlflow.set_registered_model_alias("churn", "shadow", "3")
    with pytest.raises(AutostackError, match="made the shadow"):
        delete_search(loser.run_id)
