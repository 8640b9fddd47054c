"""The part of a cluster job that runs on a Dask worker."""

import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

from autostack.workers import transport
from autostack.workers.cluster import checks
from autostack.workers.jobs import failure_from, spawn, timed_out

_POLL_SECONDS = 0.2


class Terms(NamedTuple):
    """What all the tasks of one executor have in common."""

    topic: str  # of the events that say that a job has started
    versions: dict[str, str]


class Parcel:
    """A pickled value that Dask carries and stores without looking inside."""

    def __init__(self, value: object) -> None:
        self._frames = [bytes(frame) for frame in transport.pack(value)]

    @cached_property
    def shared(self) -> Any:
        """The value, loaded once. Its arrays are read-only views of the parcel."""
        return transport.unpack(self._frames)

    def open(self) -> Any:
        """A copy of the value, with arrays that can be written to."""
        return transport.unpack([bytearray(frame) for frame in self._frames])

    def __getstate__(self) -> dict[str, object]:
        return {"_frames": self._frames}

    def __sizeof__(self) -> int:
        return sum(map(len, self._frames))


def run_job(table: Parcel, call: Parcel, timeout: float | None, terms: Terms) -> Parcel | None:
    """The Dask task: gives `(result, failure)`, or None if it was cancelled or turned down.

    A thread cannot be killed, so the job gets one of its own. Returning without it frees the slot.
    """
    from distributed import get_worker
    from distributed.utils import sync

    if checks.versions() != terms.versions:  # this worker joined after the check
        return None
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    try:
        shared, (function, args) = table.shared, call.open()
    except Exception as error:
        return Parcel((None, failure_from(error)))
    outcome: Future[Parcel] = Future()

    def run() -> None:
        try:
            _thread_pools(len(sys.modules)).limit(limits=1, user_api="openmp")  # this thread's only
            outcome.set_result(Parcel((function(shared, *args), None)))
        except BaseException as error:
            outcome.set_result(Parcel((None, failure_from(error))))

    # Sent and acknowledged now, as the job may hold the GIL from its first moment.
    start = task.key, worker.address
    sync(worker.loop, worker.scheduler.log_event, topic=terms.topic, msg=start)
    with _blas.one_thread():
        started = time.monotonic()
        spawn(run)
        while not wait([outcome], _POLL_SECONDS).done:
            if task.state == "cancelled":  # aborted, or the coordinator has gone
                return None
            if timeout is not None and time.monotonic() - started > timeout:
                return Parcel((None, timed_out(timeout)))
    return outcome.result()


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> ThreadpoolController:
    """Finding the pools takes milliseconds, so it is only repeated after an import."""
    return ThreadpoolController()


class _BlasLimit:
    """BLAS has one setting per process: it is put back when the last of our jobs ends."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs = 0
        self._restore = ExitStack()

    @contextmanager
    def one_thread(self) -> Iterator[None]:
        with self._lock:
            if self._jobs == 0:
                pools = _thread_pools(len(sys.modules)).select(user_api="blas")
                self._restore.enter_context(pools.limit(limits=1))
            self._jobs += 1
        try:
            yield
        finally:
            with self._lock:
                self._jobs -= 1
                if self._jobs == 0:
                    self._restore.close()


_blas = _BlasLimit()
