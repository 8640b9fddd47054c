import os
import shutil

import pytest
import yaml
from inline import InlineExecutor
from threadpoolctl import threadpool_limits

from autostack import workflows
from autostack.settings import Settings
from autostack.tracking.store import internals

# Some tests import MLflow themselves, and its telemetry thread changes the environment at any time.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

QUICK_SPACE = {
    "slots": {
        "linear": {"ranges": {"C": {"low": 0.01, "high": 10.0, "log": True}}},
        "decision_tree": {
            "start": {"max_depth": 6},
            "ranges": {"max_depth": {"low": 1, "high": 12}},
        },
        "svm": {"ranges": {"gamma_factor": {"low": 0.1, "high": 10.0, "log": True}}},
    },
    "meta_learners": {"nonnegative": {}, "average": {}, "greedy": {}, "ridge": {}},
}


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True, scope="session")
def quick_new_stores(tmp_path_factory):
    """Make each new SQLite store by copying the first, as MLflow's migrations take seconds."""
    template, create = tmp_path_factory.mktemp("template") / "mlflow.db", internals.create

    def copy_template(database, draft):
        if not template.exists():
            create(template, template.with_suffix(".draft"))
        shutil.copy(template, draft).replace(database)

    internals.create = copy_template
    yield
    internals.create = create


@pytest.fixture
def write_space(tmp_path):
    def write(space=QUICK_SPACE, name="space.yaml"):
        path = tmp_path / name
        path.write_text(space if isinstance(space, str) else yaml.safe_dump(space, sort_keys=False))
        return path

    return write


@pytest.fixture
def search():
    """A search in this process, without tracking."""

    def run(X, y, space=QUICK_SPACE, test=None, listeners=(), **settings):
        settings = Settings(**{"trials": 4, "folds": 3, "space": space, **settings})
        return workflows.search(
            X,
            y,
            settings,
            tracking=False,
            test=test,
            listeners=listeners,
            executor=InlineExecutor(),
        ).result

    return run
