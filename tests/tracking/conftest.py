import shutil

import pytest
from stores import MemberList, Recording, customers

from autostack import workflows
from autostack.settings import Settings
from autostack.tracking.store.location import Location
from autostack.tracking.store.store import Store, using


@pytest.fixture(scope="session")
def recording():
    listener = MemberList()
    settings = Settings(trials=5, space="fast", jobs=1, folds=3)
    outcome = workflows.search(
        *customers(), settings, name="churn", tracking=False, listeners=[listener]
    )
    return Recording(outcome.result, listener.members)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    location = Location.of(tmp_path_factory.mktemp("empty"))
    with using(location):
        Store(location, write=True)
    return location.database


@pytest.fixture(scope="session")
def finished_project(tmp_path_factory, empty_database, recording):
    project = tmp_path_factory.mktemp("finished")
    (project / "mlruns").mkdir()
    shutil.copy(empty_database, project / "mlruns")
    return project, recording.play(project / "mlruns")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty working directory, with a name that a URI has to escape."""
    folder = tmp_path / "my project 100%20?#é"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return folder


@pytest.fixture
def store(project, empty_database):
    """An empty store in the working directory. Copying one is much quicker than making it."""
    (project / "mlruns").mkdir()
    shutil.copy(empty_database, project / "mlruns")
    return project / "mlruns"


@pytest.fixture
def logged(project, finished_project):
    """One finished search in the working directory."""
    original, logged = finished_project
    shutil.copytree(original, project, dirs_exist_ok=True)
    return logged
