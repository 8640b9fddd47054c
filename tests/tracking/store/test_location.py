import os
from pathlib import Path

import pytest

from autostack.errors import AutostackError
from autostack.tracking import Tracker
from autostack.tracking.store.location import Location, file_path


def test_a_folder_that_cannot_be_written_is_refused_at_once(project):
    (project / "mlruns").write_text("a file is in the way")
    with pytest.raises(AutostackError, match=r"Cannot write to .*mlruns"):
        Tracker()


@pytest.mark.parametrize(
    ("uri", "public"),
    [
        ("https://ann:s3cret@host:5000/x", "https://host:5000/x"),
        ("postgresql://ann:s3/c @ret@host/db", "postgresql://host/db"),
        ("postgresql://host/db?user=ann&password=s3cret", "postgresql://host/db?user=ann"),
    ],
)
def test_credentials_are_never_shown(uri, public):
    location = Location.of(uri)
    assert str(location) == location.public_uri == public
    assert "s3" not in repr(location) + location.redact(f"Request to {uri} failed")


def test_mlflows_file_store_is_left_alone(project, recording):
    (project / "mlruns" / "0").mkdir(parents=True)
    (project / "mlruns" / "0" / "meta.yaml").write_text("name: Default")
    assert Location.of(None).folder == Location.of("http://host").folder != project / "mlruns"
    with pytest.raises(AutostackError, match="file store"):
        Tracker("mlruns")
    assert os.listdir("mlruns") == ["0"]


def test_an_experiment_on_databricks_is_a_path():
    assert Location.of("databricks://team").experiment_name("churn").startswith("/")
    assert Location.of("http://host").experiment_name("churn") == "churn"


@pytest.mark.parametrize(
    "uri",
    [
        "localhost:5000",
        "localhost",
        "10.0.0.7",
        "[::1]:5000",
        "mlflow.example.com/team",
        "ann:s3cret@host:5000",
        "databricks-uc",
        "databricks-uc://team",
        "arn:aws:sagemaker:eu-west-1:123456789012:mlflow-tracking-server/team",
        "s3://bucket/mlruns",
        "postgres://ann:s3cret@host/db",
        "http:/host:5000",
        " http://host:5000",
        "sqlite://mlflow.db",
        "sqlite:///:memory:",
        "file://server/share",
    ],
)
def test_an_address_that_is_no_store_does_not_become_a_folder(project, uri):
    with pytest.raises(AutostackError, match="names no store") as refusal:
        Location.of(uri)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("uri", "database"),
    [
        ("runs", "runs/mlflow.db"),
        ("runs.v2/june", "runs.v2/june/mlflow.db"),
        (".local/runs", ".local/runs/mlflow.db"),
        ("databricks-runs", "databricks-runs/mlflow.db"),
        ("runs/12:30", "runs/12:30/mlflow.db"),
        ("./localhost:5000", "localhost:5000/mlflow.db"),
        (Path("localhost:5000"), "localhost:5000/mlflow.db"),
        ("C:/runs", "C:/runs/mlflow.db"),
        ("team.db", "team.db"),
        ("sqlite:///my%20team.sqlite?timeout=9", "my team.sqlite"),
        ("file:./runs", "runs/mlflow.db"),
    ],
)
def test_paths_name_local_stores(project, uri, database):
    assert Location.of(uri).database == project / database


def test_the_uri_of_a_database_survives_any_folder_name(project):
    from sqlalchemy import make_url

    location = Location.of(None)
    assert "?" in str(project) and make_url(location.uri).database == str(location.database)
    assert Location.of(location.uri) == location


def test_a_scheme_that_a_plugin_serves_is_a_server(tmp_path, monkeypatch):
    plugin = tmp_path / "plugin-1.0.dist-info"
    plugin.mkdir()
    (plugin / "METADATA").write_text("Name: plugin\nVersion: 1.0")
    (plugin / "entry_points.txt").write_text("[mlflow.tracking_store]\nhosted = plugin:Store")
    monkeypatch.syspath_prepend(tmp_path)
    assert Location.of("hosted:team").is_server


def test_the_uri_of_a_windows_share_keeps_its_host():
    assert file_path("file://server/share/a%20b").as_posix() == "//server/share/a b"


def test_a_named_search_on_databricks_is_refused_before_any_request(recording, monkeypatch):
    monkeypatch.setattr("autostack.tracking.runs.tracker.Store", lambda *_, **__: None)
    with pytest.raises(AutostackError, match="has no aliases"):
        recording.play("databricks")
