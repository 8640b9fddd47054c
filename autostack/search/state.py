"""What the parts of one search share."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from autostack.clock import Clock
from autostack.nesting.library import Library
from autostack.nesting.problem import Problem
from autostack.search.policy import Policy
from autostack.search.records import Listener, Trial
from autostack.search.running import RunningTrial, succeeded
from autostack.search.timing.costs import Costs
from autostack.search.timing.serving import Serving
from autostack.workers.executor import Executor


@dataclass(eq=False)
class State:
    problem: Problem
    policy: Policy
    clock: Clock
    started_at: float  # on that clock; earlier by the time spent before a resume
    executor: Executor
    listeners: Sequence[Listener]
    library: Library
    costs: Costs
    serving: Serving
    trials: list[Trial] = field(default_factory=list)  # in the order that they ended
    running: list[RunningTrial] = field(default_factory=list)
    leader: Trial | None = None
    pool_scoring_seconds: float = 0.0  # the longest that a top over all useful members has taken
    _work: list[tuple[float, float]] = field(default_factory=list)  # jobs' ends and durations

    @property
    def workers(self) -> int:
        return self.executor.capacity

    def elapsed(self) -> float:
        return self.clock.now() - self.started_at

    def record(self, trial: Trial) -> None:
        self.trials.append(trial)
        if trial.leads:
            self.leader = trial

    def submit(self, job: Callable[..., Any], *args: Any, **options: Any) -> Future[Any]:
        """Run a job whose result has the `seconds` that it took."""

        def count(done: Future[Any]) -> None:
            if succeeded(done):
                self._work.append((self.clock.now(), done.result().seconds))

        future = self.executor.submit(job, *args, **options)
        future.add_done_callback(count)
        return future

    def busy_part(self) -> float | None:
        """Of the workers' time, from the first job to the last."""
        if not (work := list(self._work)):
            return None
        span = max(end for end, _ in work) - min(end - seconds for end, seconds in work)
        return sum(seconds for _, seconds in work) / (span * self.workers) if span else None
