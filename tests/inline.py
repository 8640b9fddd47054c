"""An executor without workers, so that a test can search in its own process."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from autostack.workers.executor import T, failure_from


class InlineExecutor:
    """Runs each job in the calling thread, inside `submit`.

    Nothing is isolated: there is no timeout, and the caller's thread limits and warning filters
    apply.
    """

    capacity, gpus = 1, 0

    def __init__(self) -> None:
        self._shared: object = None

    def share(self, shared: object) -> None:
        self._shared = shared

    def submit(
        self,
        job: Callable[..., T],
        *args: Any,
        urgent: bool = False,
        timeout: float | None = None,
        gpu: bool = False,
    ) -> Future[T]:
        future: Future[T] = Future()
        try:
            future.set_result(job(self._shared, *args))
        except Exception as error:
            future.set_exception(failure_from(error))
        return future

    def abort(self, future: Future[Any]) -> None:
        """Every job has finished by the time its future is returned."""

    def close(self) -> None:
        self._shared = None
