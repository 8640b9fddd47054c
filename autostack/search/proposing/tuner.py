"""Draws hyperparameters and stack structures, and tells the sampler what each was worth."""

import math
from typing import Any

import numpy as np
from optuna.samplers import BaseSampler, RandomSampler

from autostack.nesting.candidate import Member
from autostack.search.proposing.contests import Contest, Samplers
from autostack.search.proposing.parameters import Parameters
from autostack.search.records import Trial
from autostack.search.state import State
from autostack.space.binding import BoundSpace
from autostack.space.schema import settings_of

STRUCTURE = ""  # the contest of include flags, meta-learners, use_probas and passthrough
WORST = 1e6  # the loss of settings that failed, or were too weak or too slow to finish


class Tuner:
    def __init__(
        self, state: State, space: BoundSpace, sampler: str | BaseSampler | None, seed: int
    ) -> None:
        self.state, self.space = state, space
        self.parameters = Parameters(space.usable, space.classification)
        self.samplers = Samplers(sampler, seed, state.policy)
        self._rng = np.random.default_rng([seed, 1])
        self._uniform = RandomSampler(seed)
        self._contests: dict[str, Contest] = {}
        self._verdicts: list[tuple[Member, float]] = []
        self._judged: dict[str, int] = {}  # by slot, how many of the verdicts its contest has
        self._pool_loss: float | None = None
        self._leading_loss: float | None = None

    def observe(self, trial: Trial) -> None:
        if member := next((m for m in trial.candidate.members if m.name == trial.new_member), None):
            self._verdicts.append((member, self._verdict(member, trial)))
        if trial.kind in ("recombine", "explore") and trial.loss is not None:
            values = self.parameters.of_top(trial.candidate)
            loss = -_gain(self._leading_loss, trial.loss)
            self._contest(STRUCTURE).judge(values, loss)
            if name := self.parameters.meta_name(trial.candidate):
                self._contest(f"meta.{name}").judge(values, loss)
        if trial.kind in ("start", "grow") and trial.loss is not None:
            self._pool_loss = trial.loss
        if trial.leads:
            self._leading_loss = trial.loss

    def retune(self, best: Member, everything: bool, uniform: bool) -> Member:
        """That member, with some of its slot's ranges drawn again."""
        slot, chance = self.space.slots[best.slot], self.state.policy.redraw_chance
        names = [f"{best.slot}.{name}" for name in slot.ranges]
        free = [name for name in names if everything or self._rng.random() < chance]
        free = free or [names[self._rng.integers(len(names))]]
        drawn = self._slot_contest(best.slot).draw(free, self.parameters.of_member(best), uniform)
        changes = {name.removeprefix(f"{best.slot}."): value for name, value in drawn.items()}
        return self.space.member(best.slot, settings_of(best, slot) | changes)

    def enter(self, member: Member) -> None:
        """The member that `retune` last gave for its slot is going to be tried."""
        self._contest(member.slot).enter(member.key)

    def structure(self, names: list[str], uniform: bool) -> dict[str, Any]:
        """Values for those of the structure's parameters that this task has."""
        dimensions = self.parameters.dimensions
        names = [name for name in names if name in dimensions]
        return self._contest(STRUCTURE).draw(names, uniform=uniform)

    def meta_params(self, name: str) -> dict[str, Any]:
        contest = self._contest(prefix := f"meta.{name}")
        drawn = contest.draw(list(contest.dimensions)) if contest.dimensions else {}
        return {key.removeprefix(f"{prefix}."): value for key, value in drawn.items()}

    def _verdict(self, member: Member, trial: Trial) -> float:
        """What a member took off the stack's loss. Most take nothing, so its own counts too."""
        if member not in self.state.library or math.isnan(own := self.state.library[member].loss):
            return WORST
        scored_in_pool = trial.loss is not None and trial.kind != "explore"
        gain = _gain(self._pool_loss, trial.loss) if scored_in_pool else 0.0
        policy = self.state.policy
        # The first members gain most, merely by being first.
        gain = min(max(gain, 0.0), policy.largest_credited_gain)
        return math.log(max(own, 1e-12)) - policy.weight_of_gain * gain

    def _slot_contest(self, slot: str) -> Contest:
        """Up to date with the members of every slot that has the same learner."""
        contest, learner = self._contest(slot), self.space.slots[slot].learner
        for member, loss in self._verdicts[self._judged.get(slot, 0) :]:
            if member.learner == learner:
                contest.judge(self.parameters.of_member(member, slot), loss, member.key)
        self._judged[slot] = len(self._verdicts)
        return contest

    def _contest(self, prefix: str) -> Contest:
        if prefix not in self._contests:
            everything = self.parameters.dimensions
            names = self.parameters.of_structure
            if prefix != STRUCTURE:
                names = [name for name in everything if name.startswith(f"{prefix}.")]
            dimensions = {name: everything[name] for name in names}
            self._contests[prefix] = Contest(dimensions, self.samplers.next(), self._uniform)
        return self._contests[prefix]


def _gain(before: float | None, after: float | None) -> float:
    """As a part of the loss before."""
    return (before - after) / abs(before) if before and after is not None else 0.0
