"""The one thread that talks to MLflow during a search."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from importlib import import_module
from queue import Empty, Queue
from typing import Any, TypeVar

from autostack.errors import AutostackError
from autostack.tracking.store.client import Store, StoreError, using
from autostack.tracking.store.internals import quick_commits
from autostack.tracking.store.isolation import isolated
from autostack.tracking.store.location import Location

T = TypeVar("T")

MAX_BACKLOG = 200  # past this, the search waits for its log
IDLE_SECONDS = 1.0


class LogThread:
    """Opens the store, then runs jobs in order. After one fails, the rest get its error."""

    store: Store  # for jobs only

    def __init__(self, location: Location, between_jobs: Callable[[], None]) -> None:
        self.location = location
        self.error: AutostackError | None = None
        self.opened = threading.Event()
        self.seconds_per_job = 0.03  # a running mean
        self._between_jobs = between_jobs
        self._jobs: Queue[tuple[Callable[[], Any], Future[Any]] | None] = Queue()
        self._room = threading.Semaphore(MAX_BACKLOG)
        self._abandoned = False
        # MLflow imports it, and scikit-learn fails if it finds it half imported by another thread.
        with suppress(ImportError):
            import_module("polars")
        self._held = ExitStack()  # until the thread ends
        self._held.enter_context(isolated())
        self._thread = threading.Thread(target=self._run, name="autostack-tracking", daemon=True)
        self._thread.start()

    @property
    def backlog(self) -> int:
        return self._jobs.qsize()

    def submit(self, job: Callable[[], T]) -> Future[T]:
        self._room.acquire()
        future: Future[T] = Future()
        self._jobs.put((job, future))
        return future

    def stop(self, last_job: Callable[[], None], wait_seconds: float) -> None:
        """Drop what has not begun within that time. `last_job` runs unless the store failed."""
        self._last_job = last_job
        self._abandoned = not wait_seconds
        self._jobs.put(None)
        self._thread.join(wait_seconds)
        self._abandoned = True

    def _run(self) -> None:
        with self._held:
            self._attempt(self._open)
            self.opened.set()
            while self._serve():
                self._attempt(self._between_jobs)
            if not isinstance(self.error, StoreError):
                with suppress(AutostackError), using(self.location, write=True):
                    self._last_job()

    def _open(self) -> None:
        self.store = Store(self.location, write=True)
        if file := self.location.database:
            self._held.enter_context(quick_commits(self.store.client, file, self.location.uri))

    def _serve(self) -> bool:
        """Run the next job, if one comes soon. False when there will be no more."""
        try:
            task = self._jobs.get(timeout=IDLE_SECONDS)
        except Empty:
            return True
        if task is None:
            return False
        job, future = task
        self._room.release()
        began = time.monotonic()
        value = self._attempt(job)
        self.seconds_per_job += (time.monotonic() - began - self.seconds_per_job) / 10
        if self.error:
            future.set_exception(self.error)
        else:
            future.set_result(value)
        return True

    def _attempt(self, job: Callable[[], T]) -> T | None:
        if self.error is None:
            try:
                with using(self.location, write=True):
                    return None if self._abandoned else job()
            except AutostackError as error:
                self.error = error
        return None
