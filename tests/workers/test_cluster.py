import logging
import os
import signal
import socket
import sys
import time
import traceback
import uuid
from contextlib import closing

import distributed
import pytest
from clusters import dask_cluster, running_cluster, wait_until  # noqa: F401

from autostack.errors import AutostackError
from autostack.workers.cluster import DaskExecutor
from autostack.workers.executor import JobFailed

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


def pretend_to_have(cluster, package, version):
    def patch():
        real = distributed.versions.get_package_info
        distributed.versions.get_package_info = lambda names: real(names) | {package: version}

    cluster.client.run(patch)


def test_without_dask_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(AutostackError, match=r"pip install .dask\[distributed\]"):
        DaskExecutor("tcp://127.0.0.1:1")


def test_an_unreachable_scheduler_is_named_without_credentials(monkeypatch, caplog):
    monkeypatch.setattr("autostack.workers.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unused.getsockname()[1]}"
        address = f"tcp://me:s3cret@/?s3cret@{place}?token=s3cret"
        with pytest.raises(AutostackError, match=f"Cannot reach .*tcp://{place}") as raised:
            DaskExecutor(address)
    assert "s3cret" not in "".join(traceback.format_exception(raised.value)) + caplog.text


@slow
def test_problems_are_reported_before_any_job(tmp_path, monkeypatch):
    monkeypatch.setattr("autostack.workers.cluster.FIRST_WORKER_SECONDS", 1)
    with running_cluster(tmp_path, workers=0) as cluster:
        with pytest.raises(AutostackError, match="has no workers"):
            DaskExecutor(cluster.address)
        cluster.add_workers()
        pretend_to_have(cluster, "lightgbm", "0.1")
        with pytest.raises(AutostackError, match=r"has lightgbm 0\.1, and this machine has"):
            DaskExecutor(cluster.address)
        pretend_to_have(cluster, "python", "3.2.1.final.0")
        with pytest.raises(AutostackError, match=r"has Python 3\.2,"):
            DaskExecutor(cluster.address)


@slow
def test_a_worker_whose_versions_were_not_checked_runs_no_job(cluster, executor):
    pretend_to_have(cluster, "autostack", None)
    with pytest.raises(AutostackError, match="has no autostack"):
        executor.submit(lambda _: 1).result(60)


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
    endless = [each.submit(lambda _: time.sleep(600)) for each in (ours, theirs)]
    wait_until(lambda: all(future.running() for future in endless))
    ours.close()
    theirs.close()
    wait_until(lambda: tasks_on(cluster) == 0)
    for worker in cluster.client.nthreads():
        assert cluster.client.submit(abs, -1, workers=worker, pure=False).result(60) == 1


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
@pytest.mark.parametrize("how", ["killed", "retired"])
def test_a_job_lost_with_its_worker_runs_again(cluster, executor, tmp_path, how):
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
        os.kill(pid, signal.SIGKILL)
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
def test_an_adaptive_cluster_grows_from_nothing_to_meet_the_jobs():
    options = {"processes": False, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        cluster.adapt(minimum=0, maximum=4, interval="200ms", target_duration="1s")
        with cluster.get_client() as client, closing(DaskExecutor(client)) as executor:
            executor.share(None)
            for _ in range(20):
                executor.submit(lambda _: time.sleep(30))
            wait_until(lambda: executor.capacity == 4)


@slow
@pytest.mark.parametrize("lost", ["scheduler", "workers"])
def test_losing_the_cluster_is_an_error_on_every_future(
    cluster, executor, monkeypatch, caplog, lost
):
    futures = [executor.submit(lambda _: time.sleep(600)) for _ in range(4)]
    wait_until(lambda: any(future.running() for future in futures))
    for process in [cluster.scheduler] if lost == "scheduler" else cluster.workers:
        process.kill()
    message = "Lost the connection" if lost == "scheduler" else "last copy of the table"
    for future in [*futures, executor.submit(lambda _: 1)]:
        with pytest.raises(AutostackError, match=message):
            future.result(60)
    monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
    executor.close()
    assert not [record for record in caplog.records if record.exc_info]


@slow
def test_gpu_jobs_run_only_on_a_worker_that_declares_one(tmp_path):
    with running_cluster(tmp_path, workers=1) as cluster:
        [holder] = cluster.add_workers(resources="GPU=1")
        with closing(DaskExecutor(cluster.address)) as executor:
            executor.share("table")
            assert (executor.capacity, executor.gpus) == (2, 1)
            jobs = [executor.submit(lambda shared: os.getpid(), gpu=True) for _ in range(8)]
            assert {job.result(60) for job in jobs} == {holder.pid}
