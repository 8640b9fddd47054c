"""Let several searches take turns on the same workers, which get all of their problems at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any
from weakref import WeakSet

from autostack.workers.executor import Executor, T


class PartExecutor:
    """An executor whose jobs see one item of the list that another executor has shared."""

    def __init__(self, executor: Executor, position: int) -> None:
        self._executor, self._position = executor, position
        self._jobs: WeakSet[Future[Any]] = WeakSet()

    @property
    def capacity(self) -> int:
        return self._executor.capacity

    @property
    def gpus(self) -> int:
        return self._executor.gpus

    def share(self, shared: object) -> None:
        """Do nothing, as the workers have the value already."""

    def submit(self, job: Callable[..., T], *args: Any, **options: Any) -> Future[T]:
        future = self._executor.submit(_run_on_part, self._position, job, *args, **options)
        self._jobs.add(future)
        return future

    def abort(self, future: Future[Any]) -> None:
        self._executor.abort(future)

    def close(self) -> None:
        """Give up this part's jobs, and leave the workers to the next."""
        for future in list(self._jobs):
            if not future.done():
                self.abort(future)


def _run_on_part(problems: Sequence[Any], position: int, job: Callable[..., T], *args: Any) -> T:
    for earlier in problems[:position]:  # whose turn is over
        earlier.data.X.cache.clear()
    return job(problems[position], *args)
