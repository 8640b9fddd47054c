"""The interface behind which fits run, and what its implementations have in common."""

import pickle
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import cloudpickle

if TYPE_CHECKING:
    from autostack.settings import Settings

T = TypeVar("T")

# A pickle, followed by the buffers of the arrays that it refers to.
Frames = Sequence[bytes | bytearray | memoryview]

# Local workers import these while the coordinator reads the table.
PRELOAD = ("autostack.nesting.crossfit", "autostack.nesting.scoring", "lightgbm")
FOUNDATION_MEMORY = 5 * 2**29  # for a worker that holds PyTorch, a network and its largest context


class JobFailed(Exception):
    """A job raised, or its worker died or used too much memory. The message says which."""


class JobTimedOut(JobFailed):
    """A job ran for longer than its timeout."""


class Executor(Protocol):
    """A pool of workers that run `job(shared, *args)` in other processes, on one thread each."""

    @property
    def capacity(self) -> int:
        """Return the number of jobs that can run at once, now."""

    @property
    def gpus(self) -> int:
        """Return the number of jobs that can have a GPU at once. Asking may import PyTorch."""

    def share(self, shared: object) -> None:
        """Send the workers the value that every job gets as its first argument.

        Call this once, before the first `submit`. The value's NumPy arrays arrive read-only.
        """

    def submit(
        self,
        job: Callable[..., T],
        *args: Any,
        urgent: bool = False,
        timeout: float | None = None,
        gpu: bool = False,
    ) -> Future[T]:
        """Queue a job without blocking: first in, first out, with the urgent ones ahead.

        `timeout` counts from the job's start, and `future.cancel()` drops a job that has not
        started. A failure of the job is a `JobFailed` on the future. An `AutostackError` there
        means that the executor can run no more jobs. A job that needs a `gpu` waits for a worker
        that holds one, and lets other jobs pass. Ask for that only if there are `gpus`.
        """

    def abort(self, future: Future[Any]) -> None:
        """Give a job up without blocking, started or not, and free its worker."""

    def close(self) -> None:
        """Give up every job and release the workers, promptly."""


def open_executor(settings: "Settings") -> Executor:
    """Open the executor that the settings ask for.

    Local workers begin their imports at once, so call this before anything slow.
    """
    if settings.cluster is not None:
        from autostack.workers.cluster import DaskExecutor

        return DaskExecutor(settings.cluster)
    from autostack.workers.local import LocalExecutor

    if settings.wants_foundation:
        return LocalExecutor(settings.jobs, settings.memory, PRELOAD, FOUNDATION_MEMORY)
    return LocalExecutor(settings.jobs, settings.memory, PRELOAD)


class Job(Future[Any]):
    """A call to make on a worker, and the future of its outcome. Any thread may use it."""

    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], timeout: float | None
    ) -> None:
        super().__init__()
        self.call, self.timeout = (function, args), timeout
        self._claiming, self._claimed = threading.Lock(), False

    def claim(self) -> bool:
        """Mark the job as running unless it is over, and tell whether it is running."""
        with self._claiming:
            if not self._claimed:
                self._claimed = True
                self.set_running_or_notify_cancel()
        return self.running()

    def cancel(self) -> bool:
        cancelled = super().cancel()
        self.claim()  # Only this wakes the threads that `wait` for a cancelled future.
        return cancelled

    def settle(self, result: object = None, error: BaseException | None = None) -> None:
        """Deliver the job's outcome. The first one stands, as a result can race with an abort."""
        self.claim()
        with suppress(InvalidStateError):
            if error is None:
                self.set_result(result)
            else:
                self.set_exception(error)


def give_up(future: Future[Any]) -> None:
    """Cancel a future that is waiting, and fail one that is running."""
    if not future.cancel():
        with suppress(InvalidStateError):
            future.set_exception(JobFailed("the job was given up"))


def describe(error: BaseException) -> str:
    """Put an exception on one line, such as "ValueError: no rows"."""
    message = " ".join(str(error).split())
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def failure_from(error: BaseException) -> JobFailed:
    """Turn a job's exception into a failure that always pickles, with the traceback as a note."""
    if isinstance(error, MemoryError):  # There may be too little left to format a traceback.
        return JobFailed("ran out of memory")
    failure = JobFailed(describe(error))
    failure.add_note("".join(traceback.format_exception(error)))
    return failure


def timed_out(timeout: float) -> JobTimedOut:
    """Make the failure of a job that has passed its timeout."""
    return JobTimedOut(f"ran for more than {timeout:.1f} s")


def pack(value: object) -> Frames:
    """Pickle a value without copying its arrays. Classes from a script go with their code."""
    buffers: list[pickle.PickleBuffer] = []
    pickled = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return [pickled, *(buffer.raw() for buffer in buffers)]


def unpack(frames: Frames) -> Any:
    """Load a packed value. Its arrays are views of the frames, and read-only if those are."""
    return pickle.loads(frames[0], buffers=frames[1:])


def spawn(target: Callable[..., object], *args: object) -> threading.Thread:
    """Start a thread that does not keep the process from ending."""
    thread = threading.Thread(target=target, args=args, name="autostack-workers", daemon=True)
    thread.start()
    return thread
