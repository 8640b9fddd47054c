"""The one source of time for a search and its fits, so that a test can simulate it."""

import math
import time
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any


class Clock:
    """The real clock. Only the difference of two readings in one process means anything."""

    def now(self) -> float:
        """Return the time in seconds, on a clock that stands still while a laptop sleeps."""
        return time.monotonic()

    def worked(self) -> float:
        """Return the seconds for which this thread has had a core."""
        return time.thread_time()

    def wait(self, jobs: Collection[Future[Any]], seconds: float) -> None:
        """Block until one of the jobs is done, or until `seconds` have passed."""
        wait(jobs, None if math.isinf(seconds) else max(seconds, 0), FIRST_COMPLETED)

    def milliseconds(self, call: Callable[[], object], repeats: int = 1) -> float:
        """Time the quickest of a few calls, leaving out the time that other programs took."""
        times = []
        for _ in range(repeats):
            began, worked = time.perf_counter(), self.worked()
            call()
            passed, worked = time.perf_counter() - began, self.worked() - worked
            times.append(min(passed, worked or passed))  # Windows counts work in 16 ms ticks
        return 1_000 * min(times)


@dataclass
class Countdown:
    """The seconds that are left until a moment on a clock, but at most `most`.

    Clocks of different machines do not agree, so a pickle holds the seconds that were left when
    it was made, and the copy counts down from there. A job that waited in a queue therefore knows
    how long it may run. Read the seconds with `float`.
    """

    clock: Clock
    moment: float
    most: float

    def __float__(self) -> float:
        return min(self.moment - self.clock.now(), self.most)

    def __getstate__(self) -> tuple[Clock, float, float]:
        return self.clock, self.moment - self.clock.now(), self.most

    def __setstate__(self, state: tuple[Clock, float, float]) -> None:
        self.clock, seconds_left, self.most = state
        self.moment = self.clock.now() + seconds_left
