import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from stores import client, customers, runs, snapshot

from autostack.errors import AutostackError
from autostack.tracking import (
    export_model,
    find_model,
    load_best,
    load_meta_features,
    load_search,
)
from autostack.tracking.runs.pages import VIEW_TAG
from autostack.tracking.store import internals
from autostack.tracking.store.internals import create
from autostack.tracking.store.location import Location
from autostack.tracking.store.store import Store, using

X, _ = customers()


@pytest.mark.parametrize("read", [load_best, load_search])
def test_reading_where_there_is_no_store_creates_nothing(project, read):
    with pytest.raises(AutostackError, match="There is no search in"):
        read()
    assert not os.listdir(project)


def test_a_store_that_was_deleted_is_not_written_to_again(store, recording, empty_database):
    recording.interrupt(1)
    shutil.rmtree(store)
    store.mkdir()
    shutil.copy(empty_database, store)
    assert recording.play().version == 1
    assert len(runs()[0]) == 1


def test_an_experiment_deleted_in_the_ui_does_not_block_its_name(logged, recording):
    client().delete_experiment(logged.experiment_id)
    again = recording.play()
    assert again.experiment_id != logged.experiment_id
    assert [run.info.run_id for run in runs()[0]] == [again.run_id]


def test_a_copied_project_leaves_the_original_alone(logged, project, recording, tmp_path):
    load_best()
    copy = shutil.copytree(project, tmp_path / "copy")
    before = {path: path.stat().st_mtime_ns for path in project.rglob("*")}
    recording.play(copy / "mlruns", resume=logged.run_id)
    assert before == {path: path.stat().st_mtime_ns for path in project.rglob("*")}

    shutil.rmtree(project / "mlruns")
    moved = copy.rename(tmp_path / "moved") / "mlruns"
    assert len(load_best(tracking_uri=moved).predict(X)) == len(X)
    assert load_search(tracking_uri=moved).report_html() == "<p>report</p>"
    recording.play(moved)  # writing tells MLflow where the store is now
    version = client(moved).get_model_version_download_uri("churn", "1")
    assert version.startswith(moved.as_uri())


def test_reading_a_moved_store_changes_nothing(logged, tmp_path):
    before = snapshot("mlruns")  # which the fixture has copied from elsewhere
    search = load_search()
    search.setup, search.sample(), search.report_html(), load_meta_features(search.run_id)
    export_model(tmp_path / "export")
    assert len(load_best().predict(X)) == len(X)
    assert snapshot("mlruns") == before


def test_another_mlflows_database_is_not_migrated(store, recording):
    with closing(sqlite3.connect(store / "mlflow.db")) as database:
        database.execute("DROP TABLE logged_model_params")
    before = (store / "mlflow.db").read_bytes()
    with pytest.raises(AutostackError, match="no named search"):
        load_search()
    with pytest.raises(AutostackError, match="mlflow db upgrade"):
        recording.play()
    assert (store / "mlflow.db").read_bytes() == before


def test_another_projects_experiment_gets_none_of_our_files(store, recording, tmp_path):
    theirs = client().create_experiment("churn", (tmp_path / "theirs").as_uri())
    assert recording.play().experiment_id != theirs
    assert not (tmp_path / "theirs").exists()
    assert not client().get_experiment(theirs).tags
    assert find_model("churn").version == 1


@pytest.mark.parametrize("has_runs", [False, True])
def test_an_experiment_that_we_did_not_make_is_used_only_if_empty(store, recording, has_runs):
    theirs = client().create_experiment("churn", (store / "artifacts").as_uri())
    if has_runs:
        client().create_run(theirs)
    recording.interrupt(1)
    assert bool(client().get_experiment(theirs).tags) != has_runs
    assert (load_search("churn").run_id in str(client().search_runs([theirs]))) != has_runs


def test_a_name_that_cannot_be_ours_is_refused(store, recording):
    client().create_registered_model("churn")
    client().create_model_version("churn", "s3://bucket/theirs")
    with pytest.raises(AutostackError, match="that autostack did not make"):
        recording.play()
    with pytest.raises(AutostackError, match="at most 200"):
        recording.changed(name="n" * 300).play()
    assert runs() == ([], [])


def test_another_search_may_add_an_experiments_tag_at_the_same_moment(store, recording):
    """MLflow looks for a tag and then inserts it. Here the other search comes in between."""
    from sqlalchemy import Engine, event

    raced = []

    def insert_first(connection, cursor, statement, parameters, *_):
        if statement.startswith("INSERT INTO experiment_tags") and VIEW_TAG in parameters:
            raced.append(statement)
            with closing(sqlite3.connect(store / "mlflow.db")) as other, other:
                other.execute(statement, parameters)

    event.listen(Engine, "before_cursor_execute", insert_first)
    try:
        assert recording.play().version == 1
    finally:
        event.remove(Engine, "before_cursor_execute", insert_first)
    assert raced


def test_two_threads_can_create_two_stores_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(internals, "create", create)  # and not the copy that other tests get

    def experiments_in_new_store(folder):
        location = Location.of(tmp_path / folder)
        with using(location, write=True):
            return len(Store(location, write=True).client.search_experiments())

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(experiments_in_new_store, ["first", "second"])) == [1, 1]
