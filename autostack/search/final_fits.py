"""Training the leader's members on all rows, within the time that is left.

When time is short, the final fits give things up in this order: further seeds, then rounds, down
to the fewest at which a fit is as good as those that were scored, and only then rows.
"""

import math
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import NamedTuple, SupportsFloat

import numpy as np

from autostack.clock import Clock, Countdown
from autostack.learners import get_learner
from autostack.model.fit import Fit
from autostack.model.members import bag_rows
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.crossfit import Allowance, shared_rows
from autostack.nesting.problem import Problem
from autostack.search.costs import fewest_fits, is_pretrained, is_staged_booster
from autostack.search.final_stack import (
    FinalStack,
    plan_seeds,
    pooled_repeats,
    without_expensive_members,
)
from autostack.search.records import Trial
from autostack.search.serving import Seeds, fewest_seeds
from autostack.search.state import State, first_failure, succeeded

NEGLIGIBLE_SHARE = 0.01  # the final meta-model will probably drop such a member
SHRINKING = 0.85  # the part of its rows that a fit keeps, each time that it is found too slow
ESTIMATE_SECONDS_PER_CELL = 4e-6  # of the nested predictions
REPLAY_FACTOR = 1.8  # a replay also weighs the members that the pool has let go


@dataclass(frozen=True)
class FinalFit:
    fit: Fit
    seconds: float


def fit_finally(
    problem: Problem,
    member: Member,
    seed: int,
    rows: np.ndarray,
    rounds: tuple[int, int],
    seconds: SupportsFloat = math.inf,
    clock: Clock = Clock(),
) -> FinalFit:
    """Make one final fit, on a worker.

    A staged learner trains for the first number of `rounds` whatever the time, and goes on to the
    second while `seconds` last.
    """
    allowance, seed = Allowance(clock, float(seconds)), problem.seed + seed
    if get_learner(member.learner).bagged:
        rows = rows[bag_rows(len(rows), seed)]
    training = shared_rows(problem, rows)
    fit = Fit(member.learner, member.params, member.recipe, problem.objective, seed, training)
    prepared, (fewest, best) = allowance.elapsed(), rounds

    def must_stop() -> bool:
        per_round = (allowance.elapsed() - prepared) / fit.rounds
        return fit.rounds >= fewest and allowance.elapsed() + per_round >= allowance.seconds

    fit.advance(max(fewest, best), must_stop)
    return FinalFit(fit.finish(), allowance.elapsed())


class FitSize:
    """The rows and rounds of the final fits, and the time that each fit then takes.

    A fit's *slack* is the time that it gets, as a multiple of what its best rounds would take.
    """

    def __init__(self, state: State) -> None:
        self.state = state
        self.n_rows = state.costs.all_rows

    def rows(self, with_holdout: bool) -> np.ndarray:
        """Choose the rows that were searched, and as many of the others as there is time for."""
        problem = self.state.problem
        chosen = problem.plan.fold >= 0
        others = np.flatnonzero(~chosen & ~problem.held_out)
        more = np.random.default_rng(problem.seed).permutation(others)[: self.n_rows - chosen.sum()]
        chosen[more] = True
        return np.flatnonzero(chosen | (problem.held_out & with_holdout))

    def seconds(self, member: Member) -> float:
        """Predict the seconds of a fit that makes its best number of rounds."""
        return self.state.costs.of_final_fit(self.state.library[member], self.n_rows)

    def least_seconds(self, member: Member, slack: float = 0.0) -> float:
        """Predict the seconds of a fit that makes only its fewest rounds."""
        scored = self.state.library[member].rounds
        if not scored:
            return self.seconds(member)
        # Rounds are whole, and on many rows one epoch can be most of a network's training.
        _, (fewest, _) = self.training(member, slack)
        best = scored * self.state.costs.rounds_factor(member, self.n_rows)
        return self.seconds(member) * fewest / best

    def training(self, member: Member, slack: float) -> tuple[Member, tuple[int, int]]:
        """Return the member as it is to be trained, with its fewest and its best rounds."""
        costs, pace = self.state.costs, self._pace(member, slack)
        scored = (self.state.library[member].rounds or 0) / pace
        fewest = math.ceil(scored * costs.fewest_rounds_factor(member, self.n_rows))
        best = math.ceil(scored * costs.rounds_factor(member, self.n_rows))
        growth = self.n_rows / costs.shape.rows
        params = member.params | get_learner(member.learner).for_more_rows(member.params, growth)
        if pace > 1:
            params["learning_rate"] = round(params["learning_rate"] * pace, 3)
        return replace(member, params=params), (fewest, best)

    def _pace(self, member: Member, slack: float) -> float:
        """Return the factor by which a booster that is short of time takes larger, fewer steps.

        That is safe only with far more rows than the trials had.
        """
        policy, rate = self.state.policy, member.params.get("learning_rate")
        has_far_more_rows = self.n_rows >= 2 * self.state.costs.searched_rows
        if not (has_far_more_rows and rate and is_staged_booster(member)):
            return 1.0
        needed = 1 / max(slack, 1e-9)
        return max(min(needed, policy.most_pace, policy.highest_learning_rate / rate), 1.0)


