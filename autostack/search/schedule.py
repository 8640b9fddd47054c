"""When trials begin and end: in a fixed order, or by the clock.

With ``--trials`` alone, and no ``--max-latency``, no decision reads a clock, and the same seed and
number of workers give the same trials and predictions. A time limit makes a search depend on the
machine. `TimedSchedule` holds every decision about trials that does.

``--time`` covers the whole command: start-up, reading, the search, the final fits and logging.

- A booster or a network whose nested fits would take over 30% of the time stops training early.
- A trial is *pruned* if its first fits are far behind the best member's, or the rest cannot end in
  time. A fit that hangs is killed.
- On a table too large for the time, the trials see a sample. The final fits still get every row,
  unless even one member could not end in time. A resume keeps the sample, so that trials compare.
- A search with no model at its deadline goes on for up to half its limit, or 8 s if that is more.
"""

import math
from abc import ABC, abstractmethod
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np

from autostack.nesting.candidate import Member
from autostack.nesting.crossfit import SplitFit, watched_losses
from autostack.search.costs import is_pretrained, is_staged, member_seconds
from autostack.search.final_fits import FinalFits
from autostack.search.records import StoppedBy
from autostack.search.state import RunningTrial, State

PAST_BEST = 1.5  # a nested fit takes this many times as long as training to its best round
FLEXIBLE_SLOWDOWN = 15  # a flexible meta-learner can take this many times as long as weights do
SHORTEST_ALLOWANCE = 0.05
SHORTEST_FIRST_ALLOWANCE = 0.25  # the first member may be the only one
SHORTEST_TIMEOUT = 2.0


@dataclass(frozen=True)
class FitLimits:
    """The seconds that each of a member's nested fits may take."""

    allowance: float | None = None  # after which a staged fit stops training
    timeout: float | None = None  # after which any fit is killed


class Schedule(ABC):
    """Answers the loop's and the sampler's questions. The defaults know of no time limit."""

    def __init__(self, state: State, trials: int | None) -> None:
        self.state = state
        self.trials = math.inf if trials is None else trials

    @property
    def begun(self) -> int:
        """Return the number of trials that have begun, whether or not they have ended."""
        return len(self.state.trials) + len(self.state.running)

    def progress(self) -> float:
        """Return the part of the budget that is gone."""
        return self.begun / self.trials

    def why_idle(self, exhausted: bool) -> StoppedBy:
        """Name what has ended a search in which nothing runs and nothing can begin."""
        return "trials" if self.begun >= self.trials else "exhausted"

    @abstractmethod
    def in_turn(self) -> list[RunningTrial]:
        """List the trials that may take their next step."""

    @abstractmethod
    def has_room(self, moved: bool) -> bool:
        """Tell whether to begin another trial. `moved` says whether one has just taken a step."""

    def has_idle_workers(self) -> bool:
        return False

    def keep_time(self) -> list[RunningTrial]:
        """Begin the final fits if their time has come, and list the trials that must give way."""
        return []

    def is_over(self) -> bool:
        return False

    def other_jobs(self) -> list[Future[Any]]:
        """List the jobs to wait for when no trial runs, whose end could leave time for more."""
        return []

    def seconds_left(self) -> float:
        """Return the time until the deadline, less what the listeners need after the search."""
        return math.inf

    def affords(self, member: Member) -> bool:
        """Tell whether there is time for a member's nested fits, and then for its final one."""
        return True

    def affords_refining(self, member: Member) -> bool:
        """Tell whether the limit is long enough for a member that takes more effort."""
        return False

    def affords_recombining(self) -> bool:
        return True

    def affords_flexible_meta_learner(self) -> bool:
        """Tell whether one could be scored without holding a worker that the final fits need."""
        return True

    def affords_scoring(self) -> bool:
        """Tell whether, the trials being over, there is time to score one more stack."""
        return True

    def fit_limits(self, member: Member) -> FitLimits:
        return FitLimits()

    def scoring_timeout(self) -> float | None:
        return None

    def reason_to_prune(self, trial: RunningTrial) -> str | None:
        """Say why a trial's first fits are a reason to give it up, if they are."""
        return None


class CountedSchedule(Schedule):
    """Begins and ends trials in a fixed order, so that the search repeats exactly."""

    def in_turn(self) -> list[RunningTrial]:
        return self.state.running[:1]

    def has_room(self, moved: bool) -> bool:
        workers = self.state.workers
        at_once = 1 if workers == 1 else 2 + workers // 2
        # The sampler draws random numbers, so a turn that merely waited must not ask it.
        return moved and len(self.state.running) < at_once


