import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import joblib
import numpy as np
import psutil
import pytest
from clusters import wait_until

from autostack.errors import AutostackError
from autostack.workers import local
from autostack.workers.executor import JobFailed
from autostack.workers.local import LocalExecutor

MB, GB = 10**6, 2**30


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(shared=None, n_workers=1, **options):
            executor = stack.enter_context(closing(LocalExecutor(n_workers, **options)))
            executor.share(shared)
            return executor

        yield start


def script(folder, body):
    """Start a program that has no `__main__` guard."""
    head = """
        import ctypes, os, subprocess, sys, time, warnings
        from autostack.workers.local import LocalExecutor
        executor = LocalExecutor(1)
        executor.share(None)
    """
    (folder / "main.py").write_text(textwrap.dedent(head) + textwrap.dedent(body))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "main.py"], cwd=folder, process_group=0, **pipes)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        (lambda _: os._exit(3), "the worker died (exit code 3)"),
        (lambda _: os.kill(os.getpid(), signal.SIGKILL), "the worker died (signal 9)"),
        (lambda _: os._exit(4) if os.fork() else time.sleep(600), "the worker died (exit code 4)"),
        (lambda _: sys.exit(2), "SystemExit: 2"),
    ],
)
def test_a_crash_costs_one_job_and_the_next_worker_has_the_shared_value(start, job, reason):
    executor = start("table")
    crash, after = executor.submit(job), executor.submit(lambda shared: shared)
    assert (type(crash.exception(60)), str(crash.exception())) == (JobFailed, reason)
    assert after.result(60) == "table"


def test_a_worker_that_dies_while_idle_costs_nothing(start):
    executor = start()
    pid = executor.submit(lambda _: os.getpid()).result(60)
    os.kill(pid, signal.SIGKILL)
    while not has_ended(pid):
        time.sleep(0.01)
    assert executor.submit(lambda _: os.getpid()).result(60) != pid


def test_memory_is_split_between_workers_and_the_shared_value_counts_once(start):
    executor = start(np.ones(200 * MB, np.uint8), n_workers=2, memory=500 * MB)
    readers = [executor.submit(lambda table: (table.max(), time.sleep(0.3))[0]) for _ in range(2)]
    assert [reader.result(60) for reader in readers] == [1, 1]
    greedy = executor.submit(lambda table: (table.copy(), time.sleep(600)))
    assert str(greedy.exception(60)) == "used more than 150.0 MB"


def test_a_timeout_leaves_out_the_imports_which_use_the_callers_path(start, tmp_path, monkeypatch):
    (tmp_path / "slow_import.py").write_text("import time; time.sleep(1); print('loaded')")
    monkeypatch.syspath_prepend(tmp_path)
    executor = start(preload=["slow_import"])
    assert executor.submit(lambda _: "slow_import" in sys.modules, timeout=0.8).result(60)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"preload": ["no_such_module"]}, "No module named 'no_such_module'"),
        ({"memory": MB}, "memory limit of 1.0 MB"),
        ({"shared": threading.Lock()}, "cannot pickle"),
    ],
)
def test_workers_that_cannot_start_say_why(start, options, cause):
    executor = start(**options)
    for _ in range(2):
        with pytest.raises(AutostackError, match=f"could not start.*{cause}"):
            executor.submit(lambda _: 1).result(60)


def test_close_leaves_no_process_and_no_open_file(start):
    this = psutil.Process()
    before = this.num_fds(), this.children(), dict(os.environ)
    executor = start(n_workers=2)
    executor.submit(lambda _: 1).result(60)
    executor.close()
    LocalExecutor(2).close()  # before its workers are up
    wait_until(lambda: (this.num_fds(), this.children(), dict(os.environ)) == before, 10)


def test_a_script_runs_once_stays_light_and_hears_nothing_from_learners(tmp_path):
    process = script(
        tmp_path,
        """
        class Learner:
            def fit(self):
                print("chatter", flush=True)
                os.write(2, b"chatter")
                warnings.warn("chatter")
                return self

        fitted = executor.submit(lambda _, learner: learner.fit(), Learner()).result()
        print(type(fitted) is Learner, "numpy" in sys.modules)
        """,
    )
    assert process.communicate(timeout=60) == ("True False\n", "")


