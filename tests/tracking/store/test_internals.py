"""What we assume of MLflow beyond its public API. Run these before moving its pin."""

import sqlite3
import tomllib
from contextlib import closing
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from stores import client

from autostack.tracking.store import internals, layout
from autostack.tracking.store.catalog import ClientCatalog
from autostack.tracking.store.location import Location
from autostack.tracking.store.store import open_store


def test_the_pin_admits_one_minor_release():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    (pin,) = [r for r in map(Requirement, project["dependencies"]) if r.name == "mlflow"]
    major, minor = map(int, metadata.version("mlflow").split(".")[:2])
    assert [f"{major}.{minor + step}.0" in pin.specifier for step in (-1, 0, 1)] == [0, 1, 0]


def test_reading_the_file_gives_what_the_client_gives(logged, recording):
    deleted = recording.play(promote=False)
    mlflow = client()
    mlflow.delete_run(deleted.run_id)
    mlflow.delete_model_version("churn", "2")

    def answers(catalog):
        ids, version = [logged.experiment_id], catalog.version("churn", 1)
        found = [
            catalog.runs(ids, {layout.NAME: None}),
            catalog.runs(ids, {layout.PARENT: logged.run_id}),
            catalog.runs(ids, {}, logged.run_id[:6]),
        ]
        return (
            [(e.experiment_id, e.name) for e in catalog.experiments()],
            [
                {r.info.run_id: (r.info.status, r.info.artifact_uri, vars_of(r)) for r in some}
                for some in found
            ],
            (catalog.champion("churn"), catalog.champion("other"), catalog.version("churn", 2)),
            (version.run_id, version.tags),
            catalog.model(version.tags[layout.MODEL_ID]).artifact_location,
        )

    def vars_of(run):
        return run.info.experiment_id, run.data.tags, run.data.params

    ours = answers(internals.SqliteCatalog(Location.of(None).database))
    assert ours == answers(ClientCatalog(mlflow))
    assert [len(some) for some in ours[1]] == [1, len(recording.result.trials), 1]


def test_relocating_leaves_no_old_path_in_any_table(logged, finished_project):
    def dump():
        with closing(sqlite3.connect("mlruns/mlflow.db")) as database:
            return "\n".join(database.iterdump())

    old_root = (finished_project[0] / "mlruns" / "artifacts").as_uri()
    assert old_root in dump()
    with open_store(None, write=True):
        assert old_root not in dump()


def test_a_database_is_opened_by_its_path(logged, monkeypatch):
    """SQLite refuses a URI with a host, which is what a Windows share has."""
    monkeypatch.setattr(Path, "as_uri", lambda path: f"file://server/share{path}")
    assert internals.SqliteCatalog(Location.of(None).database).champion("churn") == 1


def test_reading_does_not_create_a_database(project):
    with pytest.raises(FileNotFoundError):
        internals.SqliteCatalog(project / "gone.db").experiments()
    assert not (project / "gone.db").exists()
