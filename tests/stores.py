"""Helpers for tests of tracking: a search that is run once, and played into many stores."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.error import URLError
from urllib.request import urlopen

import numpy as np
import pandas as pd
import psutil
from clusters import wait_until

from autostack.search.records import Listener, Result
from autostack.tracking import Tracker
from autostack.tracking.models.champion import Challenge
from autostack.tracking.store.store import open_store


def customers(rows=160):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "calls": rng.integers(0, 9, rows),
            "spend [€]": rng.normal(50, 10, rows).round(2),
            "plan": pd.Categorical(rng.choice(["basic", "plus", "max"], rows)),
        },
        index=[f"c{number}" for number in range(rows)],
    )
    leaves = X["calls"] + 3 * (X["plan"] == "basic") + rng.normal(0, 2, rows) > 5
    return X, pd.Series(np.where(leaves, "left", "stayed"), X.index, name="churn")


class MemberList(Listener):
    def __init__(self):
        self.members = []

    def member_fitted(self, fitted):
        self.members.append(fitted)


@dataclass(frozen=True)
class Recording:
    """What a real search told its listeners."""

    result: Result
    members: list

    @property
    def setup(self):
        return self.result.setup

    def changed(self, score=None, fingerprints=(), **setup_fields):
        fingerprints = self.setup.fingerprints | dict(fingerprints)
        setup = replace(self.setup, fingerprints=fingerprints, **setup_fields)
        winner = replace(self.result.winner, score=score or self.result.winner.score)
        return replace(self, result=replace(self.result, setup=setup, winner=winner))

    def begin(self, tracker, trials=None, resume=None):
        """Tell the tracker what it has not heard yet, up to that many trials."""
        resumed = tracker.find_checkpoint(self.setup, resume)
        tracker.started(self.setup, resumed)
        fitted = {member.member.key for member in resumed.members} if resumed else set()
        ended = {trial.number for trial in resumed.trials} if resumed else set()
        for member in self.members:
            if member.member.key not in fitted:
                tracker.member_fitted(member)
        for trial in self.result.trials[:trials]:
            if trial.number not in ended:
                tracker.trial_ended(trial)
        return resumed

    def play(self, tracking_uri=None, resume=None, promote=True):
        with tracking(tracking_uri) as tracker:
            self.begin(tracker, resume=resume)
            return tracker.finish(self.result, "<p>report</p>", Challenge(promote=promote))

    def interrupt(self, trials, tracking_uri=None):
        tracker = Tracker(tracking_uri)
        self.begin(tracker, trials)
        tracker.close(KeyboardInterrupt())


@contextmanager
def tracking(tracking_uri=None, **options):
    tracker = Tracker(tracking_uri, **options)
    try:
        yield tracker
    except BaseException as error:
        tracker.close(error)
        raise
    tracker.close()


def client(tracking_uri=None):
    with open_store(tracking_uri) as store:
        return store.client


def runs(tracking_uri=None):
    """The searches and the trials in a store."""
    mlflow = client(tracking_uri)
    found = mlflow.search_runs([e.experiment_id for e in mlflow.search_experiments()])
    trials = [run for run in found if "mlflow.parentRunId" in run.data.tags]
    return [run for run in found if "mlflow.parentRunId" not in run.data.tags], trials


def python(code, *args, cwd=None, executable=sys.executable):
    """Run code in a new process, and give what it printed."""
    done = subprocess.run([executable, "-c", code, *args], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def mlflow_service(*arguments, port, cwd):
    """Run an MLflow command that serves on localhost, and give its address once it answers."""
    programs = Path(sys.executable).parent
    environment = os.environ | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = [sys.executable, "-m", "mlflow", *arguments, "--port", str(port), "--workers", "1"]
    address = f"http://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None, (cwd / "service.log").read_text()
        try:
            return urlopen(f"{address}/health").status == 200
        except (URLError, ConnectionError):
            return False

    with (cwd / "service.log").open("w") as log:
        process = psutil.Popen(command, cwd=cwd, env=environment, stdout=log, stderr=log)
    try:
        wait_until(answers, 180)
        yield address
    finally:
        family = [process, *process.children(recursive=True)] if process.poll() is None else []
        for member in family:
            member.kill()
        psutil.wait_procs(family, 5)


def snapshot(folder="."):
    """Every file under a folder, with its content."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
