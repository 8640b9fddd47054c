"""What to try next.

A trial fits at most one new member. The slots' starting members come first, by expected gain per
second. After that, trials *grow* the pool of useful members by retuning one slot, *recombine*
what is fitted, or now and then *explore* by drawing everything at once. The best single member
and the plain average compete as trials too.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autostack.learners import get_learner
from autostack.model.meta_learners import get_meta_learner
from autostack.nesting.candidate import Candidate, Member
from autostack.nesting.library import Library
from autostack.search.proposing.study import JointStudy
from autostack.search.records import Trial
from autostack.search.timing.costs import Costs
from autostack.space.binding import BoundSpace

MEMBERS_PER_SLOT = 3
GROW_SHARE, EXPLORE_SHARE = 0.45, 0.05
# Shares of the stack's weight: what any family may yet earn, and a guess for one not yet scored.
IDLE_SHARE, AWAITED_SHARE = 0.15, 0.6
ATTEMPTS = 8  # draws before a kind of trial is taken to have nothing new


@dataclass(frozen=True)
class Proposal:
    """A trial's first half. The rest is chosen once the member is fitted, from what is known."""

    kind: str
    member: Member | None = None


class Proposer:
    def __init__(self, space: BoundSpace, library: Library, costs: Costs, seed: int) -> None:
        self.space, self.library, self.costs = space, library, costs
        self.study = JointStudy(space, seed)
        self.rng = np.random.default_rng(seed)
        self.leader: Trial | None = None
        self._pool: dict[str, tuple[Member, float]] = {}  # useful members and their shares, by key
        self._averaged = False
        self._tried_members: dict[str, Member] = {}
        self._in_flight: set[str] = set()
        self._tried_candidates: set[str] = set()

    def observe(self, trial: Trial) -> None:
        self.study.tell(trial)
        self._tried_candidates.add(trial.candidate.key)
        self._tried_members |= {member.key: member for member in trial.candidate.members}
        self._in_flight -= {member.key for member in trial.candidate.members}
        self._averaged |= trial.kind == "average"
        if trial.leads:
            self.leader = trial
        if trial.kind in ("start", "grow") and trial.weights:
            self._pool |= {m.key: (m, trial.weights[m.name]) for m in trial.candidate.members}
            self._pool = {m.key: self._pool[m.key] for m in self._teams(self.space.slots)}

    def start(self, affordable: Callable[[Member], bool]) -> Proposal | None:
        """The most promising starting member that is still untried."""
        waiting: dict[str, Member] = {}
        for member in self.space.starts.values():
            if member.key not in self._tried_members:
                waiting.setdefault(member.key, member)  # an idle switch can make two slots alike
        for member in sorted(waiting.values(), key=self._promise, reverse=True):
            if affordable(member):
                return self._claim("start", member)
        return None

    def tune(self, affordable: Callable[[Member], bool], surely: bool = False) -> Proposal | None:
        """A trial with a new member; unless `surely`, only on its share of the calls."""
        chance = self.rng.random()
        if not surely and (chance > GROW_SHARE + EXPLORE_SHARE or self.has_baseline()):
            return None
        kind = "explore" if chance < EXPLORE_SHARE else "grow"
        tunable = [name for name, slot in self.space.slots.items() if slot.ranges]
        promise = np.array([self._promise_of_slot(name) for name in tunable])
        for _ in range(ATTEMPTS if tunable else 0):
            slot = tunable[self.rng.choice(len(tunable), p=promise / promise.sum())]
            member = self._retune(slot, everything=kind == "explore")
            if member.key not in self._tried_members and affordable(member):
                return self._claim(kind, member)
        return self.start(affordable)

    def has_baseline(self) -> bool:
        return any(self._baselines())

    def complete(
        self, proposal: Proposal, trim: Callable[[Candidate], Candidate]
    ) -> tuple[str, Candidate] | None:
        """The proposal's kind of trial and its whole candidate; None if nothing new was found."""
        for kind, candidate in self._drafts(proposal):
            if proposal.member is not None or trim(candidate).key not in self._tried_candidates:
                self._tried_candidates.add(candidate.key)
                self._tried_candidates.add((candidate := trim(candidate)).key)
                return kind, candidate
            self._tried_candidates.add(candidate.key)
        return None

    def params(self, candidate: Candidate, new: Member | None) -> dict[str, Any]:
        """A candidate as the study's flat parameters."""
        included = {member.slot for member in candidate.members}
        params: dict[str, Any] = {f"include.{name}": name in included for name in self.space.slots}
        if new is not None:
            params |= self.study.in_range(
                new.slot, self.space.slots[new.slot], new.params | new.recipe
            )
        name = self._meta_name(candidate)
        entry = self.space.meta_learners[name]
        params |= self.study.in_range(f"meta.{name}", entry, candidate.meta_params)
        if self.space.classification:
            params["use_probas"] = candidate.use_probas
        if get_meta_learner(candidate.meta_learner).reads_features:
            params["passthrough"] = candidate.passthrough
        return params | {"meta_learner": name}

    def share(self, member: Member) -> float:
        return self._pool.get(member.key, (member, 0.0))[1]

    def default(self, members: list[Member]) -> Candidate:
        """These members under the space's first meta-learner."""
        return self._candidate(members, next(iter(self.space.meta_learners)))

    def _claim(self, kind: str, member: Member) -> Proposal:
        self._tried_members[member.key] = member
        self._in_flight.add(member.key)
        return Proposal(kind, member)

    def _promise(self, member: Member) -> float:
        """Expected gain per second. More for a family that is untried, or useful here."""
        family = get_learner(member.learner).family
        kin = [m for m in self._tried_members.values() if get_learner(m.learner).family == family]
        suits = 1.0
        if kin:
            awaited = all(other.key in self._in_flight for other in kin)
            share = AWAITED_SHARE if awaited else sum(map(self.share, kin))
            suits = (IDLE_SHARE + share) / (1 + len(kin)) ** 0.5
        return self.space.slots[member.slot].gain * suits / self.costs.of_member(member) ** 0.5

    def _promise_of_slot(self, name: str) -> float:
        share = sum(map(self.share, self._team(name))) + 0.01 * self.space.slots[name].gain
        return share / self.costs.of_member(self.space.starts[name]) ** 0.5

    def _team(self, slot: str) -> list[Member]:
        """The members that a slot brings, best first."""
        own = [member for member, _ in self._pool.values() if member.slot == slot]
        own.sort(key=lambda member: (-self.share(member), self.library[member].loss))
        return own[:1] + [member for member in own[1:MEMBERS_PER_SLOT] if self.share(member)]

    def _teams(self, slots: Any) -> list[Member]:
        return [member for slot in self.space.slots if slot in slots for member in self._team(slot)]

    def _retune(self, slot: str, everything: bool) -> Member:
        """The slot's best member, with about half of its hyperparameters drawn again."""
        names = list(self.space.slots[slot].ranges)
        best = next(iter(self._team(slot)), self.space.starts[slot])
        free = [name for name in names if everything or self.rng.random() < 0.5]
        free = free or [names[self.rng.integers(len(names))]]
        # A switch that is off is absent from a member, and must not fall back to the start's.
        kept = dict.fromkeys(self.space.starts[slot].recipe, False) | best.params | best.recipe
        return self.space.member(slot, kept | {n: self.study.draw(f"{slot}.{n}") for n in free})

    def _drafts(self, proposal: Proposal) -> Iterator[tuple[str, Candidate]]:
        new = proposal.member
        if new is None:
            yield from self._baselines()
            for attempt in range(ATTEMPTS if self.leader else 0):
                yield "recombine", self._recombine(attempt)
        elif proposal.kind == "explore":
            drawn = [slot for slot in self.space.slots if self.study.draw(f"include.{slot}")]
            yield "explore", self._redraw_top(self.default([*self._teams(drawn), new]))
        else:
            others = self._teams(self.space.slots)
            if proposal.kind == "grow":
                others = [member for member in others if self.share(member)]
            yield proposal.kind, self.default([*others, new])

    def _baselines(self) -> Iterator[tuple[str, Candidate]]:
        """The untried candidates that need no draw: those to beat, and the leader updated."""
        if self.leader is None:
            return
        single = self.library.best_single(self.space.problem.metric).member
        offered = [("single", self.default([single]))]
        useful = [member for member in self._teams(self.space.slots) if self.share(member)]
        if "average" in self.space.meta_learners and len(useful) > 1 and not self._averaged:
            offered.append(("average", self._candidate(useful, "average")))
        # New members are tried under the default top, so a leader with another one lags behind.
        if useful and self.leader.candidate.meta_learner != self.default([]).meta_learner:
            offered.append(("recombine", replace(self.leader.candidate, members=tuple(useful))))
        yield from (pair for pair in offered if pair[1].key not in self._tried_candidates)

    def _recombine(self, attempt: int) -> Candidate:
        """The leader with a few include flags, or the top of the stack, drawn again.

        After a draw that repeated a candidate, the next ones are wider, and uniform.
        """
        changes, uniform = 1 + attempt // 2, attempt > 0
        assert self.leader is not None
        leader = self.leader.candidate
        fitted = [slot for slot in self.space.slots if self._team(slot)]
        members = [member for member in leader.members if self.leader.weights[member.name]]
        new_top = self.rng.random() < 0.6
        for slot in self.rng.permutation(fitted)[: changes * (1 if new_top else 3)].tolist():
            others = [member for member in members if member.slot != slot]
            included = self.study.draw(f"include.{slot}", uniform)
            members = others + self._team(slot) if included else others or members
        candidate = replace(leader, members=tuple(members))
        return self._redraw_top(candidate, uniform) if new_top else candidate

    def _redraw_top(self, candidate: Candidate, uniform: bool = False) -> Candidate:
        # The sampler soon settles on one top; the uniform draws keep the others in the running.
        def draw(name: str) -> Any:
            return self.study.draw(name, uniform or self.rng.random() < 0.4)

        name = draw("meta_learner")
        ranges = self.space.meta_learners[name].ranges
        tuned = {param: self.study.draw(f"meta.{name}.{param}", uniform) for param in ranges}
        members = list(candidate.members)
        return self._candidate(members, name, tuned, draw("use_probas"), draw("passthrough"))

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

    def _meta_name(self, candidate: Candidate) -> str:
        """The entry that the candidate's meta-learner came from; several may share a learner."""

        def agreement(name: str) -> tuple[bool, int]:
            entry = self.space.meta_learners[name]
            same = sum(candidate.meta_params.get(k) == v for k, v in entry.start.items())
            return entry.learner == candidate.meta_learner, same

        return max(self.space.meta_learners, key=agreement)
