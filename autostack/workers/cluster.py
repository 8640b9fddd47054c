"""Fits on an existing Dask cluster.

Jobs wait in our own queue, and each goes to one particular worker when that has a free thread.
So the order holds, a waiting job can be cancelled, and we decide how often a job is tried, whatever
the scheduler's settings. All that we keep on the cluster is Dask futures, which the scheduler
drops even if this process is killed.
"""

import logging
import sys
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError, wait
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from autostack.errors import AutostackError
from autostack.workers import cluster_checks as checks
from autostack.workers.cluster_task import Parcel, run_job
from autostack.workers.executor import JobFailed, T
from autostack.workers.jobs import (
    ABORTED,
    Job,
    JobQueue,
    describe,
    failure_from,
    give_up,
    spawn,
    timed_out,
)

if TYPE_CHECKING:
    import distributed

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_SILENT_SECONDS = 10
_NO_WORKER_SECONDS = 300
_TRIES = 2
_LARGE_CALL_BYTES = 2**20
_UPLOADS_AT_ONCE = 4


@dataclass(eq=False)
class _Worker:
    """A Dask worker, as far as this search is concerned."""

    address: str
    threads: int
    approved: bool = False
    gone: bool = False
    table: "distributed.Future | None" = None
    heartbeat: float = 0  # on the scheduler's clock
    heard_at: float = field(default_factory=time.monotonic)
    retrying: threading.Lock = field(default_factory=threading.Lock)

    @property
    def has_table(self) -> bool:
        return self.table is not None and self.table.status == "finished"

    @property
    def usable(self) -> bool:
        return self.has_table and not self.gone

    @property
    def silent(self) -> bool:
        return time.monotonic() - self.heard_at > _SILENT_SECONDS


