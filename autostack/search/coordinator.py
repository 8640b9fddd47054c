"""The loop that carries trials through the workers until the budget is spent.

With a time limit, trials end in whatever order they finish. Without one, they are proposed and
ended in a fixed order and no decision reads a clock, so that the search repeats exactly.
"""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autostack.learners import LEARNERS
from autostack.model.meta_learners import META_LEARNERS
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.crossfit import assemble, fit_split
from autostack.nesting.scoring import NestedScore, score_candidate
from autostack.search.flight import Flight, hopelessness
from autostack.search.proposing.ranking import beats, describe
from autostack.search.records import Trial
from autostack.search.timing.pacing import Pacer, StoppedBy
from autostack.workers.executor import JobTimedOut

RESTART_SECONDS = 1.5  # a fit that is quicker than this is not worth killing a worker for
WORTH_SCREENING = 0.015  # of the time limit; a member that needs less is simply finished


class Coordinator:
    def __init__(self, pacer: Pacer) -> None:
        self.pacer, self.proposer, self.refits = pacer, pacer.proposer, pacer.refits
        self.executor, self.library = self.refits.executor, self.refits.library
        self.problem = self.refits.problem
        self.trials: list[Trial] = []
        self.flights: list[Flight] = []
        self.busy_seconds = 0.0
        self.first_fit_at, self.last_fit_at = math.inf, 0.0  # times of day

    def record(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            self.trials.append(trial)
            self.proposer.observe(trial)

    def run(self, interrupted: Callable[[], bool]) -> StoppedBy:
        try:
            while not interrupted():
                moved = self._advance()
                if self.pacer.seconds_for_trials() <= 0:
                    return "time"
                # Proposing draws random numbers, so idle turns must not do it in a fixed order.
                if self.pacer.timed or moved or not self.flights:
                    self._launch()
                if not self.flights:
                    return self.pacer.why_idle(len(self.trials))
                if not any(map(self._can_advance, self.flights)):
                    pending = [job for flight in self.flights for job in flight.pending()]
                    wait(pending, 0.1, FIRST_COMPLETED)
                for listener in self.pacer.listeners:
                    listener.tick(self.pacer.budget.elapsed())
            return "interrupt"
        finally:
            for flight in self.flights:
                self._give_up(flight)
                self._count_work(flight)

    def busy_share(self) -> float | None:
        """Of the workers' time, from the first fit to the last."""
        refits = self.refits.done()
        if math.isinf(self.first_fit_at) or not refits:
            return None
        span = max(self.last_fit_at, *(refit.ended_at for refit in refits)) - self.first_fit_at
        busy = self.busy_seconds + sum(refit.seconds for refit in refits)
        return busy / (span * self.pacer.workers)

    def _launch(self) -> None:
        while proposal := self.pacer.next(len(self.trials), self.flights):
            flight = Flight(proposal)
            if proposal.member is not None and proposal.member not in self.library:
                self._submit_fits(flight, proposal.member)
            self.flights.append(flight)
            if self.pacer.timed and not flight.fits:
                self._submit_scoring(flight)

    def _submit_fits(self, flight: Flight, member: Member) -> None:
        allowance, timeout = self.pacer.fit_limits(member, self.flights)
        flight.seconds_per_fit = min(self.pacer.costs.of_fit(member), allowance or math.inf)
        flight.fits = [
            self.executor.submit(fit_split, member, split, allowance, timeout=timeout)
            for split in self.problem.plan.splits
        ]

    def _can_advance(self, flight: Flight) -> bool:
        in_turn = self.pacer.timed or flight is self.flights[0]
        return in_turn and (not flight.pending() or flight.failure() is not None)

    def _advance(self) -> bool:
        """Take each flight whose turn it is one step on, and say if any moved."""
        moved = False
        for flight in self.flights[: None if self.pacer.timed else 1]:
            if reason := self._screen(flight):
                self._end_unscored(flight, reason, pruned=True)
            elif not self._can_advance(flight):
                continue
            elif failure := flight.failure():
                self._end_unscored(flight, str(failure), pruned=isinstance(failure, JobTimedOut))
            elif flight.scoring is None:
                self._submit_scoring(flight)
            else:
                self._end_scored(flight, flight.scoring.result())
            moved = True
        return moved

    def _screen(self, flight: Flight) -> str | None:
        """Learn a member's cost from its first fits, and say if they are a reason to give up."""
        member, limit = flight.proposal.member, self.pacer.budget.seconds
        if flight.screened or member is None or limit is None:
            return None
        if len(done := flight.finished_fits()) < 2:
            return None
        flight.screened = True
        flight.seconds_per_fit = float(np.mean([fit.seconds for fit in done]))
        self.pacer.costs.observe(member, flight.seconds_per_fit)
        to_come = len(flight.pending()) * flight.seconds_per_fit / self.pacer.workers
        if self.proposer.leader is None or to_come < WORTH_SCREENING * limit:
            return None
        if to_come > 1.2 * self.pacer.seconds_for_trials():
            return f"its other fits would need {to_come:.1f} s, which is more than is left"
        return hopelessness(self.problem, done, min(self.library, key=lambda fitted: fitted.loss))

    def _submit_scoring(self, flight: Flight) -> None:
        member = flight.proposal.member
        if member is not None and flight.fits:
            flight.fitted = self.library.add(assemble(self.problem, member, flight.finished_fits()))
            self._count_work(flight)
            flight.fits = []
            for listener in self.pacer.listeners:
                listener.member_fitted(flight.fitted)
        trim = partial(self.refits.latency.trim, share=self.proposer.share, keep=member)
        completed = self.proposer.complete(flight.proposal, trim)
        self.pacer.note_draw(flight.proposal, found=completed is not None)
        if completed is None:
            self.flights.remove(flight)
            return
        flight.kind, flight.candidate = completed
        members = [self.library[member] for member in flight.candidate.members]
        timeout = self.pacer.scoring_timeout()
        flight.scoring = self.executor.submit(
            score_candidate, flight.candidate, members, urgent=True, timeout=timeout
        )

    def _end_unscored(self, flight: Flight, reason: str, pruned: bool) -> None:
        self._give_up(flight)
        self._count_work(flight)
        if flight.candidate is None:
            assert flight.proposal.member is not None
            flight.kind = flight.proposal.kind
            flight.candidate = self.proposer.default([flight.proposal.member])
            reason = f"{flight.proposal.member.name}: {reason}"
        self._end(flight, flight.candidate, error=reason, pruned=pruned)

    def _end_scored(self, flight: Flight, scored: NestedScore) -> None:
        assert flight.candidate is not None
        self.busy_seconds += scored.seconds
        facts = describe(self.problem, flight.kind, flight.candidate, scored, self.refits.latency)
        self._end(flight, flight.candidate, scored.seconds, **facts)

    def _end(self, flight: Flight, candidate: Candidate, seconds: float = 0, **facts: Any) -> None:
        self.flights.remove(flight)
        member, fitted, fits = flight.proposal.member, flight.fitted, flight.finished_fits()
        trial = Trial(
            number=self.trials[-1].number + 1 if self.trials else 0,
            kind=flight.kind,
            candidate=candidate,
            fit_seconds=seconds + (fitted.seconds if fitted else sum(fit.seconds for fit in fits)),
            base_fits=self.pacer.costs.n_fits if fitted else len(fits),
            elapsed=self.pacer.budget.elapsed(),
            new_member=member.name if member else None,
            params=self.proposer.params(candidate, member),
            **facts,
        )
        trial = replace(trial, leads=beats(self.problem, trial, self.proposer.leader))
        if trial.leads and self.pacer.timed:
            self.refits.insure(trial, stop_at=time.time() + self.pacer.seconds_for_fits() - 0.5)
        self.record([trial])
        for listener in self.pacer.listeners:
            listener.trial_ended(trial)

    def _count_work(self, flight: Flight) -> None:
        for fit in flight.finished_fits():
            self.busy_seconds += fit.seconds
            self.first_fit_at = min(self.first_fit_at, fit.began_at)
            self.last_fit_at = max(self.last_fit_at, fit.began_at + fit.seconds)

    def _give_up(self, flight: Flight) -> None:
        """Drop its waiting jobs, and kill the running ones unless they are sure to end soon."""
        running = [job for job in flight.pending() if not job.cancel()]
        member = flight.proposal.member
        built_in = member is not None and member.learner in LEARNERS
        quick = built_in and flight.seconds_per_fit < RESTART_SECONDS
        if flight.scoring is not None and flight.candidate is not None:
            quick = flight.candidate.meta_learner in META_LEARNERS
        if not quick:
            for job in running:
                self.executor.abort(job)