class _Job(NamedTuple):
    key: str  # the member's
    seed: int
    with_holdout: bool


class FinalFits:
    """Says how long the leader's final fits would take, so that trials leave time, and runs them.

    With a holdout, each fit is made twice: one model is scored on the holdout, and the one that is
    delivered trains on it too.
    """

    def __init__(self, state: State, test_rows: int) -> None:
        self.state = state
        self.size = FitSize(state)
        self.seeds: Seeds = {}
        held_out = int(state.problem.held_out.sum())
        self._row_sets = [False, True] if held_out else [False]
        self._unseen_rows = test_rows + held_out
        self._is_sized = False
        self._stack: tuple[Trial, FinalStack] | None = None
        self._plans: dict[tuple[int, float], Seeds] = {}
        self._jobs: dict[_Job, Future[FinalFit]] = {}
        self._expected_seconds: dict[_Job, float] = {}
        self._expected_end: dict[_Job, float] = {}  # on the clock, once a job is seen to run

    @property
    def begun(self) -> bool:
        return bool(self._jobs)

    @property
    def stack(self) -> FinalStack:
        """Return the leader's final stack, which says which members are needed."""
        leader = self._leader
        if self._stack is None or self._stack[0] is not leader:
            self._stack = leader, without_expensive_members(self.state, leader.candidate)
        return self._stack[1]

    def seconds_needed(self, limit: float, for_seeds: float) -> float:
        """Predict the time from now to a fitted model, with up to `for_seeds` on further seeds."""
        state, policy, leader = self.state, self.state.policy, self._leader
        # The final meta-model is too slow to fit for every leader, so the trial's shares stand in.
        candidate, shares = _members_with_a_share(leader), leader.weights
        if self._stack is not None and self._stack[0] is leader:
            candidate, shares = self.stack.candidate, self.stack.shares
        if not self._is_sized:
            self._is_sized = True
            self._limit_rows(candidate, limit - state.elapsed())
        # This is asked at every tick, and until the fits begin only a new leader changes the plan.
        key = leader.number, for_seeds
        if self.begun or key not in self._plans:
            seconds = self._makespan(candidate) + for_seeds
            self._plans[key] = self._plan_seeds(candidate, shares, seconds)
        seeds = self._plans[key]
        most = policy.final_part * (limit - policy.overhead_seconds / 2)
        wanted = min(policy.safety * self._makespan(candidate, seeds), most)
        needed = policy.safety * self._makespan(candidate, fewest_rounds=True)
        return max(wanted, needed) + self.closing_seconds()

    def closing_seconds(self) -> float:
        """Predict the time that this process needs to estimate the leader and finish its model."""
        if self.state.leader is None:
            return 0.0
        return self._estimating_seconds() + self._assembling_seconds()

    def begin(self, seconds_left: float, hurry: bool = False) -> None:
        """Submit the fits that the leader lacks, with the further seeds that time allows."""
        candidate = self.stack.candidate
        # Estimating overlaps with the last fits, so only half of its time is set aside.
        seconds = seconds_left - self._estimating_seconds() / 2 - self._assembling_seconds()
        if not self.begun:
            self._limit_rows(candidate, 0.0 if hurry else seconds)
        self.seeds = fewest_seeds(candidate)
        if not hurry:
            for_fits = seconds / self.state.policy.safety
            self.seeds = self._plan_seeds(candidate, self.stack.shares, for_fits)
        # The fits that share a worker are all cut short, or let run on, alike.
        loads = self._loads(candidate, self.seeds)
        slack = {job: seconds / max(load, 1e-9) for job, load in loads.items()}
        for seeds in (fewest_seeds(candidate), self.seeds):  # so that no first fit waits for a seed
            self._submit_all(self._wanted(candidate, seeds), slack, seconds)

    def pending(self) -> list[Future[FinalFit]]:
        return [future for future in self._jobs.values() if not future.done()]

    def awaited(self, members: list[Member]) -> list[Future[FinalFit]]:
        """List the unfinished fits without which these members cannot be served."""
        return [self._jobs[job] for job in self._first_fits(members) if not self._jobs[job].done()]

    def arrived(self, member: Member, with_holdout: bool) -> list[Fit]:
        """List a member's finished fits, or none if they are too few to serve it as scored."""
        jobs = [_Job(member.key, seed, with_holdout) for seed in range(self.seeds[member.name])]
        futures = [self._jobs[job] for job in jobs if job in self._jobs]
        fits = [future.result().fit for future in futures if succeeded(future)]
        return fits if len(fits) >= fewest_fits(member) else []

    def retry(self, members: list[Member]) -> None:
        """Submit again those of these members' necessary fits that failed."""
        for job, member in self._first_fits(members).items():
            if first_failure([self._jobs[job]]):
                self._submit(job, member, slack=1.0, seconds=math.inf)

    def why_missing(self, member: Member) -> str:
        """Say why a member's final fits have not arrived."""
        futures = [future for job, future in self._jobs.items() if job.key == member.key]
        return str(first_failure(futures) or "it did not end in time")

    @property
    def _leader(self) -> Trial:
        assert self.state.leader is not None
        return self.state.leader

    def _estimating_seconds(self) -> float:
        """Predict the time for the final meta-model and the estimate, from the leader's scoring."""
        state, leader, plan = self.state, self._leader, self.state.problem.plan
        cells = len(plan.predicted_rows) * math.sqrt(state.problem.objective.width)
        seconds = ESTIMATE_SECONDS_PER_CELL * cells
        if leader.kind == "fixed":
            return seconds
        scoring = leader.fit_seconds
        if leader.member is not None and leader.base_fits:
            scoring -= state.library[leader.member].seconds
        # The leader is scored again, its meta-model is fitted, and the whole pool is replayed.
        fitting = scoring * pooled_repeats(state, leader.candidate) / len(plan.outer_folds)
        replaying = max(scoring, REPLAY_FACTOR * state.pool_scoring_seconds)
        return seconds + scoring + fitting + replaying

    def _assembling_seconds(self) -> float:
        """Predict the time to put the model together, score it on unseen rows, and store it."""
        state, members = self.state, _members_with_a_share(self._leader).members
        opening = sum(map(state.foundation.opening_seconds, members))
        scoring = 2 * self._unseen_rows * (self._leader.batch_ms or 0) / 1e6
        boosters = filter(is_staged_booster, members)  # other members are arrays, and store quickly
        megabytes = sum(state.serving.of_fit(member).bytes for member in boosters) / 1e6
        storing = megabytes * state.policy.booster_seconds_per_megabyte
        return state.policy.closing_seconds + opening + scoring + storing

    def _limit_rows(self, candidate: Candidate, seconds: float) -> None:
        """Take fewer rows until the fewest rounds fit the time, but never fewer than the trials."""
        searched, safety = self.state.costs.searched_rows, self.state.policy.safety
        self.size.n_rows = self.state.costs.all_rows  # an earlier leader may have been slower
        while self.size.n_rows > searched:
            if safety * self._makespan(candidate, fewest_rounds=True) <= seconds:
                return
            self.size.n_rows = max(searched, int(SHRINKING * self.size.n_rows))

    def _plan_seeds(self, candidate: Candidate, shares: dict[str, float], seconds: float) -> Seeds:
        """Plan the seeds that end within `seconds`, and that keep the model quick and small."""
        policy, serving = self.state.policy, self.state.serving
        room = math.sqrt(serving.effort)
        most_latency_ms, most_batch_ms = (
            room * policy.seeds_latency_ms,
            room * policy.seeds_batch_ms,
        )
        # A pretrained member is beyond these limits, and must not use up the others' room.
        trained = [member for member in candidate.members if not is_pretrained(member)]
        limited = replace(candidate, members=tuple(trained))
        most_batch_ms = max(most_batch_ms, policy.safety * serving.of(limited).batch_ms)
        # A fit that is longer than the time is cut to it if it can be, and holds up no other.
        longest = max(seconds, policy.closing_seconds)
        first_loads = self._loads(candidate, fewest_seeds(candidate), longest=longest)
        seconds = max(seconds, min(max(first_loads.values(), default=0.0), longest))

        def affords(seeds: Seeds) -> bool:
            footprint = serving.of(limited, seeds)
            if footprint.bytes > room * policy.seeds_bytes:
                return False
            if not self.state.costs.measures:  # times have no say, so that the search repeats
                return True
            if footprint.latency_ms > most_latency_ms or footprint.batch_ms > most_batch_ms:
                return False
            loads = self._loads(candidate, seeds, longest=longest).items()
            return all(load <= max(seconds, first_loads.get(job, 0)) + 1e-3 for job, load in loads)

        return plan_seeds(self.state, candidate, shares, affords)

    def _submit_all(
        self, wanted: dict[_Job, Member], slack: dict[_Job, float], seconds: float
    ) -> None:
        """Submit the fits that are new, in an order in which each can end within `seconds`.

        On each worker, the fits that cannot be cut to their part of the time go first, since the
        others can make up for a late start. Each must stop in time for the fewest rounds of those
        behind it.
        """
        new = [job for job in wanted if job not in self._jobs]
        granted = {job: self.size.seconds(wanted[job]) * min(slack[job], 1) for job in new}
        least = {job: self.size.least_seconds(wanted[job], slack[job]) for job in new}
        expected = {job: max(granted[job], least[job]) for job in new}
        start, deadline = {}, {}
        for queue in _queues(expected, self.state.workers):
            queue.sort(key=lambda job: least[job] <= granted[job])
            for place, job in enumerate(queue):
                start[job] = sum(expected[earlier] for earlier in queue[:place])
                behind = sum(least[later] for later in queue[place + 1 :])
                deadline[job] = seconds - self.state.policy.safety * behind
        for job in sorted(start, key=lambda job: start[job]):
            self._expected_seconds[job] = expected[job]
            self._submit(job, wanted[job], slack[job], deadline[job])

    def _submit(self, job: _Job, member: Member, slack: float, seconds: float) -> None:
        """Submit a fit that may take `slack` times its usual time, but must end in `seconds`."""
        clock = self.state.clock
        countdown = Countdown(clock, clock.now() + seconds, most=slack * self.size.seconds(member))
        member, rounds = self.size.training(member, slack)
        member, rows = self.state.foundation.placed(member), self.size.rows(job.with_holdout)
        self._jobs[job] = self.state.submit(
            fit_finally, member, job.seed, rows, rounds, countdown, clock, urgent=True
        )

    def _makespan(
        self, candidate: Candidate, seeds: Seeds | None = None, fewest_rounds: bool = False
    ) -> float:
        """Predict the wall time of the fits under way, together with the candidate's."""
        loads = self._loads(candidate, seeds or fewest_seeds(candidate), fewest_rounds)
        return max(loads.values(), default=0.0)

    def _loads(
        self,
        candidate: Candidate,
        seeds: Seeds,
        fewest_rounds: bool = False,
        longest: float = math.inf,
    ) -> dict[_Job, float]:
        """Predict, for each fit that is under way or wanted, how long its worker will be busy."""
        seconds = {}
        for job, member in self._wanted(candidate, seeds).items():
            if job not in self._jobs:
                seconds[job] = self.size.seconds(member)
                if fewest_rounds:
                    seconds[job] = self.size.least_seconds(member)
                elif seconds[job] > longest:
                    seconds[job] = max(longest, self.size.least_seconds(member))
        for job, future in self._jobs.items():
            if not future.done():
                seconds[job] = min(self._seconds_to_go(job), longest)
        loads: dict[_Job, float] = {}
        for queue in _queues(seconds, self.state.workers):
            loads |= dict.fromkeys(queue, sum(seconds[job] for job in queue))
        return loads

    def _seconds_to_go(self, job: _Job) -> float:
        now, expected = self.state.clock.now(), self._expected_seconds[job]
        if not self._jobs[job].running():
            return expected
        end = self._expected_end.setdefault(job, now + expected)
        return max(end - now, expected / 10)

    def _first_fits(self, members: list[Member]) -> dict[_Job, Member]:
        candidate = replace(self.stack.candidate, members=tuple(members))
        return self._wanted(candidate, fewest_seeds(candidate))

    def _wanted(self, candidate: Candidate, seeds: Seeds) -> dict[_Job, Member]:
        return {
            _Job(member.key, seed, with_holdout): member
            for member in candidate.members
            for seed in range(seeds[member.name])
            for with_holdout in self._row_sets
        }


def _members_with_a_share(trial: Trial) -> Candidate:
    used = [m for m in trial.candidate.members if trial.weights[m.name] > NEGLIGIBLE_SHARE]
    return replace(trial.candidate, members=tuple(used))


def _queues(seconds: Mapping[_Job, float], workers: int) -> list[list[_Job]]:
    """Share jobs out among the workers: the longest first, each to the worker that has least."""
    queues: list[list[_Job]] = [[] for _ in range(min(workers, len(seconds)))]
    loads = [0.0] * len(queues)
    for job in sorted(seconds, key=lambda job: -seconds[job]):
        worker = loads.index(min(loads))
        queues[worker].append(job)
        loads[worker] += seconds[job]
    return queues
