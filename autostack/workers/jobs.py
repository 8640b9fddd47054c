"""What the executors have in common: the queue of waiting jobs, and how a failure is worded."""

import threading
import traceback
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from autostack.workers.executor import JobFailed, JobTimedOut

ABORTED = "the job was given up"


@dataclass(eq=False)
class Job:
    """A call to make on a worker, and the future that its outcome goes to."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    urgent: bool
    timeout: float | None
    future: Future[Any] = field(default_factory=Future)
    workers_lost: int = 0

    def settle(self, result: object, error: BaseException | None = None) -> None:
        """Deliver the outcome. The first one stands: a result can race with an abort."""
        with suppress(InvalidStateError):
            if error is None:
                self.future.set_result(result)
            else:
                self.future.set_exception(error)

    def fail(self, error: BaseException) -> None:
        self.settle(None, error)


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
                future, job = waiting.popitem(last=False)
                if _claim(future):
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
        if _claim(job.future):
            job.fail(self._error or JobFailed(ABORTED))

    def _discard(self, future: Future[Any]) -> None:
        with self._changed:
            if self._urgent.pop(future, None) or self._ordinary.pop(future, None):
                _claim(future)


def _claim(future: Future[Any]) -> bool:
    """Mark a future as running or, if it was cancelled, tell those who `wait` for it."""
    if future.running():
        return True
    if future.done() and not future.cancelled():  # aborted while it was being put back
        return False
    return future.set_running_or_notify_cancel()


def give_up(future: Future[Any]) -> None:
    """Cancel a future that is waiting, and fail one that is running."""
    if not future.cancel():
        with suppress(InvalidStateError):
            future.set_exception(JobFailed(ABORTED))


def describe(error: BaseException) -> str:
    """An exception on one line, such as "ValueError: no rows"."""
    message = " ".join(str(error).split())
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def failure_from(error: BaseException) -> JobFailed:
    """The failure of a job that raised. It always pickles, and has the traceback as a note."""
    failure = JobFailed(describe(error))
    failure.add_note("".join(traceback.format_exception(error)))
    return failure


def timed_out(timeout: float) -> JobTimedOut:
    return JobTimedOut(f"ran for more than {timeout:.1f} s")


def spawn(target: Callable[..., object], *args: object) -> threading.Thread:
    """Start a thread that does not keep the process from ending."""
    thread = threading.Thread(target=target, args=args, name="autostack-workers", daemon=True)
    thread.start()
    return thread
