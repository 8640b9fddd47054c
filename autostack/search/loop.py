"""The loop that asks the study for trials, runs them on the workers, and tells it the results."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import optuna

from autostack.learners import LEARNERS
from autostack.model.meta_learners import META_LEARNERS, UNTOUCHED
from autostack.nesting.candidate import Candidate
from autostack.nesting.library import NestedMember
from autostack.nesting.scoring import NestedScore, score_candidate
from autostack.search.ranking import beats, may_be_chance, scored_fields
from autostack.search.records import ABANDONED, StoppedBy, Trial
from autostack.search.sampler import StackSampler
from autostack.search.schedule import Schedule
from autostack.search.state import RunningTrial, first_failure, succeeded
from autostack.search.study import tell
from autostack.workers.executor import JobTimedOut

TICK_SECONDS = 0.1
MOST_SCORED_AT_THE_END = 4  # of the trials that began first
MOST_BEGUN_IN_A_TURN = 8  # so that filling a large cluster does not hold up what has ended


class Loop:
    """Runs several trials at once, for as long as the schedule allows.

    A trial is asked for, has its new member fitted on each split, has its stack scored from the
    members' nested predictions, and is told. A member that raises, kills its worker or runs out of
    memory fails its own trial only.
    """

    def __init__(self, study: optuna.Study, sampler: StackSampler, schedule: Schedule) -> None:
        self.study = study
        self.sampler = sampler
        self.schedule = schedule
        self.state = schedule.state
        self.candidates = sampler.candidates

    def run(self, interrupted: Callable[[], bool]) -> StoppedBy:
        """Run trials until the budget is spent or `interrupted` says so, and say what ended it."""
        try:
            stopped_by = self._run(interrupted)
            self._score_what_is_fitted()
            for trial in list(self.state.running):
                self._give_up(trial, ABANDONED, pruned=True)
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
                self._give_up(trial, ABANDONED, pruned=True)
            if schedule.is_over():
                return "time"
            has_more_to_begin = self._ask_while_there_is_room(bool(moved))
            if state.running:
                jobs = [job for trial in state.running for job in trial.pending()]
            else:
                jobs = schedule.other_jobs()
                if not jobs:
                    return schedule.why_idle(self.sampler.is_exhausted)
            if not has_more_to_begin and not any(t.is_ready() for t in schedule.in_turn()):
                state.clock.wait(jobs, TICK_SECONDS)
            for listener in state.listeners:
                listener.tick(state.elapsed())

    def _ask_while_there_is_room(self, moved: bool) -> bool:
        """Begin a few trials, and tell whether there may be room for more."""
        moved = moved or not self.state.running
        for _ in range(MOST_BEGUN_IN_A_TURN):
            if not self.schedule.has_room(moved):
                return False
            search_space = self.sampler.next_search_space(self.study)
            if search_space is None:
                return False
            self._begin(self.study.ask(search_space))
        return True

    def _begin(self, asked: optuna.Trial) -> None:
        state, member = self.state, self.candidates.member(asked.params)
        trial = RunningTrial(asked, member)
        if member is None:
            trial.candidate = self.candidates.stack(asked.params)
            self._submit_scoring(trial)
        elif member not in state.library:  # it is there if a search died before scoring it
            limits = self.schedule.fit_limits(member)
            expected = state.costs.of_fit(member)
            trial.seconds_per_fit = min(expected, limits.allowance or expected)
            trial.timeout = limits.timeout
            trial.fits = state.submit_nested_fits(member, limits.allowance, limits.timeout)
        state.running.append(trial)

    def _step(self, trial: RunningTrial) -> bool:
        """Take the trial one step on if it is ready, and tell whether it was."""
        reason = self.schedule.reason_to_prune(trial)
        if reason is not None:
            self._give_up(trial, reason, pruned=True)
            return True
        if not trial.is_ready():
            return False
        failure = first_failure(trial.jobs)
        if failure is not None:
            timed_out = isinstance(failure, JobTimedOut)
            if timed_out and trial.member and trial.timeout and trial.fits:
                self.state.costs.observe(trial.member, trial.timeout)
            self._give_up(trial, str(failure), pruned=timed_out)
        elif trial.scoring is None:
            self._choose_stack(trial)
            self._submit_scoring(trial)
        else:
            self._tell_score(trial, trial.scoring.result())
        return True

    def _choose_stack(self, trial: RunningTrial) -> None:
        """Put a trial's fitted member in the library, and have the sampler complete its stack."""
        assert trial.member is not None
        if trial.fits:
            trial.fitted = self.state.add_member(trial.member, trial.finished_fits())
            trial.fits = []
        trial.candidate = self.candidates.suggest_stack(trial.asked, trial.member)

    def _submit_scoring(self, trial: RunningTrial) -> None:
        timeout = self.schedule.scoring_timeout()
        trial.scoring = self.state.submit(
            score_candidate, *self._to_score(trial), urgent=True, timeout=timeout
        )

    def _to_score(self, trial: RunningTrial) -> tuple[Candidate, list[NestedMember]]:
        assert trial.candidate is not None
        return trial.candidate, [self.state.library[member] for member in trial.candidate.members]

    def _score_what_is_fitted(self) -> None:
        """Score, in this process, the trials whose members were fitted as the search ended."""
        for trial in self.state.running[:MOST_SCORED_AT_THE_END]:
            if trial.scoring is not None and succeeded(trial.scoring):
                self._tell_score(trial, trial.scoring.result())
                continue
            if trial.fits and all(succeeded(fit) for fit in trial.fits):
                self._choose_stack(trial)
            if trial.fitted is None or not _has_built_in_meta_learner(trial):
                continue
            self._stop_jobs(trial)
            if not self.schedule.affords_scoring():  # the member can still win alone
                trial.candidate = Candidate((trial.fitted.member,), UNTOUCHED)
            try:
                scored = score_candidate(self.state.problem, *self._to_score(trial))
            except (ValueError, ArithmeticError) as error:
                self._give_up(trial, str(error), pruned=False)
            else:
                self._tell_score(trial, scored)

    def _give_up(self, trial: RunningTrial, reason: str, pruned: bool) -> None:
        self._stop_jobs(trial)
        if trial.candidate is None:
            assert trial.member is not None
            trial.candidate = self.candidates.default_stack([trial.member])
            reason = f"{trial.member.name}: {reason}"
        self._tell(trial, error=reason, pruned=pruned)

    def _tell_score(self, trial: RunningTrial, scored: NestedScore) -> None:
        assert trial.candidate is not None
        if trial.member is not None:
            self.state.pool_scoring_seconds = max(self.state.pool_scoring_seconds, scored.seconds)
        fields = scored_fields(self.state, trial.asked.params["kind"], trial.candidate, scored)
        self._tell(trial, scored.seconds, **fields)

    def _tell(self, running: RunningTrial, scoring_seconds: float = 0.0, **fields: Any) -> None:
        """End a trial: make its record, and give that to the study and the listeners."""
        state = self.state
        assert running.candidate is not None
        state.running.remove(running)
        fits = running.finished_fits()
        n_fits, fit_seconds = len(fits), sum(fit.seconds for fit in fits)
        if running.fitted is not None:
            n_fits, fit_seconds = state.costs.n_fits, running.fitted.seconds
        trial = Trial(
            number=running.asked.number,
            kind=running.asked.params["kind"],
            candidate=running.candidate,
            fit_seconds=fit_seconds + scoring_seconds,
            base_fits=n_fits,
            elapsed=state.elapsed(),
            new_member=running.member.name if running.member else None,
            params=running.asked.params,
            **fields,
        )
        if beats(state.problem.metric, trial, state.leader):
            is_clear = not may_be_chance(state.problem, state.policy, trial, state.leader)
            trial = replace(trial, leads=is_clear)
        tell(self.study, running.asked, trial, state.trials, state.library)
        state.record(trial)
        self.sampler.observe(trial)
        self._drop_unneeded_fallbacks()
        for listener in state.listeners:
            listener.trial_ended(trial)

    def _drop_unneeded_fallbacks(self) -> None:
        """Free the pickled fits of the members that no trial could still bring to the lead."""
        state, needed = self.state, self.candidates.pool.members()
        if len(state.library):
            needed.append(state.library.best_single(state.problem.metric).member)
        for trial in [state.leader, *state.running]:
            if trial is not None and trial.candidate is not None:
                needed += trial.candidate.members
        for key in state.library.fallbacks.keys() - {member.key for member in needed}:
            del state.library.fallbacks[key]

    def _stop_jobs(self, trial: RunningTrial) -> None:
        """Drop a trial's waiting jobs, and kill those that run unless they are sure to end soon."""
        if trial.scoring is not None:
            ends_soon = _has_built_in_meta_learner(trial)
        else:
            built_in = trial.member is not None and trial.member.learner in LEARNERS
            ends_soon = built_in and trial.seconds_per_fit < self.state.policy.restart_seconds
        for job in trial.pending():
            if not job.cancel() and not ends_soon:
                self.state.executor.abort(job)


def _has_built_in_meta_learner(trial: RunningTrial) -> bool:
    """Tell whether a trial's scoring is known to end; a user's meta-learner could hang."""
    built_in = [*META_LEARNERS, UNTOUCHED]
    return trial.candidate is not None and trial.candidate.meta_learner in built_in
