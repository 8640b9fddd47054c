"""When trials begin and end. A search follows one of two schedules: counted, or timed."""

import math
from abc import ABC, abstractmethod
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from autostack.nesting.candidate import Member
from autostack.search.records import StoppedBy, Trial
from autostack.search.running import RunningTrial
from autostack.search.state import State


@dataclass(frozen=True)
class FitLimits:
    """For each of a member's nested fits."""

    allowance: float | None = None  # after which a staged fit stops training
    timeout: float | None = None  # after which any fit is killed


class Schedule(ABC):
    """The defaults are those of a search that never looks at the time."""

    def __init__(self, state: State, trials: int | None) -> None:
        self.state, self.trials = state, math.inf if trials is None else trials

    @property
    def begun(self) -> int:
        """How many trials have been."""
        return len(self.state.trials) + len(self.state.running)

    def progress(self) -> float:
        """How much of the budget is gone, from 0 to 1."""
        return self.begun / self.trials

    def why_idle(self, exhausted: bool) -> StoppedBy:
        return "trials" if self.begun >= self.trials else "exhausted"

    @abstractmethod
    def in_turn(self) -> list[RunningTrial]:
        """The trials that may take their next step."""

    @abstractmethod
    def has_room(self, moved: bool) -> bool:
        """Whether to begin another trial. `moved` says if any has just taken a step."""

    def has_idle_workers(self) -> bool:
        return False

    def keep_time(self) -> list[RunningTrial]:
        """Do what the time asks for, and give the trials that it leaves no room for."""
        return []

    def is_over(self) -> bool:
        return False

    def other_jobs(self) -> list[Future[Any]]:
        """Those, besides the trials', whose end could leave time for more trials."""
        return []

    def seconds_left(self) -> float:
        """For the search itself: without what its listeners need afterwards."""
        return math.inf

    def affords(self, member: Member) -> bool:
        return True

    def affords_recombining(self) -> bool:
        return True

    def affords_flexible_top(self) -> bool:
        return True

    def affords_scoring(self) -> bool:
        """Whether, the trials being over, there is time to fit one more top."""
        return True

    def fit_limits(self, member: Member) -> FitLimits:
        return FitLimits()

    def scoring_timeout(self) -> float | None:
        return None

    def lets_lead(self, trial: Trial) -> bool:
        """Whether a trial that beats the leader comes soon enough to be delivered."""
        return True

    def reason_to_prune(self, trial: RunningTrial) -> str | None:
        return None


class CountedSchedule(Schedule):
    """Trials begin and end in a fixed order, so that the search repeats exactly."""

    def in_turn(self) -> list[RunningTrial]:
        return self.state.running[:1]

    def has_room(self, moved: bool) -> bool:
        running, workers = len(self.state.running), self.state.workers
        # Proposing draws random numbers, so a turn that merely waited must not do it.
        in_step = moved or not running
        return in_step and running < (1 if workers == 1 else 2 + workers // 2)
