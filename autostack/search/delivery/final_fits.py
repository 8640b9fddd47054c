"""Refitting the winner's members on all rows, within the time that is left."""

import math
import time
from concurrent.futures import Future, wait
from typing import NamedTuple

import numpy as np

from autostack.learners import get_learner
from autostack.nesting.candidate import Member
from autostack.nesting.problem import Problem
from autostack.search.delivery.assembly import Refit, final_rounds, pooled_repeats, refit
from autostack.search.records import Trial
from autostack.search.timing.latency import Latency
from autostack.workers.executor import Executor, JobFailed, JobTimedOut

COPIES_SHARE = 0.12  # of a time limit, for further seeds of the members that matter most
# Further seeds are a small gain, so they may not take a model past these prediction times.
COPIES_LATENCY_MS, COPIES_BATCH_MS = 12.0, 160.0
LEAST_COPY_GAIN = 0.003
# Copies that each pick their own crosses or pairs differ this many times more than others do.
PICKING_VARIANCE, PICKING_COPIES = 3.0, 6
SAFETY = 1.2

Copies = dict[str, int]  # how many fits each served member gets, by name


class _Job(NamedTuple):
    key: str  # the member's
    copy: int
    row_set: int


class Refits:
    """Plans the refits, so that the search can leave time for them, and then runs them."""

    def __init__(
        self,
        problem: Problem,
        latency: Latency,
        executor: Executor,
        seconds: float | None,
        test_rows: int,
    ) -> None:
        self.problem, self.latency, self.executor = problem, latency, executor
        self.library, self.costs, self.seconds = latency.library, latency.costs, seconds
        searched = problem.plan.fold >= 0
        # With a holdout, one model is scored on it, and a second then trains on it too.
        self.row_sets = [np.flatnonzero(searched)]
        if problem.held_out.any():
            self.row_sets.append(np.flatnonzero(searched | problem.held_out))
        self.fallback: Trial | None = None
        self._insurance: list[Future[Refit]] = []
        self._unseen_rows = test_rows + int(problem.held_out.sum())
        self._jobs: dict[_Job, Future[Refit]] = {}
        self._submitted_at: dict[_Job, float] = {}
        self._needed: tuple[object, float] = (None, 0.0)

    def insure(self, trial: Trial, stop_at: float) -> None:
        """Refit the first leader at once, so that there is a model whatever happens later."""
        if self.fallback is None:
            self.fallback = trial
            copies = self.plan_copies(trial, trial.weights, -math.inf)
            timeout = 5 * self.makespan(trial, copies) + 3
            self._insurance = self.submit(trial, copies, stop_at, timeout)

    def await_fallback(self) -> None:
        """Bounded by the timeout that its jobs were given."""
        wait(self._insurance)

    def seconds_needed(self, leader: Trial) -> float:
        """The wall time from the last trial to a fitted model, if this trial wins."""
        # Asked for at every turn of the loop, so kept until the leader or the refits move on.
        under_way = not all(job.done() for job in self._jobs.values())
        state = leader.number, under_way and round(time.monotonic(), 1)
        if self._needed[0] != state:
            shares = {name: share for name, share in leader.weights.items() if share > 0.01}
            copies = self.plan_copies(leader, shares, COPIES_SHARE * (self.seconds or 0))
            estimating = self.problem.plan.predicted_rows.size * (self.problem.task.n_classes or 1)
            seconds = SAFETY * self.makespan(leader, copies) + 0.2 + estimating * 1e-5
            seconds += self._scoring_seconds(leader)
            self._needed = state, seconds + self.closing_seconds(leader)
        return self._needed[1]

    def closing_seconds(self, trial: Trial) -> float:
        """After the refits: to put the model together, time it, and score it on unseen rows."""
        plan = self.problem.plan
        passes = (1 + pooled_repeats(plan, trial.candidate)) * len(self.row_sets)
        meta_fits = passes / len(plan.outer_folds)
        predicting = self._unseen_rows * 2 * (trial.batch_ms or 0) / 1e6
        return 0.35 + meta_fits * self._scoring_seconds(trial) + predicting

    def _scoring_seconds(self, trial: Trial) -> float:
        new = [m for m in trial.candidate.members if m.name == trial.new_member and trial.base_fits]
        fitting = sum(self.library[member].seconds for member in new)
        return 0.0 if trial.kind == "fixed" else trial.fit_seconds - fitting

    def makespan(self, trial: Trial, copies: Copies) -> float:
        """The wall time of the refits that are not done yet, longest first."""
        loads = np.zeros(self.executor.capacity)
        todo = [self._seconds_to_go(member, job) for member, job in self._wanted(trial, copies)]
        for seconds in sorted(todo, reverse=True):
            loads[loads.argmin()] += seconds
        return float(loads.max())

    def plan_copies(self, trial: Trial, shares: dict[str, float], spare: float) -> Copies:
        """How many seeds each member gets, for `spare` seconds more than the least would take."""
        members = {m.name: m for m in trial.candidate.members if m.name in shares}
        copies = {name: self.costs.least_copies(member) for name, member in members.items()}
        limit = self.makespan(trial, copies) + spare
        one_row = self.latency.one_row(trial.candidate, list(members.values()))
        batch = self.latency.batch(list(members.values()))
        most_batch = max(COPIES_BATCH_MS, 1.15 * batch)

        def gain(name: str) -> float:
            """What a further seed takes off the stack's variance."""
            member, count = members[name], copies[name]
            variance, useful = 1.0, get_learner(member.learner).useful_copies
            if member.recipe.get("crosses") or member.recipe.get("pairs"):
                variance, useful = PICKING_VARIANCE, PICKING_COPIES
            return (count < useful) * variance * shares[name] ** 2 / (count * (count + 1))

        growing = list(members) if spare > 0 else []
        while growing and gain(name := max(growing, key=gain)) > LEAST_COPY_GAIN:
            fitted, more = self.library[members[name]], copies | {name: copies[name] + 1}
            slower, slower_batch = one_row + fitted.latency_ms, batch + fitted.batch_ms
            quick = slower < COPIES_LATENCY_MS and slower_batch < most_batch
            # Without a time limit, measured times have no say, so that the search repeats.
            fits = self.seconds is None or (quick and self.makespan(trial, more) <= limit)
            if fits and self.latency.allows(slower):
                copies, one_row, batch = more, slower, slower_batch
            else:
                growing.remove(name)
        return copies

    def submit(
        self, trial: Trial, copies: Copies, stop_at: float, timeout: float | None = None
    ) -> list[Future[Refit]]:
        """Longest first. A fit that is under way is kept, and one that crashed is tried again."""
        wanted = self._wanted(trial, copies)
        wanted.sort(key=lambda pair: -self.costs.of_refit(self.library[pair[0]]))
        for member, job in wanted:
            if job not in self._jobs or _crashed(self._jobs[job]):
                rounds, rows = final_rounds(self.library[member]), self.row_sets[job.row_set]
                self._submitted_at[job] = time.monotonic()
                self._jobs[job] = self.executor.submit(
                    refit, member, rounds, job.copy, rows, stop_at, urgent=True, timeout=timeout
                )
        return [self._jobs[job] for _, job in wanted]

    def arrived(self, member: Member, row_set: int) -> list[Refit]:
        """A fit that was cut short serves only if there is no other."""
        own = sorted(job for job in self._jobs if (job.key, job.row_set) == (member.key, row_set))
        done = [self._jobs[job].result() for job in own if _succeeded(self._jobs[job])]
        return [one for one in done if one.complete] or done[:1]

    def why_missing(self, member: Member) -> str:
        own = (future for job, future in self._jobs.items() if job.key == member.key)
        return str(next((f.exception() for f in own if _crashed(f)), "it did not finish in time"))

    def done(self) -> list[Refit]:
        return [future.result() for future in self._jobs.values() if _succeeded(future)]

    def _seconds_to_go(self, member: Member, job: _Job) -> float:
        seconds = self.costs.of_refit(self.library[member])
        if job not in self._jobs:
            return seconds
        if self._jobs[job].done():
            return 0.0
        return max(seconds - (time.monotonic() - self._submitted_at[job]), seconds / 4)

    def _wanted(self, trial: Trial, copies: Copies) -> list[tuple[Member, _Job]]:
        return [
            (member, _Job(member.key, copy, row_set))
            for member in trial.candidate.members
            for copy in range(copies.get(member.name, 0))
            for row_set in range(len(self.row_sets))
        ]


def _succeeded(future: Future[Refit]) -> bool:
    return future.done() and not future.cancelled() and future.exception() is None


def _crashed(future: Future[Refit]) -> bool:
    error = future.exception() if future.done() and not future.cancelled() else None
    return isinstance(error, JobFailed) and not isinstance(error, JobTimedOut)
