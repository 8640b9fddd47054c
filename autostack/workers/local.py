"""Jobs in fresh processes on this machine. Importing this module loads nothing heavy."""

import itertools
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import Empty, PriorityQueue
from typing import Any

import psutil

from autostack.errors import AutostackError
from autostack.formatting import size
from autostack.workers.executor import (
    Job,
    JobFailed,
    T,
    describe,
    failure_from,
    give_up,
    pack,
    spawn,
    timed_out,
    unpack,
)
from autostack.workers.process import FailedStart, Spans, WorkerProcess, nameless_file, write_shared

logger = logging.getLogger(__name__)

CGROUP_MOUNT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")

_WATCH_SECONDS = 0.05  # A fit can allocate only so much between two checks.
_SUSPENDED_SECONDS = 1.0  # A longer pause between two checks means that this process was stopped.
_STARTS_BEFORE_GIVING_UP = 3  # A start can fail by chance, as when the process is killed.
_LEAST_USEFUL_MEMORY = 512 * 2**20  # A worker needs this for its libraries and a modest fit.

_Place = tuple[int, int, Job]  # A job in the queue, after its rank and the order of its arrival.


class LocalExecutor:
    """An executor on worker processes, which are replaced when they die or have to be killed.

    The workers are fresh interpreters, since forking after OpenMP has run hangs the boosters. They
    never import the user's script, so it needs no `__main__` guard, and what learners print or warn
    is discarded. They map one read-only copy of the table, from a file with no name, and they end
    with the coordinator. Nothing is left behind, even after ``kill -9``.

    A worker that dies, runs out of time or passes its part of the memory fails that one job. Memory
    is read every 50 ms, and processes that a learner starts are not counted.

    All jobs that need a GPU go to one worker, so that a single process takes its memory. That is
    the first GPU that PyTorch sees. The worker runs other jobs when none of those waits.

    Parameters
    ----------
    n_workers : int, optional
        By default there is one for each core, and at most one for each 512 MiB of `memory`. Cores
        are counted by `joblib.cpu_count`, which follows a container's limits, CPU affinity and
        `LOKY_MAX_CPU_COUNT`.
    memory : int, optional
        The bytes that all workers may use: the shared value counts once, and the rest is split
        evenly. By default it is what is free now, within a container's limit.
    preload : sequence of str
        The modules that each worker imports as it starts. The constructor does not wait for that.
    least_memory : int, optional
        What to allow for each worker in place of 512 MiB. With ``--foundation`` it is 2.5 GiB.

    Notes
    -----
    Each worker is served by one thread of this process, which pickles its jobs and runs their
    callbacks. One more thread watches time and memory.

    Workers are tested on Linux only. On Windows, one that is stuck in C code with the GIL can
    outlive a killed coordinator.
    """

    def __init__(
        self,
        n_workers: int | None = None,
        memory: int | None = None,
        preload: Sequence[str] = (),
        least_memory: int = _LEAST_USEFUL_MEMORY,
    ) -> None:
        _warn_of_address_limit()
        self._memory = available_memory() if memory is None else memory
        if n_workers is None:
            from joblib import cpu_count

            n_workers = max(1, min(cpu_count(), self._memory // least_memory))
        self._seats = list(range(n_workers))  # The first that is still filled holds the GPU.
        self._preload = preload
        self._shared_file = nameless_file()
        self._shared_spans: Future[Spans] = Future()

        self._waiting: PriorityQueue[_Place] = PriorityQueue()
        self._waiting_for_gpu: PriorityQueue[_Place] = PriorityQueue()
        self._arrivals = itertools.count()
        self._closed = threading.Event()
        self._error: AutostackError | None = None  # Why no job can run, if that is so.

        self._lock = threading.Lock()
        self._watched_seconds = 0.0
        self._workers: set[WorkerProcess] = set()
        self._running: dict[WorkerProcess, tuple[Job, float]] = {}  # With the time of its start.
        self._threads = [spawn(self._keep_a_worker, seat) for seat in range(n_workers)]
        spawn(self._watch)

    @property
    def capacity(self) -> int:
        return len(self._seats)

    @property
    def gpus(self) -> int:
        from autostack.learners.networks import sees_gpu

        return int(sees_gpu())

    def share(self, shared: object) -> None:
        if self._shared_spans.set_running_or_notify_cancel():
            spawn(self._write_shared, shared)

    def submit(
        self,
        job: Callable[..., T],
        *args: Any,
        urgent: bool = False,
        timeout: float | None = None,
        gpu: bool = False,
    ) -> Future[T]:
        new = Job(job, args, timeout)
        queue = self._waiting_for_gpu if gpu else self._waiting
        self._enqueue(queue, (0 if urgent else 1, next(self._arrivals), new))
        return new

    def abort(self, future: Future[Any]) -> None:
        give_up(future)
        with self._lock:
            for worker, (job, _) in self._running.items():
                if job is future:
                    worker.kill()

    def close(self) -> None:
        self._closed.set()
        self._turn_away_waiting()
        self._shared_spans.cancel()
        with self._lock:
            running = [job for job, _ in self._running.values()]
        for job in running:  # Their callbacks run here, and may take the lock.
            give_up(job)
        with self._lock:
            for worker in self._workers:
                worker.kill()
        deadline = time.monotonic() + 0.5  # A thread may be held up in somebody's callback.
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))
        self._shared_file.close()

    def _write_shared(self, shared: object) -> None:
        try:
            self._shared_spans.set_result(write_shared(self._shared_file, shared))
        except Exception as error:
            self._shared_spans.set_exception(error)

    def _enqueue(self, queue: PriorityQueue[_Place], place: _Place) -> None:
        queue.put(place)
        if self._closed.is_set():
            self._turn_away_waiting()

    def _turn_away_waiting(self) -> None:
        """Cancel the waiting jobs, or fail them if the workers could not start."""
        for queue in (self._waiting, self._waiting_for_gpu):
            with suppress(Empty):
                while True:
                    *_, job = queue.get_nowait()
                    if self._error is None:
                        give_up(job)
                    else:
                        job.settle(error=self._error)

    def _memory_per_worker(self) -> float:
        """Return the private memory that one worker may use."""
        _, shared_size = self._shared_spans.result()[-1]
        return max(0, self._memory - shared_size) / max(1, self.capacity)

    def _keep_a_worker(self, seat: int) -> None:
        """Start one worker after another, until closed or until they keep failing to start."""
        failures = 0
        while not self._closed.is_set():
            try:
                self._run_a_worker(seat)
                failures = 0
            except Exception as error:
                failures += 1
                if failures == _STARTS_BEFORE_GIVING_UP:
                    cause = str(error) if isinstance(error, FailedStart) else describe(error)
                    self._retire(seat, cause)
                    return

    def _retire(self, seat: int, cause: str) -> None:
        """Go on with one worker fewer. When none is left, fail every job with the cause."""
        with self._lock:
            self._seats.remove(seat)
            was_last = self.capacity == 0
        if was_last and not self._closed.is_set():
            self._error = AutostackError(f"The workers could not start: {cause}")
            self._closed.set()
            self._turn_away_waiting()

    def _run_a_worker(self, seat: int) -> None:
        """Start a worker, and give it jobs for as long as it lives."""
        worker = WorkerProcess(self._preload, self._shared_file)
        with self._lock:
            self._workers.add(worker)
        try:
            if not self._closed.is_set():
                self._prepare(worker)
            while worker.alive and not self._closed.is_set():
                queue = self._waiting
                if seat == self._seats[0] and not self._waiting_for_gpu.empty():
                    queue = self._waiting_for_gpu
                with suppress(Empty):
                    place = queue.get(timeout=0.25)
                    *_, job = place
                    if not worker.alive:  # It died while idle, which must not cost a job.
                        self._enqueue(queue, place)
                    elif job.claim():
                        self._run(job, worker)
        finally:
            with self._lock:
                self._workers.remove(worker)
            worker.close()

    def _prepare(self, worker: WorkerProcess) -> None:
        """Wait until a worker has the shared value, and check that it has memory left to fit."""
        worker.load_shared(self._shared_spans.result())
        needed, allowed = worker.private_memory(), self._memory_per_worker()
        if needed > allowed:
            raise FailedStart(
                f"each needs {size(needed)} before it fits anything, and the memory limit "
                f"of {size(self._memory)} leaves it {size(allowed)}."
            )

    def _run(self, job: Job, worker: WorkerProcess) -> None:
        """Send a worker a job, and settle the job with the reply."""
        try:
            request = pack(job.call)
            with self._lock:
                if job.done():  # It was aborted while it was pickled.
                    return
                self._running[worker] = job, self._watched_seconds
            try:
                reply = worker.exchange(request)
            finally:
                with self._lock:
                    del self._running[worker]
            job.settle(*unpack(reply))
        except JobFailed as death:
            job.settle(error=death)
        except Exception as error:  # The job does not pickle, or its result does not load.
            job.settle(error=failure_from(error))

    def _watch(self) -> None:
        """Stop each job that passes its timeout or its memory.

        A job is not blamed for the time in which this whole process was suspended.
        """
        checked_at = time.monotonic()
        while not self._closed.wait(_WATCH_SECONDS):
            self._watched_seconds += min(time.monotonic() - checked_at, _SUSPENDED_SECONDS)
            checked_at = time.monotonic()
            with self._lock:
                running = list(self._running.items())
            for worker, (job, started) in running:
                allowed = self._memory_per_worker()
                if job.timeout is not None and self._watched_seconds - started > job.timeout:
                    self._stop(job, timed_out(job.timeout))
                elif worker.private_memory() > allowed:
                    self._stop(job, JobFailed(f"used more than {size(allowed)}"))
                elif not worker.alive:
                    worker.kill()  # A process that it forked may be holding its pipe open.

    def _stop(self, job: Job, reason: JobFailed) -> None:
        """Fail a job with this reason, and kill its worker."""
        job.settle(error=reason)
        self.abort(job)


