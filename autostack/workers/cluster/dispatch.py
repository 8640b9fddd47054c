"""Jobs as Dask tasks.

The scheduler queues them by priority, places them, copies the table between workers, and runs them
again when a worker dies. Left to us is what it would wait for without end: a task on a worker that
is paused or silent, and a table whose last copy is lost. All that we keep on the cluster is
futures, which the scheduler drops even if this process is killed.
"""

import asyncio
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from autostack.errors import AutostackError
from autostack.workers.cluster import checks
from autostack.workers.cluster.roster import Roster
from autostack.workers.cluster.table import SharedTable
from autostack.workers.cluster.task import Parcel, Terms, run_job
from autostack.workers.executor import JobFailed, T
from autostack.workers.jobs import Job, describe, failure_from, give_up, spawn, timed_out

if TYPE_CHECKING:
    import distributed

WATCH_SECONDS = 1.0
MOST_TRIES = 4  # as many as Dask gives a task by default
LARGE_CALL_BYTES = 2**20


@dataclass(eq=False)
class _Placement:
    """Where a job stands on the cluster."""

    job: Job
    task: "distributed.Future | None" = None  # None while it waits to be sent
    worker: str | None = None  # on which the task has started
    started_at: float = 0.0
    tries: int = 0


class DaskExecutor:
    """Runs jobs on the workers of a Dask cluster, given as an address or a client.

    The constructor raises `AutostackError` unless there are workers, and all of them have our
    versions and can import the modules in `imports`. A client that is passed in stays open.

    One thread owns the placements, and takes its steps from a queue. Another watches the cluster,
    and makes the calls that can block.
    """

    def __init__(self, cluster: "str | distributed.Client", *, imports: Sequence[str] = ()) -> None:
        self._owns_client = isinstance(cluster, str)
        self._client = checks.connect(cluster) if isinstance(cluster, str) else cluster
        if getattr(self._client, "status", None) != "running" or self._client.asynchronous:
            raise AutostackError("A cluster is an address, or an open, synchronous Dask client.")
        self._loop = self._client.loop.asyncio_loop  # type: ignore[union-attr]
        self._roster = Roster(self._client, imports)
        try:
            self._roster.check_at_start()
        except BaseException:
            self._disconnect()
            raise
        self._terms = Terms(_new_key(), checks.versions())
        self._shared: Future[object] = Future()
        self._table: distributed.Future | None = None
        self._placements: dict[Job, _Placement] = {}
        self._by_key: dict[str, _Placement] = {}
        self._steps: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._turned_down = threading.Event()  # a worker gave a job back

        self._lock = threading.RLock()  # for the futures' states, and what follows
        self._unsettled: set[Job] = set()
        self._stopped = threading.Event()
        self._error: AutostackError | None = None

        self._client.subscribe_topic(
            self._terms.topic, lambda event: self._post(self._note_start, *event[1])
        )
        spawn(self._guarded, self._take_steps)
        spawn(self._guarded, self._watch)

    @property
    def capacity(self) -> int:
        """At least 1: while there is no worker, a job waits for one."""
        return max(1, self._roster.threads)

    def share(self, shared: object) -> None:
        if self._shared.set_running_or_notify_cancel():
            self._shared.set_result(shared)

    def submit(
        self, job: Callable[..., T], *args: Any, urgent: bool = False, timeout: float | None = None
    ) -> Future[T]:
        new = Job(job, args, urgent, timeout)
        with self._lock:
            self._unsettled.add(new)
            self._post(self._accept, new)
            new.future.add_done_callback(lambda _: self._settled(new))
            if self._stopped.is_set():
                self._turn_away(new)
        return new.future

    def abort(self, future: Future[Any]) -> None:
        """A job that has started is abandoned: it runs on, but its slot is free."""
        give_up(future)

    def close(self) -> None:
        self._stop(None)
        self._disconnect()

    def _disconnect(self) -> None:
        self._roster.close()
        if self._owns_client:
            checks.disconnect(self._client)

    def _stop(self, error: AutostackError | None) -> None:
        with self._lock:
            if self._stopped.is_set():
                return
            self._error = error
            self._stopped.set()
            self._shared.cancel()
            for job in list(self._unsettled):
                self._turn_away(job)
        self._steps.put(None)

    def _turn_away(self, job: Job) -> None:
        if self._error is None:
            give_up(job.future)
        else:
            job.fail(self._error)

    def _guarded(self, work: Callable[[], None]) -> None:
        """Whatever ends one of our threads ends every job too, so that nobody waits for ever."""
        try:
            work()
        except AutostackError as error:
            self._stop(error)
        except Exception as error:
            if isinstance(error, OSError) or self._client.status != "running":
                self._stop(self._scheduler_lost())
            self._stop(AutostackError(f"Cannot run fits on the Dask cluster: {describe(error)}"))

    def _scheduler_lost(self) -> AutostackError:
        address = self._roster.address
        return AutostackError(f"Lost the connection to the Dask scheduler at {address}.")

    def _post(self, step: Callable[..., None], *args: object) -> None:
        self._steps.put(partial(step, *args))

    def _settled(self, job: Job) -> None:
        with self._lock:
            self._unsettled.remove(job)
            if job.future.cancelled():
                job.claim()
        self._post(self._forget, job)

    def _watch(self) -> None:
        roster = self._roster
        table = SharedTable(self._client, roster, self._shared.result())
        while not self._stopped.is_set():
            roster.refresh()
            roster.check_for_workers()
            if self._turned_down.is_set():
                self._turned_down.clear()
                roster.leave_out_unfit()
            if table.renew():
                self._post(self._use_table, table.future)
            self._post(self._rescue, roster.held_keys(), roster.silent)
            self._stopped.wait(WATCH_SECONDS)

    # What follows runs in the thread that owns the placements.

    def _take_steps(self) -> None:
        while step := self._steps.get():
            step()
        self._table = None
        if self._client.status == "running":
            self._client.unsubscribe_topic(self._terms.topic)

    def _accept(self, job: Job) -> None:
        self._placements[job] = _Placement(job)
        self._send(self._placements[job])

    def _forget(self, job: Job) -> None:
        self._withdraw(self._placements.pop(job))

    def _withdraw(self, placement: _Placement) -> None:
        if placement.task is not None:
            del self._by_key[str(placement.task.key)]
            placement.task.release()
        placement.task = placement.worker = None

    def _send(self, placement: _Placement, workers: list[str] | None = None) -> None:
        from dask.task_spec import Task, TaskRef

        self._withdraw(placement)
        job, key = placement.job, _new_key()
        if self._table is None or job.future.done():
            return
        try:
            call = Parcel((job.function, job.args))
        except Exception as error:
            job.fail(failure_from(error))
            return
        # A data producer waits in the scheduler's queue for any free thread. Another task would
        # go at once to a worker that has the table, however busy.
        arguments = TaskRef(self._table.key), call, job.timeout, self._terms
        graph = {key: Task(key, run_job, *arguments, _data_producer=True)}
        large = sys.getsizeof(call) > LARGE_CALL_BYTES  # Dask's advice on that is not for users
        with warnings.catch_warnings(action="ignore") if large else nullcontext():
            placement.task = self._client.get(
                graph,
                key,
                sync=False,
                priority=int(job.urgent),
                fifo_timeout=0,
                workers=workers,
                allow_other_workers=workers is not None,
            )
        self._by_key[key] = placement
        fetch = self._client.gather(placement.task, asynchronous=True)
        fetched = asyncio.run_coroutine_threadsafe(fetch, self._loop)
        fetched.add_done_callback(partial(self._post, self._receive, key))

    def _note_start(self, key: str, worker: str) -> None:
        if placement := self._by_key.get(key):
            placement.worker, placement.started_at = worker, time.monotonic()
            placement.tries += 1
            with self._lock:
                if not placement.job.future.done():
                    placement.job.claim()

    def _receive(self, key: str, fetched: Future[Parcel | None]) -> None:
        from distributed import KilledWorker

        if (placement := self._by_key.get(key)) is None:
            return
        if self._client.status != "running":
            raise self._scheduler_lost()
        job, error = placement.job, None if fetched.cancelled() else fetched.exception()
        if error is None and not fetched.cancelled() and (outcome := fetched.result()):
            try:
                job.settle(*outcome.open())
            except Exception as unreadable:
                job.fail(failure_from(unreadable))
            return
        # Else its workers died, the table was lost, or the worker is unfit for our jobs.
        if isinstance(error, KilledWorker) or placement.tries >= MOST_TRIES:
            job.fail(JobFailed("the worker died, each time that the job was tried"))
        elif error is not None and not isinstance(error, CancelledError):
            placement.tries += 1
            if placement.tries == MOST_TRIES:
                job.fail(failure_from(error))
        self._withdraw(placement)
        self._turned_down.set()

    def _use_table(self, table: "distributed.Future | None") -> None:
        self._table = table
        for placement in self._placements.values():
            if placement.worker is None:
                self._withdraw(placement)

    def _rescue(self, held: set[str], silent: set[str]) -> None:
        """Send the jobs that wait for us, and those that wait for a stalled worker."""
        roster = self._roster
        elsewhere = roster.usable if roster.stalled else None
        for placement in self._placements.values():
            job, task = placement.job, placement.task
            if placement.worker in silent:
                # The worker keeps the time, unless a job has frozen it by holding the GIL.
                if job.timeout and time.monotonic() - placement.started_at > job.timeout:
                    job.fail(timed_out(job.timeout))
                stuck = placement.tries == 1  # or one job could freeze every worker in turn
            else:
                stuck = task is None or (placement.worker is None and task.key in held)
            if stuck and roster.usable:
                self._send(placement, elsewhere)


def _new_key() -> str:
    return f"autostack-{uuid.uuid4().hex}"