def test_ctrl_c_reaches_only_the_coordinator(tmp_path):
    process = script(
        tmp_path,
        """
        import signal
        signal.signal(2, signal.default_int_handler)  # a shell's background jobs ignore it
        worker = executor.submit(lambda _: os.getpid()).result()
        try:
            os.kill(worker, 2)
            os.killpg(0, 2)
            time.sleep(60)
        except KeyboardInterrupt:
            print(executor.submit(lambda _: os.getpid()).result() == worker)
        """,
    )
    assert process.communicate(timeout=60) == ("True\n", "")


def test_a_worker_stuck_in_c_and_its_child_end_with_a_killed_coordinator(tmp_path):
    process = script(
        tmp_path,
        """
        def stuck(_):
            child = subprocess.Popen(["sleep", "100"])
            with open("pids", "w") as file:
                print(os.getpid(), child.pid, file=file)
            while True:
                ctypes.PyDLL(None).sleep(100)  # keeps the GIL

        executor.submit(stuck).result()
        """,
    )
    file = tmp_path / "pids"
    pids = [int(pid) for pid in wait_until(lambda: file.exists() and file.read_text()).split()]
    assert not any(map(has_ended, pids))
    process.kill()
    process.communicate()
    wait_until(lambda: all(map(has_ended, pids)), 10)


def test_a_job_is_not_blamed_for_a_suspended_coordinator(start, tmp_path, monkeypatch):
    def job(_):
        (tmp_path / "started").touch()
        while not (tmp_path / "go").exists():
            time.sleep(0.01)

    future, readings = start().submit(job, timeout=600), []
    wait_until((tmp_path / "started").exists)

    def an_hour_later():
        readings.append(time.monotonic() + 3_600)
        return readings[-1]

    monkeypatch.setattr(local, "time", SimpleNamespace(monotonic=an_hour_later))
    wait_until(lambda: len(readings) > 4)
    (tmp_path / "go").touch()
    assert future.exception(60) is None


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_under_an_address_limit_the_user_is_told_of_the_better_cap(tmp_path):
    process = script(
        tmp_path,
        """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))
        limited = LocalExecutor(1)
        limited.share(None)
        print(limited.submit(lambda _: bytearray(5 * 10**9)).exception())
        """,
    )
    printed, warned = process.communicate(timeout=60)
    assert printed == "ran out of memory\n"
    assert warned.count("4.0 GB (ulimit -v)") == warned.count("--memory") == 1


LAYOUTS = {
    "no control groups": ({}, 64 * GB),
    "version 2, unlimited": (
        {"self": "0::/", "memory.max": "max"},
        64 * GB,
    ),
    "version 2, limited by a parent": (
        {
            "self": "0::/pod/job",
            "pod/memory.max": 4 * GB,
            "pod/memory.stat": f"anon {GB}\nfile {2 * GB}\nshmem 0",
        },
        3 * GB,
    ),
    "version 1, in a container that sees its group as the root": (
        {
            "self": "4:cpu,cpuacct:/docker/a1\n3:memory:/docker/a1",
            "memory/memory.limit_in_bytes": 3 * GB,
            "memory/memory.stat": f"rss {GB}\ntotal_rss {GB}\ntotal_cache {GB}",
        },
        2 * GB,
    ),
    "version 1, unlimited": (
        {
            "self": "4:cpu:/\n3:memory:/",
            "memory/memory.limit_in_bytes": 2**63 - 4096,
        },
        64 * GB,
    ),
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """16 cores and 64 GB, with the control groups that are written to the folder."""
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GB))
    monkeypatch.setattr(local, "CGROUP_MOUNT", tmp_path)
    monkeypatch.setattr(local, "CGROUP_MEMBERSHIP", tmp_path / "self")
    return tmp_path


@pytest.mark.parametrize(("files", "memory"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_tightest_limit_holds(machine, files, memory):
    for name, text in files.items():
        (machine / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / name).write_text(f"{text}\n")
    assert local.available_memory() == memory


def test_little_memory_means_fewer_workers_by_default(machine):
    executor = LocalExecutor(memory=GB)
    assert executor.capacity == 2
    executor.close()


def test_one_worker_takes_the_gpu_jobs_while_another_passes_them(start, tmp_path):
    def hold(shared):
        while not (tmp_path / "go").exists():
            time.sleep(0.01)
        return os.getpid()

    executor = start(n_workers=2)
    on_gpu = [executor.submit(hold, gpu=True) for _ in range(3)]
    wait_until(on_gpu[0].running)
    other = executor.submit(lambda shared: os.getpid()).result(60)
    assert [job.running() for job in on_gpu] == [True, False, False]
    (tmp_path / "go").touch()
    [holder] = {job.result(60) for job in on_gpu}
    assert holder != other
