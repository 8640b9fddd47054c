"""What the parts of one running search share."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from autostack.clock import Clock
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.crossfit import SplitFit, assemble, fit_split
from autostack.nesting.library import Library, NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import NestedScore
from autostack.search.costs import Costs
from autostack.search.foundation import Foundation
from autostack.search.policy import Policy
from autostack.search.records import Listener, Trial
from autostack.search.serving import Serving
from autostack.settings import WarmStart
from autostack.workers.executor import Executor, JobFailed

if TYPE_CHECKING:
    import optuna


@dataclass(eq=False)
class RunningTrial:
    """A trial in progress: first its new member's nested fits, if it has one, then its scoring."""

    asked: "optuna.Trial"
    member: Member | None
    fits: list[Future[SplitFit]] = field(default_factory=list)
    seconds_per_fit: float = 0.0  # expected
    timeout: float | None = None  # of each fit
    screened: bool = False  # whether its first fits have been judged
    fitted: NestedMember | None = None
    candidate: Candidate | None = None
    scoring: Future[NestedScore] | None = None

    @property
    def jobs(self) -> list[Future[Any]]:
        return self.fits if self.scoring is None else [self.scoring]

    def pending(self) -> list[Future[Any]]:
        return [job for job in self.jobs if not job.done()]

    def finished_fits(self) -> list[SplitFit]:
        return [job.result() for job in self.fits if succeeded(job)]

    def is_ready(self) -> bool:
        """Tell whether the trial can take its next step: its jobs have ended, or one failed."""
        return not self.pending() or first_failure(self.jobs) is not None


@dataclass(eq=False)
class State:
    """The problem, the workers, and all that has been fitted and scored so far."""

    problem: Problem
    policy: Policy
    clock: Clock
    started_at: float  # on that clock; earlier by the time spent before a resume
    executor: Executor
    listeners: Sequence[Listener]
    library: Library
    costs: Costs
    serving: Serving
    foundation: Foundation
    warm_start: WarmStart | None = None
    trials: list[Trial] = field(default_factory=list)  # in the order that they ended
    running: list[RunningTrial] = field(default_factory=list)
    leader: Trial | None = None
    pool_scoring_seconds: float = 0.0  # the longest that scoring all useful members has taken
    _work: list[tuple[float, float]] = field(default_factory=list)  # jobs' ends and durations

    @property
    def workers(self) -> int:
        return self.executor.capacity

    def workers_for(self, member: Member | None) -> int:
        """Return how many of a member's nested fits can run at once."""
        return self.foundation.gpus if self.foundation.needs_gpu(member) else self.workers

    def elapsed(self) -> float:
        return self.clock.now() - self.started_at

    def record(self, trial: Trial) -> None:
        self.trials.append(trial)
        if trial.leads:
            self.leader = trial

    def submit(self, job: Callable[..., Any], *args: Any, **options: Any) -> Future[Any]:
        """Give the workers a job whose result says how many `seconds` it took."""

        def count(done: Future[Any]) -> None:
            if succeeded(done):
                self._work.append((self.clock.now(), done.result().seconds))

        future = self.executor.submit(job, *args, **options)
        future.add_done_callback(count)
        return future

    def submit_nested_fits(
        self, member: Member, allowance: float | None, timeout: float | None
    ) -> list[Future[SplitFit]]:
        """Give the workers one fit of the member for each split."""
        member, gpu = self.foundation.placed(member), self.foundation.needs_gpu(member)
        return [
            self.submit(fit_split, member, split, allowance, self.clock, timeout=timeout, gpu=gpu)
            for split in self.problem.plan.splits
        ]

    def add_member(self, member: Member, fits: list[SplitFit]) -> NestedMember:
        """Put a member that has all its nested fits in the library."""
        fitted = self.library.add(assemble(self.problem, member, fits))
        self.library.fallbacks[member.key] = next(fit.pickled for fit in fits if fit.pickled)
        for listener in self.listeners:
            listener.member_fitted(fitted)
        return fitted

    def busy_part(self) -> float | None:
        """Return the part of the workers' time that jobs took, from the first job to the last."""
        work = list(self._work)
        began = min((end - seconds for end, seconds in work), default=0.0)
        span = max((end for end, _ in work), default=0.0) - began
        if not span:
            return None
        return sum(seconds for _, seconds in work) / (span * self.workers)


def succeeded(job: Future[Any]) -> bool:
    return job.done() and not job.cancelled() and job.exception() is None


def first_failure(jobs: Sequence[Future[Any]]) -> JobFailed | None:
    """Return why one of the jobs failed. What is no job's own fault, a lost cluster, is raised."""
    for job in jobs:
        if job.done() and not job.cancelled():
            error = job.exception()
            if isinstance(error, JobFailed):
                return error
            if error is not None:
                raise error
    return None
