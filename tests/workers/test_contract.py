"""What every executor promises. Jobs are lambdas and closures, as workers cannot import tests."""

import os
import threading
import time
from concurrent.futures import wait
from contextlib import closing
from unittest.mock import patch

import dask
import numpy as np
import pytest
from clusters import wait_until
from distributed import LocalCluster
from inline import InlineExecutor
from tables import mixed_table

from autostack import workflows
from autostack.settings import Settings
from autostack.workers.cluster import DaskExecutor
from autostack.workers.executor import JobFailed, JobTimedOut
from autostack.workers.local import LocalExecutor

everywhere = pytest.mark.parametrize("executor", ["inline", "local", "dask"], indirect=True)
on_workers = pytest.mark.parametrize("executor", ["local", "dask"], indirect=True)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One worker process on this machine's loopback interface."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    unlimited = {name: value for name, value in os.environ.items() if "THREADS" not in name}
    with (
        patch.dict(os.environ, unlimited, clear=True),
        # With all tasks in the worker's queue, and none in the scheduler's, the order is exact.
        dask.config.set({"distributed.scheduler.worker-saturation": "inf"}),
        dask.config.set(temporary_directory=str(tmp_path_factory.mktemp("dask"))),
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
    ):
        yield cluster


@pytest.fixture
def executor(request):
    make = {
        "inline": InlineExecutor,
        "local": lambda: LocalExecutor(1),
        "dask": lambda: DaskExecutor(request.getfixturevalue("cluster").scheduler_address),
    }
    with closing(make[request.param]()) as executor:
        executor.share({"table": np.asfortranarray(np.arange(12.0).reshape(4, 3))})
        yield executor


def occupy(executor, folder):
    """Start a job that runs until the file `go` appears."""

    def job(shared):
        (folder / "started").touch()
        while not (folder / "go").exists():
            time.sleep(0.01)

    future = executor.submit(job)
    wait_until(lambda: (folder / "started").exists() and future.running())
    return future


@everywhere
def test_a_job_gets_the_shared_value_and_its_arguments(executor):
    future = executor.submit(lambda shared, row, k: shared["table"][row] * k, 1, 2)
    assert future.result(60).tolist() == [6, 8, 10]
    assert executor.capacity == 1


@everywhere
def test_large_arrays_travel_both_ways_and_can_be_written_to(executor):
    values = np.random.default_rng(0).random((1000, 500))
    result = executor.submit(lambda _, a: np.negative(a, out=a), values.copy()).result(60)
    np.testing.assert_array_equal(result, -values)
    assert result.flags.writeable


@everywhere
def test_a_class_that_cannot_be_imported_travels_both_ways(executor):
    class Learner:
        def fit(self):
            self.fitted = True
            return self

    fitted = executor.submit(lambda _, learner: learner.fit(), Learner()).result(60)
    assert type(fitted) is Learner
    assert fitted.fitted


@everywhere
def test_an_error_fails_only_its_job_and_is_told_in_one_line(executor):
    def job(shared):
        raise ValueError("no\n  rows")

    error = executor.submit(job).exception(60)
    assert (type(error), str(error)) == (JobFailed, "ValueError: no rows")
    assert "in job" in error.__notes__[0]
    assert executor.submit(lambda _: 1).result(60) == 1


@on_workers
def test_what_cannot_be_pickled_fails_only_its_job(executor):
    argument = executor.submit(lambda _, lock: 1, threading.Lock())
    result = executor.submit(lambda _: threading.Lock())
    for future in (argument, result):
        with pytest.raises(JobFailed, match="cannot pickle"):
            future.result(60)
    assert executor.submit(lambda _: 1).result(60) == 1


@on_workers
def test_shared_arrays_are_read_only(executor):
    with pytest.raises(JobFailed, match="read-only"):
        executor.submit(lambda shared: shared["table"].fill(0)).result(60)


@on_workers
def test_urgent_jobs_go_first_and_cancelled_ones_never(executor, tmp_path):
    def note(shared, name):
        with open(tmp_path / "order", "a") as file:
            file.write(name)

    first = occupy(executor, tmp_path)
    futures = {name: executor.submit(note, name, urgent=name.isupper()) for name in "abXcdY"}
    assert futures["b"].cancel()
    executor.abort(futures["d"])
    assert not first.cancel()
    assert wait([futures["b"], futures["d"]], 0).not_done == set()
    time.sleep(0.5)  # for all that to reach a scheduler
    (tmp_path / "go").touch()
    futures["c"].result(60)
    assert (tmp_path / "order").read_text() == "XYac"


@on_workers
def test_a_timeout_counts_from_the_start_and_frees_the_worker(executor):
    stuck = executor.submit(lambda _: time.sleep(600), timeout=1.5)
    behind = executor.submit(lambda shared: len(shared["table"]), timeout=1)
    assert isinstance(stuck.exception(60), JobTimedOut)
    assert behind.result(60) == 4


@on_workers
def test_abort_frees_the_worker(executor, tmp_path):
    stuck = occupy(executor, tmp_path)
    executor.abort(stuck)
    assert isinstance(stuck.exception(0), JobFailed)
    assert executor.submit(lambda _: 1).result(60) == 1


@on_workers
def test_close_settles_every_future(executor, tmp_path):
    running = occupy(executor, tmp_path)
    waiting = executor.submit(lambda _: 1)
    executor.close()
    assert isinstance(running.exception(0), JobFailed)
    assert waiting.cancelled()
    assert executor.submit(lambda _: 1).cancelled()


@on_workers
def test_a_job_has_one_blas_and_one_openmp_thread(executor):
    def pools(shared):
        import sklearn.ensemble  # noqa: F401
        from threadpoolctl import threadpool_info

        return {(pool["user_api"], pool["num_threads"]) for pool in threadpool_info()}

    assert executor.submit(pools).result(60) == {("blas", 1), ("openmp", 1)}


def test_a_search_on_a_cluster_has_the_trials_of_one_in_this_process(cluster):
    X, y = mixed_table("binary")
    space = {"slots": {"linear": {}, "naive_bayes": {}}}
    settings = Settings(trials=3, folds=3, space=space, cluster=cluster.scheduler_address)
    there = workflows.search(X, y, settings, tracking=False).result
    here = workflows.search(X, y, settings, tracking=False, executor=InlineExecutor()).result
    assert [trial.score for trial in there.trials] == [trial.score for trial in here.trials]
    np.testing.assert_allclose(there.model.predict_proba(X), here.model.predict_proba(X))
