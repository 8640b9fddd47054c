"""From a trial's parameters to the member that it fits and the stack that it scores."""

from collections.abc import Mapping
from dataclasses import dataclass

import optuna

from autostack.learners import get_learner
from autostack.model.meta_learners import UNTOUCHED, get_meta_learner
from autostack.nesting.candidate import Candidate, Member
from autostack.search.parameters import Parameters, Params
from autostack.search.state import State
from autostack.space.binding import BoundSpace
from autostack.space.schema import settings_of

MEMBERS_PER_SLOT = 3  # a mix of a slot's members usually beats the best of them


@dataclass(frozen=True)
class _Pooled:
    member: Member
    share: float
    loss: float


class Pool:
    """The fitted members that an include flag stands for.

    Each slot keeps its best member, and its next best ones as long as they have a share of the
    meta-learner's weight. The shares are those of the latest trial that added a member.
    """

    def __init__(self, slots: list[str]) -> None:
        self._by_slot: dict[str, list[_Pooled]] = {slot: [] for slot in slots}

    def update(self, state: State, candidate: Candidate, shares: Mapping[str, float]) -> None:
        """Take in the members of a scored stack, with their shares by name."""
        for slot, earlier in self._by_slot.items():
            pooled = {one.member.key: one for one in earlier}
            for member in candidate.members:
                if member.slot == slot:
                    loss = state.library[member].loss
                    pooled[member.key] = _Pooled(member, shares[member.name], loss)
            ranked = sorted(pooled.values(), key=lambda one: (-one.share, one.loss))
            runners_up = [one for one in ranked[1:MEMBERS_PER_SLOT] if one.share]
            self._by_slot[slot] = ranked[:1] + runners_up

    def share(self, member: Member) -> float:
        pooled = self._by_slot.get(member.slot, [])
        return sum(one.share for one in pooled if one.member.key == member.key)

    def share_of_slot(self, slot: str) -> float:
        return sum(one.share for one in self._by_slot[slot])

    def of_slot(self, slot: str) -> list[Member]:
        """List a slot's members, the best first."""
        return [one.member for one in self._by_slot[slot]]

    def members(self) -> list[Member]:
        return [member for slot in self._by_slot for member in self.of_slot(slot)]

    def members_with_a_share(self) -> list[Member]:
        return [member for member in self.members() if self.share(member)]


class Candidates:
    """Builds what a trial's parameters describe, from the space and from the pool."""

    def __init__(self, state: State, space: BoundSpace) -> None:
        self.state = state
        self.space = space
        self.parameters = Parameters(space.usable, space.classification)
        self.pool = Pool(list(space.slots))

    def member(self, params: Params) -> Member | None:
        """Build the trial's new member, if it has one."""
        if "slot" not in params:
            return None
        slot = params["slot"]
        if params["kind"] == "start":
            return self.space.starts[slot]
        if params["kind"] == "refine":
            best = self.pool.of_slot(slot)[0]
            changes = get_learner(best.learner).refined(best.params)
            return self.space.member(slot, settings_of(best, self.space.slots[slot]) | changes)
        return self.space.member(slot, self.parameters.decode(slot, params))

    def suggest_stack(self, trial: optuna.Trial, new_member: Member) -> Candidate:
        """Ask the sampler for the stack in which a member that has been fitted is scored."""
        for name in self.parameters.stack_names:
            distribution = self.parameters.ranges[name].distribution
            assert isinstance(distribution, optuna.distributions.CategoricalDistribution)
            trial.suggest_categorical(name, distribution.choices)
        return self.stack(trial.params, new_member)

    def stack(self, params: Params, new_member: Member | None = None) -> Candidate:
        """Build the trial's stack, less any members that the user's caps leave no room for."""
        if params["kind"] == "single":
            best = self.state.library.best_single(self.state.problem.metric)
            return Candidate((best.member,), UNTOUCHED)
        offered = self.pool.members()
        if params["kind"] in ("grow", "refine"):
            offered = self.pool.members_with_a_share()
        members = [member for member in offered if params[f"include.{member.slot}"]]
        if new_member is None:
            candidate = self._combine(members, params)
        else:
            others = [member for member in members if member.key != new_member.key]
            candidate = self.default_stack([*others, new_member])
        return self.state.serving.trim(candidate, self.pool.share, keep=new_member)

    def default_stack(self, members: list[Member]) -> Candidate:
        """Put members under the space's first meta-learner, unless that has nothing to weigh."""
        candidate = self._combine(members, {"meta_learner": next(iter(self.space.meta_learners))})
        if len(members) == 1 and candidate.meta_learner == "nonnegative":
            return Candidate(candidate.members, UNTOUCHED)
        return candidate

    def _combine(self, members: list[Member], params: Params) -> Candidate:
        name = params["meta_learner"]
        entry = self.space.meta_learners[name]
        passthrough = params.get("passthrough", self.space.passthrough[0])
        return Candidate(
            tuple(members),
            entry.learner,
            entry.start | self.parameters.decode(f"meta.{name}", params),
            use_probas=params.get("use_probas", self.space.use_probas[0]),
            passthrough=passthrough and get_meta_learner(entry.learner).reads_features,
        )
