import contextlib
import io
import json
import shutil
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from inline import InlineExecutor
from threadpoolctl import threadpool_limits

from autostack.cli.app import run

SPACE = """
slots:
  linear: {ranges: {C: {low: 0.01, high: 10.0, log: true}}}
  naive_bayes: {task: classification}
  knn: {}
"""
SEARCH = "--space space.yaml --folds 3"


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def _autostack(line, *more):
    """Run a command in this process, fits included."""
    out, err = io.StringIO(), io.StringIO()
    words = [*line.replace("SEARCH", SEARCH).split(), *more]
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        threadpool_limits(1),
    ):
        patch.setattr("autostack.workers.local.LocalExecutor", lambda *_: InlineExecutor())
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        status = run(words, time.monotonic())
    return Ran(status, out.getvalue(), err.getvalue())


@pytest.fixture(scope="session")
def autostack():
    return _autostack


def _customers(seed):
    rng = np.random.default_rng(seed)
    calls, minutes = rng.normal(size=(2, 200))
    leaves = calls + minutes**2 / 2 + rng.normal(size=200) > 1.2
    return pd.DataFrame(
        {
            "id": np.arange(200),
            "calls": calls,
            "minutes": minutes,
            "[bold]plan\x1b[2J": rng.choice(["basic", "plus"], 200),
            "churn": np.where(leaves, "yes", "no"),
        }
    )


@pytest.fixture(scope="session")
def first_search(tmp_path_factory):
    """A folder with a finished search, and what that search printed."""
    folder = tmp_path_factory.mktemp("searched")
    _customers(0).to_csv(folder / "churn.csv", index=False)
    _customers(1).to_csv(folder / "new.csv", index=False)
    (folder / "space.yaml").write_text(SPACE)
    with contextlib.chdir(folder):
        return folder, _autostack("search churn.csv --target CHURN --trials 5 --json SEARCH")


@pytest.fixture
def searched(first_search, tmp_path, monkeypatch):
    """Work in a copy of that folder. Gives the search's JSON."""
    folder, ran = first_search
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "project"))
    return ran.json
