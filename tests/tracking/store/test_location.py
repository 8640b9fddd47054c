import os

import pytest

from autostack.errors import AutostackError
from autostack.tracking import (
    Tracker,
)
from autostack.tracking.store.location import Location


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
