"""The clock and the trial count, and what they leave room for."""

import math
import time
from dataclasses import dataclass, replace

from autostack.learners import get_learner
from autostack.learners.base import StagedLearner
from autostack.nesting.candidate import Member
from autostack.search.timing.costs import Costs

OVERHEAD_SECONDS = 8  # to start the workers and to log a model
USUAL_MEMBER_SHARE, MAX_MEMBER_SHARE = 0.12, 0.3  # of all the cores' time, for its nested fits
LEAST_TRAINING = 0.6  # a staged member is worth starting if it gets this much of what it wants


@dataclass(frozen=True)
class Budget:
    seconds: float | None
    trials: int | None
    started_at: float  # on the monotonic clock, which stands still while a laptop sleeps

    def elapsed(self) -> float:
        return time.monotonic() - self.started_at

    def left(self) -> float:
        return math.inf if self.seconds is None else self.seconds - self.elapsed()

    def with_at_least(self, seconds_left: float) -> "Budget":
        if self.left() >= seconds_left:
            return self
        return replace(self, seconds=self.elapsed() + seconds_left)

    def spent_share(self, n_trials: int) -> float:
        """Of the time or of the trials, whichever is further gone."""
        by_time = 0.0 if self.seconds is None else self.elapsed() / self.seconds
        return max(by_time, n_trials / self.trials if self.trials else 0.0)


@dataclass(frozen=True)
class Window:
    """The time in which a new member would have to be fitted, and then refitted on all rows."""

    costs: Costs
    workers: int
    seconds: float  # until the trials must end, less the work that is queued already
    refit_seconds: float  # what is set aside for the final fit so far
    total_seconds: float | None

    def allowance(self, member: Member) -> float:
        """The most that each nested fit may take."""
        if self.total_seconds is None:
            return math.inf
        rounds = math.ceil(self.costs.n_fits / self.workers)
        growth = 0.7 * self.costs.growth(member)  # a refit does not train past its best round
        beside_others = self.seconds / (rounds + growth / self.workers)
        alone = (self.seconds + self.refit_seconds) / (rounds + growth)
        if not is_staged(member):
            return min(beside_others, alone)
        return min(beside_others, alone, MAX_MEMBER_SHARE * self.total_seconds / rounds)

    def affords(self, member: Member) -> bool:
        wanted = self.costs.of_fit(member) * (LEAST_TRAINING if is_staged(member) else 1.1)
        return wanted <= self.allowance(member)


def member_seconds(limit: float | None, workers: int) -> float:
    """What one member's nested fits should cost, for a time limit to hold enough members."""
    if limit is None:
        return math.inf
    return USUAL_MEMBER_SHARE * workers * max(limit - OVERHEAD_SECONDS, limit / 2)


def is_staged(member: Member) -> bool:
    return issubclass(get_learner(member.learner), StagedLearner)
