import ctypes
import logging
import os
import platform
import signal
import socket
import sys
import time
import traceback
import uuid
from contextlib import closing

import distributed
import lightgbm
import pytest
from clusters import dask_cluster, running_cluster, wait_until  # noqa: F401

from autostack.errors import AutostackError
from autostack.workers.cluster import DaskExecutor, checks, roster
from autostack.workers.executor import JobFailed, JobTimedOut

slow = pytest.mark.slow


@pytest.fixture
def cluster(request):
    return request.getfixturevalue("dask_cluster")


@pytest.fixture
def executor(cluster):
    with closing(DaskExecutor(cluster.address)) as executor:
        executor.share("table")
        yield executor


def tasks_on(cluster):
    return cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))


def test_without_dask_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(AutostackError, match=r"pip install .dask\[distributed\]"):
        DaskExecutor("tcp://127.0.0.1:1")


def test_an_unreachable_scheduler_is_named_without_credentials(monkeypatch, caplog):
    monkeypatch.setattr(checks, "CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unused.getsockname()[1]}"
        address = f"tcp://me:s3cret@/?s3cret@{place}?token=s3cret"
        with pytest.raises(AutostackError, match=f"Cannot reach .*tcp://{place}") as raised:
            DaskExecutor(address)
    assert "s3cret" not in "".join(traceback.format_exception(raised.value)) + caplog.text


@slow
def test_problems_are_reported_before_any_job(tmp_path, monkeypatch):
    monkeypatch.setattr(roster, "FIRST_WORKER_SECONDS", 1)
    with running_cluster(tmp_path, workers=0) as cluster:
        with pytest.raises(AutostackError, match="has no workers"):
            DaskExecutor(cluster.address)
        cluster.add_workers()
        with pytest.raises(AutostackError, match="cannot import my_learners"):
            DaskExecutor(cluster.address, imports=["my_learners"])
        monkeypatch.setattr(lightgbm, "__version__", "0.1")
        with pytest.raises(AutostackError, match=r"has lightgbm .*this machine has 0\.1"):
            DaskExecutor(cluster.address)
        cluster.client.run(lambda: setattr(platform, "python_version", lambda: "3.2.1"))
        with pytest.raises(AutostackError, match=r"has Python 3\.2,"):
            DaskExecutor(cluster.address)


@slow
def test_two_searches_share_a_cluster_and_leave_it_as_it_was(cluster):
    ours, theirs = DaskExecutor(cluster.address), DaskExecutor(cluster.client)
    with pytest.raises(ValueError, match="No clients found"):
        distributed.default_client()
    ours.share("a")
    theirs.share("b")
    futures = [each.submit(lambda shared: shared) for each in (ours, theirs) * 5]
    assert "".join(future.result(60) for future in futures) == "ab" * 5
    assert tasks_on(cluster) > 0
    for each in (ours, theirs):
        each.submit(lambda _: time.sleep(600))
    ours.close()
    theirs.close()
    wait_until(lambda: tasks_on(cluster) == 0)
    assert cluster.client.submit(abs, -1).result(60) == 1


@slow
def test_each_worker_loads_the_table_once_and_so_does_one_that_joins(cluster):
    class Stamp:
        def __reduce__(self):
            return uuid.uuid4, ()

    def report(stamp):
        time.sleep(0.05)
        return os.getpid(), stamp

    def run_some():
        futures = [executor.submit(report) for _ in range(12)]
        seen.update(future.result(60) for future in futures)
        return {pid for pid, _ in seen}

    seen = set()
    with closing(DaskExecutor(cluster.address)) as executor:
        executor.share(Stamp())
        wait_until(lambda: len(run_some()) == 2)
        cluster.add_workers(threads=2)
        wait_until(lambda: len(run_some()) == 3 and executor.capacity == 4)
        assert len(seen) <= 5  # Dask takes the copy from a worker that is idle for seconds


@slow
def test_a_worker_that_joins_with_another_version_is_left_out(cluster, executor, caplog):
    known = set(cluster.client.nthreads())
    [odd] = cluster.add_workers()
    there = list(set(cluster.client.nthreads()) - known)
    cluster.client.run(lambda: setattr(lightgbm, "__version__", "0.1"), workers=there)

    def run_some():
        futures = [executor.submit(lambda _: time.sleep(0.05) or os.getpid()) for _ in range(9)]
        assert odd.pid not in {future.result(60) for future in futures}
        return "goes on without that worker" in caplog.text

    wait_until(run_some)
    run_some()
    assert executor.capacity == 2


@slow
@pytest.mark.parametrize("how", ["killed", "retired", "frozen"])
def test_a_job_lost_with_its_worker_runs_again(cluster, executor, tmp_path, monkeypatch, how):
    monkeypatch.setattr(roster, "SILENT_SECONDS", 4)
    file = tmp_path / "pid"

    def job(shared):
        if not file.exists():
            file.write_text(str(os.getpid()))
            time.sleep(600)
        return shared

    future = executor.submit(job)
    pid = int(wait_until(lambda: file.exists() and file.read_text()))
    if how == "retired":
        pids = cluster.client.run(os.getpid)
        cluster.client.retire_workers([address for address in pids if pids[address] == pid])
    else:
        os.kill(pid, signal.SIGKILL if how == "killed" else signal.SIGSTOP)
    assert future.result(60) == "table"
    wait_until(lambda: executor.capacity == 1)


@slow
def test_a_job_that_kills_workers_fails_when_dask_gives_it_up(tmp_path):
    env = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    with (
        running_cluster(tmp_path, env=env) as cluster,
        closing(DaskExecutor(cluster.address)) as executor,
    ):
        executor.share("table")
        with pytest.raises(JobFailed, match="the worker died"):
            executor.submit(lambda _: os._exit(1)).result(60)
        assert executor.submit(lambda shared: shared).result(60) == "table"


@slow
def test_a_paused_worker_holds_no_job(cluster, executor):
    def pause_myself(shared):
        worker = next(iter(distributed.Worker._instances))
        worker.memory_manager.memory_pause_fraction = False  # or it would resume
        time.sleep(0.5)  # while the scheduler hands it its next task
        worker.loop.add_callback(setattr, worker, "status", distributed.Status.paused)
        time.sleep(0.2)

    futures = [executor.submit(pause_myself)]
    futures += [executor.submit(lambda _: time.sleep(0.2)) for _ in range(8)]
    assert [future.result(60) for future in futures] == [None] * 9
    wait_until(lambda: executor.capacity == 1)


@slow
def test_an_adaptive_cluster_grows_from_nothing_to_meet_the_jobs():
    options = {"processes": False, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        cluster.adapt(minimum=0, maximum=4, interval="200ms", target_duration="1s")
        with cluster.get_client() as client, closing(DaskExecutor(client)) as executor:
            executor.share(None)
            for _ in range(20):
                executor.submit(lambda _: time.sleep(30))
            wait_until(lambda: executor.capacity == 4)


@slow
def test_a_job_that_freezes_its_worker_still_times_out(executor, monkeypatch):
    monkeypatch.setattr(roster, "SILENT_SECONDS", 2)
    with pytest.raises(JobTimedOut):
        executor.submit(lambda _: ctypes.PyDLL(None).sleep(600), timeout=1).result(60)
    futures = [executor.submit(lambda shared: shared) for _ in range(4)]
    assert [future.result(60) for future in futures] == ["table"] * 4


@slow
@pytest.mark.parametrize("lost", ["scheduler", "workers"])
def test_losing_the_cluster_is_an_error_on_every_future(
    cluster, executor, monkeypatch, caplog, lost
):
    monkeypatch.setattr(roster, "NO_WORKER_SECONDS", 3)
    futures = [executor.submit(lambda _: time.sleep(600)) for _ in range(4)]
    wait_until(lambda: any(future.running() for future in futures))
    for process in [cluster.scheduler] if lost == "scheduler" else cluster.workers:
        process.kill()
    message = "Lost the connection" if lost == "scheduler" else "no usable worker"
    for future in [*futures, executor.submit(lambda _: 1)]:
        with pytest.raises(AutostackError, match=message):
            future.result(60)
    monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
    executor.close()
    assert not [record for record in caplog.records if record.exc_info]
