"""Fits in fresh processes on this machine. Importing this module loads nothing heavy."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from autostack.errors import AutostackError
from autostack.workers import transport
from autostack.workers.executor import JobFailed, T
from autostack.workers.jobs import Job, describe, failure_from, give_up, spawn, timed_out
from autostack.workers.local.process import WorkerLost, WorkerProcess
from autostack.workers.local.resources import available_memory, format_bytes
from autostack.workers.local.waiting import JobQueue

_WATCH_SECONDS = 0.05
_LONGEST_BLINK = 1.0  # between two looks
_STARTS_BEFORE_GIVING_UP = 3
_LEAST_USEFUL_MEMORY = 512 * 2**20


class _FailedStart(Exception):
    """A worker did not get as far as taking jobs."""


class LocalExecutor:
    """Worker processes with one thread each, replaced when they die or have to be killed.

    The constructor returns at once, while the workers import the modules in `preload`. `memory`
    is in bytes, over all workers: the shared value counts once, and the rest is split evenly.
    By default it is what is free now, and there is a worker per core as far as memory allows.

    Each worker is served by a thread of this process, which pickles its jobs and runs the futures'
    callbacks. One more thread watches time and memory.
    """

    def __init__(
        self, n_workers: int | None = None, memory: int | None = None, preload: Sequence[str] = ()
    ) -> None:
        self._memory = available_memory() if memory is None else memory
        if n_workers is None:
            from joblib import cpu_count

            n_workers = max(1, min(cpu_count(), self._memory // _LEAST_USEFUL_MEMORY))
        if n_workers < 1:
            raise AutostackError(f"The number of workers must be at least 1, not {n_workers}.")
        self._capacity = n_workers
        self._preload = preload
        self._queue = JobQueue()
        self._closed = threading.Event()

        self._shared_file = transport.nameless_file()
        self._layout: Future[transport.Layout] = Future()

        self._lock = threading.Lock()
        self._awake = 0.0  # the seconds for which the watch has run
        self._workers: set[WorkerProcess] = set()
        self._running: dict[WorkerProcess, tuple[Job, float]] = {}  # with the time it started
        self._threads = [spawn(self._keep_a_worker) for _ in range(n_workers)]
        spawn(self._watch)

    @property
    def capacity(self) -> int:
        return self._capacity

    def share(self, shared: object) -> None:
        """The workers get its numpy arrays read-only, in memory that they all map."""
        if self._layout.set_running_or_notify_cancel():
            spawn(lambda: self._store(shared))

    def submit(
        self, job: Callable[..., T], *args: Any, urgent: bool = False, timeout: float | None = None
    ) -> Future[T]:
        return self._queue.put(Job(job, args, urgent, timeout))

    def abort(self, future: Future[Any]) -> None:
        give_up(future)
        with self._lock:
            for worker, (job, _) in self._running.items():
                if job.future is future:
                    worker.kill()

    def close(self) -> None:
        self._closed.set()
        self._queue.close()
        self._layout.cancel()
        with self._lock:
            running = [job for job, _ in self._running.values()]
        for job in running:
            give_up(job.future)
        with self._lock:
            for worker in self._workers:
                worker.kill()
        deadline = time.monotonic() + 0.5  # a thread may be held up in somebody's callback
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))
        self._shared_file.close()

    def _store(self, shared: object) -> None:
        try:
            self._layout.set_result(transport.store(self._shared_file, shared))
        except Exception as error:
            self._layout.set_exception(error)

    def _allowance(self) -> float:
        """The private memory that one worker may use."""
        shared_size = self._layout.result()[-1][1]
        return max(0, self._memory - shared_size) / max(1, self._capacity)

    def _keep_a_worker(self) -> None:
        """Start one worker after another, until closed or until they keep failing to start."""
        failures = 0
        while not self._closed.is_set():
            try:
                self._live_one_life()
                failures = 0
            except Exception as error:
                failures += 1
                if failures == _STARTS_BEFORE_GIVING_UP:
                    self._retire(str(error) if type(error) is _FailedStart else describe(error))
                    return

    def _retire(self, cause: str) -> None:
        with self._lock:
            self._capacity -= 1
            was_last = self._capacity == 0
        if was_last:
            self._queue.close(AutostackError(f"The workers could not start: {cause}"))

    def _live_one_life(self) -> None:
        worker = WorkerProcess(self._preload, self._shared_file)
        with self._lock:
            self._workers.add(worker)
        try:
            if not self._closed.is_set():
                self._prepare(worker)
            while worker.alive and not self._closed.is_set():
                if job := self._queue.take(wait=0.25):
                    self._run(job, worker)
        finally:
            with self._lock:
                self._workers.remove(worker)
            worker.close()

    def _prepare(self, worker: WorkerProcess) -> None:
        try:
            worker.load_shared(self._layout.result())
        except WorkerLost:
            raise _FailedStart(worker.cause_of_failed_start()) from None
        if (needed := worker.private_memory()) > (allowed := self._allowance()):
            raise _FailedStart(
                f"each needs {format_bytes(needed)} before it fits anything, and the memory limit "
                f"of {format_bytes(self._memory)} leaves it {format_bytes(allowed)}."
            )

    def _run(self, job: Job, worker: WorkerProcess) -> None:
        try:
            reply = self._exchange(job, worker)
            if reply is not None:
                job.settle(*transport.unpack(reply))
        except WorkerLost as lost:
            cause = worker.cause_of_death()
            if lost.had_job:
                job.fail(JobFailed(cause))
            elif not job.future.done():
                self._queue.put_back(job)
        except Exception as error:  # the job does not pickle, or its result does not load
            job.fail(failure_from(error))

    def _exchange(self, job: Job, worker: WorkerProcess) -> transport.Frames | None:
        request = transport.pack((job.function, job.args))
        with self._lock:
            if job.future.done():  # aborted while it was pickled
                return None
            self._running[worker] = job, self._awake
        try:
            return worker.run(request)
        except MemoryError:
            worker.kill()  # the rest of its reply is still in the pipe
            raise
        finally:
            with self._lock:
                del self._running[worker]

    def _watch(self) -> None:
        looked_at = time.monotonic()
        while not self._closed.wait(_WATCH_SECONDS):
            # A job is not blamed for a time in which the whole program stood still.
            self._awake += min(time.monotonic() - looked_at, _LONGEST_BLINK)
            looked_at = time.monotonic()
            with self._lock:
                running = list(self._running.items())
            for worker, (job, started) in running:
                if job.timeout is not None and self._awake - started > job.timeout:
                    self._stop(job, timed_out(job.timeout))
                elif worker.private_memory() > (allowed := self._allowance()):
                    self._stop(job, JobFailed(f"used more than {format_bytes(allowed)}"))
                elif not worker.alive:
                    worker.kill()  # a process that it forked may be holding its pipe open

    def _stop(self, job: Job, reason: JobFailed) -> None:
        job.fail(reason)
        self.abort(job.future)