class DaskExecutor:
    """Runs jobs on the workers of a Dask cluster, given as an address or a client.

    The constructor raises `AutostackError` unless there are workers, and all of them have our
    versions and can import the modules in `imports`. A client that is passed in stays open.
    """

    def __init__(self, cluster: "str | distributed.Client", *, imports: Sequence[str] = ()) -> None:
        self._owns_client = isinstance(cluster, str)
        self._client = checks.connect(cluster) if isinstance(cluster, str) else cluster
        if getattr(self._client, "status", None) != "running" or self._client.asynchronous:
            raise AutostackError("A cluster is an address, or an open, synchronous Dask client.")
        self._address = checks.without_credentials(self._client.scheduler.address)
        self._imports = imports
        self._queue = JobQueue()
        self._running: set[Job] = set()
        self._workers: dict[str, _Worker] = {}
        self._table: Future[Parcel] = Future()
        self._uploads = threading.Semaphore(_UPLOADS_AT_ONCE)
        self._stopped: Future[Exception] = Future()  # with what unfinished jobs are told
        try:
            self._check_cluster()
        except BaseException:
            self.close()
            raise
        for worker in list(self._workers.values()):
            spawn(self._enlist, worker)
        spawn(self._watch)

    @property
    def capacity(self) -> int:
        """At least 1: while there is no worker, a job waits for one."""
        workers = list(self._workers.values())
        return max(1, sum(w.threads for w in workers if w.approved and not w.gone))

    def share(self, shared: object) -> None:
        if self._table.set_running_or_notify_cancel():
            spawn(self._pack_table, shared)

    def submit(
        self, job: Callable[..., T], *args: Any, urgent: bool = False, timeout: float | None = None
    ) -> Future[T]:
        return self._queue.put(Job(job, args, urgent, timeout))

    def abort(self, future: Future[Any]) -> None:
        """A job that has started is abandoned: it runs on, but its slot is free."""
        give_up(future)

    def close(self) -> None:
        self._stop(None)
        if self._owns_client:
            spawn(self._client.close).join(2)  # it would wait long for a scheduler that has gone

    def _stop(self, error: AutostackError | None) -> None:
        with suppress(InvalidStateError):
            self._stopped.set_result(error or JobFailed(ABORTED))
        self._queue.close(error)
        self._table.cancel()
        for job in list(self._running):
            job.fail(self._stopped.result())
        for worker in list(self._workers.values()):
            self._dismiss(worker)

    def _scheduler_lost(self) -> AutostackError:
        return AutostackError(f"Lost the connection to the Dask scheduler at {self._address}.")

    def _check_cluster(self) -> None:
        deadline = time.monotonic() + checks.CONNECT_SECONDS  # workers may be on their way
        try:
            while not self._find_new_workers() and time.monotonic() < deadline:
                time.sleep(0.1)
            problems = checks.find_problems(self._client, list(self._workers), self._imports)
        except OSError:
            raise AutostackError(f"The Dask cluster at {self._address} does not answer.") from None
        if not problems:
            raise AutostackError(
                f"The Dask cluster at {self._address} has no workers. "
                f"Start one with: dask worker {self._address}"
            )
        for address, problem in problems.items():
            if problem:
                raise AutostackError(problem)
            self._workers[address].approved = True

    def _pack_table(self, shared: object) -> None:
        try:
            self._table.set_result(Parcel(shared))
        except Exception as error:
            self._stop(AutostackError(f"The data cannot be sent to workers: {describe(error)}"))
            self._table.set_exception(error)

    def _watch(self) -> None:
        """Follow workers as they come and go, and notice when the cluster is of no more use."""
        had_worker_at = time.monotonic()
        while not wait([self._stopped], _POLL_SECONDS).done:
            try:
                for worker in self._find_new_workers():
                    spawn(self._enlist, worker)
            except Exception:
                self._stop(self._scheduler_lost())
            if not self._table.done() or any(w.usable for w in self._workers.values()):
                had_worker_at = time.monotonic()
            elif time.monotonic() - had_worker_at > _NO_WORKER_SECONDS:
                self._stop(
                    AutostackError(
                        f"The Dask cluster at {self._address} has had no usable worker "
                        f"for {_NO_WORKER_SECONDS} s."
                    )
                )

    def _find_new_workers(self) -> list[_Worker]:
        listed = checks.list_workers(self._client)
        for address, worker in list(self._workers.items()):
            if address not in listed or worker.gone:
                self._dismiss(self._workers.pop(address))
            elif worker.heartbeat != listed[address]["last_seen"]:
                worker.heartbeat, worker.heard_at = listed[address]["last_seen"], time.monotonic()
        new = [_Worker(a, info["nthreads"]) for a, info in listed.items() if a not in self._workers]
        self._workers.update({worker.address: worker for worker in new})
        return new

    def _enlist(self, worker: _Worker) -> None:
        """Check a worker, send it the table, and start feeding each of its threads."""
        try:
            if not worker.approved:
                problems = checks.find_problems(self._client, [worker.address], self._imports)
                if problem := problems[worker.address]:
                    logger.warning("%s The search goes on without that worker.", problem)
                    return
                worker.approved = True
            table = self._table.result()
            with self._uploads:
                # A copy under its own key: Dask thins out the replicas of a shared one.
                worker.table = self._client.scatter(table, workers=[worker.address], hash=False)
        except Exception:
            worker.gone = True  # if it is still listed, it will be found and tried again
            return
        for thread in [spawn(self._feed, worker) for _ in range(worker.threads)]:
            thread.join()
        self._dismiss(worker)

    def _dismiss(self, worker: _Worker) -> None:
        worker.gone = True
        if worker.table is not None:
            worker.table.release()

    def _feed(self, worker: _Worker) -> None:
        while worker.usable and not self._stopped.done():
            if worker.silent:
                time.sleep(_POLL_SECONDS)
            elif job := self._queue.take(wait=_POLL_SECONDS):
                self._running.add(job)
                # One retry at a time, so that a bystander does not die twice with the culprit.
                with worker.retrying if job.workers_lost else nullcontext():
                    self._run(job, worker)
                self._running.remove(job)
                if not job.future.done():
                    self._queue.put_back(job)
        if self._client.status != "running":
            self._stop(self._scheduler_lost())

    def _run(self, job: Job, worker: _Worker) -> None:
        """Settle the job, unless it should be tried on another worker."""
        try:
            call = Parcel((job.function, job.args))
        except Exception as error:
            job.fail(failure_from(error))
            return
        if job.future.done() or not worker.usable:
            return
        try:
            outcome = self._await_task(job, call, worker)
        except Exception as error:
            self._count_loss(job, worker, error)
            return
        try:
            if outcome is not None:
                job.settle(*outcome.open())
        except Exception as error:
            job.fail(failure_from(error))

    def _await_task(self, job: Job, call: Parcel, worker: _Worker) -> Parcel | None:
        """The task's outcome, or None if the job was given up or its worker retired."""
        key = f"autostack-{uuid.uuid4().hex}"
        there = [worker.address]
        if sys.getsizeof(call) > _LARGE_CALL_BYTES:  # or Dask warns of a large graph
            call = self._client.scatter(call, workers=there, hash=False)
        task = self._client.submit(run_job, worker.table, call, job.timeout, key=key, workers=there)
        sent, wake = time.monotonic(), threading.Event()
        task.add_done_callback(lambda _: wake.set())
        job.future.add_done_callback(lambda _: wake.set())
        try:
            while not wake.wait(_POLL_SECONDS) and not worker.gone:
                # The worker keeps the time, unless a job has frozen it by holding the GIL.
                if job.timeout and worker.silent and time.monotonic() - sent > job.timeout:
                    job.fail(timed_out(job.timeout))
            return task.result() if task.done() and not job.future.done() else None
        finally:
            task.release()

    def _count_loss(self, job: Job, worker: _Worker, error: Exception) -> None:
        worker.gone = True
        if self._client.status != "running":
            self._stop(self._scheduler_lost())
            return
        job.workers_lost += 1
        if job.workers_lost == _TRIES:
            failure = JobFailed(f"the worker died, in each of {_TRIES} tries")
            failure.add_note(describe(error))
            job.fail(failure)
