"""What every executor promises. Jobs are lambdas and closures, as workers cannot import tests."""

import threading
import time
from concurrent.futures import wait
from contextlib import closing

import numpy as np
import pytest
from clusters import running_cluster, wait_until
from inline import InlineExecutor

from autostack.workers.cluster import DaskExecutor
from autostack.workers.executor import JobFailed, JobTimedOut
from autostack.workers.local import LocalExecutor

DASK = pytest.param("dask", marks=pytest.mark.slow)
everywhere = pytest.mark.parametrize("executor", ["inline", "local", DASK], indirect=True)
on_workers = pytest.mark.parametrize("executor", ["local", DASK], indirect=True)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    env = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    # By default a worker is given its next task early, and an urgent one cannot overtake that.
    env["DASK_DISTRIBUTED__SCHEDULER__WORKER_SATURATION"] = "1.0"
    with running_cluster(tmp_path_factory.mktemp("dask"), workers=1, env=env) as cluster:
        yield cluster


@pytest.fixture
def executor(request):
    make = {
        "inline": InlineExecutor,
        "local": lambda: LocalExecutor(1),
        "dask": lambda: DaskExecutor(request.getfixturevalue("cluster").address),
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
