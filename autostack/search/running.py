"""A trial in progress: first its new member's fits, then its scoring."""

from concurrent.futures import Future
from dataclasses import dataclass, field

from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.crossfit import SplitFit
from autostack.nesting.library import NestedMember
from autostack.nesting.scoring import NestedScore
from autostack.workers.executor import JobFailed

ABANDONED = "the search ended before it did"


@dataclass(eq=False)
class RunningTrial:
    """Its candidate is chosen once its member is fitted, from what is known by then."""

    kind: str
    member: Member | None = None
    number: int = -1  # the study's, once it has been asked for
    fits: list[Future[SplitFit]] = field(default_factory=list)
    seconds_per_fit: float = 0.0  # expected
    timeout: float | None = None  # of each fit
    screened: bool = False
    fitted: NestedMember | None = None
    candidate: Candidate | None = None
    scoring: Future[NestedScore] | None = None

    def pending(self) -> list[Future]:
        return [job for job in (*self.fits, self.scoring) if job is not None and not job.done()]

    def finished_fits(self) -> list[SplitFit]:
        return [job.result() for job in self.fits if succeeded(job)]

    def failure(self) -> JobFailed | None:
        """Why one of its jobs failed, if one did."""
        failures = (failure_of(job) for job in (*self.fits, self.scoring) if job is not None)
        return next(filter(None, failures), None)


def succeeded(job: Future) -> bool:
    return job.done() and not job.cancelled() and job.exception() is None


def failure_of(job: Future) -> JobFailed | None:
    """What is not the job's own fault, such as a lost cluster, is raised."""
    error = job.exception() if job.done() and not job.cancelled() else None
    if error is None or isinstance(error, JobFailed):
        return error
    raise error