class TimedSchedule(Schedule):
    """Keeps a search within a time limit. Trials end in whatever order they finish.

    Time is reserved for the leader's final fits, which begin when only that is left. Should they
    end early, the trials go on. A search that has no model at its deadline goes on for a while,
    since a late model is better than none.
    """

    def __init__(
        self, state: State, trials: int | None, seconds: float, final_fits: FinalFits
    ) -> None:
        super().__init__(state, trials)
        self.limit = seconds
        self.final_fits = final_fits
        self._deadline = seconds
        self._in_overtime = False
        self._has_refused = False  # whether any member has been too slow to try
        self._reserve = 0.0  # for the leader's final fits, and to put the model together

    def progress(self) -> float:
        return max(super().progress(), self.state.elapsed() / self.limit)

    def why_idle(self, exhausted: bool) -> StoppedBy:
        if self.begun >= self.trials:
            return "trials"
        if exhausted and not self._has_refused:
            return "exhausted"
        return "time"

    def seconds_left(self) -> float:
        needed = sum(listener.seconds_needed() for listener in self.state.listeners)
        return self._deadline - self.state.elapsed() - needed

    def in_turn(self) -> list[RunningTrial]:
        return list(self.state.running)

    def has_room(self, moved: bool) -> bool:
        jobs = sum(max(self._count_jobs(trial), 1) for trial in self.state.running)
        return jobs < 2 * self.state.workers and self._seconds_for_trials() > 0

    def has_idle_workers(self) -> bool:
        return sum(map(self._count_jobs, self.state.running)) < self.state.workers - 1

    def keep_time(self) -> list[RunningTrial]:
        state, policy = self.state, self.state.policy
        if state.leader is None:
            self._reserve = self._seconds_for_unsearched_rows if state.running else 0.0
            if self.seconds_left() <= 0 and not self._in_overtime:
                self._in_overtime = True
                overtime = max(policy.overtime_part * self.limit, policy.overhead_seconds)
                self._deadline += overtime - self.seconds_left()
            return []
        self._deadline = self.limit  # overtime ends as soon as there is something to deliver
        self._reserve = self.final_fits.seconds_needed(self.limit, self._seconds_for_seeds())
        if self._seconds_for_trials() > 0:
            return []
        self.final_fits.begin(self.seconds_left())
        return [t for t in state.running if self._seconds_to_come(t) > policy.restart_seconds]

    def is_over(self) -> bool:
        return self.seconds_left() <= self.final_fits.closing_seconds()

    def other_jobs(self) -> list[Future[Any]]:
        if self.state.leader is None or self.begun >= self.trials:
            return []
        self.final_fits.begin(self.seconds_left())
        return self.final_fits.pending()

    def affords(self, member: Member) -> bool:
        policy = self.state.policy
        needed = policy.least_training if is_staged(member) else policy.safety
        affordable = needed * self.state.costs.of_fit(member) <= self._allowance(member)
        self._has_refused |= not affordable
        return affordable

    def affords_refining(self, member: Member) -> bool:
        state = self.state
        usual = member_seconds(self.limit, state.workers, state.policy)
        has_all_it_needs = state.policy.safety * state.costs.of_fit(member) <= self._allowance(
            member
        )
        return state.costs.of_member(member) <= usual and has_all_it_needs

    def affords_recombining(self) -> bool:
        state, policy = self.state, self.state.policy
        latest = state.trials[-policy.closing_trials :]
        recombined = sum(trial.new_member is None for trial in latest)
        if recombined == policy.closing_trials and math.isinf(self.trials):
            return False
        running = sum(trial.member is None for trial in state.running)
        return running < min(state.workers + 1, policy.recombining_at_once)

    def affords_flexible_meta_learner(self) -> bool:
        return self._seconds_for_trials() > FLEXIBLE_SLOWDOWN * self.state.pool_scoring_seconds

    def affords_scoring(self) -> bool:
        seconds = self.seconds_left() - self.final_fits.closing_seconds()
        return self.state.pool_scoring_seconds <= seconds + self.state.policy.grace_seconds

    def fit_limits(self, member: Member) -> FitLimits:
        turns = self._turns(member)
        if self.state.leader is None:
            # The member may use all the time, and be served by its fallback fit.
            shortest, timeout = SHORTEST_FIRST_ALLOWANCE, self.seconds_left() / turns
        else:
            # After this long, the member's other fits could not finish either.
            shortest, timeout = SHORTEST_ALLOWANCE, self.seconds_left() / (turns + 1)
        allowance = max(self._allowance(member), shortest)
        if is_staged(member):  # it stops by itself, unless it has hung
            timeout = max(timeout, 4 * allowance, self.state.policy.overhead_seconds)
        return FitLimits(allowance, max(timeout, SHORTEST_TIMEOUT))

    def scoring_timeout(self) -> float | None:
        if self.state.leader is None:
            return None
        return max(self.seconds_left() / 4, SHORTEST_TIMEOUT)

    def reason_to_prune(self, trial: RunningTrial) -> str | None:
        state, fits = self.state, trial.finished_fits()
        if trial.screened or trial.member is None or len(fits) < 2:
            return None
        trial.screened = True
        # In time order, the first splits have the most rows.
        rows = sum(len(state.problem.plan.training_rows(fit.split)) for fit in fits)
        trial.seconds_per_fit = sum(fit.seconds for fit in fits) * state.costs.shape.rows / rows
        state.costs.observe(trial.member, trial.seconds_per_fit)
        to_come = self._seconds_to_come(trial)
        if state.leader is None or to_come < state.policy.worth_screening * self.limit:
            return None
        if to_come > state.policy.safety * self._seconds_for_trials():
            return f"its other fits would need {to_come:.1f} s, which is more than is left"
        if is_pretrained(trial.member):  # it was asked for, so the meta-learner judges it
            return None
        return self._reason_it_is_hopeless(fits)

    def _reason_it_is_hopeless(self, fits: list[SplitFit]) -> str | None:
        """Compare a member's first fits with the best member's fits on the same splits."""
        problem, policy = self.state.problem, self.state.policy
        best = min(self.state.library, key=lambda fitted: fitted.loss)
        own_losses, best_losses = [], []
        for fit in fits:
            for fold, loss in watched_losses(fit).items():
                rows = problem.plan.rows(fold)
                other = fit.split[0] + fit.split[-1] - fold  # its view holds this split's fit
                best_losses.append(problem.score(rows, best.view(other)[rows], metric=problem.loss))
                own_losses.append(loss)
        ratio = np.sum(own_losses) / (np.nansum(best_losses) + 1e-12)
        if ratio < (policy.hopeless_log_loss if problem.task.n_classes else policy.hopeless_error):
            return None
        return f"its first fits had {ratio:.1f} times the {problem.loss.name} of {best.member.name}"

    def _turns(self, member: Member) -> int:
        """Return how many of a member's nested fits each worker makes."""
        return math.ceil(self.state.costs.n_fits / self.state.workers_for(member))

    def _count_jobs(self, trial: RunningTrial) -> int:
        """Count a trial's unfinished jobs, less those that wait for a GPU and hold up no other."""
        if self.state.foundation.needs_gpu(trial.member):
            return min(len(trial.pending()), self.state.foundation.gpus)
        return len(trial.pending())

    @property
    def _seconds_for_unsearched_rows(self) -> float:
        """Return the time that a sampled table's final fits will want, whoever wins."""
        unsearched = 1 - self.state.costs.searched_rows / self.state.costs.all_rows
        return self.limit * self.state.policy.final_part * unsearched

    def _seconds_for_seeds(self) -> float:
        if self.final_fits.begun:
            return 0.0
        # With many workers, further seeds run beside the first and cost no time.
        return self.state.policy.seeds_part * self.limit * min(1, 2 / self.state.workers)

    def _seconds_for_trials(self) -> float:
        return self.seconds_left() - self._reserve

    def _seconds_to_come(self, trial: RunningTrial) -> float:
        waiting = sum(not fit.done() for fit in trial.fits)
        return waiting * trial.seconds_per_fit / self.state.workers_for(trial.member)

    def _allowance(self, member: Member) -> float:
        """Return the most that each nested fit may take, for a final fit to follow them in time."""
        state, turns = self.state, self._turns(member)
        seconds = self._seconds_for_trials()
        for trial in state.running:
            part_of_workers = state.workers_for(trial.member) / state.workers
            seconds -= self._seconds_to_come(trial) * part_of_workers
            if trial.member is not None and trial.fits:  # about half will need a final fit too
                final_seconds = trial.seconds_per_fit * self._final_fit_factor(trial.member)
                seconds -= final_seconds / state.workers / 2
        final = self._final_fit_factor(member)
        if state.leader is None:  # the first member's final fit can do with fewer rows
            final = min(final, 3 * turns)
        beside_others = seconds / (turns + final / state.workers)
        alone = (seconds + self._reserve) / (turns + final)
        allowance = min(beside_others, alone)
        if is_staged(member):
            for_trials = self.limit - self._seconds_for_unsearched_rows
            allowance = min(allowance, state.policy.largest_member_part * for_trials / turns)
        return allowance

    def _final_fit_factor(self, member: Member) -> float:
        """Return the least that a member's final fit takes, as a multiple of one nested fit."""
        costs, rows = self.state.costs, self.final_fits.size.n_rows
        shortest = costs.fewest_rounds_factor(member, rows) / costs.rounds_factor(member, rows)
        factor = costs.growth(member, rows) * shortest
        return factor / PAST_BEST if is_staged(member) else factor
