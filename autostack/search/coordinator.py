"""The loop that keeps the workers busy with trials until the budget is spent.

With a time limit, trials end in whatever order they finish. Without one, they are proposed and
ended in a fixed order and no decision reads a clock, so that the search repeats exactly.
"""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from autostack.candidate import Candidate, Member
from autostack.crossfit import assemble, fit_split
from autostack.errors import AutostackError
from autostack.learners import LEARNERS
from autostack.nested import NestedScore, score_candidate
from autostack.records import Listener, Trial
from autostack.search.budget import Budget, Window, is_staged
from autostack.search.flight import Flight, hopelessness
from autostack.search.proposals import Proposal, Proposer
from autostack.search.ranking import beats, selection_loss
from autostack.search.refits import Refits
from autostack.workers.executor import Executor, JobTimedOut

STARTS_SHARE = 0.6  # of the trials; and the point in time by which the baselines are tried
MAX_EMPTY_DRAWS = 12  # in a row, before the space counts as exhausted
CLOSING_TRIALS = 12  # recombinations, once no new member fits in the time that is left
RESTART_SECONDS = 1.5  # a fit that is quicker than this is not worth killing a worker for

StoppedBy = Literal["time", "trials", "interrupt", "exhausted"]


class Coordinator:
    def __init__(
        self,
        proposer: Proposer,
        refits: Refits,
        executor: Executor,
        budget: Budget,
        listeners: Sequence[Listener],
    ) -> None:
        self.proposer, self.refits, self.executor = proposer, refits, executor
        self.budget, self.listeners = budget, listeners
        self.problem, self.library, self.costs = refits.problem, refits.library, refits.costs
        self.trials: list[Trial] = []
        self.flights: list[Flight] = []
        self.busy_seconds = 0.0
        self.first_fit_at: float | None = None
        self._timed = budget.seconds is not None
        self._empty_draws = 0
        self._trials_without_members = 0

    def restore(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            self.trials.append(trial)
            self.proposer.observe(trial)

    def run(self, interrupted: Callable[[], bool]) -> StoppedBy:
        try:
            while not interrupted():
                self._advance()
                if self._seconds_for_trials() <= 0:
                    return "time"
                self._launch()
                if not self.flights:
                    return self._why_idle()
                if pending := [job for flight in self.flights for job in flight.pending()]:
                    if not any(map(self._can_advance, self.flights)):
                        wait(pending, 0.1, FIRST_COMPLETED)
                for listener in self.listeners:
                    listener.tick(self.budget.elapsed())
            return "interrupt"
        finally:
            for flight in self.flights:
                self._give_up(flight)

    def _why_idle(self) -> StoppedBy:
        if self.budget.trials is not None and len(self.trials) >= self.budget.trials:
            return "trials"
        return "exhausted" if self._empty_draws >= MAX_EMPTY_DRAWS else "time"

    def _seconds_for_trials(self) -> float:
        """What is left once the final fit and the listeners have had theirs."""
        if (leader := self.proposer.leader) is None:
            return self.budget.left()
        return self._seconds_for_fits() - self.refits.seconds_needed(leader)

    def _seconds_for_fits(self) -> float:
        return self.budget.left() - sum(listener.seconds_needed() for listener in self.listeners)

    def _window(self) -> Window:
        workers, leader = self.executor.capacity, self.proposer.leader
        queued = sum(len(flight.pending()) * flight.seconds_per_fit for flight in self.flights)
        refit = 0.0 if leader is None else self.refits.seconds_needed(leader)
        seconds = min(self._seconds_for_trials(), self.budget.left() - 1.5) - queued / workers
        return Window(self.costs, workers, seconds, refit, self.budget.seconds)

    def _launch(self) -> None:
        while self._has_room() and (proposal := self._propose()):
            flight = Flight(proposal)
            if proposal.member is not None and proposal.member not in self.library:
                self._submit_fits(flight, proposal.member)
            self.flights.append(flight)
            if self._timed:
                self._advance()

    def _has_room(self) -> bool:
        workers = self.executor.capacity
        if len(self.trials) + len(self.flights) >= (self.budget.trials or math.inf):
            return False
        if not self._timed:
            return len(self.flights) < (1 if workers == 1 else 2 + workers // 2)
        return sum(len(flight.pending()) for flight in self.flights) < max(1, 2 * workers)

    def _propose(self) -> Proposal | None:
        proposer, affords = self.proposer, self._window().affords
        count = len(self.trials) + len(self.flights)
        if proposer.leader is None:
            # Until something has worked, even a member that seems too slow is worth a try.
            anything = lambda member: not self.flights  # noqa: E731
            first = proposer.start(affords) or proposer.start(anything)
            return first or (proposer.tune(anything, surely=True) if count < 20 else None)
        if self.budget.spent_share(count) >= STARTS_SHARE and self._can_recombine():
            if baseline := proposer.baseline():
                return baseline
        if count < STARTS_SHARE * (self.budget.trials or math.inf):
            if start := proposer.start(affords):
                return start
        if tuned := proposer.tune(affords, surely=not self._can_recombine()):
            return tuned
        return Proposal("recombine") if self._can_recombine() else None

    def _can_recombine(self) -> bool:
        if self._empty_draws >= MAX_EMPTY_DRAWS:
            return False
        if not self._timed:
            return True
        # One at a time per two workers: these are cheap to score, but the coordinator logs each.
        in_flight = sum(flight.proposal.member is None for flight in self.flights)
        enough = self._trials_without_members >= CLOSING_TRIALS and self.budget.trials is None
        return in_flight < max(2, self.executor.capacity // 2) and not enough

    def _submit_fits(self, flight: Flight, member: Member) -> None:
        allowance, timeout = None, None
        if self._timed:
            window = self._window()
            allowance = max(window.allowance(member), 0.02)
            # Past this, the member's other fits could not finish either.
            rounds = math.ceil(self.costs.n_fits / window.workers)
            timeout = max(
                self.budget.left() / rounds, 2 * allowance + 2 if is_staged(member) else 1
            )
        flight.seconds_per_fit = min(self.costs.of_fit(member), allowance or math.inf)
        flight.fits = [
            self.executor.submit(fit_split, member, split, allowance, timeout=timeout)
            for split in self.problem.plan.splits
        ]
        self._trials_without_members = 0

    def _can_advance(self, flight: Flight) -> bool:
        in_turn = self._timed or flight is self.flights[0]
        return in_turn and (not flight.pending() or flight.failure() is not None)

    def _advance(self) -> None:
        for flight in list(self.flights):
            if self._timed and flight.fits and not flight.screened:
                self._screen(flight)
            if flight not in self.flights or not self._can_advance(flight):
                continue
            if failure := flight.failure():
                slow = isinstance(failure, JobTimedOut)
                self._end_unscored(flight, str(failure), pruned=slow and flight.scoring is None)
            elif flight.scoring is None:
                self._submit_scoring(flight)
            else:
                self._end_scored(flight, flight.scoring.result())

    def _screen(self, flight: Flight) -> None:
        """Learn a member's cost from its first fits, and give it up if they are hopeless."""
        done, member = flight.finished_fits(), flight.proposal.member
        if len(done) < 2 or member is None or self.budget.seconds is None:
            return
        flight.screened = True
        flight.seconds_per_fit = float(np.mean([fit.seconds for fit in done]))
        self.costs.observe(member, flight.seconds_per_fit)
        to_come = len(flight.pending()) * flight.seconds_per_fit / self.executor.capacity
        if self.proposer.leader is None or to_come < 0.015 * self.budget.seconds:
            return
        reason = hopelessness(self.problem, done, min(self.library, key=lambda fitted: fitted.loss))
        if to_come > 1.2 * self._seconds_for_trials():
            reason = f"its other fits would need {to_come:.0f} s, which is more than is left"
        if reason:
            self._end_unscored(flight, reason, pruned=True)

    def _submit_scoring(self, flight: Flight) -> None:
        member = flight.proposal.member
        if member is not None and flight.fits:
            flight.fitted = self.library.add(assemble(self.problem, member, flight.finished_fits()))
            self._count_work(flight)
            flight.fits = []
            for listener in self.listeners:
                listener.member_fitted(flight.fitted)
        trim = partial(self.refits.latency.trim, share=self.proposer.share, keep=member)
        if (completed := self.proposer.complete(flight.proposal, trim)) is None:
            self._empty_draws += 1
            self.flights.remove(flight)
            return
        self._empty_draws = 0
        self._trials_without_members += member is None
        flight.kind, flight.candidate = completed
        members = [self.library[member] for member in flight.candidate.members]
        timeout = max(2.0, self.budget.left() / 4) if self._timed else None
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
        facts = self.refits.describe(flight.candidate, scored)
        if np.isnan(scored.score):
            facts = {"error": f"{self.problem.metric.name} is undefined for its predictions"}
        elif not self.refits.latency.allows(facts["latency_ms"]):
            slow = f"one row would take about {facts['latency_ms']:.2g} ms, too near the cap or over it"
            facts = {"error": slow, "pruned": True}
        else:
            facts["loss"] = selection_loss(self.problem, flight.candidate, scored)
        self._end(flight, flight.candidate, scored.seconds, **facts)

    def _end(
        self, flight: Flight, candidate: Candidate, seconds: float = 0.0, **facts: Any
    ) -> None:
        self.flights.remove(flight)
        member, fitted, fits = flight.proposal.member, flight.fitted, flight.finished_fits()
        trial = Trial(
            number=max((earlier.number for earlier in self.trials[-1:]), default=-1) + 1,
            kind=flight.kind,
            candidate=candidate,
            fit_seconds=seconds + (fitted.seconds if fitted else sum(fit.seconds for fit in fits)),
            base_fits=self.costs.n_fits if fitted else len(fits),
            elapsed=self.budget.elapsed(),
            new_member=member and member.name,
            params=self.proposer.params(candidate, member),
            **facts,
        )
        trial = replace(trial, leads=beats(self.problem, trial, self.proposer.leader))
        if trial.leads and self._timed:
            self.refits.insure(trial, time.time() + self._seconds_for_fits() - 0.5)
        self.restore([trial])
        for listener in self.listeners:
            listener.trial_ended(trial)

    def _count_work(self, flight: Flight) -> None:
        fits = flight.finished_fits()
        self.busy_seconds += sum(fit.seconds for fit in fits)
        if fits and self.first_fit_at is None:
            self.first_fit_at = time.monotonic() - (time.time() - min(fit.began_at for fit in fits))

    def _give_up(self, flight: Flight) -> None:
        member = flight.proposal.member
        ours = member is not None and member.learner in LEARNERS
        running = [job for job in flight.pending() if not job.cancel()]
        if flight.scoring is None and not (ours and flight.seconds_per_fit < RESTART_SECONDS):
            for job in running:
                self.executor.abort(job)
