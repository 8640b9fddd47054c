"""The jobs that wait for a local worker."""

import threading
from collections import OrderedDict
from concurrent.futures import Future
from typing import Any

from autostack.workers.executor import JobFailed
from autostack.workers.jobs import ABORTED, Job


class JobQueue:
    """Waiting jobs: first in, first out, with the urgent ones ahead. Safe across threads."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._urgent: OrderedDict[Future[Any], Job] = OrderedDict()
        self._ordinary: OrderedDict[Future[Any], Job] = OrderedDict()
        self._closed = False
        self._error: Exception | None = None

    def put(self, job: Job) -> Future[Any]:
        with self._changed:
            if not self._closed:
                (self._urgent if job.urgent else self._ordinary)[job.future] = job
                job.future.add_done_callback(self._discard)
                self._changed.notify()
                return job.future
        self._turn_away(job)
        return job.future

    def put_back(self, job: Job) -> None:
        """Make a job that was taken the next to go."""
        with self._changed:
            if not self._closed:
                self._urgent[job.future] = job
                self._urgent.move_to_end(job.future, last=False)
                self._changed.notify()
                return
        self._turn_away(job)

    def take(self, wait: float = 0) -> Job | None:
        """The next job, marked as running, or None if none comes within `wait` seconds."""
        with self._changed:
            self._changed.wait_for(lambda: self._urgent or self._ordinary or self._closed, wait)
            while waiting := self._urgent or self._ordinary:
                _, job = waiting.popitem(last=False)
                if job.claim():
                    return job
        return None

    def close(self, error: Exception | None = None) -> None:
        """Cancel the waiting jobs and all later ones, or fail them with `error`."""
        with self._changed:
            if self._closed:
                return
            self._closed, self._error = True, error
            jobs = [*self._urgent.values(), *self._ordinary.values()]
            self._urgent.clear()
            self._ordinary.clear()
            self._changed.notify_all()
        for job in jobs:
            self._turn_away(job)

    def _turn_away(self, job: Job) -> None:
        if self._error is None:
            job.future.cancel()
        if job.claim():
            job.fail(self._error or JobFailed(ABORTED))

    def _discard(self, future: Future[Any]) -> None:
        with self._changed:
            if job := self._urgent.pop(future, None) or self._ordinary.pop(future, None):
                job.claim()
