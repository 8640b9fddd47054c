"""The one source of time for a search and its fits, so that a test can simulate it."""

import math
import time
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any


class Clock:
    """Only differences between readings mean anything, and only within one process."""

    def now(self) -> float:
        """Seconds, on a clock that stands still while a laptop sleeps."""
        return time.monotonic()

    def worked(self) -> float:
        """Seconds for which this thread has had a core."""
        return time.thread_time()

    def wait(self, jobs: Collection[Future[Any]], seconds: float) -> None:
        """Until one of the jobs is done, but no longer than that."""
        wait(jobs, None if math.isinf(seconds) else max(seconds, 0), FIRST_COMPLETED)

    def milliseconds(self, call: Callable[[], object], repeats: int = 1) -> float:
        """The quickest of a few calls, without the time that other programs took."""
        times = []
        for _ in range(repeats):
            began, worked = time.perf_counter(), self.worked()
            call()
            passed, worked = time.perf_counter() - began, self.worked() - worked
            times.append(min(passed, worked or passed))  # Windows counts work in 16 ms ticks
        return 1_000 * min(times)


@dataclass(frozen=True)
class Countdown:
    """Seconds until a moment, but at most `most`, counted when they are read or sent to a worker.

    So a job that waited in a queue knows what is left, whatever its machine's clock says.
    """

    clock: Clock
    moment: float
    most: float

    def __float__(self) -> float:
        return min(self.moment - self.clock.now(), self.most)

    def __reduce__(self) -> tuple[type[float], tuple[float]]:
        return float, (float(self),)