def available_memory() -> int:
    """Measure the bytes that can be allocated without swapping or passing a container's limit."""
    limits = [psutil.virtual_memory().available]
    for group in _memory_control_groups():
        limit = _text_of(group / "memory.max") or _text_of(group / "memory.limit_in_bytes")
        if limit.isdigit():
            limits.append(int(limit) - _memory_held(group))
    return max(0, min(limits))


def _memory_held(group: Path) -> int:
    """Read what a control group uses, leaving out the file cache, which the kernel gives back."""
    words = _text_of(group / "memory.stat").split()
    stat = dict(zip(words[::2], words[1::2], strict=True))
    return sum(int(stat.get(key, 0)) for key in ("anon", "shmem", "total_rss", "total_shmem"))


def _memory_control_groups() -> Iterator[Path]:
    """Yield the folders of this process's control group and its ancestors, whose limits apply."""
    for line in _text_of(CGROUP_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # Version 2 has one tree for all controllers.
            mount = CGROUP_MOUNT
        elif "memory" in controllers.split(","):
            mount = CGROUP_MOUNT / "memory"
        else:
            continue
        group = Path(path.lstrip("/"))
        yield from (mount / folder for folder in (group, *group.parents))


def _text_of(file: Path) -> str:
    try:
        return file.read_text().strip()
    except OSError:
        return ""


def _warn_of_address_limit() -> None:
    """Warn under ``ulimit -v``, where a library may crash or hang with no message of its own."""
    if sys.platform != "linux":
        return
    limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
    if limit != psutil.RLIM_INFINITY:
        logger.warning(
            "This process may address only %s (ulimit -v). That counts memory which libraries "
            "reserve and never use, so fits may fail. To cap their memory, give --memory instead.",
            size(limit),
        )
