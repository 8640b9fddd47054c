"""The one interface behind which fits run, on this machine or on a cluster."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class JobFailed(Exception):
    """A job raised, or its worker died or used too much memory. The message says which."""


class JobTimedOut(JobFailed):
    """A job ran for longer than its timeout."""


class Executor(Protocol):
    """Runs `job(shared, *args)` in another process, on one thread."""

    @property
    def capacity(self) -> int:
        """How many jobs can run at once, now."""

    def share(self, shared: object) -> None:
        """Send each worker, once, the value that every job gets as its first argument."""

    def submit(
        self, job: Callable[..., T], *args: Any, urgent: bool = False, timeout: float | None = None
    ) -> Future[T]:
        """Queue a job without blocking: first in, first out, with the urgent ones ahead.

        `timeout` counts from the job's start. A failure is a `JobFailed` on the future.
        `future.cancel()` drops a job that has not started.
        """

    def abort(self, future: Future[Any]) -> None:
        """Give a job up without blocking, started or not, and free its worker."""

    def close(self) -> None:
        """Give up every job and release the workers, promptly."""
