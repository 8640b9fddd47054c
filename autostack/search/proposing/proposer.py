"""What to try next.

A trial fits at most one new member. The slots' starting members come first, by expected gain per
second. After that, trials *grow* the pool of useful members by retuning one slot, *recombine*
what is fitted, or now and then *explore* by drawing everything at once. The best single member
and the plain average compete as trials too.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from autostack.learners import get_learner
from autostack.model.meta_learners import UNTOUCHED, get_meta_learner
from autostack.nesting.candidate import Candidate, Member
from autostack.search.proposing.pool import Pool
from autostack.search.proposing.tuner import Tuner
from autostack.search.records import Trial
from autostack.search.running import ABANDONED, RunningTrial
from autostack.search.state import State
from autostack.search.timing.schedule import Schedule
from autostack.space.binding import BoundSpace

Affords = Callable[[Member], bool]


class Proposer:
    def __init__(self, state: State, space: BoundSpace, tuner: Tuner, seed: int) -> None:
        self.state, self.space, self.policy = state, space, state.policy
        self.tuner = tuner
        self.rng = np.random.default_rng(seed)
        self.pool = Pool(list(space.slots), state.library, state.policy.members_per_slot)
        self._averaged = False
        self._empty_draws = 0
        self._fruitless_at: tuple[int, int] | None = None
        self._tried_members: dict[str, Member] = {}
        self._tried_candidates: set[str] = set()

    @property
    def is_exhausted(self) -> bool:
        return self._empty_draws >= self.policy.empty_draws

    def observe(self, trial: Trial) -> None:
        if trial.error and trial.error.endswith(ABANDONED):  # it may be tried again on a resume
            return
        self.tuner.observe(trial)
        self._tried_candidates.add(trial.candidate.key)
        self._tried_members |= {member.key: member for member in trial.candidate.members}
        self._averaged |= trial.kind == "average"
        if trial.kind in ("start", "grow") and trial.weights:
            self.pool.update(trial)

    def next(self, schedule: Schedule) -> RunningTrial | None:
        """The first half of another trial: its kind, and any new member."""
        if schedule.begun >= schedule.trials:
            return None
        if self.state.leader is None:
            return self._opener(schedule)
        can_recombine = not self.is_exhausted and schedule.affords_recombining()
        late = schedule.progress() >= self.policy.starts_part
        baseline_waits = can_recombine and any(self._baselines(schedule))
        if late and baseline_waits:
            return RunningTrial("recombine")
        early = schedule.begun < self.policy.starts_part * schedule.trials
        if early and (start := self._start(schedule.affords)):
            return start
        if can_recombine:
            tuned = None if baseline_waits else self._tune(schedule.affords, surely=False)
            return tuned or RunningTrial("recombine")
        # What was too slow a moment ago still is, and draws are not free.
        moment = len(self.state.trials), int(50 * schedule.progress())
        tuned = None if moment == self._fruitless_at else self._tune(schedule.affords, surely=True)
        self._fruitless_at = None if tuned else moment
        return tuned

    def complete(self, trial: RunningTrial, schedule: Schedule) -> bool:
        """Give the trial its candidate, unless no new one is found."""
        for kind, draft in self._drafts(trial, schedule):
            if not self._affords_top(draft, schedule):
                continue
            candidate = self.state.serving.trim(draft, self.pool.share, keep=trial.member)
            is_new = trial.member is not None or candidate.key not in self._tried_candidates
            self._tried_candidates |= {draft.key, candidate.key}
            if is_new:
                trial.kind, trial.candidate, self._empty_draws = kind, candidate, 0
                return True
        self._empty_draws += 1
        return False

    def useful_keys(self) -> set[str]:
        """Of the members that a trial could still bring to the lead."""
        state = self.state
        members = self.pool.members()
        if len(state.library):
            members.append(state.library.best_single(state.problem.metric).member)
        for trial in filter(None, [state.leader, *state.running]):
            members += trial.candidate.members if trial.candidate else []
        return {member.key for member in members}

    def _opener(self, schedule: Schedule) -> RunningTrial | None:
        """Until something has worked, even a member that seems too slow is worth a try."""
        if start := self._start(schedule.affords):
            return start
        if len(self.state.trials) >= self.policy.failed_openers:
            return None
        if self.state.running:
            return (
                self._tune(schedule.affords, surely=True) if schedule.has_idle_workers() else None
            )
        return self._start(lambda _: True) or self._tune(lambda _: True, surely=True)

    def _start(self, affords: Affords) -> RunningTrial | None:
        """The most promising starting member that is still untried."""
        waiting: dict[str, Member] = {}
        for member in self.space.starts.values():
            if member.key not in self._tried_members:
                waiting.setdefault(member.key, member)  # an idle switch can make two slots alike
        for member in sorted(waiting.values(), key=self._promise, reverse=True):
            if affords(member):
                return self._claim("start", member)
        return None

    def _tune(self, affords: Affords, surely: bool) -> RunningTrial | None:
        """A trial with a retuned member; unless `surely`, only on its part of the calls."""
        policy, chance = self.policy, self.rng.random()
        if not surely and chance > policy.grow_chance + policy.explore_chance:
            return None
        kind = "explore" if chance < policy.explore_chance else "grow"
        tunable = [name for name, slot in self.space.slots.items() if slot.ranges]
        promise = np.array([self._promise_of_slot(name) for name in tunable])
        repeats = 0
        for _ in range(policy.attempts if tunable else 0):
            slot = tunable[index := self.rng.choice(len(tunable), p=promise / promise.sum())]
            best = next(iter(self.pool.of_slot(slot)), self.space.starts[slot])
            # A sampler that has settled repeats itself, and then chance has to take over.
            member = self.tuner.retune(best, kind == "explore", uniform=repeats > 1)
            if member.key in self._tried_members:
                repeats += 1
            elif affords(member):
                self.tuner.enter(member)
                return self._claim(kind, member)
            promise[index] /= 3  # the other slots get their turn
        return self._start(affords)

    def default(self, members: list[Member]) -> Candidate:
        """These members under the space's first meta-learner, unless that has nothing to weigh."""
        candidate = self._candidate(members, next(iter(self.space.meta_learners)))
        if len(candidate.members) == 1 and candidate.meta_learner == "nonnegative":
            return Candidate(candidate.members, UNTOUCHED)
        return candidate

    def _claim(self, kind: str, member: Member) -> RunningTrial:
        self._tried_members[member.key] = member
        return RunningTrial(kind, member)

    def _promise(self, member: Member) -> float:
        """Expected gain per second. More for a family that is untried, or useful here."""
        family = get_learner(member.learner).family
        kin = [m for m in self._tried_members.values() if get_learner(m.learner).family == family]
        suits = 1.0
        if kin:
            running = [trial.member for trial in self.state.running]
            awaited = all(other in running for other in kin)
            share = self.policy.awaited_share if awaited else sum(map(self.pool.share, kin))
            suits = (self.policy.idle_share + share) / (1 + len(kin)) ** 0.5
        return (
            self.space.slots[member.slot].gain * suits / self.state.costs.of_member(member) ** 0.5
        )

    def _promise_of_slot(self, name: str) -> float:
        share = (
            sum(map(self.pool.share, self.pool.of_slot(name))) + 0.01 * self.space.slots[name].gain
        )
        return share / self.state.costs.of_member(self.space.starts[name]) ** 0.5

    def _drafts(self, trial: RunningTrial, schedule: Schedule) -> Iterator[tuple[str, Candidate]]:
        new = trial.member
        if new is None:
            yield from self._baselines(schedule)
            for attempt in range(self.policy.attempts if self.state.leader else 0):
                yield "recombine", self._recombine(attempt)
        elif trial.kind == "explore":
            drawn = self._included(list(self.space.slots), uniform=False)
            yield "explore", self._redraw_top(self.default([*self.pool.members(drawn), new]))
        if new is not None:
            kind, others = "start" if trial.kind == "start" else "grow", self.pool.members()
            if kind == "grow":
                others = [member for member in others if self.pool.share(member)]
            yield kind, self.default([*others, new])

    def _baselines(self, schedule: Schedule) -> Iterator[tuple[str, Candidate]]:
        """The untried candidates that need no draw: those to beat, and the leader updated."""
        if self.state.leader is None:
            return
        single = self.state.library.best_single(self.space.problem.metric).member
        offered = [("single", Candidate((single,), UNTOUCHED))]
        useful = [member for member in self.pool.members() if self.pool.share(member)]
        if "average" in self.space.meta_learners and len(useful) > 1 and not self._averaged:
            offered.append(("average", self._candidate(useful, "average")))
        # New members are tried under the default top, so a leader with another one lags behind.
        leading = self.state.leader.candidate
        if useful and leading.meta_learner not in (UNTOUCHED, self.default([]).meta_learner):
            offered.append(("recombine", replace(leading, members=tuple(useful))))
        for kind, candidate in offered:
            is_new = candidate.key not in self._tried_candidates
            if is_new and self._affords_top(candidate, schedule):
                yield kind, candidate

    def _affords_top(self, candidate: Candidate, schedule: Schedule) -> bool:
        """The default one scores every new member, so there is time for any that is as plain."""
        own, usual = (get_meta_learner(c.meta_learner) for c in (candidate, self.default([])))
        return own.flexibility <= usual.flexibility or schedule.affords_flexible_top()

    def _recombine(self, attempt: int) -> Candidate:
        """The leader with a few include flags, or the top of the stack, drawn again.

        After a draw that repeated a candidate, the next ones are wider, and uniform.
        """
        leader, uniform = self.state.leader, attempt > 0
        assert leader is not None
        members = [member for member in leader.candidate.members if leader.weights[member.name]]
        new_top = self.rng.random() < self.policy.new_top_chance
        new_top = new_top or leader.candidate.meta_learner == UNTOUCHED
        fitted = [slot for slot in self.space.slots if self.pool.of_slot(slot)]
        slots = self.rng.permutation(fitted)[: (1 + attempt // 2) * (1 if new_top else 3)].tolist()
        included = self._included(slots, uniform)
        for slot in slots:
            others = [member for member in members if member.slot != slot]
            members = others + self.pool.of_slot(slot) if slot in included else others or members
        candidate = replace(leader.candidate, members=tuple(members))
        return self._redraw_top(candidate, uniform) if new_top else candidate

    def _included(self, slots: list[str], uniform: bool) -> list[str]:
        flags = self.tuner.structure([f"include.{slot}" for slot in slots], uniform)
        return [slot for slot in slots if flags[f"include.{slot}"]]

    def _redraw_top(self, candidate: Candidate, uniform: bool = False) -> Candidate:
        uniform = uniform or self.rng.random() < self.policy.uniform_top_chance
        top = self.tuner.structure(["meta_learner", "use_probas", "passthrough"], uniform)
        name, members = top.pop("meta_learner"), list(candidate.members)
        return self._candidate(members, name, self.tuner.meta_params(name), **top)

    def _candidate(
        self,
        members: list[Member],
        meta_name: str,
        tuned: dict[str, Any] | None = None,
        use_probas: bool | None = None,
        passthrough: bool | None = None,
    ) -> Candidate:
        entry = self.space.meta_learners[meta_name]
        passthrough = self.space.passthrough[0] if passthrough is None else passthrough
        return Candidate(
            tuple({member.key: member for member in members}.values()),
            entry.learner,
            entry.start | (tuned or {}),
            self.space.use_probas[0] if use_probas is None else use_probas,
            passthrough and get_meta_learner(entry.learner).reads_features,
        )
