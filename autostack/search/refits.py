"""Refitting the winner's members on all rows, within the time that is left."""

import math
from concurrent.futures import Future
from typing import Any

import numpy as np

from autostack.candidate import Candidate, Member
from autostack.learners import get_learner
from autostack.library import Library
from autostack.nested import NestedScore
from autostack.problem import Problem
from autostack.records import Trial
from autostack.search.costs import Costs
from autostack.search.final import Refit, final_rounds, refit
from autostack.search.latency import Latency
from autostack.workers.executor import Executor

COPIES_SHARE = 0.1  # of a time limit, for further seeds of the members that matter most
# Further seeds are a small gain, so they may not take a model past these prediction times.
COPIES_LATENCY_MS, COPIES_BATCH_MS = 12.0, 90.0
SAFETY = 1.15


class Refits:
    """Plans the refits, so that the search can leave time for them, and then runs them."""

    def __init__(
        self, problem: Problem, latency: Latency, executor: Executor, seconds: float | None
    ) -> None:
        self.problem, self.latency, self.executor, self.seconds = (
            problem,
            latency,
            executor,
            seconds,
        )
        self.library: Library = latency.library
        self.costs: Costs = latency.costs
        searched = problem.plan.fold >= 0
        # With a holdout, one model is scored on it, and a second then trains on it too.
        self.row_sets = [np.flatnonzero(searched)]
        if problem.held_out.any():
            self.row_sets.append(np.flatnonzero(searched | problem.held_out))
        self.fallback: Trial | None = None
        self.last_fit_at = math.nan
        self._jobs: dict[tuple[str, int, int], Future[Refit]] = {}  # by member, copy and row set
        self._needed: tuple[Trial | None, float] = (None, 0.0)

    def describe(self, candidate: Candidate, scored: NestedScore) -> dict[str, Any]:
        """What a trial records about a scored candidate."""
        shares = dict(zip((m.name for m in candidate.members), scored.shares, strict=True))
        served = [member for member in candidate.members if shares[member.name]]
        return {
            "score": scored.score,
            "fold_scores": scored.fold_scores,
            "metrics": scored.metrics,
            "weights": shares,
            "latency_ms": self.latency.one_row(candidate, served),
            "batch_ms": self.latency.batch(served),
        }

    def insure(self, trial: Trial, stop_at: float = math.inf) -> None:
        """Refit the first leader at once, so that there is a model whatever happens later."""
        if self.fallback is None:
            self.fallback = trial
            self.submit(dict.fromkeys(m.name for m in trial.candidate.members), trial, stop_at)

    def seconds_needed(self, leader: Trial) -> float:
        """The wall time from the last trial to a fitted model, if this trial wins."""
        if self._needed[0] is not leader:
            shares = {name: share for name, share in leader.weights.items() if share > 0.01}
            copies = self.plan_copies(leader, shares, COPIES_SHARE * (self.seconds or 0))
            scoring = leader.fit_seconds * (not leader.base_fits)
            rows = len(self.problem.plan.predicted_rows) * (self.problem.task.n_classes or 1)
            closing = 0.3 + 2 * scoring + rows * 1.2e-5
            self._needed = leader, closing + SAFETY * self.makespan(leader, copies)
        return self._needed[1]

    def makespan(self, trial: Trial, copies: dict[str, int]) -> float:
        """The wall time of the refits that are not done yet, longest first."""
        loads = np.zeros(self.executor.capacity)
        todo = [
            self.costs.of_refit(self.library[member])
            for member, copy, row_set in self._wanted(trial, copies)
            if not ((job := self._jobs.get((member.key, copy, row_set))) and job.done())
        ]
        for seconds in sorted(todo, reverse=True):
            loads[loads.argmin()] += seconds
        return float(loads.max())

    def plan_copies(self, trial: Trial, shares: dict[str, float], spare: float) -> dict[str, int]:
        """How many seeds each member gets, for `spare` seconds more than one seed each takes."""
        members = {m.name: m for m in trial.candidate.members if m.name in shares}
        copies = {name: self.costs.least_copies(member) for name, member in members.items()}
        limit = self.makespan(trial, copies) + spare
        one_row = self.latency.one_row(trial.candidate, list(members.values()))
        batch = self.latency.batch(list(members.values()))

        def gain(name: str) -> float:  # a further seed takes this much off the stack's variance
            return shares[name] ** 2 / (copies[name] * (copies[name] + 1))

        growing = [name for name in members if get_learner(members[name].learner).useful_copies > 1]
        while growing:
            name = max(growing, key=gain)
            fitted = self.library[members[name]]
            worthwhile = (
                gain(name) > 0.003
                and copies[name] < get_learner(fitted.member.learner).useful_copies
            )
            slower, more = one_row + fitted.latency_ms, copies | {name: copies[name] + 1}
            quick = slower < COPIES_LATENCY_MS and batch + fitted.batch_ms < COPIES_BATCH_MS
            # Without a time limit, measured times have no say, so that the search repeats.
            fits = self.seconds is None or (quick and self.makespan(trial, more) <= limit)
            if worthwhile and fits and self.latency.allows(slower):
                copies, one_row, batch = more, slower, batch + fitted.batch_ms
            else:
                growing.remove(name)
        return copies

    def submit(self, copies: dict[str, Any], trial: Trial, stop_at: float) -> list[Future[Refit]]:
        """Every member's first fit comes before any further seed, and the longest go first."""

        def turn(wanted: tuple[Member, int, int]) -> tuple[bool, float]:
            member, copy, _ = wanted
            return copy >= self.costs.least_copies(member), -self.costs.of_refit(
                self.library[member]
            )

        jobs = []
        for member, copy, row_set in sorted(self._wanted(trial, copies), key=turn):
            if (key := (member.key, copy, row_set)) not in self._jobs:
                rounds, rows = final_rounds(self.library[member]), self.row_sets[row_set]
                job = self.executor.submit(refit, member, rounds, copy, rows, stop_at, urgent=True)
                self._jobs[key] = job
            jobs.append(self._jobs[key])
        return jobs

    def _wanted(self, trial: Trial, copies: dict[str, Any]) -> list[tuple[Member, int, int]]:
        return [
            (member, copy, row_set)
            for member in trial.candidate.members
            if member.name in copies
            for copy in range(copies[member.name] or self.costs.least_copies(member))
            for row_set in range(len(self.row_sets))
        ]

    def arrived(self, member: Member, row_set: int) -> list[Refit]:
        """What has arrived. A fit that was cut short serves only if there is no other."""
        jobs = [
            job
            for (key, _, rows), job in self._jobs.items()
            if (key, rows) == (member.key, row_set)
        ]
        done = [
            job.result()
            for job in jobs
            if job.done() and not job.cancelled() and not job.exception()
        ]
        return [one for one in done if one.complete] or done[:1]

    def problem_of(self, member: Member) -> str:
        """Why a member has no refit."""
        jobs = (job for (key, _, _), job in self._jobs.items() if key == member.key and job.done())
        errors = (job.exception() for job in jobs if not job.cancelled())
        return str(next(filter(None, errors), "it did not finish in time"))

    def busy_seconds(self) -> float:
        done = (job for job in self._jobs.values() if job.done() and not job.cancelled())
        return sum(job.result().seconds for job in done if not job.exception())
