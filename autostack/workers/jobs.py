"""What the executors have in common: a job with its future, and how a failure is worded."""

import threading
import traceback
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

    def settle(self, result: object, error: BaseException | None = None) -> None:
        """Deliver the outcome. The first one stands: a result can race with an abort."""
        with suppress(InvalidStateError):
            if error is None:
                self.future.set_result(result)
            else:
                self.future.set_exception(error)

    def fail(self, error: BaseException) -> None:
        self.settle(None, error)

    def claim(self) -> bool:
        """Mark the job as running or, if it was cancelled, tell those who `wait` for it."""
        if self.future.running():
            return True
        if self.future.done() and not self.future.cancelled():  # it failed or was aborted
            return False
        return self.future.set_running_or_notify_cancel()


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
    if isinstance(error, MemoryError):  # with too little left, perhaps, to word a traceback
        return JobFailed("ran out of memory")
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
