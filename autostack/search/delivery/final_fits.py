"""Training the leader's members on all rows, within the time that is left."""

import math
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from autostack.clock import Countdown
from autostack.model.fit import Fit
from autostack.nesting.candidate import Candidate, Member
from autostack.search.delivery.assembly import FinalFit, fit_finally
from autostack.search.delivery.seeds import fewest_seeds, plan_seeds
from autostack.search.delivery.top import Top, lean_top, pooled_repeats
from autostack.search.records import Trial
from autostack.search.running import failure_of, succeeded
from autostack.search.state import State
from autostack.search.timing.budget import member_seconds
from autostack.search.timing.costs import is_staged_booster
from autostack.search.timing.serving import Seeds
from autostack.workers.local import LocalExecutor

NEGLIGIBLE_SHARE = 0.01
THREAD_EXPONENT = 0.6  # n threads make a booster about n to this power as fast
ESTIMATE_SECONDS_PER_CELL = 4e-6  # of the nested predictions


class _Job(NamedTuple):
    key: str  # the member's
    seed: int
    with_holdout: bool


class FinalFits:
    """Says how long they would take, so that the trials leave time for them, and runs them.

    With a holdout each is made twice: one model is scored on it, and a second trains on it too.
    """

    def __init__(self, state: State, test_rows: int) -> None:
        self.state = state
        self.n_rows = state.costs.all_rows  # fewer, if even the first leader's would be too slow
        self.seeds: Seeds = {}
        self.threads = 1  # for each fit
        held_out = int(state.problem.held_out.sum())
        self.row_sets = [False, True] if held_out else [False]
        self._unseen_rows = test_rows + held_out
        self._sized = False
        self._top: tuple[Trial, Top] | None = None
        self._jobs: dict[_Job, Future[FinalFit]] = {}
        self._expected: dict[_Job, float] = {}
        self._due: dict[_Job, float] = {}  # on the clock

    @property
    def begun(self) -> bool:
        return bool(self._jobs)

    @property
    def top(self) -> Top:
        """The leader's final meta-learner, which says who is needed."""
        leader = self._leader
        if self._top is None or self._top[0] is not leader:
            self._top = leader, lean_top(self.state, leader.candidate)
        return self._top[1]

    def seconds_needed(self, limit: float, for_seeds: float) -> float:
        """From now to a fitted model, with up to `for_seeds` spent on further seeds."""
        leader, policy = self._leader, self.state.policy
        shares = {name: share for name, share in leader.weights.items() if share > NEGLIGIBLE_SHARE}
        if self._top is not None and self._top[0] is leader:
            shares = self.top.shares
        used = tuple(member for member in leader.candidate.members if member.name in shares)
        candidate = replace(leader.candidate, members=used)
        usual = policy.final_part * (limit - policy.overhead_seconds / 2)
        if not self._sized:
            self._sized = True
            self._limit_rows(candidate, limit - self.state.elapsed())
        fewest = fewest_seeds(self.state, candidate)
        price = policy.seed_gain_per_nested_member / member_seconds(
            limit, self.state.workers, policy
        )
        seeds = self._plan(candidate, shares, self._makespan(candidate, fewest) + for_seeds, price)
        wanted = min(policy.safety * self._makespan(candidate, seeds), usual)
        needed = self._makespan(candidate, fewest, fewest_rounds=True)
        return max(wanted, policy.safety * needed) + self.closing_seconds()

    def closing_seconds(self) -> float:
        """To estimate, which can overlap with the last fits, and then to finish the model."""
        state, leader = self.state, self._leader
        plan, new = state.problem.plan, leader.base_fits and leader.kind != "fixed"
        fitted = [m for m in leader.candidate.members if new and m.name == leader.new_member]
        scoring = leader.fit_seconds - sum(state.library[member].seconds for member in fitted)
        repeats = pooled_repeats(state.problem, state.policy, leader.candidate)
        meta_fits = 0 if leader.kind == "fixed" else 2 + repeats / len(plan.outer_folds)
        cells = len(plan.predicted_rows) * math.sqrt(state.problem.objective.width)
        return meta_fits * scoring + cells * ESTIMATE_SECONDS_PER_CELL + self._assembling_seconds()

    def begin(self, seconds_left: float, hurry: bool = False) -> None:
        """Submit those that the leader lacks, longest first, with the seeds that time allows."""
        state, top = self.state, self.top
        seconds = seconds_left - (self.closing_seconds() + self._assembling_seconds()) / 2
        fewest = fewest_seeds(state, top.candidate)
        if not self.begun:
            self._share_idle_cores(top.candidate, seconds)
            self._limit_rows(top.candidate, 0.0 if hurry else seconds)
        self.seeds = fewest
        if not hurry and self.threads == 1:
            self.seeds = self._plan(top.candidate, top.shares, seconds / state.policy.safety)
        loads = self._loads(top.candidate, self.seeds)
        for seeds in (fewest, self.seeds):
            wanted = self._wanted(top.candidate, seeds)
            for job in sorted(wanted, key=lambda job: -self._cost(wanted[job])):
                if job not in self._jobs:
                    # The fits that share a worker are all cut short, or let run on, alike.
                    self._submit(job, wanted[job], seconds / max(loads[job], 1e-9), seconds)

    def pending(self) -> list[Future[FinalFit]]:
        return [future for future in self._jobs.values() if not future.done()]

    def awaited(self, members: list[Member]) -> list[Future[FinalFit]]:
        """The unfinished fits without which these members cannot be served."""
        return [self._jobs[job] for job in self._first_fits(members) if not self._jobs[job].done()]

    def arrived(self, member: Member, with_holdout: bool) -> list[Fit]:
        """None, unless they are enough to serve the member as it was scored."""
        jobs = (_Job(member.key, seed, with_holdout) for seed in range(self.seeds[member.name]))
        futures = [self._jobs[job] for job in jobs if job in self._jobs]
        fits = [future.result().fit for future in futures if succeeded(future)]
        return fits if len(fits) >= self.state.costs.fewest_seeds(member) else []

    def retry(self, members: list[Member]) -> None:
        """Submit again those of these members' fits that failed."""
        for job, member in self._first_fits(members).items():
            if failure_of(self._jobs[job]):
                self._submit(job, member, slack=1.0, seconds=math.inf)

    def can_follow(self, trial: Trial, seconds_left: float) -> bool:
        """Whether the members that this trial adds to the leader's could be trained in time."""
        used = (m for m in trial.candidate.members if trial.weights[m.name] > NEGLIGIBLE_SHARE)
        candidate = replace(trial.candidate, members=tuple(used))
        needed = self._makespan(candidate, fewest_seeds(self.state, candidate), fewest_rounds=True)
        return needed <= seconds_left - self.closing_seconds() + self.state.policy.grace_seconds / 2

    def why_missing(self, member: Member) -> str:
        own = (failure_of(future) for job, future in self._jobs.items() if job.key == member.key)
        return str(next(filter(None, own), "it did not end in time"))

    @property
    def _leader(self) -> Trial:
        assert self.state.leader is not None
        return self.state.leader

    def _assembling_seconds(self) -> float:
        """To put the model together, time it, and score it on unseen rows."""
        predicting = self._unseen_rows * 2 * (self._leader.batch_ms or 0) / 1e6
        return self.state.policy.closing_seconds + predicting

    def _share_idle_cores(self, candidate: Candidate, seconds: float) -> None:
        """Threads gain less than further seeds would, unless the time is too short for those."""
        state, fewest = self.state, fewest_seeds(self.state, candidate)
        large = self.n_rows >= state.policy.threaded_rows
        is_local = isinstance(state.executor, LocalExecutor)
        if large and is_local and self._makespan(candidate, fewest) > seconds:
            self.threads = max(1, state.workers // len(self._wanted(candidate, fewest)))

    def _limit_rows(self, candidate: Candidate, seconds: float) -> None:
        """Rows count for more than further rounds do, so only the fewest rounds have to fit."""
        costs, fewest = self.state.costs, fewest_seeds(self.state, candidate)

        def needed() -> float:
            return self.state.policy.safety * self._makespan(candidate, fewest, fewest_rounds=True)

        while self.n_rows > costs.searched_rows and needed() > seconds:
            self.n_rows = max(costs.searched_rows, int(0.85 * self.n_rows))

    def _plan(
        self, candidate: Candidate, shares: dict[str, float], seconds: float, price: float = 0.0
    ) -> Seeds:
        """`price` is the gain that a second of a worker's time has to bring."""
        policy, serving = self.state.policy, self.state.serving
        most_batch_ms = max(policy.seeds_batch_ms, policy.safety * serving.of(candidate).batch_ms)

        # A fit that is longer than the time will be cut to it, and so holds up no other worker.
        longest = max(seconds, policy.closing_seconds)
        first = self._loads(candidate, fewest_seeds(self.state, candidate), longest=longest)
        seconds = max([seconds, 0.0, *(min(load, longest) for load in first.values())])

        def affords(seeds: Seeds) -> bool:
            cost = serving.of(candidate, seeds)
            if cost.bytes > policy.seeds_bytes:
                return False
            if not self.state.costs.measures:  # measured times have no say, so that it repeats
                return True
            quick = cost.latency_ms < policy.seeds_latency_ms and cost.batch_ms < most_batch_ms
            loads = self._loads(candidate, seeds, longest=longest).values()
            return quick and max(loads, default=0.0) <= seconds + 1e-3

        return plan_seeds(self.state, candidate, shares, affords, lambda m: price * self._cost(m))

    def _submit(self, job: _Job, member: Member, slack: float, seconds: float) -> None:
        """It may take `slack` times what is expected, if it then ends within `seconds`."""
        state, expected = self.state, self._cost(member)
        fitted = state.library[member]
        pace, paced = min(self._most_pace(member), max(1 / max(slack, 1e-9), 1)), member
        if pace > 1:
            rate = round(member.params["learning_rate"] * pace, 3)
            paced = replace(member, params=member.params | {"learning_rate": rate})
        factors = state.costs.fewest_rounds_factor, state.costs.rounds_factor
        scored = (fitted.rounds or 0) / pace
        rounds = tuple(math.ceil(scored * of(member, self.n_rows)) for of in factors)
        least = self._cost(member, fewest_rounds=True)
        self._expected[job], self._due[job] = max(expected * min(slack, 1), least), math.inf
        self._jobs[job] = state.submit(
            fit_finally,
            paced,
            job.seed,
            self._rows(job.with_holdout),
            rounds,
            Countdown(state.clock, state.clock.now() + seconds, most=expected * slack),
            state.clock,
            self.threads,
            urgent=True,
        )

    def _most_pace(self, member: Member) -> float:
        """On far more rows, a booster that is short of time may take larger steps, and fewer."""
        policy, rate = self.state.policy, member.params.get("learning_rate")
        if (
            not (rate and is_staged_booster(member))
            or self.n_rows < 2 * self.state.costs.searched_rows
        ):
            return 1.0
        return max(min(policy.most_pace, policy.highest_learning_rate / rate), 1.0)

    def _rows(self, with_holdout: bool) -> np.ndarray:
        """Those that were searched, and as many of the others as there is time for."""
        problem = self.state.problem
        chosen = problem.plan.fold >= 0
        others = np.flatnonzero(~chosen & ~problem.held_out)
        more = np.random.default_rng(problem.seed).permutation(others)[: self.n_rows - chosen.sum()]
        chosen[more] = True
        return np.flatnonzero(chosen | (problem.held_out & with_holdout))

    def _cost(self, member: Member, fewest_rounds: bool = False) -> float:
        """With the rounds that would be best, or with the fewest that will do."""
        costs = self.state.costs
        seconds = costs.of_final_fit(self.state.library[member], self.n_rows)
        if fewest_rounds:
            seconds *= costs.shortest(member, self.n_rows) / self._most_pace(member)
        threaded = is_staged_booster(member)
        return seconds / self.threads**THREAD_EXPONENT if threaded else seconds

    def _makespan(self, candidate: Candidate, seeds: Seeds, fewest_rounds: bool = False) -> float:
        """The wall time of the fits under way, and of these."""
        return max(self._loads(candidate, seeds, fewest_rounds).values(), default=0.0)

    def _loads(
        self,
        candidate: Candidate,
        seeds: Seeds,
        fewest_rounds: bool = False,
        longest: float = math.inf,
    ) -> dict[_Job, float]:
        """For each of those fits, the seconds that its worker is busy, if the longest go first."""
        wanted = self._wanted(candidate, seeds).items()
        todo = {job: self._cost(m, fewest_rounds) for job, m in wanted if job not in self._jobs}
        todo |= {job: self._seconds_to_go(job) for job, fit in self._jobs.items() if not fit.done()}
        loads, worker_of = [0.0] * min(self.state.workers, len(todo)), {}
        for job in sorted(todo, key=lambda job: -todo[job]):
            worker_of[job] = loads.index(min(loads))
            loads[worker_of[job]] += min(todo[job], longest)
        return {job: loads[worker] for job, worker in worker_of.items()}

    def _seconds_to_go(self, job: _Job) -> float:
        now, expected = self.state.clock.now(), self._expected[job]
        if self._jobs[job].running():
            self._due[job] = min(self._due[job], now + expected)
        return max(min(self._due[job] - now, expected), expected / 10)

    def _first_fits(self, members: list[Member]) -> dict[_Job, Member]:
        candidate = replace(self.top.candidate, members=tuple(members))
        return self._wanted(candidate, fewest_seeds(self.state, candidate))

    def _wanted(self, candidate: Candidate, seeds: Seeds) -> dict[_Job, Member]:
        return {
            _Job(member.key, seed, with_holdout): member
            for member in candidate.members
            for seed in range(seeds[member.name])
            for with_holdout in self.row_sets
        }
