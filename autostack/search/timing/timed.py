"""The schedule of a search with a time limit: trials end in whatever order they finish.

Time is set aside for the leader's final fits, which begin when only that is left. Should they
end early, the trials go on.
"""

import math
from concurrent.futures import Future
from typing import Any

from autostack.nesting.candidate import Member
from autostack.search.delivery.final_fits import FinalFits
from autostack.search.proposing.ranking import hopelessness
from autostack.search.records import StoppedBy, Trial
from autostack.search.running import RunningTrial
from autostack.search.state import State
from autostack.search.timing.costs import is_staged
from autostack.search.timing.schedule import FitLimits, Schedule

PAST_BEST = 1.5  # a nested fit takes this many times as long as training to its best round
FLEXIBLE_TOP = 15  # one can take this many times as long to score as weights do
SHORTEST_ALLOWANCE = 0.05
SHORTEST_FIRST_ALLOWANCE = 0.25  # the first member may be the only one
SHORTEST_TIMEOUT = 2.0


class TimedSchedule(Schedule):
    def __init__(
        self, state: State, trials: int | None, seconds: float, final_fits: FinalFits
    ) -> None:
        super().__init__(state, trials)
        self.limit, self.final_fits = seconds, final_fits
        self._deadline = seconds
        self._in_overtime = False
        self._refused = False  # whether any member has been too slow to try
        self._reserve = 0.0  # for the leader's final fits, and to put the model together

    def progress(self) -> float:
        return max(super().progress(), self.state.elapsed() / self.limit)

    def why_idle(self, exhausted: bool) -> StoppedBy:
        if self.begun >= self.trials:
            return "trials"
        return "exhausted" if exhausted and not self._refused else "time"

    def seconds_left(self) -> float:
        needed = sum(listener.seconds_needed() for listener in self.state.listeners)
        return self._deadline - self.state.elapsed() - needed

    def in_turn(self) -> list[RunningTrial]:
        return list(self.state.running)

    def has_room(self, moved: bool) -> bool:
        jobs = sum(len(trial.pending()) or 1 for trial in self.state.running)
        cores_taken = self.final_fits.sizing.threads > 1 and self.final_fits.pending()
        return jobs < 2 * self.state.workers and not cores_taken and self._seconds_for_trials() > 0

    def has_idle_workers(self) -> bool:
        return sum(len(trial.pending()) for trial in self.state.running) < self.state.workers - 1

    def keep_time(self) -> list[RunningTrial]:
        state, policy = self.state, self.state.policy
        if state.leader is None:
            self._reserve = self._for_unsearched_rows if state.running else 0.0
            if self.seconds_left() <= 0 and not self._in_overtime:  # late is better than nothing
                self._in_overtime = True
                overtime = max(policy.overtime_part * self.limit, policy.overhead_seconds)
                self._deadline += overtime - self.seconds_left()
            return []
        if self._in_overtime:  # which ends as soon as there is something to deliver
            self._deadline = self.limit
        self._set_time_aside()
        if self._seconds_for_trials() > 0:
            return []
        self.final_fits.begin(self.seconds_left())
        return [t for t in state.running if self._seconds_to_come(t) > policy.restart_seconds]

    def is_over(self) -> bool:
        closing = self.final_fits.closing_seconds() if self.state.leader else 0.0
        return self.seconds_left() <= closing

    def other_jobs(self) -> list[Future[Any]]:
        if self.state.leader is None or self.begun >= self.trials:
            return []
        if not self.state.running:
            self.final_fits.begin(self.seconds_left())
        return self.final_fits.pending()

    def affords(self, member: Member) -> bool:
        policy = self.state.policy
        needed = policy.least_training if is_staged(member) else policy.safety
        affordable = needed * self.state.costs.of_fit(member) <= self._allowance(member)
        self._refused |= not affordable
        return affordable

    def affords_recombining(self) -> bool:
        state = self.state
        latest = state.trials[-state.policy.closing_trials :]
        enough = len(latest) == state.policy.closing_trials and math.isinf(self.trials)
        enough = enough and not any(trial.new_member for trial in latest)
        running = sum(trial.member is None for trial in state.running)
        return running < min(state.workers + 1, state.policy.recombining_at_once) and not enough

    def affords_flexible_top(self) -> bool:
        """It must not hold a worker that the final fits are about to need."""
        return self._seconds_for_trials() > FLEXIBLE_TOP * self.state.pool_scoring_seconds

    def affords_scoring(self) -> bool:
        closing = self.final_fits.closing_seconds() if self.state.leader else 0.0
        spare = self.seconds_left() - closing + self.state.policy.grace_seconds
        return self.state.pool_scoring_seconds <= spare

    def fit_limits(self, member: Member) -> FitLimits:
        shortest = SHORTEST_ALLOWANCE if self.state.leader else SHORTEST_FIRST_ALLOWANCE
        allowance = max(self._allowance(member), shortest)
        policy, seconds = self.state.policy, self.seconds_left()
        # Past this, the member's other fits could not finish either.
        hopeless = seconds / (self._turns + 1)
        if self.state.leader is None:  # it may use all the time, and be served by its spare
            hopeless = seconds / self._turns
        if is_staged(member):  # it stops by itself, if it has not hung
            hopeless = max(hopeless, 4 * allowance, policy.overhead_seconds)
        return FitLimits(allowance, max(hopeless, SHORTEST_TIMEOUT))

    def lets_lead(self, trial: Trial) -> bool:
        state, final_fits = self.state, self.final_fits
        if state.leader is None or not final_fits.begun:
            return True
        assert state.leader.loss is not None and trial.loss is not None
        doublings = math.log2(final_fits.sizing.n_rows / state.costs.shape.rows)
        needed = state.policy.late_lead * doublings * abs(state.leader.loss)
        is_clear = state.leader.loss - trial.loss > needed
        return is_clear or final_fits.can_follow(trial, self.seconds_left())

    def scoring_timeout(self) -> float | None:
        return max(self.seconds_left() / 4, SHORTEST_TIMEOUT) if self.state.leader else None

    def reason_to_prune(self, trial: RunningTrial) -> str | None:
        """Learn a member's cost from its first fits, and say if they are a reason to give up."""
        state = self.state
        if trial.screened or trial.member is None or len(done := trial.finished_fits()) < 2:
            return None
        trial.screened = True
        # In time order, the first splits have the most rows.
        rows = sum(len(state.problem.plan.training_rows(fit.split)) for fit in done)
        trial.seconds_per_fit = sum(fit.seconds for fit in done) * state.costs.shape.rows / rows
        state.costs.observe(trial.member, trial.seconds_per_fit)
        to_come = self._seconds_to_come(trial)
        if state.leader is None or to_come < state.policy.worth_screening * self.limit:
            return None
        if to_come > state.policy.safety * self._seconds_for_trials():
            return f"its other fits would need {to_come:.1f} s, which is more than is left"
        best = min(state.library, key=lambda fitted: fitted.loss)
        return hopelessness(state.problem, state.policy, done, best)

    @property
    def _turns(self) -> int:
        """How many of a member's nested fits a worker makes."""
        return math.ceil(self.state.costs.n_fits / self.state.workers)

    @property
    def _for_unsearched_rows(self) -> float:
        """The time that a sampled table's final fits will want, whoever wins."""
        unsearched = 1 - self.state.costs.searched_rows / self.state.costs.all_rows
        return self.limit * self.state.policy.final_part * unsearched

    def _set_time_aside(self) -> None:
        # With many workers, further seeds run beside the first and cost no time.
        for_seeds = self.state.policy.seeds_part * self.limit * min(1, 2 / self.state.workers)
        if self.final_fits.begun:
            for_seeds = 0.0
        self._reserve = self.final_fits.seconds_needed(self.limit, for_seeds)

    def _seconds_for_trials(self) -> float:
        return self.seconds_left() - self._reserve

    def _seconds_to_come(self, trial: RunningTrial) -> float:
        waiting = sum(not fit.done() for fit in trial.fits)
        return waiting * trial.seconds_per_fit / self.state.workers

    def _allowance(self, member: Member) -> float:
        """The most that each nested fit may take, for a final fit to follow them in time."""
        state, turns = self.state, self._turns
        seconds = self._seconds_for_trials() - sum(map(self._seconds_to_come, state.running))
        # About half of the members that are being fitted will need a final fit too.
        for trial in state.running:
            if trial.member is not None and trial.fits:
                seconds -= trial.seconds_per_fit * self._final(trial.member) / state.workers / 2
        final = self._final(member)
        if state.leader is None:  # whose final fit can do with fewer rows, if it must
            final = min(final, 3 * turns)
        beside_others = seconds / (turns + final / state.workers)
        alone = (seconds + self._reserve) / (turns + final)
        allowance = min(beside_others, alone)
        if is_staged(member):
            for_trials = self.limit - self._for_unsearched_rows
            return min(allowance, state.policy.largest_member_part * for_trials / turns)
        return allowance

    def _final(self, member: Member) -> float:
        """What its final fit would take at least, as a multiple of one nested fit."""
        costs, rows = self.state.costs, self.final_fits.sizing.n_rows
        past_best = PAST_BEST if is_staged(member) else 1.0
        return costs.growth(member, rows) * costs.shortest(member, rows) / past_best
