"""Training the leader's members on all rows, within the time that is left."""

import math
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

from autostack.clock import Countdown
from autostack.model.fit import Fit
from autostack.nesting.candidate import Candidate, Member
from autostack.search.delivery.assembly import FinalFit, fit_finally
from autostack.search.delivery.queues import line_up, loads_of
from autostack.search.delivery.seeds import fewest_seeds, plan_seeds
from autostack.search.delivery.sizing import Sizing
from autostack.search.delivery.top import Top, lean_top
from autostack.search.records import Trial
from autostack.search.running import failure_of, succeeded
from autostack.search.state import State
from autostack.search.timing.budget import member_seconds
from autostack.search.timing.closing import assembling_seconds, estimating_seconds
from autostack.search.timing.serving import Seeds
from autostack.workers.local import LocalExecutor

NEGLIGIBLE_SHARE = 0.01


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
        self.sizing = Sizing(state)
        self.seeds: Seeds = {}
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
        candidate, shares = _with_a_share(leader), leader.weights
        if self._top is not None and self._top[0] is leader:
            candidate, shares = self.top.candidate, self.top.shares
        most = policy.final_part * (limit - policy.overhead_seconds / 2)
        if not self._sized:
            self._sized = True
            self._limit_rows(candidate, limit - self.state.elapsed())
        fewest = fewest_seeds(self.state, candidate)
        usual_member = member_seconds(limit, self.state.workers, policy)
        price = policy.seed_gain_per_nested_member / usual_member
        seeds = self._plan(candidate, shares, self._makespan(candidate, fewest) + for_seeds, price)
        wanted = min(policy.safety * self._makespan(candidate, seeds), most)
        needed = self._makespan(candidate, fewest, fewest_rounds=True)
        return max(wanted, policy.safety * needed) + self.closing_seconds()

    def closing_seconds(self) -> float:
        """To estimate, which can overlap with the last fits, and then to finish the model."""
        return estimating_seconds(self.state, self._leader) + self._assembling_seconds()

    def begin(self, seconds_left: float, hurry: bool = False) -> None:
        """Submit those that the leader lacks, with the seeds that time allows."""
        state, top = self.state, self.top
        seconds = seconds_left - (self.closing_seconds() + self._assembling_seconds()) / 2
        fewest = fewest_seeds(state, top.candidate)
        if not self.begun:
            self._share_idle_cores(top.candidate, seconds)
            self._limit_rows(top.candidate, 0.0 if hurry else seconds)
        self.seeds = fewest
        if not hurry and self.sizing.threads == 1:
            self.seeds = self._plan(top.candidate, top.shares, seconds / state.policy.safety)
        # The fits that share a worker are all cut short, or let run on, alike.
        loads = self._loads(top.candidate, self.seeds)
        slack = {job: seconds / max(load, 1e-9) for job, load in loads.items()}
        for seeds in (fewest, self.seeds):
            self._submit_all(self._wanted(top.candidate, seeds), slack, seconds)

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
        candidate = _with_a_share(trial)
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
        return assembling_seconds(self.state, self._leader, self._unseen_rows)

    def _share_idle_cores(self, candidate: Candidate, seconds: float) -> None:
        """Threads gain less than further seeds would, unless the time is too short for those."""
        state, fewest = self.state, fewest_seeds(self.state, candidate)
        large = self.sizing.n_rows >= state.policy.threaded_rows
        is_local = isinstance(state.executor, LocalExecutor)
        if large and is_local and self._makespan(candidate, fewest) > seconds:
            self.sizing.threads = max(1, state.workers // len(self._wanted(candidate, fewest)))

    def _limit_rows(self, candidate: Candidate, seconds: float) -> None:
        """Rows count for more than further rounds do, so only the fewest rounds have to fit."""
        fewest, safety = fewest_seeds(self.state, candidate), self.state.policy.safety
        while safety * self._makespan(candidate, fewest, fewest_rounds=True) > seconds:
            if not self.sizing.shrink():
                break

    def _plan(
        self, candidate: Candidate, shares: dict[str, float], seconds: float, price: float = 0.0
    ) -> Seeds:
        """`price` is the gain that a second of a worker's time has to bring."""
        policy, serving = self.state.policy, self.state.serving
        most_batch_ms = max(policy.seeds_batch_ms, policy.safety * serving.of(candidate).batch_ms)

        # A fit that is longer than the time is cut to it if it can be, and holds up no other.
        longest = max(seconds, policy.closing_seconds)
        first = self._loads(candidate, fewest_seeds(self.state, candidate), longest=longest)
        seconds = max(seconds, min(max(first.values(), default=0.0), longest))

        def affords(seeds: Seeds) -> bool:
            cost = serving.of(candidate, seeds)
            if cost.bytes > policy.seeds_bytes:
                return False
            if not self.state.costs.measures:  # measured times have no say, so that it repeats
                return True
            quick = cost.latency_ms < policy.seeds_latency_ms and cost.batch_ms < most_batch_ms
            loads = self._loads(candidate, seeds, longest=longest)
            return quick and all(loads[j] <= max(seconds, first.get(j, 0)) + 1e-3 for j in loads)

        return plan_seeds(
            self.state, candidate, shares, affords, lambda m: price * self.sizing.seconds(m)
        )

    def _submit_all(
        self, wanted: dict[_Job, Member], slack: dict[_Job, float], seconds: float
    ) -> None:
        best = {job: self.sizing.seconds(m) for job, m in wanted.items() if job not in self._jobs}
        granted = {job: best[job] * min(slack[job], 1) for job in best}
        least = {job: self.sizing.least_seconds(wanted[job], slack[job]) for job in best}
        for job, behind in line_up(granted, least, self.state.workers).items():
            self._submit(job, wanted[job], slack[job], seconds - self.state.policy.safety * behind)

    def _submit(self, job: _Job, member: Member, slack: float, seconds: float) -> None:
        """It may take `slack` times what is expected, if it then ends within `seconds`."""
        state, expected = self.state, self.sizing.seconds(member)
        paced, rounds = self.sizing.training(member, slack)
        least = self.sizing.least_seconds(member, slack)
        self._expected[job], self._due[job] = max(expected * min(slack, 1), least), math.inf
        self._jobs[job] = state.submit(
            fit_finally,
            paced,
            job.seed,
            self.sizing.rows(job.with_holdout),
            rounds,
            Countdown(state.clock, state.clock.now() + seconds, most=expected * slack),
            state.clock,
            self.sizing.threads,
            urgent=True,
        )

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
        """For each of those fits, the seconds that its worker is busy."""

        def seconds(member: Member) -> float:
            if fewest_rounds:
                return self.sizing.least_seconds(member)
            best = self.sizing.seconds(member)
            return best if best <= longest else max(longest, self.sizing.least_seconds(member))

        wanted = self._wanted(candidate, seeds).items()
        todo = {job: seconds(member) for job, member in wanted if job not in self._jobs}
        under_way = (job for job, fit in self._jobs.items() if not fit.done())
        todo |= {job: min(self._seconds_to_go(job), longest) for job in under_way}
        return loads_of(todo, self.state.workers)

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


def _with_a_share(trial: Trial) -> Candidate:
    used = (m for m in trial.candidate.members if trial.weights[m.name] > NEGLIGIBLE_SHARE)
    return replace(trial.candidate, members=tuple(used))
