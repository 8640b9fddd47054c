"""The loop that carries trials through the workers, for as long as the schedule allows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from autostack.learners import LEARNERS
from autostack.model.meta_learners import META_LEARNERS, UNTOUCHED
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.crossfit import SplitFit, assemble, fit_split
from autostack.nesting.library import NestedMember
from autostack.nesting.scoring import NestedScore, score_candidate
from autostack.search.proposing.proposer import Proposer
from autostack.search.proposing.ranking import beats, describe
from autostack.search.proposing.study import JointStudy
from autostack.search.records import StoppedBy, Trial
from autostack.search.running import ABANDONED, RunningTrial, succeeded
from autostack.search.state import State
from autostack.search.timing.schedule import Schedule
from autostack.workers.executor import JobTimedOut

TICK_SECONDS = 0.1
MOST_SCORED_AT_THE_END = 4  # of the trials that began first
MOST_BEGUN_IN_A_TURN = 8  # so that filling a large cluster does not hold up what has ended


class Loop:
    def __init__(
        self, state: State, schedule: Schedule, proposer: Proposer, study: JointStudy
    ) -> None:
        self.state, self.schedule, self.proposer, self.study = state, schedule, proposer, study

    def run(self, interrupted: Callable[[], bool]) -> StoppedBy:
        try:
            stopped_by = self._run(interrupted)
            self._score_what_is_fitted()
            for trial in list(self.state.running):
                self._abandon(trial)
            return stopped_by
        finally:
            for trial in self.state.running:
                self._stop_jobs(trial)

    def _run(self, interrupted: Callable[[], bool]) -> StoppedBy:
        state, schedule = self.state, self.schedule
        while True:
            moved = [trial for trial in schedule.in_turn() if self._step(trial)]
            if interrupted():
                return "interrupt"
            for trial in schedule.keep_time():
                self._abandon(trial)
            if schedule.is_over():
                return "time"
            begun = self._begin_trials(moved=bool(moved) or not state.running)
            jobs = [job for trial in state.running for job in trial.pending()]
            if not state.running and not (jobs := schedule.other_jobs()):
                return schedule.why_idle(self.proposer.is_exhausted)
            if begun < MOST_BEGUN_IN_A_TURN and not any(map(_is_ready, schedule.in_turn())):
                state.clock.wait(jobs, TICK_SECONDS)
            for listener in state.listeners:
                listener.tick(state.elapsed())

    def _begin_trials(self, moved: bool) -> int:
        for begun in range(MOST_BEGUN_IN_A_TURN):
            trial = self.proposer.next(self.schedule) if self.schedule.has_room(moved) else None
            if trial is None:
                return begun
            self._begin(trial)
        return MOST_BEGUN_IN_A_TURN

    def _begin(self, trial: RunningTrial) -> None:
        state, member = self.state, trial.member
        if member is not None:
            trial.number = self.study.ask()
        if member is not None and member not in state.library:
            limits = self.schedule.fit_limits(member)
            expected = state.costs.of_fit(member)
            trial.seconds_per_fit = min(expected, limits.allowance or expected)
            trial.timeout = limits.timeout
            trial.fits = [
                state.submit(
                    fit_split, member, split, limits.allowance, state.clock, timeout=limits.timeout
                )
                for split in state.problem.plan.splits
            ]
        state.running.append(trial)

    def _step(self, trial: RunningTrial) -> bool:
        """Take the trial one step on if it is ready, and say whether it was."""
        if reason := self.schedule.reason_to_prune(trial):
            self._end_unscored(trial, reason, pruned=True)
        elif not _is_ready(trial):
            return False
        elif failure := trial.failure():
            timed_out = isinstance(failure, JobTimedOut)
            if timed_out and trial.member and trial.timeout and trial.fits:
                self.state.costs.observe(trial.member, trial.timeout)
            self._end_unscored(trial, str(failure), pruned=timed_out)
        elif trial.scoring is not None:
            self._end_scored(trial, trial.scoring.result())
        elif self._complete(trial):
            timeout = self.schedule.scoring_timeout()
            trial.scoring = self.state.submit(
                score_candidate, *self._to_score(trial), urgent=True, timeout=timeout
            )
        return True

    def _complete(self, trial: RunningTrial) -> bool:
        """Choose the trial's candidate. Without one that is new, the trial is no more."""
        if trial.member is not None and trial.fits:
            trial.fitted = add_member(self.state, trial.member, trial.finished_fits())
            trial.fits = []
        if not self.proposer.complete(trial, self.schedule):
            self.state.running.remove(trial)
            return False
        if trial.member is None:
            trial.number = self.study.ask()
        return True

    def _to_score(self, trial: RunningTrial) -> tuple[Candidate, list[NestedMember]]:
        assert trial.candidate is not None
        return trial.candidate, [self.state.library[member] for member in trial.candidate.members]

    def _score_what_is_fitted(self) -> None:
        """A member that has all its fits lacks only a meta-fit, which this process can make."""
        for trial in self.state.running[:MOST_SCORED_AT_THE_END]:
            has_fits = trial.fitted or (trial.fits and all(map(succeeded, trial.fits)))
            if trial.scoring is not None and succeeded(trial.scoring):
                self._end_scored(trial, trial.scoring.result())
            elif has_fits and (trial.candidate or self._complete(trial)) and _has_quick_top(trial):
                self._stop_jobs(trial)
                if trial.member and not self.schedule.affords_scoring():  # it can still win alone
                    trial.candidate = Candidate((trial.member,), UNTOUCHED)
                try:
                    scored = score_candidate(self.state.problem, *self._to_score(trial))
                except (ValueError, ArithmeticError) as error:
                    self._end_unscored(trial, str(error), pruned=False)
                else:
                    self._end_scored(trial, scored)

    def _end_unscored(self, trial: RunningTrial, reason: str, pruned: bool) -> None:
        self._stop_jobs(trial)
        if trial.candidate is None:
            assert trial.member is not None
            trial.candidate = self.proposer.default([trial.member])
            reason = f"{trial.member.name}: {reason}"
        self._end(trial, error=reason, pruned=pruned)

    def _end_scored(self, trial: RunningTrial, scored: NestedScore) -> None:
        assert trial.candidate is not None
        if trial.kind in ("start", "grow"):
            self.state.pool_scoring_seconds = max(self.state.pool_scoring_seconds, scored.seconds)
        facts = describe(self.state, trial.kind, trial.candidate, scored)
        self._end(trial, scored.seconds, **facts)

    def _end(self, running: RunningTrial, scoring_seconds: float = 0.0, **facts: Any) -> None:
        state, member, fitted = self.state, running.member, running.fitted
        assert running.candidate is not None
        state.running.remove(running)
        fits = running.finished_fits()
        fitting_seconds = fitted.seconds if fitted else sum(fit.seconds for fit in fits)
        trial = Trial(
            number=running.number,
            kind=running.kind,
            candidate=running.candidate,
            fit_seconds=fitting_seconds + scoring_seconds,
            base_fits=state.costs.n_fits if fitted else len(fits),
            elapsed=state.elapsed(),
            new_member=member.name if member else None,
            params=self.study.parameters.of_top(running.candidate),
            **facts,
        )
        if beats(state.problem.metric, trial, state.leader) and self.schedule.lets_lead(trial):
            trial = replace(trial, leads=True)
        state.record(trial)
        self.study.tell(trial)
        self.proposer.observe(trial)
        useful = self.proposer.useful_keys()
        state.library.spares = {k: fit for k, fit in state.library.spares.items() if k in useful}
        for listener in state.listeners:
            listener.trial_ended(trial)

    def _abandon(self, trial: RunningTrial) -> None:
        if trial.member or trial.candidate:
            self._end_unscored(trial, ABANDONED, pruned=True)
        else:  # it had not got as far as being anything
            self.state.running.remove(trial)

    def _stop_jobs(self, trial: RunningTrial) -> None:
        """Drop those that wait, and kill those that run unless they are sure to end soon."""
        if trial.scoring is not None:
            ends_soon = _has_quick_top(trial)
        else:
            built_in = trial.member is not None and trial.member.learner in LEARNERS
            ends_soon = built_in and trial.seconds_per_fit < self.state.policy.restart_seconds
        for job in trial.pending():
            if not job.cancel() and not ends_soon:
                self.state.executor.abort(job)


def add_member(state: State, member: Member, fits: list[SplitFit]) -> NestedMember:
    """Put a member that has all its nested fits in the library."""
    fitted = state.library.add(assemble(state.problem, member, fits))
    state.library.spares[member.key] = next(fit.spare for fit in fits if fit.spare)
    for listener in state.listeners:
        listener.member_fitted(fitted)
    return fitted


def _is_ready(trial: RunningTrial) -> bool:
    return not trial.pending() or trial.failure() is not None


def _has_quick_top(trial: RunningTrial) -> bool:
    built_in = [*META_LEARNERS, UNTOUCHED]
    return trial.candidate is not None and trial.candidate.meta_learner in built_in
