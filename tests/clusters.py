"""A real Dask cluster on localhost. Import the `dask_cluster` fixture, or use `running_cluster`."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest


def wait_until(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


class Cluster:
    """A `dask scheduler` and its `dask worker`s, each in a folder of its own, with its log."""

    def __init__(self, folder, env=None):
        self.folder, self.env = folder, env or {}
        self.processes = []
        self.workers = []
        self.address = self.scheduler = self.client = None

    def start(self):
        from distributed import Client

        file = self.folder / "scheduler.json"
        self.scheduler = self._dask("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False, timeout=5)

    def add_workers(self, count=1, threads=1, resources=None):
        """Start workers that nothing restarts. Returns their processes once they have joined."""
        known = set(self.client.nthreads())
        options = ["--nthreads", threads, "--no-nanny", "--local-directory", "."]
        if resources:
            options += ["--resources", resources]
        new = [self._dask("worker", self.address, *options) for _ in range(count)]
        self.workers += new
        wait_until(lambda: len(set(self.client.nthreads()) - known) == count)
        return new

    def stop(self):
        if self.client:
            self.client.close()
        for process in self.processes:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _dask(self, command, *options):
        folder = self.folder / f"{command}-{len(self.processes)}"
        folder.mkdir()
        private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with open(folder / "log", "w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", command, *map(str, options), *private],
                cwd=folder,
                env=os.environ | self.env,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        self.processes.append(process)
        return process


@contextmanager
def running_cluster(folder, workers=2, threads=1, env=None):
    cluster = Cluster(folder, env)
    try:
        cluster.start()
        cluster.add_workers(workers, threads)
        yield cluster
    finally:
        cluster.stop()


@pytest.fixture
def dask_cluster(tmp_path_factory):
    """A scheduler at `.address`, with two workers of one thread."""
    with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster
