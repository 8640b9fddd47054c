"""A trial in progress: first its new member's fits, then its scoring."""

from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from autostack.nesting.candidate import Candidate
from autostack.nesting.crossfit import SplitFit, watched_losses
from autostack.nesting.library import NestedMember
from autostack.nesting.problem import Problem
from autostack.nesting.scoring import NestedScore
from autostack.search.proposing.proposer import Proposal
from autostack.validation.metrics import smooth_loss
from autostack.workers.executor import JobFailed

# How many times the best member's loss marks a new one as hopeless, for log loss and for RMSE.
HOPELESS = {"log_loss": 1.8, "rmse": 1.4}


@dataclass(eq=False)
class Flight:
    proposal: Proposal
    fits: list[Future[SplitFit]] = field(default_factory=list)
    seconds_per_fit: float = 0.0  # expected
    fitted: NestedMember | None = None
    screened: bool = False
    kind: str = ""
    candidate: Candidate | None = None
    scoring: Future[NestedScore] | None = None

    def pending(self) -> list[Future]:
        return [job for job in (*self.fits, self.scoring) if job is not None and not job.done()]

    def finished_fits(self) -> list[SplitFit]:
        done = (job for job in self.fits if job.done() and not job.cancelled())
        return [job.result() for job in done if job.exception() is None]

    def failure(self) -> JobFailed | None:
        """Why one of its jobs failed. Anything else, such as a lost cluster, is raised."""
        for job in (*self.fits, self.scoring):
            if job is not None and job.done() and (error := job.exception()) is not None:
                if not isinstance(error, JobFailed):
                    raise error
                return error
        return None


def hopelessness(problem: Problem, fits: list[SplitFit], best: NestedMember) -> str | None:
    """Why a member's first fits rule it out, if they do."""
    metric, theirs, ours = smooth_loss(problem.task), [], []
    for fit in fits:
        for fold, loss in watched_losses(fit).items():
            rows = problem.plan.rows(fold)
            other = fit.split[0] + fit.split[-1] - fold  # whose view has this very split's fit
            theirs.append(problem.score(rows, best.view(other)[rows], metric=metric))
            ours.append(loss)
    ratio = np.sum(ours) / (np.nansum(theirs) + 1e-12)
    if ratio < HOPELESS[metric.name]:
        return None
    return f"its first fits had {ratio:.1f} times the {metric.name} of {best.member.name}"
